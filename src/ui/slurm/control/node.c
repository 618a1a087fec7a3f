#include "ui/slurm/control/node.h"

#include <inttypes.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "submit/slurm/translate.h"
#include "submit/slurm/values.h"
#include "ui/slurm/query/listing.h"

int status_fetch(json_t **ret, struct error *err)
{
    AUTO_LISTING struct listing listing = { 0 };
    return listing_ask(&listing, "status", json_pack("{si}", "limit", 0), ret, err);
}

size_t slice_count(const json_t *status)
{
    return MAX(1, json_array_size(json_object_get(status, "partitions")));
}

struct slice slice_at(const json_t *status, size_t index)
{
    const json_t *partition = json_array_get(json_object_get(status, "partitions"), index);
    return (struct slice){ status, partition,
                           .name = json_get_string(partition, "name") ?: SLURM_PARTITION };
}

struct slice slice_whole(const json_t *status)
{
    struct slice first = slice_at(status, 0);
    return first.partition ? (struct slice){ .status = status } : first;
}

static int64_t amount(const struct slice *slice, const char *resource, const char *which,
                      int64_t scale)
{
    const json_t *figures = json_object_get(slice->partition ?: slice->status, resource);
    return slice->absent ? 0 : json_get_scaled(figures, which, scale);
}

static int64_t total_cpus(const struct slice *slice)
{
    return amount(slice, "cpus", "total", 1000) / 1000;
}

/* A part of a CPU counts as one, as it does in a job's row. */
static int64_t busy_cpus(const struct slice *slice)
{
    return MIN(total_cpus(slice), (amount(slice, "cpus", "allocated", 1000) + 999) / 1000);
}

static bool is_busy(const struct slice *slice)
{
    return amount(slice, "cpus", "allocated", 1000) > 0;
}

static bool is_drained(const struct slice *slice)
{
    return json_get_bool(slice->status, "drained") || json_get_bool(slice->partition, "drained");
}

static bool has_card(const struct slice *slice, const json_t *card)
{
    JSON_FOREACH(index, json_object_get(slice->partition, "gpus"))
        if (json_integer_value(index) == json_get_int(card, "index"))
            return !slice->absent;
    return !slice->partition && !slice->absent;
}

static bool card_is_out(const json_t *card)
{
    return json_get_bool(card, "drained") || json_get_string(card, "problem");
}

static bool card_is_used(const json_t *card)
{
    return json_get_real(card, "allocated") > 0;
}

static int64_t count_cards(const struct slice *slice, bool (*test)(const json_t *))
{
    int64_t count = 0;
    JSON_FOREACH(card, json_object_get(slice->status, "gpus"))
        count += has_card(slice, card) && (!test || test(card));
    return count;
}

bool slice_has_drain(const struct slice *slice)
{
    return is_drained(slice) || count_cards(slice, card_is_out);
}

enum node_state { IDLE, MIXED, ALLOCATED, DRAINING, DRAINED, ABSENT };

static const char *const node_states[][3] = {
    [IDLE] = { "idle", "idle", "IDLE" },
    [MIXED] = { "mix", "mixed", "MIXED" },
    [ALLOCATED] = { "alloc", "allocated", "ALLOCATED" },
    [DRAINING] = { "drng", "draining" },
    [DRAINED] = { "drain", "drained" },
    [ABSENT] = { "n/a", "n/a" },
};

static enum node_state base_state(const struct slice *slice)
{
    return !is_busy(slice) ? IDLE : busy_cpus(slice) < total_cpus(slice) ? MIXED : ALLOCATED;
}

static enum node_state state_of(const struct slice *slice)
{
    if (slice->absent)
        return ABSENT;
    return !is_drained(slice) ? base_state(slice) : is_busy(slice) ? DRAINING : DRAINED;
}

