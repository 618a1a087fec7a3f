#include "model/needs.h"

#include <string.h>

#include "base/units.h"

static void set_if_given(json_t *json, const char *key, int64_t value, int64_t scale)
{
    if (value)
        json_object_set_new(json, key, json_from_scaled(value, scale));
}

json_t *needs_to_json(const struct needs *needs)
{
    json_t *json = json_object();
    set_if_given(json, "cpus", needs->cpu_milli, 1000);
    json_object_set_new(json, "mem", json_integer(needs->mem));
    json_object_set_new(json, "gpus", json_integer(needs->gpus));
    if (needs->cpus_given)
        json_object_set_new(json, "cpus_given", json_true());
    set_if_given(json, "cpu_limit", needs->cpu_limit_milli, 1000);
    if (needs->exclusive_cores)
        json_object_set_new(json, "exclusive_cores", json_true());
    set_if_given(json, "mem_limit", needs->mem_limit, 1);
    set_if_given(json, "gpu_share", needs->share_fraction, WHOLE_CARD);
    set_if_given(json, "gpu_share_mem", needs->share_mem, 1);
    set_if_given(json, "gpu_mem", needs->filter.mem, 1);
    if (needs->filter.model)
        json_object_set_new(json, "gpu_model", json_from_text(needs->filter.model));
    if (needs->filter.where)
        json_object_set_new(json, "gpu_where", json_from_text(needs->filter.where));
    if (needs->gpu_mix)
        json_object_set_new(json, "gpu_mix", json_true());
    if (needs->n_uses) {
        json_t *uses = json_object();
        for (size_t i = 0; i < needs->n_uses; i++)
            json_object_set_new(uses, needs->uses[i].name, json_integer(needs->uses[i].amount));
        json_object_set_new(json, "use", uses);
    }
    set_if_given(json, "scratch", needs->scratch, 1);
    if (needs->partition)
        json_object_set_new(json, "partition", json_from_text(needs->partition));
    if (needs->project)
        json_object_set_new(json, "project", json_from_text(needs->project));
    if (needs->engine)
        json_object_set_new(json, "on", json_from_text(needs->engine));
    if (needs->preemption)
        json_object_set_new(json, "preemptible",
                            json_boolean(needs->preemption == PREEMPTION_ALLOWED));
    if (needs->auto_mem)
        json_object_set_new(json, "auto_mem", json_true());
    set_if_given(json, "time_seconds", needs->time_ms, SECOND_MS);
    return json;
}

static int read_uses(json_t *uses, struct needs *ret, struct error *err)
{
    if (!uses || json_is_null(uses))
        return 0;
    if (!json_is_object(uses) || json_object_size(uses) > COUNTED_MAX)
        return error_set(err, EINVAL, "\"use\" must map at most %d names to amounts", COUNTED_MAX);
    const char *name;
    json_t *value;
    json_object_foreach(uses, name, value) {
        int64_t amount = 0;
        if (strlen(name) > COUNTED_NAME_MAX)
            return error_set(err, EINVAL, "a resource's name is over %d bytes", COUNTED_NAME_MAX);
        if (json_read_int(uses, name, 0, COUNTED_AMOUNT_MAX, &amount, err) < 0)
            return error_result(err);
        if (amount)
            APPEND(ret->uses, ret->n_uses) = (struct counted){ xstrdup(name), amount };
    }
    return 0;
}

static int read_preemption(const json_t *json, struct needs *ret, struct error *err)
{
    bool allowed = false;
    if (json_read_bool(json, "preemptible", &allowed, err) < 0)
        return error_result(err);
    if (json_is_boolean(json_object_get(json, "preemptible")))
        ret->preemption = allowed ? PREEMPTION_ALLOWED : PREEMPTION_FORBIDDEN;
    return 0;
}

int needs_from_json(const json_t *json, struct needs *ret, struct error *err)
{
    static const char *const keys[] = {
        "cpus",
        "cpus_given",
        "mem",
        "mem_limit",
        "gpus",
        "gpu_share",
        "gpu_share_mem",
        "gpu_mem",
        "gpu_model",
        "gpu_where",
        "gpu_mix",
        "use",
        "time_seconds",
        "scratch",
        "partition",
        "cpu_limit",
        "exclusive_cores",
        "project",
        "preemptible",
        "auto_mem",
        "on",
        NULL,
    };
    struct card_filter *filter = &ret->filter;
    if (json_check_keys(json, keys, err) < 0 ||
        json_read_scaled(json, "cpus", 1000, 1, CPU_LIMIT_MILLI, &ret->cpu_milli, err) < 0 ||
        json_read_bool(json, "cpus_given", &ret->cpus_given, err) < 0 ||
        json_read_scaled(json, "cpu_limit", 1000, 1, CPU_LIMIT_MILLI, &ret->cpu_limit_milli, err) <
            0 ||
        json_read_bool(json, "exclusive_cores", &ret->exclusive_cores, err) < 0 ||
        json_read_int(json, "mem", 0, SIZE_LIMIT, &ret->mem, err) < 0 ||
        json_read_int(json, "mem_limit", 0, SIZE_LIMIT, &ret->mem_limit, err) < 0 ||
        json_read_int(json, "gpus", 0, CARDS_MAX, &ret->gpus, err) < 0 ||
        json_read_scaled(json, "gpu_share", WHOLE_CARD, 1, WHOLE_CARD, &ret->share_fraction, err) <
            0 ||
        json_read_int(json, "gpu_share_mem", 1, SIZE_LIMIT, &ret->share_mem, err) < 0 ||
        json_read_int(json, "gpu_mem", 0, SIZE_LIMIT, &filter->mem, err) < 0 ||
        json_read_text(json, "gpu_model", GPU_MODEL_MAX_BYTES, &filter->model, err) < 0 ||
        json_read_text(json, "gpu_where", GPU_WHERE_MAX_BYTES, &filter->where, err) < 0 ||
        json_read_bool(json, "gpu_mix", &ret->gpu_mix, err) < 0 ||
        json_read_scaled(json, "time_seconds", SECOND_MS, 1, SPAN_LIMIT_MS, &ret->time_ms, err) <
            0 ||
        json_read_int(json, "scratch", 0, SIZE_LIMIT, &ret->scratch, err) < 0 ||
        json_read_text(json, "partition", PARTITION_MAX_BYTES, &ret->partition, err) < 0 ||
        json_read_text(json, "project", PROJECT_MAX_BYTES, &ret->project, err) < 0 ||
        json_read_text(json, "on", PARTITION_MAX_BYTES, &ret->engine, err) < 0 ||
        json_read_bool(json, "auto_mem", &ret->auto_mem, err) < 0 ||
        read_preemption(json, ret, err) < 0 ||
        read_uses(json_object_get(json, "use"), ret, err) < 0)
        return error_prefix(err, "needs");
    return 0;
}
