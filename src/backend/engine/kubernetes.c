#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "backend/engine/kubernetes.h"
#include "base/clock.h"
#include "base/json/json.h"
#include "base/text/units.h"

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

static bool kubectl(const struct session *session, const char *const *words, struct response *ret)
{
    AUTO_STRV struct strv argv = { 0 };
    add_kubectl(session->engine, words, &argv);
    return command_run(session, &argv, NULL, ret);
}

static const json_t *below(const json_t *json, const char *outer, const char *inner)
{
    return json_object_get(json_object_get(json, outer), inner);
}

/* A user's preferences could turn on --save-config, which copies an object into an annotation. */
static void add_create(const json_t *engine, const char *output, struct strv *out)
{
    add_kubectl(engine,
                WORDS_OF("create", "--validate=false", "--save-config=false", output, "-f", "-"),
                out);
}

static int translate(const struct engine_job *job, struct submission *ret, struct error *err)
{
    if (manifest_write(job, ret, err) < 0)
        return error_result(err);
    add_create(job->engine, "--output=json", &ret->argv);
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
    AUTO_STRV struct strv argv = { 0 };
    add_create(session->engine, "--output=name", &argv);
    JSON_FOREACH(secret, submission->secrets) {
        AUTO_JSON json_t *bound = secret_bind(secret, submission->manifest, uid);
        AUTO_STRBUF struct strbuf input = { 0 };
        json_write_compact(&input, bound);
        if (!command_run(session, &argv, &input, ret) &&
            !response_says(ret, WORDS_OF("(AlreadyExists)"))) {
            name_missing_right(ret);
            return judge_failure(ret);
        }
    }
    return ACCEPTED;
}

static const json_t *find_in(const json_t *list, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_member_is(json_array_get(list, i), key, value))
            return json_array_get(list, i);
    return NULL;
}

static const json_t *condition(const json_t *object, const char *type, const char *status)
{
    const json_t *found = find_in(below(object, "status", "conditions"), "type", type);
    return json_member_is(found, "status", status) ? found : NULL;
}

/* To the second; 0 unless the text starts with a time. */
static int64_t parse_stamp(const char *text)
{
    struct tm parts = { 0 };
    return strptime(text, "%FT%T", &parts) ? timegm(&parts) * SECOND_MS : 0;
}

static int64_t time_in(const json_t *state, const char *key)
{
    return parse_stamp(json_get_string(state, key) ?: "");
}

/* NULL unless it gives a reason. */
static char *reason_in(const json_t *state)
{
    const char *reason = json_get_string(state, "reason"),
               *message = json_get_string(state, "message");
    return reason ? xasprintf("%s%s%s", reason, message ? ": " : "", message ?: "") : NULL;
}

static void read_end(const json_t *pod, const json_t *end, struct listed_job *ret)
{
    const json_t *status = json_object_get(pod, "status"),
                 *disruption = condition(pod, "DisruptionTarget", "True");
    ret->state = LISTED_ENDED;
    ret->exit_code = (int)json_get_figure(end, "exitCode");
    ret->started_at = time_in(end, "startedAt") ?: end ? 1 : 0;
    ret->ended_at = time_in(end, "finishedAt");
    if (json_member_is(end, "reason", "OOMKilled"))
        ret->cause = REASON_OUT_OF_MEMORY;
    else if (json_member_is(status, "reason", "DeadlineExceeded"))
        ret->cause = REASON_TIME_LIMIT;
    else if (json_member_is(end, "reason", "StartError"))
        ret->cause = REASON_START_FAILED;
    else if (disruption || json_get_string(status, "reason"))
        ret->cause = REASON_LOST;
    else if (below(pod, "metadata", "deletionTimestamp") && ret->exit_code)
        ret->cause = REASON_CANCELLED;
    ret->text = ret->cause ? reason_in(status) ?: reason_in(disruption) ?: reason_in(end) : NULL;
    if (!end && json_member_is(status, "phase", "Succeeded"))
        *ret = (struct listed_job){ ret->name, ret->id, LISTED_ENDED, ret->text, .started_at = 1 };
}

static void read_pod(const json_t *pod, struct listed_job *ret)
{
    const json_t *status = json_object_get(pod, "status");
    const json_t *state = json_object_get(
        find_in(json_object_get(status, "containerStatuses"), "name", MAIN_CONTAINER), "state");
    const json_t *end = json_object_get(state, "terminated"),
                 *running = json_object_get(state, "running");
    if (end || json_member_is(status, "phase", "Succeeded") ||
        json_member_is(status, "phase", "Failed")) {
        read_end(pod, end, ret);
    } else if (running || (!state && json_member_is(status, "phase", "Running"))) {
        ret->state = LISTED_RUNNING;
        ret->started_at = time_in(running, "startedAt") ?: 1;
    } else if (find_in(below(pod, "spec", "schedulingGates"), "name", GATE)) {
        ret->gated = json_get_text(json_object_get(pod, "metadata"), "name");
        ret->text = xstrdup("its pod is about to be released");
    } else {
        const char *node = json_string_value(below(pod, "spec", "nodeName"));
        ret->text = reason_in(json_object_get(state, "waiting"))
                        ?: reason_in(condition(pod, "PodScheduled", "False"));
        if (!ret->text && node)
            ret->text = xasprintf("starting on %s", node);
    }
}