/* As in Slurm, a drained node is also idle, and a mixed one is also allocated. */
int slice_is_in(const struct slice *slice, const char *state, struct error *err)
{
    static const char *const never[] = {
        "cloud",      "completing", "down",    "fail",         "future",      "maint",
        "no_respond", "planned",    "reboot",  "powered_down", "powering_up", "power_down",
        "reserved",   "resv",       "unknown", "powering_down"
    };
    if (strcasecmp(state, "drain") == 0)
        return is_drained(slice);
    for (enum node_state at = IDLE; at < ABSENT; at++)
        if (strcasecmp(state, node_states[at][0]) == 0 || abbreviates(state, node_states[at][1], 1))
            return at == state_of(slice) || at == base_state(slice) ||
                   (at == ALLOCATED && is_busy(slice));
    for (size_t i = 0; i < COUNT_OF(never); i++)
        if (abbreviates(state, never[i], 1))
            return false;
    if (strcasecmp(state, "all") == 0)
        return true;
    return error_set(err, EINVAL, "Bad state string: \"%s\"", state);
}

/* Defines what writes a field, from `slice` to `cell`. */
#define FIELD(name)                                                                                \
    static void name##_of(const struct slice *slice, struct cell *cell);                           \
    static void name(const void *row, struct cell *cell)                                           \
    {                                                                                              \
        name##_of(row, cell);                                                                      \
    }                                                                                              \
    static void name##_of(__attribute__((unused)) const struct slice *slice, struct cell *cell)

#define SIMPLE(name, write, value)                                                                 \
    FIELD(name)                                                                                    \
    {                                                                                              \
        write(cell, value);                                                                        \
    }

static bool is_of_type(const json_t *card, const char *type)
{
    AUTO_STRBUF struct strbuf own = { 0 };
    write_gpu_type(json_show(card, "name").text, &own);
    return strcmp(strbuf_text(&own), type) == 0;
}

/* Appends "2(IDX:0-1)", or without a test just the count. */
static void add_cards(const struct slice *slice, const char *type, bool (*test)(const json_t *),
                      struct strbuf *out)
{
    AUTO_STRBUF struct strbuf indexes = { 0 };
    int64_t count = 0, first = -2, last = -2;
    JSON_FOREACH(card, json_object_get(slice->status, "gpus")) {
        int64_t index = json_get_int(card, "index");
        if (!has_card(slice, card) || !is_of_type(card, type) || (test && !test(card)))
            continue;
        count++;
        if (index > last + 1) {
            if (last > first)
                strbuf_printf(&indexes, "-%" PRId64, last);
            strbuf_separate(&indexes, ",");
            strbuf_printf(&indexes, "%" PRId64, first = index);
        }
        last = index;
    }
    if (last > first)
        strbuf_printf(&indexes, "-%" PRId64, last);
    strbuf_printf(out, "%" PRId64, count);
    if (test)
        strbuf_printf(out, "(IDX:%s)", indexes.data ?: "N/A");
}

static void write_gres(const struct slice *slice, bool (*test)(const json_t *), struct cell *cell)
{
    AUTO_STRV struct strv types = { 0 };
    JSON_FOREACH(card, json_object_get(slice->status, "gpus")) {
        AUTO_STRBUF struct strbuf type = { 0 };
        write_gpu_type(json_show(card, "name").text, &type);
        if (!has_card(slice, card) || strv_has(&types, strbuf_text(&type)))
            continue;
        strv_add(&types, strbuf_text(&type));
        strbuf_separate(&cell->text, ",");
        strbuf_printf(&cell->text, "gpu:%s%s", strbuf_text(&type), type.length ? ":" : "");
        add_cards(slice, strbuf_text(&type), test, &cell->text);
    }
    if (!types.count)
        cell_text(cell, NULL);
}

FIELD(gres)
{
    write_gres(slice, NULL, cell);
}

FIELD(gres_used)
{
    write_gres(slice, card_is_used, cell);
}

FIELD(gres_drained)
{
    if (count_cards(slice, card_is_out))
        write_gres(slice, card_is_out, cell);
    else
        cell_text(cell, "N/A");
}

