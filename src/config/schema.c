#include "config/schema.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "config/scalar.h"
#include "match/match.h"

enum { LABELS_MAX = 64, LABEL_VALUE_MAX_BYTES = 1024 };

static int check_uuid(const void *storage, struct error *err)
{
    const char *uuid = *(char *const *)storage;
    bool has_kind = strncasecmp(uuid, "GPU-", 4) == 0 || strncasecmp(uuid, "MIG-", 4) == 0;
    if (!has_kind || !uuid[4])
        return error_set(err, EINVAL,
                         "'%s' is not a card's UUID; copy it from `nvidia-smi -L`, whole or just "
                         "its start, as in GPU-8932f937",
                         uuid);
    return 0;
}

static int check_gpu_entry(const void *storage, struct error *err)
{
    const struct gpu_entry *entry = storage;
    if (entry->uuid && entry->count)
        return error_set(err, EINVAL,
                         "a uuid picks one card, so it takes no count; give each card an entry");
    if (!entry->uuid && !entry->name)
        return error_set(err, EINVAL,
                         "this entry has no uuid and no name; give a uuid to pick a real card, or "
                         "a name to declare a stand-in");
    return 0;
}

static int check_card_total(const void *storage, struct error *err)
{
    const struct config_list *gpus = storage;
    const struct gpu_entry *entries = gpus->items;
    int64_t total = 0;
    for (size_t i = 0; i < gpus->count; i++)
        total += MAX(entries[i].count, 1);
    if (total > CARDS_MAX)
        return error_set(err, EINVAL, "that makes %" PRId64 " cards; declare at most %d", total,
                         CARDS_MAX);
    return 0;
}

static int check_resource_name(const char *name, struct error *err)
{
    static const char *const built_in[] = { "cpus", "mem", "gpus" };
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (strcasecmp(name, built_in[i]) == 0)
            return error_set(err, EINVAL, "'%s' is built in; it belongs under machine", name);
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("_-.", name[length])))
        length++;
    if (length == 0 || length > COUNTED_NAME_MAX || name[length])
        return error_set(err, EINVAL,
                         "'%.70s' cannot name a resource; start with a letter or a digit, and use "
                         "up to %d of those, '_', '-' and '.'",
                         name, COUNTED_NAME_MAX);
    return 0;
}

static int check_gpu_expression(const void *storage, struct error *err)
{
    const struct card_filter filter = { .where = *(char *const *)storage };
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    return matcher_compile(&filter, &matcher, err);
}

#define AT(owner, field) .offset = offsetof(struct owner, field)
#define WORDS(...) .type = &scalar_word, .words = ((const char *const[]){ __VA_ARGS__, NULL })
#define MAPPING(rows) .shape = SHAPE_MAPPING, .members = (rows)
#define LIST_OF(element, row) .shape = SHAPE_LIST, .item = &(row), .item_size = sizeof(element)
#define NAMED(element, row, name_check)                                                            \
    .shape = SHAPE_NAMED, .item = &(row), .item_size = sizeof(element), .check_name = (name_check)

static const struct setting label_value = { AT(label, value), .type = &scalar_line,
                                            .max = LABEL_VALUE_MAX_BYTES };

static const struct setting gpu_keys[] = {
    { "name", AT(gpu_entry, name), .type = &scalar_line, .max = CARD_NAME_SIZE - 1 },
    { "capability", AT(gpu_entry, capability_tenths), .type = &scalar_capability },
    { "mem", AT(gpu_entry, mem), .type = &scalar_size, .positive = true },
    { "count", AT(gpu_entry, count), .type = &scalar_count, .positive = true, .max = CARDS_MAX },
    { "uuid", AT(gpu_entry, uuid), .type = &scalar_line, .max = CARD_UUID_SIZE - 1,
      .check = check_uuid },
    { "labels", AT(gpu_entry, labels), NAMED(struct label, label_value, matcher_check_label),
      .max = LABELS_MAX, .example = "{nvlink: true}" },
    { 0 },
};

#define GPU_EXAMPLE "{name: RTX 3090, mem: 24G, count: 2}"

static const struct setting gpu = { MAPPING(gpu_keys), .check = check_gpu_entry,
                                    .line_offset = offsetof(struct gpu_entry, line),
                                    .example = GPU_EXAMPLE, .one_line = true };

static const struct setting reserve_keys[] = {
    { "cpus", AT(reserve, cpu_milli), .type = &scalar_cpus, .fallback = "0" },
    { "mem", AT(reserve, mem), .type = &scalar_size, .fallback = "0" },
    { 0 },
};

static const struct setting machine_keys[] = {
    { "cpus", AT(config, machine.cpu_milli), .type = &scalar_cpus, .positive = true },
    { "mem", AT(config, machine.mem), .type = &scalar_size, .positive = true },
    { "reserve", AT(config, machine.reserve), MAPPING(reserve_keys),
      .line_offset = offsetof(struct reserve, line), .example = "{cpus: 1, mem: 2G}",
      .one_line = true },
    { "gpu_ids", AT(config, gpu_ids), WORDS("uuid", "index"), .fallback = "uuid" },
    { "gpus", AT(config, machine.gpus), LIST_OF(struct gpu_entry, gpu), .max = CARDS_MAX,
      .check = check_card_total, .example = "[" GPU_EXAMPLE "], or [] for no cards" },
    { 0 },
};

static const struct setting resource_amount = { AT(counted, amount), .type = &scalar_count,
                                                .max = COUNTED_AMOUNT_MAX };

static const struct setting defaults_keys[] = {
    { "mem", AT(needs_defaults, mem), .type = &scalar_size },
    { "cpus_per_gpu", AT(needs_defaults, cpu_milli_per_gpu), .type = &scalar_cpus },
    { "mem_per_gpu", AT(needs_defaults, mem_per_gpu), .type = &scalar_size },
    { "time", AT(needs_defaults, time_ms), .type = &scalar_span },
    { "gpu_where", AT(needs_defaults, gpu_where), .type = &scalar_text, .max = GPU_WHERE_MAX_BYTES,
      .check = check_gpu_expression },
    { 0 },
};

static const struct setting scheduling_keys[] = {
    { "kill_after", AT(config, kill_after_ms), .type = &scalar_span, .fallback = "10s" },
    { 0 },
};

static const struct setting sections[] = {
    { "machine", MAPPING(machine_keys), .example = "{cpus: 8, mem: 32G}" },
    { "resources", AT(config, resources),
      NAMED(struct counted, resource_amount, check_resource_name), .max = COUNTED_MAX,
      .example = "{matlab: 2}" },
    { "defaults", AT(config, defaults), MAPPING(defaults_keys), .example = "{mem: 4G}" },
    { "scheduling", MAPPING(scheduling_keys), .example = "{kill_after: 30s}" },
    { "enforcement", AT(config, enforcement), WORDS("auto", "advisory"), .fallback = "auto" },
    { 0 },
};

const struct setting config_schema = { MAPPING(sections), .example = "machine: {cpus: 8}" };
