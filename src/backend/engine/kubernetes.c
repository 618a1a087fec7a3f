#include <string.h>

#include "backend/engine/kubernetes_relay.h"

static void add_kubectl(const json_t *engine, const char *const *words, struct strv *out)
{
    static const char *const options[] = { "kubeconfig", "context", "namespace" };
    strv_add(out, "kubectl");
    strv_add_all(out, words);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (json_get_string(engine, options[i]))
            strv_add_owned(out,
                           xasprintf("--%s=%s", options[i], json_get_string(engine, options[i])));
}

bool kubectl(const struct session *session, const char *const *words, struct response *ret)
{
    AUTO_STRV struct strv argv = { 0 };
    add_kubectl(session->engine, words, &argv);
    return command_run(session, &argv, NULL, ret);
}

/* A user's preferences could turn on --save-config, which copies an object into an annotation. */
static void add_create(const json_t *engine, bool is_strict, const char *option, struct strv *out)
{
    add_kubectl(engine,
                WORDS_OF("create", is_strict ? "--validate=true" : "--validate=false",
                         "--save-config=false", option, "-f", "-"),
                out);
}

bool kubectl_create(const struct session *session, const char *option, const json_t *object,
                    struct response *ret)
{
    AUTO_STRV struct strv argv = { 0 };
    AUTO_STRBUF struct strbuf input = { 0 };
    add_create(session->engine, false, option, &argv);
    json_write_compact(&input, object);
    return command_run(session, &argv, &input, ret);
}

int kubectl_patch_pod(const struct session *session, const char *pod, json_t *patch,
                      struct error *err)
{
    AUTO_RESPONSE struct response response = { 0 };
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write_compact(&text, patch);
    json_decref(patch);
    return kubectl(session, WORDS_OF("patch", "pod", pod, "--patch", text.data), &response)
               ? 0
               : error_set(err, EIO, "%s", response.trouble);
}

/* Unless it is strict, the API server drops a field that a site's template has misspelt. */
static int translate(const struct engine_job *job, struct submission *ret, struct error *err)
{
    if (manifest_write(job, ret, err) < 0)
        return error_result(err);
    add_create(job->engine, json_object_get(job->engine, "pod_template"), "--output=json",
               &ret->argv);
    json_write_compact(&ret->input, ret->manifest);
    return 0;
}

static enum acceptance judge_failure(const struct response *response)
{
    bool refused =
        response->status > 0 &&
        response_says(response, WORDS_OF("is invalid", "(Forbidden)", "(NotFound)", "(BadRequest)",
                                         "(Invalid)", "(RequestEntityTooLarge)"));
    return refused && !response_says(response, WORDS_OF("exceeded quota")) ? REFUSED : UNCERTAIN;
}

/* The uid of a Job that exists already is left for a poll to find. */
static enum acceptance judge(const struct response *response, char **ret_id)
{
    AUTO_JSON json_t *job = response->status ? NULL : response_json(response);
    *ret_id = json_get_text(json_object_get(job, "metadata"), "uid");
    return *ret_id ? ACCEPTED : judge_failure(response);
}

static void name_missing_right(struct response *response)
{
    AUTO_FREE char *said = xstrdup(response->trouble);
    if (response_says(response, WORDS_OF("cannot create resource")))
        snprintf(response->trouble, sizeof response->trouble,
                 "a job's environment goes in a Secret; ask the cluster's administrator for the "
                 "right to `create` `secrets` (%.280s)",
                 strstr(said, "User ") ?: said);
}

/* The Job comes first, so that no Secret is ever without an owner. Its pod waits for them. */
static enum acceptance send_secrets(const struct session *session,
                                    const struct submission *submission, const char *uid,
                                    struct response *ret)
{
    JSON_FOREACH(secret, submission->secrets) {
        AUTO_JSON json_t *bound = secret_bind(secret, submission->manifest, uid);
        if (!kubectl_create(session, "--output=name", bound, ret) &&
            !response_says(ret, WORDS_OF("(AlreadyExists)"))) {
            name_missing_right(ret);
            return judge_failure(ret);
        }
    }
    return ACCEPTED;
}

/* Indexes pods by their Job's name. One that is being deleted must not hide its replacement. */
static void index_pod(json_t *pods, json_t *pod)
{
    const char *job = json_get_string(below(pod, "metadata", "labels"), "job-name");
    if (!json_object_get(pods, job) || !below(pod, "metadata", "deletionTimestamp"))
        json_object_set(pods, job, pod);
}

/* With no relay, only the pod's deadline keeps the time limit. That counts the pull of the image
 * too, so it starts out long. A failure is left for the next poll. */
static void shorten_deadlines(const struct session *session, json_t *pods)
{
    enum { IN_A_POLL = 20 };
    int count = 0;
    JSON_FOREACH_MEMBER(job, pod, pods) {
        json_int_t due = status_due_deadline(session->engine, pod);
        if (due && count++ < IN_A_POLL)
            kubectl_patch_pod(session, json_string_value(below(pod, "metadata", "name")),
                              json_pack("{s{sI}}", "spec", "activeDeadlineSeconds", due),
                              &(struct error){ 0 });
    }
}