/* Who asked for it, when and why: of the slice, or else of its first card that has one. */
static const json_t *drain_of(const struct slice *slice)
{
    const json_t *drain = json_object_get(slice->partition ?: slice->status, "drain");
    JSON_FOREACH(card, json_object_get(slice->status, "gpus"))
        if (!json_is_object(drain) && has_card(slice, card))
            drain = json_object_get(card, "drain");
    return drain;
}

FIELD(drained_by)
{
    cell_text(cell, json_get_string(drain_of(slice), "by") ?: "Unknown");
}

FIELD(drained_at)
{
    int64_t since;
    if (parse_timestamp(json_get_string(drain_of(slice), "since") ?: "", &since))
        cell_date(cell, since);
    else
        cell_text(cell, "Unknown");
}

/* Slurm has only groups here, so a user is shown as the group of that name. */
FIELD(members)
{
    JSON_FOREACH(member, json_object_get(slice->partition, "members")) {
        const char *name = json_string_value(member) ?: "";
        strbuf_separate(&cell->text, ",");
        cell_text(cell, name + (*name == '@'));
    }
    if (!cell->text.length)
        cell_text(cell, cell->dialect == AS_SCONTROL ? "ALL" : "all");
}

FIELD(reason)
{
    if (is_drained(slice))
        cell_text(cell, json_get_string(drain_of(slice), "reason") ?: "tessel drain");
    JSON_FOREACH(card, json_object_get(slice->status, "gpus")) {
        if (!has_card(slice, card) || !card_is_out(card))
            continue;
        strbuf_separate(&cell->text, "; ");
        if (json_get_string(card, "problem"))
            cell_text(cell, json_get_string(card, "problem"));
        else
            strbuf_printf(&cell->text, "GPU %" PRId64 " is drained", json_get_int(card, "index"));
        const char *why = json_get_string(json_object_get(card, "drain"), "reason");
        if (why && !json_get_string(card, "problem"))
            strbuf_printf(&cell->text, ": %s", why);
    }
    if (!cell->text.length)
        cell_text(cell, "none");
}

/* With partitions there is no default: a job that names none goes to any that it fits. */
FIELD(starred_name)
{
    strbuf_printf(&cell->text, "%s%s", slice->name, slice->partition ? "" : "*");
}

FIELD(partitions)
{
    for (size_t i = 0; i < slice_count(slice->status); i++) {
        strbuf_separate(&cell->text, ",");
        cell_text(cell, slice_at(slice->status, i).name);
    }
}

FIELD(cpu_counts)
{
    int64_t free = total_cpus(slice) - busy_cpus(slice), other = is_drained(slice) ? free : 0;
    strbuf_printf(&cell->text, "%" PRId64 "/%" PRId64 "/%" PRId64 "/%" PRId64, busy_cpus(slice),
                  free - other, other, total_cpus(slice));
}

FIELD(busy_and_idle)
{
    strbuf_printf(&cell->text, "%d/%d", is_busy(slice), state_of(slice) == IDLE);
}

FIELD(node_counts)
{
    busy_and_idle(slice, cell);
    strbuf_printf(&cell->text, "/%d/%d", state_of(slice) == DRAINED, !slice->absent);
}

/* Jobs are given CPUs, and not sockets or cores. */
FIELD(shape)
{
    strbuf_printf(&cell->text, "%" PRId64 ":1:1", total_cpus(slice));
}

FIELD(full_state)
{
    bool record = cell->dialect == AS_SCONTROL;
    cell_text(cell, node_states[base_state(slice)][1 + record]);
    cell_text(cell, !is_drained(slice) ? "" : record ? "+DRAIN" : "+drain");
}

/* The machine's, unless the partition's max_time is shorter. */
static void write_limit(const struct slice *slice, const char *key, const char *none,
                        struct cell *cell)
{
    int64_t ms = json_get_scaled(json_object_get(slice->status, "limits"), key, SECOND_MS);
    int64_t own = json_get_scaled(slice->partition, "max_time_seconds", SECOND_MS);
    if (own && (!ms || own < ms))
        ms = own;
    if (ms)
        cell_span(cell, ms);
    else
        cell_text(cell, none);
}

