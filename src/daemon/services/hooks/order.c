#include "daemon/services/hooks/order.h"

#include <ctype.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>

#include "daemon/core/settings.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Of a path, all but its last two names. */
static void add_grandparent(struct strv *env, const char *name, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    strv_add_owned(env, xasprintf("%s=%s", name, dirname(dirname(copy))));
}

/* The reverse of paths_find(), so that `tessel` in a hook reaches this daemon. */
static void add_way_to_daemon(const struct paths *paths, struct strv *env)
{
    AUTO_FREE char *within_state = xasprintf("%s/config.yaml", paths->state);
    if (strcmp(paths->config, within_state) == 0) {
        strv_add_owned(env, xasprintf("TESSEL_HOME=%s", paths->state));
    } else if (!paths_are_system(paths)) {
        add_grandparent(env, "XDG_CONFIG_HOME", paths->config);
        add_grandparent(env, "XDG_STATE_HOME", paths->state);
    }
}

static void add_basic_variables(struct strv *env)
{
    AUTO_FREE char *tessel = NULL;
    struct error ignored;
    if (program_find("../../bin/tessel", &tessel, &ignored) == 0)
        *strrchr(tessel, '/') = '\0';
    AUTO_FREE char *folder = tessel ? realpath(tessel, NULL) : NULL;
    strv_add_owned(env, xasprintf("PATH=" SYSTEM_PATH "%s%s", folder ? ":" : "", folder ?: ""));
    strv_add(env, "LANG=C.UTF-8");
}

static void write_value(struct strbuf *out, const json_t *value)
{
    AUTO_FREE char *text = json_to_text(value);
    if (text)
        strbuf_puts(out, text);
    else if (!json_is_null(value))
        json_write_compact(out, value);
}

/* A list is joined by commas, and null is empty. */
static char *variable_for(const char *prefix, const char *key, const json_t *value)
{
    struct strbuf variable = { 0 };
    strbuf_puts(&variable, prefix);
    for (const char *at = key; *at; at++)
        strbuf_put(&variable, (char)toupper(*at));
    strbuf_put(&variable, '=');
    if (!json_is_array(value))
        write_value(&variable, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        strbuf_puts(&variable, i ? "," : "");
        write_value(&variable, json_array_get(value, i));
    }
    return strbuf_take(&variable);
}

static json_t *make_order(const struct daemon *daemon, enum hook_kind kind, const char *about,
                          json_t *input)
{
    const struct config *config = daemon_config(daemon);
    const char *prefix = kind == HOOK_ON_EVENT ? "TESSEL_EVENT_" : "TESSEL_JOB_";
    AUTO_STRV struct strv env = { 0 };
    add_basic_variables(&env);
    add_way_to_daemon(daemon_paths(daemon), &env);
    strv_add_owned(&env, xasprintf("TESSEL_HOOK=%s", hook_name(kind)));
    JSON_FOREACH_MEMBER(key, value, input)
        strv_add_owned(&env, variable_for(strcmp(key, "event") ? prefix : "TESSEL_", key, value));
    AUTO_FREE char *folder = settings_folder(config);
    return json_pack("{so so sI so sO ss}", "command",
                     json_from_strv(&config->hooks.commands[kind]), "folder",
                     json_from_text(folder), "timeout_ms", (json_int_t)config->hooks.timeout_ms,
                     "env", json_from_strv(&env), "input", input, "about", about);
}

static json_t *grant_json(const struct grant *grant)
{
    json_t *cpus = json_array(), *indexes = json_array(), *uuids = json_array();
    for (size_t i = 0; i < grant->n_cpu_ids; i++)
        json_array_append_new(cpus, json_integer(grant->cpu_ids[i]));
    for (size_t i = 0; i < grant->n_cards; i++) {
        json_array_append_new(indexes, json_integer(grant->cards[i].index));
        json_array_append_new(uuids, json_from_text(grant->cards[i].uuid));
    }
    return json_pack(
        "{so so sb so so so}", "partition", json_from_text(grant->node), "cpu_ids", cpus,
        "exclusive", grant->exclusive, "gpus", indexes, "gpu_uuids", uuids, "gpu_share",
        grant->n_cards ? json_from_scaled(grant->cards->fraction, WHOLE_CARD) : json_null());
}

static json_t *outcome_json(const struct outcome *outcome)
{
    const struct outcome *known = outcome ?: &OUTCOME_UNKNOWN;
    const char *result = !outcome                ? "unstarted"
                         : known->reason.code    ? reason_code_name(known->reason.code)
                         : known->exit_code == 0 ? "done"
                                                 : "failed";
    return json_pack("{ss so so}", "result", result, "exit_code",
                     json_from_figure(known->exit_code), "signal", json_from_figure(known->signal));
}

json_t *order_for_job(const struct daemon *daemon, enum hook_kind kind, int64_t id,
                      const struct outcome *outcome)
{
    AUTO(job_record_free) struct job_record job;
    AUTO_JSON json_t *input = json_pack("{sI}", "id", (json_int_t)id);
    if (!store_load_job(daemon_store(daemon), id, JOB_FULL, &job) || !job.current)
        return json_object(); /* which fails, where NULL would let the job by */
    const struct needs *needs = &job.spec.needs;
    json_object_update_new(
        input,
        json_pack("{si ss so so sI so so so so sI so}", "attempt", job.attempt, "uuid", job.uuid,
                  "name", json_from_text(job.spec.name), "user", json_from_text(job.submitter.user),
                  "uid", (json_int_t)job.submitter.uid, "project",
                  json_from_text(needs->project ?: DEFAULT_PROJECT), "booking",
                  json_from_text(needs->booking), "cwd", json_from_text(job.spec.cwd), "cpus",
                  json_from_scaled(needs->cpu_milli, 1000), "mem", (json_int_t)needs->mem,
                  "time_seconds",
                  needs->time_ms ? json_from_scaled(needs->time_ms, SECOND_MS) : json_null()));
    json_object_update_new(input, grant_json(&job.current->grant));
    if (kind == HOOK_AFTER_JOB)
        json_object_update_new(input, outcome_json(outcome));
    return make_order(daemon, kind, sched_job_label(id).text, input);
}

json_t *order_for_event(const struct daemon *daemon, json_t *event)
{
    return make_order(daemon, HOOK_ON_EVENT, json_get_string(event, "event"), event);
}