/* Goes by the Job's pod while there is one, since that says more. */
static void read_job(const json_t *job, const json_t *pod, struct listed_job *ret)
{
    const json_t *failed = condition(job, "Failed", "True");
    bool deleted = below(job, "metadata", "deletionTimestamp");
    if (pod) {
        read_pod(pod, ret);
        ret->pod = json_get_text(json_object_get(pod, "metadata"), "uid");
    } else if (failed || deleted || condition(job, "Complete", "True")) {
        ret->state = LISTED_ENDED;
        ret->cause = deleted ? REASON_CANCELLED : failed ? REASON_LOST : REASON_NONE;
        ret->exit_code = ret->cause ? -1 : 0;
        ret->started_at = !ret->cause;
        ret->text = failed ? xstrdup("its pod is gone") : NULL;
    } else {
        ret->state = json_is_true(below(job, "spec", "suspend")) ? LISTED_HELD : LISTED_WAITING;
        ret->text = xstrdup(ret->state == LISTED_HELD
                                ? "suspended"
                                : "it has no pod yet; `kubectl describe job` says why");
    }
    ret->needs_removal = ret->state == LISTED_ENDED;
    ret->uid = json_get_text(json_object_get(job, "metadata"), "uid");
}

/* Indexes pods by their Job's name. One that is being deleted must not hide its replacement. */
static void index_pod(json_t *pods, json_t *pod)
{
    const char *job = json_get_string(below(pod, "metadata", "labels"), "job-name");
    if (!json_object_get(pods, job) || !below(pod, "metadata", "deletionTimestamp"))
        json_object_set(pods, job, pod);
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
            read_job(item, json_object_get(pods, name), listed);
    }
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

/* The API has no offsets, and takes a time only to the second. So a log's cursor is the timestamp
 * of its last line, with the bytes taken of that if it was unfinished. While there is no such line,
 * it is "@" and the time of the last look.
 *
 * A node serves only what was written since it last rotated the log. That has happened if the
 * cursor's line is not served again. With no such line it cannot be told, and is taken to be
 * possible after so long without a look. */
#define UNWATCHED_MAX_MS MINUTE_MS

/* Appends the lines after the cursor's, without their timestamps, and moves the cursor on. Returns
 * whether its line was there. */
static bool take_lines(const struct strbuf *served, char **cursor, struct strbuf *out)
{
    AUTO_FREE char *before = xstrdup(*cursor ?: "");
    char *taken = before, *last = strsep(&taken, " ");
    bool found = false;
    const char *end = strbuf_text(served) + served->length;
    for (const char *line = strbuf_text(served), *next; line < end; line = next) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        next = newline ? newline + 1 : end;
        const char *space = memchr(line, ' ', (size_t)(next - line));
        AUTO_FREE char *stamp = space ? xstrndup(line, (size_t)(space - line)) : NULL;
        if (!stamp || !parse_stamp(stamp))
            continue;
        size_t length = (size_t)(next - space - 1), known = 0;
        if (strcmp(stamp, last) == 0) {
            strbuf_free(out);
            found = true;
            known = taken ? MIN(strtoul(taken, NULL, 10), length) : length;
        }
        strbuf_add(out, space + 1 + known, length - known);
        free(*cursor);
        *cursor = newline ? TAKE(stamp) : xasprintf("%s %zu", stamp, length);
    }
    return found;
}

static int fetch_log(const struct session *session, const struct listed_job *job, char **cursor,
                     struct strbuf *out, struct error *err)
{
    AUTO_FREE char *name = xasprintf("job/%s", job->name);
    AUTO_FREE char *since =
        *cursor && **cursor != '@'
            ? xasprintf("--since-time=%.*s", (int)strcspn(*cursor, " "), *cursor)
            : NULL;
    int64_t now = clock_wall_ms(),
            looked_at = *cursor ? strtoll(*cursor + 1, NULL, 10) : job->started_at;
    AUTO_RESPONSE struct response response = { 0 };
    AUTO_STRBUF struct strbuf lines = { 0 };
    if (!kubectl(session,
                 WORDS_OF("logs", name, "--container", MAIN_CONTAINER, "--timestamps",
                          "--pod-running-timeout=2s", since),
                 &response))
        return error_set(err, EIO, "%s", response.trouble);
    const char *served = strbuf_text(&response.output);
    bool found = take_lines(&response.output, cursor, &lines);
    if (*served && !found && !lines.length) /* a node's error can come in place of the log */
        return error_set(err, EIO, "%.300s", served);
    int64_t served_from = parse_stamp(served) ?: job->ended_at ?: now;
    if (since ? !found : served_from - looked_at > UNWATCHED_MAX_MS)
        strbuf_printf(out,
                      "[tessel: output may be missing here: the node %s, and Kubernetes "
                      "serves only the part since]\n",
                      since ? "has rotated the log"
                            : "may have rotated the log before it was fetched");
    strbuf_add(out, strbuf_text(&lines), lines.length);
    if (!*served) {
        free(*cursor);
        *cursor = xasprintf("@%" PRId64, now);
    }
    return 0;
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
    return 0;
}

static const struct driver_key keys[] = {
    { "kubeconfig", .flags = KEY_PATH | KEY_CREDENTIALS | KEY_PLACE },
    { "namespace", .flags = KEY_PLACE },
    { .name = "image" },
    { 0 },
};

const struct driver kubernetes_driver = {
    .kind = "kubernetes",
    .keys = keys,
    .misplaced_key_error = "kubeconfig, namespace and image are for kubernetes; leave them out",
    .check = check,
    .programs = WORDS_OF("kubectl"),
    .cluster_variables = WORDS_OF("KUBECONFIG", "KUBERNETES_MASTER", "HOME"),
    .translate = translate,
    .judge = judge,
    .poll = poll_jobs,
    .cancel = cancel,
    .fetch_log = fetch_log,
    .release = release,
    .pin_settings = pin_settings,
    .send_secrets = send_secrets,
};