FIELD(max_time)
{
    write_limit(slice, "time_seconds", cell->dialect == AS_SCONTROL ? "UNLIMITED" : "infinite",
                cell);
}

FIELD(default_time)
{
    write_limit(slice, "default_time_seconds", cell->dialect == AS_SCONTROL ? "NONE" : "n/a", cell);
}

FIELD(load)
{
    double average;
    if (getloadavg(&average, 1) == 1)
        strbuf_printf(&cell->text, "%.2f", average);
    else
        cell_text(cell, "N/A");
}

FIELD(free_memory)
{
    struct sysinfo info = { 0 };
    sysinfo(&info);
    cell_number(cell, (int64_t)(info.freeram * info.mem_unit) / MIB);
}

FIELD(architecture)
{
    struct utsname names = { 0 };
    uname(&names);
    cell_text(cell, names.machine);
}

FIELD(kernel)
{
    struct utsname names = { 0 };
    uname(&names);
    strbuf_printf(&cell->text, "%s %s %s", names.sysname, names.release, names.version);
}

static void write_tres(int64_t cpus, int64_t mem, const char *middle, int64_t cards,
                       struct cell *cell)
{
    strbuf_printf(&cell->text, "cpu=%" PRId64 ",mem=", cpus);
    cell_size(cell, mem / MIB * MIB, MIB);
    cell_text(cell, middle);
    if (cards)
        strbuf_printf(&cell->text, ",gres/gpu=%" PRId64, cards);
}

FIELD(total_tres)
{
    write_tres(total_cpus(slice), amount(slice, "mem", "total", 1),
               format_short(",billing=%" PRId64, total_cpus(slice)).text, count_cards(slice, NULL),
               cell);
}

FIELD(busy_tres)
{
    if (is_busy(slice))
        write_tres(busy_cpus(slice), amount(slice, "mem", "allocated", 1), "",
                   count_cards(slice, card_is_used), cell);
}

FIELD(scratch)
{
    cell_number(cell, json_get_int(json_object_get(slice->status, "scratch"), "total") / MIB);
}

/* clang-format off */
SIMPLE(all, cell_text, "all")
SIMPLE(available, cell_text, "up")
SIMPLE(boot_time, cell_date, clock_boot_wall_ms())
SIMPLE(cpus, cell_number, total_cpus(slice))
SIMPLE(cpus_busy, cell_number, busy_cpus(slice))
SIMPLE(host, cell_text, slice->absent ? "" : slurm_node_name())
SIMPLE(is_default, cell_text, slice->partition ? "NO" : "YES")
SIMPLE(job_size, cell_text, "1-infinite")
SIMPLE(long_state, cell_text, node_states[state_of(slice)][1])
SIMPLE(memory, cell_number, amount(slice, "mem", "total", 1) / MIB)
SIMPLE(memory_busy, cell_number, amount(slice, "mem", "allocated", 1) / MIB)
SIMPLE(no, cell_text, "no")
SIMPLE(no_sharing, cell_text, "NO")
SIMPLE(node_count, cell_number, !slice->absent)
SIMPLE(not_applicable, cell_text, "N/A")
SIMPLE(one, cell_number, 1)
SIMPLE(plain_name, cell_text, slice->name)
SIMPLE(short_state, cell_text, node_states[state_of(slice)][0])
SIMPLE(unlimited, cell_text, "UNLIMITED")
SIMPLE(unset, cell_text, NULL)
SIMPLE(version, cell_text, SLURM_VERSION)

#define ROW(write, letter, names, header) { write, letter, names, header, NULL, 0, 0 }

