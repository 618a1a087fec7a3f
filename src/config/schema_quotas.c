/* The part of the schema that describes departments and projects. */
#include <string.h>

#include "config/schema.h"

enum { MODEL_NAME_MAX_BYTES = 80 };

int check_branch_name(const char *name, struct error *err)
{
    return check_plain_name(name, "department or a project", err);
}

static int check_model_name(const char *name, struct error *err)
{
    if (!*name || strlen(name) > MODEL_NAME_MAX_BYTES)
        return error_set(err, EINVAL, "name a model in up to %d bytes, as for --gpu-model",
                         MODEL_NAME_MAX_BYTES);
    return 0;
}

int check_member(const char *name, struct error *err)
{
    if (!name[*name == '@'] || strpbrk(name, ",\t\n"))
        return error_set(
            err, EINVAL,
            "'%.60s' is not one user or '@group'; name each apart, as in u1, '@vision'", name);
    return 0;
}

int check_members(const void *storage, struct error *err)
{
    const struct strv *members = storage;
    for (size_t i = 0; i < members->count; i++)
        if (check_member(members->items[i], err) < 0)
            return error_set(
                err, EINVAL,
                "'%.60s' is not one user or '@group'; write a list, such as [u1, '@vision']",
                members->items[i]);
    return 0;
}

int check_idle_rule(const void *storage, struct error *err)
{
    const struct idle_rule *rule = storage;
    if (rule->stop_ms && rule->warn_ms >= rule->stop_ms)
        return error_set(err, EINVAL,
                         "the warning would come too late; make warn shorter than stop");
    return 0;
}

static const struct setting model_amount = { AT(counted, amount), .type = &scalar_cards };
static const struct setting resource_amount = { AT(counted, amount), .type = &scalar_count,
                                                .max = COUNTED_AMOUNT_MAX };

static const struct setting amounts_keys[] = {
    { "gpus", AT(amounts, gpus), .type = &scalar_cards, .preset = NOT_GIVEN },
    { "cpus", AT(amounts, cpu_milli), .type = &scalar_cpus, .preset = NOT_GIVEN },
    { "mem", AT(amounts, mem), .type = &scalar_size, .preset = NOT_GIVEN },
    { "gpu_models", AT(amounts, gpu_models), NAMED(struct counted, model_amount, check_model_name),
      .max = QUOTA_MODELS_MAX, .example = "{3090: 3, 2080ti: 1}" },
    { "resources", AT(amounts, resources),
      NAMED(struct counted, resource_amount, check_resource_name), .max = COUNTED_MAX,
      .example = "{matlab: 1}" },
    { 0 },
};

const struct setting idle_keys[] = {
    { "warn", AT(idle_rule, warn_ms), .type = &scalar_span, .positive = true },
    { "stop", AT(idle_rule, stop_ms), .type = &scalar_span, .positive = true },
    { 0 },
};

#define AMOUNTS MAPPING(amounts_keys), .one_line = true, .example = "{gpus: 4, cpus: 16, mem: 64G}"

#define COMMON_KEYS                                                                                \
    { "quota", AT(branch_entry, quota), AMOUNTS }, { "limit", AT(branch_entry, limit), AMOUNTS },  \
        { "weight", AT(branch_entry, weight_milli), .type = &scalar_weight, .fallback = "1" },     \
        { "members", AT(branch_entry, members), MEMBERS },                                         \
        { "max_time", AT(branch_entry, max_time_ms), MAX_TIME },                                   \
    {                                                                                              \
        "idle_gpu", AT(branch_entry, idle), IDLE_RULE                                              \
    }

static const struct setting project_keys[] = {
    COMMON_KEYS,
    { "budget", AT(branch_entry, budget), MAPPING(budget_keys), .one_line = true, .optional = true,
      .check = check_budget, .example = "{amount: 500, per: month}" },
    { 0 },
};
static const struct setting department_keys[] = { COMMON_KEYS, BRANCH_KEYS(branch_entry), { 0 } };

const struct setting project_row = { MAPPING(project_keys), .example = PROJECT_EXAMPLE,
                                     .line_offset = offsetof(struct branch_entry, line) };
const struct setting department_row = { MAPPING(department_keys), .example = DEPARTMENT_EXAMPLE,
                                        .line_offset = offsetof(struct branch_entry, line) };
