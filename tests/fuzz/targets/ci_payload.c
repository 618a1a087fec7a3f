/* A job as GitLab gives it: its plan, variables, patterns of paths and secrets. */
#include "fuzz.h"
#include "gitlab/common/glob.h"
#include "gitlab/common/http.h"
#include "gitlab/common/mask.h"
#include "gitlab/common/variables.h"
#include "gitlab/runner/plan.h"

static const char runner_text[] =
    "{\"url\": \"https://gitlab.example\", \"executor\": \"auto\", \"tags\": [\"cpu=2\"], "
    "\"pull_policy\": [\"always\"], \"allowed_services\": [\"**\"], \"max\": {\"cpus\": 64}, "
    "\"environment\": [\"A=$B\"]}";

static void try_patterns(const json_t *entries, const json_t *variables)
{
    AUTO(globs_free) struct globs globs = { 0 };
    struct error err;
    size_t i;
    const json_t *path;
    json_array_foreach(json_object_get(json_array_get(entries, 0), "paths"), i, path) {
        AUTO_FREE char *pattern = variables_expand(variables, json_string_value(path));
        globs_add(&globs, pattern, &err);
    }
    globs_fit(&globs, "out/a/b.txt");
}

static char *masked(const json_t *payload, const json_t *variables, const char *log, size_t piece)
{
    AUTO(mask_free) struct mask mask = { 0 };
    struct strbuf out = { 0 };
    mask_add_job(&mask, payload, variables);
    for (size_t at = 0, size = strlen(log); at < size; at += piece)
        mask_write(&mask, log + at, MIN(piece, size - at), &out);
    mask_flush(&mask, &out);
    return strbuf_take(&out);
}

static void try_variables(const json_t *payload, const json_t *runner, const char *log)
{
    AUTO_JSON json_t *variables = variables_gather(payload, runner, NULL, "/files");
    const char *key;
    const json_t *variable;
    json_object_foreach(variables, key, variable)
        free(variables_content(variables, variable));
    try_patterns(json_object_get(payload, "artifacts"), variables);
    /* Where a log happens to be cut must not decide what is hidden. */
    AUTO_FREE char *whole = masked(payload, variables, log, strlen(log));
    AUTO_FREE char *in_pieces = masked(payload, variables, log, 7);
    assert(strcmp(whole, in_pieces) == 0);
}

void fuzz(const char *input, size_t size)
{
    AUTO_JSON json_t *payload = json_loadb(input, size, JSON_ALLOW_NUL, NULL);
    if (!payload)
        return;
    AUTO_JSON json_t *runner = json_loads(runner_text, 0, NULL);
    const json_t *tags = json_object_get(payload, "tag_list");
    json_t *plan;
    struct error err;
    json_object_set_new(runner, "dropContainerResourceLimits", json_boolean(size % 2));
    free(url_origin(json_get_string(json_object_get(payload, "git_info"), "repo_url") ?: ""));
    if (plan_make(payload, runner, json_is_array(tags) ? tags : NULL, HOUR_MS, &plan, &err) == 0)
        fuzz_check_json(plan);
    try_variables(payload, runner, input); /* which holds every secret */
}
