/* The requests of the GitLab runner, and about it. */
#include <inttypes.h>
#include <unistd.h>

#include "daemon/services/gitlab/runners.h"

static void assume(const struct request *request, const char *role, const struct identity *identity,
                   const char *user)
{
    struct account *account = account_of(request->daemon, identity->uid);
    account->name = account->name ?: xstrdup(user);
    connection_assume(request->connection, role, identity);
}

/* For a job that was accepted, whose runner may have left the configuration since. */
static int serve_job(const struct request *request, int64_t id, struct error *err)
{
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon_store(request->daemon), id, JOB_FOR_LAUNCH, &job) ||
        !job.spec.gitlab)
        return error_set(err, ENOENT, "there is no CI job %" PRId64, id);
    if (job.submitter.identity)
        assume(request, NULL, job.submitter.identity, job.submitter.user);
    return 0;
}

int request_serve(const struct request *request, json_t **ret, struct error *err)
{
    const char *name = json_get_string(request->params, "runner");
    json_t *runner = runners_find(runners_of(request->daemon), name);
    AUTO(identity_free) struct identity identity = { 0 };
    if (!connection_is_by_side_door(request->connection))
        return error_set(err, EPERM, "only the daemon's own GitLab runner may ask that");
    if (!name && serve_job(request, json_get_int(request->params, "job"), err) < 0)
        return error_result(err);
    if (name && !identity_from_json(json_object_get(runner, "identity"), &identity))
        return error_set(err, ENOENT, "the runner %.200s is no longer configured", name);
    if (name)
        assume(request, name, &identity, json_get_string(runner, "user"));
    if (json_is_object(json_object_get(request->params, "status")))
        json_object_set(runner, "status", json_object_get(request->params, "status"));
    *ret = json_object();
    return 0;
}

static void copy_members(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

int request_gitlab(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    const struct runners *runners = runners_of(request->daemon);
    json_t *list = json_array();
    JSON_FOREACH(runner, runners_list(runners)) {
        json_t *shown = json_pack("{sn sn sn sn si si}", "problem", "note", "needs", "contacted_at",
                                  "running", 0, "waiting", 0);
        copy_members(shown, runner,
                     (const char *[]){ "name", "url", "tags", "user", "project", "problem", NULL });
        json_object_update(shown, json_object_get(runner, "status"));
        json_array_append_new(list, shown);
    }
    *ret =
        json_pack("{so so}", "pid", json_from_figure(runners_pid(runners) ?: -1), "runners", list);
    return 0;
}

static void write_environment(const json_t *runner, struct strv *env)
{
    AUTO_FREE char *user = json_get_text(runner, "user");
    AUTO_FREE char *runtime = xasprintf("/run/user/%u", geteuid());
    strv_add(env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    strv_add(env, "LANG=C.UTF-8");
    strv_add_owned(env, xasprintf("HOME=%s", json_show(runner, "home").text));
    strv_add_owned(env, xasprintf("USER=%s", user));
    strv_add_owned(env, xasprintf("LOGNAME=%s", user));
    if (geteuid() != 0 && access(runtime, W_OK) == 0) /* for rootless podman */
        strv_add_owned(env, xasprintf("XDG_RUNTIME_DIR=%s", runtime));
}

int runner_complete_spec(const struct request *request, struct spec *spec, struct error *err)
{
    const json_t *runner =
        runners_find(runners_of(request->daemon), connection_role(request->connection));
    if (!json_object_get(runner, "identity") || spec->attached || spec->output ||
        tasks_are_many(&spec->tasks))
        return error_set(err, EPERM,
                         "only a configured GitLab runner may submit a job with \"gitlab\"");
    AUTO_JSON json_t *asked = spec->gitlab;
    spec->gitlab = json_pack("{ss sI}", "runner", connection_role(request->connection), "id",
                             (json_int_t)json_get_int(asked, "id"));
    copy_members(
        spec->gitlab, runner,
        (const char *[]){ "builds_dir", "cache_dir", "privileged", "volumes", "network", NULL });
    strv_free(&spec->context.env);
    write_environment(runner, &spec->context.env);
    return 0;
}
