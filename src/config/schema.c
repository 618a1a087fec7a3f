#include "config/schema.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/os/address.h"
#include "match/match.h"

enum { LABELS_MAX = 64, LABEL_VALUE_MAX_BYTES = 1024, PARTITIONS_MAX = 256, ARGUMENTS_MAX = 256 };
enum { ACCOUNT_NAME_MAX_BYTES = 256, PROCESSES_MAX = 1 << 22 };

static int check_uuid(const void *storage, struct error *err)
{
    const char *uuid = *(char *const *)storage;
    bool has_kind = strncasecmp(uuid, "GPU-", 4) == 0 || strncasecmp(uuid, "MIG-", 4) == 0 ||
                    strncasecmp(uuid, "AMD-", 4) == 0;
    if (!has_kind || !uuid[4])
        return error_set(err, EINVAL,
                         "'%s' is not a card's UUID; copy it from `tessel config show`, whole or "
                         "just its start, as in GPU-8932f937",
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

int check_plain_name(const char *name, const char *what, struct error *err)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("_-.", name[length])))
        length++;
    if (length == 0 || length > COUNTED_NAME_MAX || name[length])
        return error_set(err, EINVAL,
                         "'%.70s' cannot name a %s; start with a letter or a digit, and use "
                         "up to %d of those, '_', '-' and '.'",
                         name, what, COUNTED_NAME_MAX);
    return 0;
}

int check_resource_name(const char *name, struct error *err)
{
    bool built_in = strcasecmp(name, "gpus") == 0;
    for (size_t i = 0; i < RESOURCE_FIRST_COUNTED; i++)
        built_in |= strcasecmp(name, resource_kinds[i].name) == 0;
    if (built_in)
        return error_set(err, EINVAL, "'%s' is built in; it belongs under machine", name);
    return check_plain_name(name, "resource", err);
}

static int check_partition_name(const char *name, struct error *err)
{
    return check_plain_name(name, "partition", err);
}

static int check_absolute(const void *storage, struct error *err)
{
    const char *path = *(char *const *)storage;
    if (path[0] != '/')
        return error_set(err, EINVAL, "'%.60s' is not an absolute path; start it with '/'", path);
    return 0;
}

static int check_gpu_expression(const void *storage, struct error *err)
{
    const struct card_filter filter = { .where = *(char *const *)storage };
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    return matcher_compile(&filter, &matcher, err);
}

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

static const struct setting scratch_keys[] = {
    { "dir", AT(config, scratch_dir), .type = &scalar_line, .max = PATH_MAX - 1,
      .fallback = "/var/tmp", .check = check_absolute },
    { "size", AT(config, machine.totals[RESOURCE_SCRATCH]), .type = &scalar_size, .fallback = "0" },
    { 0 },
};

enum { XID_MAX = 999, XIDS_MAX = 256 };

static bool lists_xid(const struct config_list *list, int64_t xid)
{
    for (size_t i = 0; i < list->count; i++)
        if (((const int64_t *)list->items)[i] == xid)
            return true;
    return false;
}

static int check_xids(const void *storage, struct error *err)
{
    const struct xid_rules *rules = storage;
    for (int xid = 1; xid <= XID_MAX; xid++)
        if (lists_xid(&rules->ignore, xid) + lists_xid(&rules->drain, xid) +
                lists_xid(&rules->kill, xid) >
            1)
            return error_set(err, EINVAL, "%d is in two lists; keep it in one", xid);
    return 0;
}

static const struct setting xid_item = { SOME(XID_MAX) };

#define XID_LIST                                                                                   \
    LIST_OF(int64_t, xid_item), .max = XIDS_MAX, .example = "[63, 94]", .one_line = true

static const struct setting xids_keys[] = {
    { "ignore", AT(xid_rules, ignore), XID_LIST },
    { "drain", AT(xid_rules, drain), XID_LIST },
    { "kill", AT(xid_rules, kill), XID_LIST },
    { 0 },
};

const struct setting xids_row = { MAPPING(xids_keys) };

/* For the mappings to which add_resource_keys() adds. */
enum { KEYS_MAX = 16 + RESOURCE_FIRST_COUNTED };