static int poll_jobs(const struct session *session, struct listing *out, struct error *err)
{
    AUTO_FREE char *selector =
        xasprintf(INSTALLATION_LABEL "=%.*s," OWNER_LABEL "=%u", (int)strlen(session->prefix) - 1,
                  session->prefix, session->owner);
    AUTO_RESPONSE struct response response = { 0 };
    AUTO_JSON json_t *json =
        kubectl(session, WORDS_OF("get", "jobs,pods", "--selector", selector, "--output=json"),
                &response)
            ? response_json(&response)
            : NULL;
    AUTO_JSON json_t *pods = json_object();
    json_t *items = json_object_get(json, "items");
    if (!json_is_array(items))
        return error_set(err, EIO, "%s", response.trouble);
    JSON_FOREACH(item, items)
        if (json_member_is(item, "kind", "Pod"))
            index_pod(pods, item);
    JSON_FOREACH(item, items) {
        const char *name = json_string_value(below(item, "metadata", "name"));
        struct listed_job *listed = json_member_is(item, "kind", "Job")
                                        ? listing_add(out, session->prefix, name, name)
                                        : NULL;
        if (listed)
            status_read(session->engine, item, json_object_get(pods, name), listed);
    }
    shorten_deadlines(session, pods);
    return 0;
}

static void cancel(const struct session *session, struct strv *out)
{
    add_kubectl(
        session->engine,
        WORDS_OF("delete", "job", "--cascade=foreground", "--wait=false", "--ignore-not-found"),
        out);
}

static void release(const struct session *session, struct strv *out)
{
    static const char patch[] =
        "{\"spec\":{\"schedulingGates\":[{\"name\":\"" GATE "\",\"$patch\":\"delete\"}]}}";
    add_kubectl(session->engine, WORDS_OF("patch", "pod", "--patch", patch), out);
}

static void stop(const struct session *session, struct strv *out)
{
    static const char patch[] =
        "{\"metadata\":{\"annotations\":{\"" STOP_ANNOTATION "\":\"yes\"}}}";
    add_kubectl(session->engine, WORDS_OF("patch", "pod", "--patch", patch), out);
}

/* A site may allow images only from its own registry, and so refuse that of the tools. */
static int send_successor(const struct session *session, const json_t *job, struct error *err)
{
    AUTO_RESPONSE struct response response = { 0 };
    if (admission_refuses(session, job))
        return error_set(err, EINVAL, NO_TOOLS_TEXT);
    return kubectl_create(session, "--output=name", job, &response) ||
                   response_says(&response, WORDS_OF("(AlreadyExists)"))
               ? 0
               : error_set(err, EIO, "%s", response.trouble);
}

/* The owner may switch to another context or namespace while the job runs. */
static int pin_settings(const struct session *session, json_t *settings, struct error *err)
{
    AUTO_RESPONSE struct response response = { 0 };
    AUTO_JSON json_t *config =
        kubectl(session, WORDS_OF("config", "view", "--output=json"), &response)
            ? response_json(&response)
            : NULL;
    if (!config)
        return error_set(err, EIO, "%s", response.trouble);
    const char *current = json_get_string(config, "current-context") ?: "";
    const json_t *context = find_in(json_object_get(config, "contexts"), "name", current);
    const char *namespace = json_get_string(session->engine, "namespace")
                                ?: json_string_value(below(context, "context", "namespace"));
    if (context) /* there is none inside a pod */
        json_object_update_new(settings, json_pack("{ss ss}", "context", current, "namespace",
                                                   namespace ?: "default"));
    return 0;
}

static int check(const json_t *engine, struct error *err)
{
    if (json_object_get(engine, "arguments") || json_object_get(engine, "gpu_arguments") ||
        json_object_get(engine, "extra_arguments"))
        return error_set(err, EINVAL,
                         "kubernetes gets a manifest, and no arguments; leave them out");
    if (json_object_get(engine, "output") && !json_member_is(engine, "output", "relay") &&
        !json_member_is(engine, "output", "direct"))
        return error_set(err, EINVAL, "output is either relay or direct");
    return pod_template_check(json_object_get(engine, "pod_template"), err);
}

static const struct driver_key keys[] = {
    { "kubeconfig", .flags = KEY_PATH | KEY_CREDENTIALS | KEY_PLACE },
    { "namespace", .flags = KEY_PLACE },
    { .name = "image" },
    { .name = "output" },
    { .name = "tools_image" },
    { "pod_template", .flags = KEY_TREE },
    { 0 },
};

const struct driver kubernetes_driver = {
    .kind = "kubernetes",
    .keys = keys,
    .misplaced_key_error = "kubeconfig, namespace, image, output, tools_image and pod_template are "
                           "for kubernetes; leave them out",
    .check = check,
    .programs = WORDS_OF("kubectl"),
    .cluster_variables = WORDS_OF("KUBECONFIG", "KUBERNETES_MASTER", "HOME"),
    .translate = translate,
    .judge = judge,
    .poll = poll_jobs,
    .cancel = cancel,
    .adapt = admission_adapt,
    .fetch_log = log_fetch,
    .may_be_trying = status_may_be_pulling,
    .stop = stop,
    .send_successor = send_successor,
    .release = release,
    .pin_settings = pin_settings,
    .send_secrets = send_secrets,
};
