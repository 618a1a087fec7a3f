#include "model/launch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/json/json.h"
#include "base/text/units.h"
#include "model/placeholders.h"
#include "model/sizing.h"

void launch_environment(const struct launch *launch, struct strv *forced, struct strv *defaults)
{
    const struct needs *needs = &launch->spec->needs;
    strv_add_owned(forced, xasprintf("TESSEL_JOB_ID=%" PRId64, launch->id));
    if (launch->uuid)
        strv_add_owned(forced, xasprintf("TESSEL_JOB_UUID=%s", launch->uuid));
    task_environment(&launch->task, forced);
    spec_column_environment(launch->spec, &launch->task, forced);
    strv_add_owned(forced, xasprintf("TESSEL_ATTEMPT=%d", launch->attempt));
    strv_add_owned(forced, xasprintf("TESSEL_CPUS=%s", format_milli(needs->cpu_milli).text));
    sizing_environment(launch->spec, defaults);
    if (launch->log && !launch->spec->terminal)
        strv_add(defaults, "PYTHONUNBUFFERED=1");
}

int launch_output_flags(const struct launch *launch)
{
    /* A script for Slurm counts on a requeued job starting its files anew. */
    const struct spec *spec = launch->spec;
    bool keeps = spec->append || (launch->attempt > 1 && (!spec->slurm || spec->rules.retries));
    return O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | (keeps ? 0 : O_TRUNC);
}

char *launch_file_path(const struct launch *launch, const char *pattern)
{
    return pattern ? spec_file_path(launch->spec, pattern, launch->id, &launch->task) : NULL;
}

static json_t *gpu_host_to_json(const struct gpu_host *host)
{
    return json_pack("{sb si sI}", "by_index", host->by_index, "vendors", (int)host->vendors,
                     "unlisted_ordinals", (json_int_t)host->unlisted_ordinals);
}

static struct gpu_host gpu_host_from_json(const json_t *json)
{
    return (struct gpu_host){ json_get_bool(json, "by_index"),
                              (unsigned)json_get_int(json, "vendors"),
                              (uint64_t)json_get_int(json, "unlisted_ordinals") };
}

json_t *launch_to_json(const struct launch *launch)
{
    return json_pack(
        "{so sI so sI so so sI so* sI sI sI so so si so so so so sI}", "user",
        json_from_text(launch->user), "array", (json_int_t)launch->task.array, "uuid",
        json_from_text(launch->uuid), "mem_total", (json_int_t)launch->mem_total, "samples",
        json_from_text(launch->samples), "shared_images", json_from_strv(launch->shared_images),
        "mem_ceiling", (json_int_t)launch->mem_ceiling, "owner",
        launch->owner ? identity_to_json(launch->owner) : NULL, "log_space",
        (json_int_t)launch->log_space, "id", (json_int_t)launch->id, "task",
        (json_int_t)launch->task.number, "item", json_from_text(launch->task.item), "scratch_dir",
        json_from_text(launch->scratch_dir), "attempt", launch->attempt, "spec",
        spec_to_json(launch->spec), "grant", grant_to_json(launch->grant), "log",
        json_from_text(launch->log), "gpu_host", gpu_host_to_json(&launch->gpu_host),
        "kill_after_ms", (json_int_t)launch->kill_after_ms);
}

void launch_write(struct strbuf *out, const struct launch *launch)
{
    AUTO_JSON json_t *json = launch_to_json(launch);
    json_write_compact(out, json);
    strbuf_put(out, '\n');
    strbuf_puts(out, launch->context_text ?: "");
    if (launch->script_text) {
        strbuf_put(out, '\n');
        strbuf_puts(out, launch->script_text);
    }
}

int launch_from_json(const json_t *json, struct owned_launch *ret, struct error *err)
{
    grant_from_json(json_object_get(json, "grant"), &ret->grant);
    ret->log = json_get_text(json, "log");
    ret->samples = json_get_text(json, "samples");
    json_to_strv(json_object_get(json, "shared_images"), &ret->shared_images);
    ret->uuid = json_get_text(json, "uuid");
    ret->user = json_get_text(json, "user");
    ret->item = json_get_text(json, "item");
    ret->scratch_dir = json_get_text(json, "scratch_dir");
    ret->launch = (struct launch){
        .id = json_get_int(json, "id"),
        .uuid = ret->uuid,
        .user = ret->user,
        .mem_total = json_get_int(json, "mem_total"),
        .attempt = (int)json_get_int(json, "attempt"),
        .spec = &ret->spec,
        .grant = &ret->grant,
        .owner =
            identity_from_json(json_object_get(json, "owner"), &ret->owner) ? &ret->owner : NULL,
        .log_space = json_get_int(json, "log_space"),
        .mem_ceiling = json_get_int(json, "mem_ceiling"),
        .shared_images = &ret->shared_images,
        .task = { json_get_figure(json, "task"), ret->item, json_get_int(json, "array") },
        .log = ret->log,
        .samples = ret->samples,
        .scratch_dir = ret->scratch_dir,
        .gpu_host = gpu_host_from_json(json_object_get(json, "gpu_host")),
        .kill_after_ms = json_get_int(json, "kill_after_ms"),
    };
    return spec_from_json(json_object_get(json, "spec"), &ret->spec, err);
}

void last_context_free(struct last_context *last)
{
    free(last->text);
    json_decref(last->json);
}

int launch_parse(const char *text, struct last_context *last, struct owned_launch *ret,
                 struct error *err)
{
    const char *end = strchrnul(text, '\n'), *rest = end + (*end == '\n');
    const char *script = strchrnul(rest, '\n');
    AUTO_FREE char *context = xstrndup(rest, (size_t)(script - rest));
    AUTO_JSON json_t *json = json_parse(text, (size_t)(end - text));
    if (strcmp(context, last->text ?: "") != 0) {
        last_context_free(last);
        *last = (struct last_context){ xstrdup(context), json_parse(context, strlen(context)) };
    }
    if (*context && json_object_set(json_object_get(json, "spec"), "context", last->json) < 0)
        return error_set(err, EILSEQ, "its stored environment is damaged");
    AUTO_JSON json_t *one = *script ? json_parse(script, strlen(script)) : NULL;
    if (*script &&
        json_object_set(json_object_get(json, "spec"), "script", json_array_get(one, 0)) < 0)
        return error_set(err, EILSEQ, "its stored script is damaged");
    return launch_from_json(json, ret, err);
}

void owned_launch_free(struct owned_launch *owned)
{
    spec_free(&owned->spec);
    grant_free(&owned->grant);
    identity_free(&owned->owner);
    strv_free(&owned->shared_images);
    free(owned->log);
    free(owned->samples);
    free(owned->item);
    free(owned->uuid);
    free(owned->user);
    free(owned->scratch_dir);
}