static struct setting machine_keys[KEYS_MAX] = {
    { "cpus", AT(config, machine.cpu_milli), .type = &scalar_cpus, .positive = true },
    { "mem", AT(config, machine.mem), .type = &scalar_size, .positive = true },
    { "reserve", AT(config, machine.reserve), MAPPING(reserve_keys),
      .line_offset = offsetof(struct reserve, line), .example = "{cpus: 1, mem: 2G}",
      .one_line = true },
    { "scratch", MAPPING(scratch_keys), .example = "{dir: /scratch, size: 500G}",
      .one_line = true },
    { "gpu_ids", AT(config, gpu_ids), WORDS("uuid", "index"), .fallback = "index" },
    { "outside_gpu_use", AT(config, outside_gpu_use), WORDS("avoid", "ignore"),
      .fallback = "avoid" },
    { "login_gpus", AT(config, login_gpus), WORDS("allow", "deny"), .fallback = "allow" },
    { "idle_gpu", AT(config, idle), IDLE_RULE },
    { "xids", AT(config, xids), MAPPING(xids_keys), .check = check_xids, .example = "{drain: [63]}",
      .one_line = true },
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

static const struct setting partition_keys[] = {
    { "gpus", AT(partition_entry, gpus), .type = &scalar_text, .max = GPU_WHERE_MAX_BYTES,
      .check = check_gpu_expression },
    { "cpus", AT(partition_entry, cpu_milli), .type = &scalar_cpus, .positive = true },
    { "mem", AT(partition_entry, mem), .type = &scalar_size, .positive = true },
    { "max_time", AT(partition_entry, max_time_ms), MAX_TIME },
    { "members", AT(partition_entry, members), MEMBERS },
    { 0 },
};

#define PARTITION_EXAMPLE "{gpus: 'capability >= 8', cpus: 16, mem: 72G}"

static const struct setting partition = { MAPPING(partition_keys),
                                          .line_offset = offsetof(struct partition_entry, line),
                                          .example = PARTITION_EXAMPLE, .one_line = true };

static const struct setting scheduling_keys[] = {
    { "patience", AT(config, timing.patience_ms), .type = &scalar_span,
      .preset = DEFAULT_PATIENCE_MS },
    { "seniority", AT(config, timing.seniority_ms), .type = &scalar_span, .positive = true },
    { "max_drain", AT(config, timing.max_drain_ms), .type = &scalar_span, .positive = true,
      .preset = DEFAULT_MAX_DRAIN_MS },
    { "kill_after", AT(config, kill_after_ms), .type = &scalar_span, .fallback = "10s" },
    { 0 },
};

static const struct setting policy_keys[] = {
    { "command", AT(policy_settings, command), .shape = SHAPE_TEXTS, .max = ARGUMENTS_MAX,
      .example = "[python3, pick.py]" },
    { "timeout", AT(policy_settings, timeout_ms), .type = &scalar_span, .positive = true,
      .fallback = "2s" },
    { "on_error", AT(policy_settings, on_error), WORDS("hold", "builtin"), .fallback = "hold" },
    { "user", AT(policy_settings, user), .type = &scalar_line, .max = ACCOUNT_NAME_MAX_BYTES,
      .fallback = "nobody" },
    { 0 },
};

enum { ADDRESS_MAX_BYTES = 100, WEB_HOSTS_MAX = 100, LAB_HOSTS_MAX = 100 };

static int check_listen(const void *storage, struct error *err)
{
    const char *text = *(char *const *)storage;
    return text ? address_parse(text, &(union address){ 0 }, err) : 0;
}

static int check_hosts(const void *storage, struct error *err)
{
    const struct strv *hosts = storage;
    for (size_t i = 0; i < hosts->count; i++)
        if (strpbrk(hosts->items[i], ":/* "))
            return error_set(err, EINVAL,
                             "'%.80s' is not a host's name; write it alone, as tessel.example.com",
                             hosts->items[i]);
    return 0;
}

static const struct setting web_keys[] = {
    { "listen", AT(web_settings, listen), .type = &scalar_line, .max = ADDRESS_MAX_BYTES,
      .check = check_listen },
    { "hosts", AT(web_settings, hosts), .shape = SHAPE_TEXTS, .max = WEB_HOSTS_MAX,
      .check = check_hosts, .example = "[tessel.example.com]" },
    { 0 },
};

#define UNLIMITED "unlimited"

static const struct setting resource_limit = { AT(counted, amount), SOME(COUNTED_AMOUNT_MAX) };

static struct setting per_user_keys[KEYS_MAX] = {
    { "cpus", AT(per_user, cpu_milli), .type = &scalar_cpus, .positive = true },
    { "mem", AT(per_user, mem), .type = &scalar_size, .positive = true },
    { "gpus", AT(per_user, gpus), SOME(CARDS_MAX) },
    { "resources", AT(per_user, resources),
      NAMED(struct counted, resource_limit, check_resource_name), .max = COUNTED_MAX,
      .example = "{matlab: 1}", .one_line = true },
    { "running_jobs", AT(per_user, running_jobs), SOME(COUNTED_AMOUNT_MAX) },
    { "queued_jobs", AT(per_user, queued_jobs), SOME(COUNTED_AMOUNT_MAX) },
    { "connections", AT(per_user, connections), SOME(COUNTED_AMOUNT_MAX), .fallback = "1024" },
    { "log_space", AT(per_user, log_space), .type = &scalar_size, .positive = true },
    { 0 },
};

/* Those of an entry of limits.users; see add_named_keys(). */
static struct setting named_keys[KEYS_MAX];

/* They are per_user's and max_time, with no defaults, and each can be lifted. */
static void add_named_keys(void)
{
    static const struct setting resource = { AT(counted, amount), SOME(COUNTED_AMOUNT_MAX),
                                             .lifted = UNLIMITED };
    struct setting *row = named_keys;
    for (const struct setting *usual = per_user_keys; usual->key; usual++, row++) {
        *row = *usual;
        row->fallback = NULL;
        if (row->item)
            row->item = &resource;
        else
            row->lifted = UNLIMITED;
    }
    *row = (struct setting){ "max_time", AT(per_user, max_time_ms), MAX_TIME, .lifted = UNLIMITED };
}

/* Puts `row` before the key `next`, unless a key of its name is written out above. */
static void insert_key(struct setting keys[KEYS_MAX], const char *next, struct setting row)
{
    size_t at = 0, count = 0;
    for (; keys[count].key; count++) {
        if (strcmp(keys[count].key, row.key) == 0)
            return;
        if (strcmp(keys[count].key, next) == 0)
            at = count;
    }
    assert(count + 1 < KEYS_MAX);
    memmove(&keys[at + 1], &keys[at], (count - at) * sizeof *keys);
    keys[at] = row;
}

/* Gives each machine-wide resource the keys machine.NAME and limits.per_user.NAME. */
__attribute__((constructor)) static void add_resource_keys(void)
{
    static const struct setting amounts[] = {
        [UNIT_MILLICORES] = { .type = &scalar_cpus, .positive = true },
        [UNIT_BYTES] = { .type = &scalar_size, .positive = true },
        [UNIT_COUNT] = { SOME(COUNTED_AMOUNT_MAX) },
    };
    for (size_t i = NODE_RESOURCES; i < RESOURCE_FIRST_COUNTED; i++) {
        struct setting row = amounts[resource_kinds[i].unit];
        row.key = resource_kinds[i].name;
        row.offset = offsetof(struct config, machine.totals) + i * sizeof(int64_t);
        insert_key(machine_keys, "gpu_ids", row);
        row.offset = offsetof(struct per_user, machine_wide) + i * sizeof(int64_t);
        insert_key(per_user_keys, "resources", row);
    }
    add_named_keys();
}

enum { NAMED_LIMITS_MAX = 1000 };

static const struct setting named_limits = { MAPPING(named_keys), .one_line = true,
                                             .line_offset = offsetof(struct per_user, line),
                                             .example = "{gpus: 8, max_time: " UNLIMITED "}" };

static const struct setting limits_keys[] = {
    { "per_user", AT(limits, per_user), MAPPING(per_user_keys),
      .line_offset = offsetof(struct per_user, line), .example = "{gpus: 6, queued_jobs: 10000}" },
    { "users", AT(limits, users), NAMED(struct per_user, named_limits, check_member),
      .max = NAMED_LIMITS_MAX, .example = "{u1: {gpus: 8}, '@students': {gpus: 1}}" },
    { "max_time", AT(limits, max_time_ms), MAX_TIME },
    { "processes", AT(limits, processes), SOME(PROCESSES_MAX) },
    { 0 },
};

static const struct setting containers_keys[] = {
    { "shared_images", AT(config, shared_images), .shape = SHAPE_TEXTS, .max = ARGUMENTS_MAX,
      .example = "['localhost/lab-*']" },
    { 0 },
};

static const struct setting preemption_keys[] = {
    { "grace", AT(config, grace_ms), .type = &scalar_span, .fallback = "30s" },
    { "min_runtime", AT(config, min_runtime_ms), .type = &scalar_span, .fallback = "0" },
    { "backoff", AT(config, backoff_ms), .type = &scalar_span, .fallback = "10s" },
    { "by_priority", AT(config, by_priority), TRUTH, .fallback = "false" },
    { 0 },
};

static const struct setting retention_keys[] = {
    { "max_age", AT(retention, max_age_ms), .type = &scalar_span, .positive = true },
    { "max_size", AT(retention, max_size), .type = &scalar_size, .positive = true },
    { 0 },
};

static const struct setting bookings_keys[] = {
    { "by", AT(config, bookers), WORDS("administrators", "members"), .fallback = "administrators" },
    { 0 },
};

static const struct setting sections[] = {
    { "machine", MAPPING(machine_keys), .example = "{cpus: 8, mem: 32G}" },
    { "resources", AT(config, resources),
      NAMED(struct counted, resource_amount, check_resource_name), .max = COUNTED_MAX,
      .example = "{matlab: 2}" },
    { "defaults", AT(config, defaults), MAPPING(defaults_keys), .example = "{mem: 4G}" },
    { "partitions", AT(config, partitions),
      NAMED(struct partition_entry, partition, check_partition_name), .max = PARTITIONS_MAX,
      .example = "{ampere: " PARTITION_EXAMPLE "}" },
    { "scheduling", MAPPING(scheduling_keys), .example = "{kill_after: 30s}" },
    { "policy", AT(config, policy), MAPPING(policy_keys), .example = "{command: [./pick-jobs]}" },
    { "enforcement", AT(config, enforcement), WORDS("auto", "advisory"), .fallback = "auto" },
    { "limits", AT(config, limits), MAPPING(limits_keys),
      .example = "{per_user: {gpus: 6}, max_time: 7d}" },
    { "admin_group", AT(config, admin_group), .type = &scalar_line, .max = ACCOUNT_NAME_MAX_BYTES },
    { "login_groups", AT(config, login_groups), .shape = SHAPE_TEXTS, .max = ARGUMENTS_MAX,
      .example = "[video, docker]" },
    { "containers", MAPPING(containers_keys), .example = "{shared_images: ['localhost/lab-*']}" },
    BRANCH_KEYS(config),
    { "preemption", MAPPING(preemption_keys), .example = "{grace: 30s, min_runtime: 5m}" },
    { "retention", AT(config, retention), MAPPING(retention_keys),
      .example = "{max_age: 90d, max_size: 50G}", .one_line = true },
    { "bookings", MAPPING(bookings_keys), .example = "{by: members}", .one_line = true },
    { "hooks", AT(config, hooks), MAPPING(hooks_keys), .example = "{before_job: [./check-disk]}" },
    { "prices", AT(config, prices), MAPPING(prices_keys), .example = "{gpus: {a100: 1.20}}" },
    { "hosts", AT(config, hosts), .shape = SHAPE_TEXTS, .max = LAB_HOSTS_MAX,
      .example = "[gpu1, gpu2]" },
    { "web", AT(config, web), MAPPING(web_keys), .example = "{listen: 127.0.0.1:7878}" },
    { "engines", AT(config, engines), NAMED(struct engine_entry, engine_row, check_engine_name),
      .max = ENGINES_MAX, .example = "{cluster: {kind: slurm}}" },
    { "gitlab", AT(config, gitlab), LIST_OF(struct gitlab_entry, gitlab_row),
      .max = GITLAB_SERVERS_MAX, .check = check_servers, .example = "[" GITLAB_EXAMPLE "]" },
    { 0 },
};

const struct setting config_schema = { MAPPING(sections), .example = "machine: {cpus: 8}" };
