/* The part of the schema that describes other engines. */
#include <limits.h>
#include <string.h>

#include "config/rows.h"

enum { ITEMS_MAX = 1000 };
#define VARIABLES "%CGMTUW"

int check_engine_name(const char *name, struct error *err)
{
    if (strcasecmp(name, LOCAL_ENGINE) == 0)
        return error_set(err, EINVAL, "'%s' means this machine; choose another name", name);
    return check_plain_name(name, "cluster", err);
}

static int check_template(const void *storage, struct error *err)
{
    const struct strv *words = storage;
    for (size_t i = 0; i < words->count; i++)
        for (const char *at = words->items[i]; (at = strchr(at, '%')) && at[1]; at += 2)
            if (!strchr(VARIABLES, at[1]))
                return error_set(err, EINVAL,
                                 "%%%c in '%.80s' is no variable; there are %%C, %%G, %%M, %%T, "
                                 "%%U and %%W, and %%%% gives a %%",
                                 at[1], words->items[i]);
    return 0;
}

static int check_gpu(const void *storage, struct error *err)
{
    const struct engine_gpu *gpu = storage;
    return gpu->name ? 0
                     : error_set(err, EINVAL,
                                 "this entry has no name; give the card's, such as RTX 3090");
}

static int check_engine(const void *storage, struct error *err)
{
    const struct engine_entry *engine = storage;
    const char *kind = engine->kind ?: "";
    bool lsf = strcasecmp(kind, "lsf") == 0, kubernetes = strcasecmp(kind, "kubernetes") == 0;
    int bsub_gpu_lists = !!engine->bsub_gpu_arguments.count + !!engine->bsub_cuda_arguments.count;
    if (!lsf && !kubernetes && strcasecmp(kind, "slurm") != 0 && strcasecmp(kind, "htcondor") != 0)
        return error_set(err, EINVAL, "an engine needs a kind: lsf, slurm, htcondor or kubernetes");
    if (!lsf && (engine->sudo_user || engine->bsub_arguments.count || bsub_gpu_lists))
        return error_set(err, EINVAL, "the Bsub keys are for lsf; use arguments and gpu_arguments");
    if (!kubernetes && (engine->kubeconfig || engine->namespace || engine->image))
        return error_set(err, EINVAL,
                         "kubeconfig, namespace and image are for kubernetes; leave them out");
    if (kubernetes &&
        (engine->arguments.count || engine->gpu_arguments.count || engine->extra_arguments.count))
        return error_set(err, EINVAL,
                         "kubernetes gets a manifest, and no arguments; leave them out");
    if ((engine->arguments.count && engine->bsub_arguments.count) ||
        bsub_gpu_lists + !!engine->gpu_arguments.count > 1)
        return error_set(err, EINVAL,
                         "one list of arguments is given under two of its names; keep one");
    return 0;
}

#define SPAN(usual) .type = &scalar_span, .positive = true, .fallback = (usual)
#define TEMPLATE                                                                                   \
    .shape = SHAPE_TEXTS, .max = ITEMS_MAX, .check = check_template, .example = "[-n, '%C']"

static const struct setting gpu_keys[] = {
    { "name", AT(engine_gpu, name), .type = &scalar_line, .max = CARD_NAME_SIZE - 1 },
    { "type", AT(engine_gpu, type), .type = &scalar_line, .max = CARD_NAME_SIZE - 1 },
    { "capability", AT(engine_gpu, capability_tenths), .type = &scalar_capability },
    { "mem", AT(engine_gpu, mem), .type = &scalar_size, .positive = true },
    { 0 },
};

#define GPU_EXAMPLE "{name: RTX 3090, type: rtx3090, capability: 8.6, mem: 24G}"
static const struct setting gpu_row = { MAPPING(gpu_keys), .check = check_gpu, .one_line = true,
                                        .example = GPU_EXAMPLE };

static const struct setting engine_keys[] = {
    { "kind", AT(engine_entry, kind), LINE },
    { "overflow", AT(engine_entry, overflow), WORDS("never", "too_big", "busy"),
      .fallback = "never" },
    { "overflow_after", AT(engine_entry, overflow_after_ms), .type = &scalar_span,
      .fallback = "10m" },
    { "members", AT(engine_entry, members), .shape = SHAPE_TEXTS, .max = ITEMS_MAX,
      .check = check_members, .example = "[u1, '@vision']" },
    { "spool", AT(engine_entry, spool), LINE },
    { "environment", AT(engine_entry, environment), .shape = SHAPE_TEXTS, .max = ITEMS_MAX,
      .check = check_environment, .example = "[LSF_ENVDIR=/opt/lsf/conf]" },
    { "gpus", AT(engine_entry, gpus), LIST_OF(struct engine_gpu, gpu_row), .max = ITEMS_MAX,
      .example = "[" GPU_EXAMPLE "]" },
    { "poll_interval", AT(engine_entry, poll_ms), SPAN("10s") },
    { "timeout", AT(engine_entry, timeout_ms), SPAN("1m") },
    { "settle", AT(engine_entry, settle_ms), SPAN("1m") },
    { "arguments", AT(engine_entry, arguments), TEMPLATE },
    { "extra_arguments", AT(engine_entry, extra_arguments), TEMPLATE },
    { "gpu_arguments", AT(engine_entry, gpu_arguments), TEMPLATE },
    { "BsubArgumentsList", AT(engine_entry, bsub_arguments), TEMPLATE },
    { "BsubGPUArguments", AT(engine_entry, bsub_gpu_arguments), TEMPLATE },
    { "BsubCUDAArguments", AT(engine_entry, bsub_cuda_arguments), TEMPLATE },
    { "BsubSudoUser", AT(engine_entry, sudo_user), LINE },
    { "MaxRunTimeOverhead", AT(engine_entry, overhead_ms), .type = &scalar_span, .fallback = "5m" },
    { "MaxRunTimeDefault", AT(engine_entry, default_time_ms), .type = &scalar_span },
    { "kubeconfig", AT(engine_entry, kubeconfig), LINE },
    { "namespace", AT(engine_entry, namespace), LINE },
    { "image", AT(engine_entry, image), LINE },
    { 0 },
};

const struct setting engine_row = { MAPPING(engine_keys), .check = check_engine,
                                    .example = "{kind: slurm}",
                                    .line_offset = offsetof(struct engine_entry, line) };

json_t *config_engines(const struct config *config, const char *state_dir)
{
    static const char *const synonyms[][2] = { { "BsubArgumentsList", "arguments" },
                                               { "BsubGPUArguments", "gpu_arguments" },
                                               { "BsubCUDAArguments", "gpu_arguments" } };
    AUTO_FREE char *spool = xasprintf("%s/spool", state_dir);
    json_t *all = json_array();
    for (size_t i = 0; i < config->engines.count; i++) {
        const struct engine_entry *entry = (const struct engine_entry *)config->engines.items + i;
        json_t *engine = json_pack("{ss so}", "name", entry->name, "spool", json_from_text(spool));
        settings_overlay(engine, setting_to_json(&engine_row, entry));
        for (size_t j = 0; j < COUNT_OF(synonyms); j++)
            json_object_set(engine, synonyms[j][1], json_object_get(engine, synonyms[j][0]));
        if (entry->sudo_user && !*entry->sudo_user)
            json_object_del(engine, "BsubSudoUser");
        settings_anchor_path(engine, "spool", config->path);
        settings_anchor_path(engine, "kubeconfig", config->path);
        json_array_append_new(all, engine);
    }
    return all;
}