const struct field node_fields[] = {
    { starred_name, 'P', "partition", "PARTITION", NULL, 0, NAMES_PARTITION },
    { plain_name, 'R', "partitionname", "PARTITION", NULL, 0, NAMES_PARTITION },
    { is_default, 0, "default", "DEFAULT", NULL, 0, NAMES_PARTITION },
    ROW(members,        'g', "groups",           "GROUPS"),
    ROW(all,            'S', "allocnodes",       "ALLOCNODES"),
    ROW(architecture,   0,   "arch",             "ARCH"),
    ROW(available,      'a', "available",        "AVAIL"),
    ROW(boot_time,      0,   "boottime",         "BOOT_TIME"),
    ROW(busy_and_idle,  'A', "nodeai",           "NODES(A/I)"),
    ROW(busy_tres,      0,   "alloctres",        "ALLOC_TRES"),
    ROW(cpu_counts,     'C', "cpusstate",        "CPUS(A/I/O/T)"),
    ROW(cpus,           'c', "cpus",             "CPUS"),
    ROW(cpus,           'X', "sockets",          "SOCKETS"),
    ROW(cpus_busy,      0,   "alloccpus",        "ALLOC_CPUS"),
    ROW(default_time,   'L', "defaulttime",      "DEFAULTTIME"),
    ROW(free_memory,    'e', "freemem",          "FREE_MEM"),
    ROW(full_state,     0,   "statecomplete",    "STATECOMPLETE"),
    ROW(gres,           'G', "gres",             "GRES"),
    ROW(gres_drained,   0,   "gresdrain",        "GRES_DRAIN"),
    ROW(gres_used,      0,   "gresused",         "GRES_USED"),
    ROW(host,           'N', "nodelist",         "NODELIST"),
    ROW(host,           'n', "nodehost",         "HOSTNAMES"),
    ROW(host,           'o', "nodeaddr",         "NODE_ADDR"),
    ROW(job_size,       's', "size",             "JOB_SIZE"),
    ROW(kernel,         0,   "os",               "OS"),
    ROW(load,           'O', "cpusload",         "CPU_LOAD"),
    ROW(long_state,     'T', "statelong",        "STATE"),
    ROW(max_time,       'l', "time",             "TIMELIMIT"),
    ROW(memory,         'm', "memory",           "MEMORY"),
    ROW(memory_busy,    0,   "allocmem",         "ALLOCMEM"),
    ROW(no,             'r', "root",             "ROOT"),
    ROW(no_sharing,     'h', "oversubscribe",    "OVERSUBSCRIBE"),
    ROW(node_count,     'D', "nodes",            "NODES"),
    ROW(node_counts,    'F', "nodeaiot",         "NODES(A/I/O/T)"),
    ROW(not_applicable, 'V', "cluster",          "CLUSTER"),
    ROW(one,            'I', "priorityjobfactor", "PRIO_JOB_FACTOR"),
    ROW(one,            'p', "prioritytier",     "PRIO_TIER"),
    ROW(one,            'w', "weight",           "WEIGHT"),
    ROW(one,            'Y', "cores",            "CORES"),
    ROW(one,            'Z', "threads",          "THREADS"),
    ROW(partitions,     0,   "partitions",       "PARTITIONS"),
    ROW(reason,         'E', "reason",           "REASON"),
    ROW(scratch,        'd', "disk",             "TMP_DISK"),
    ROW(shape,          'z', "socketcorethread", "S:C:T"),
    ROW(short_state,    't', "statecompact",     "STATE"),
    ROW(total_tres,     0,   "cfgtres",          "TRES"),
    ROW(drained_at,     'H', "timestamp",        "TIMESTAMP"),
    ROW(drained_by,     'u', "user",             "USER"),
    ROW(drained_by,     'U', "userlong",         "USER"),
    ROW(unlimited,      'B', "maxcpuspernode",   "MAX_CPUS_PER_NODE"),
    ROW(unset,          'b', "features_act",     "ACTIVE_FEATURES"),
    ROW(unset,          'f', "features",         "AVAIL_FEATURES"),
    ROW(version,        'v', "version",          "VERSION"),
    { 0 },
};
/* clang-format on */
