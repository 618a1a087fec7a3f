#include <string.h>
#include <unistd.h>

#include "ui/slurm/commands.h"
#include "ui/slurm/query/fields.h"
#include "ui/slurm/query/listing.h"

#define DEFAULT_FORMAT "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
#define LONG_FORMAT "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
#define START_FORMAT "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"

static const struct usage_option options[] = {
    { "account", 'A', "LIST", "only jobs of these accounts", "accounts" },
    { "all", 'a', NULL, "all partitions; none is hidden", NULL },
    { "array", 'r', NULL, "a line for each task of an array", NULL },
    { "clusters", 'M', "LIST", "this cluster, or all", "cluster" },
    { "format", 'o', "FORMAT", "columns by letter, as in '%.18i %j %T'", NULL },
    { "Format", 'O', "LIST", "columns by name, as in jobid:.18,name,state", NULL },
    { "hide", 0, NULL, "no hidden partitions; there are none", NULL },
    { "iterate", 'i', "SECONDS", "show it again and again", NULL },
    { "jobs", 'j', "[LIST]", "only these jobs, arrays or tasks", NULL },
    { "local", 0, NULL, "only this cluster; there is no other", NULL },
    { "long", 'l', NULL, "also time limits", NULL },
    { "me", 0, NULL, "only your jobs", NULL },
    { "name", 'n', "LIST", "only jobs with these names", NULL },
    { "noconvert", 0, NULL, "memory in megabytes", NULL },
    { "nodelist", 'w', "LIST", "only jobs that have started on these nodes", "nodes" },
    { "noheader", 'h', NULL, "no header", NULL },
    { "partition", 'p', "LIST", "only jobs in these partitions", "partitions" },
    { "reservation", 'R', "NAME", "only jobs in this booking", NULL },
    { "qos", 'q', "LIST", "only jobs with these QOS", NULL },
    { "sort", 'S', "KEYS", "by these letters of --format, as in u,-M", NULL },
    { "start", 0, NULL, "pending jobs, with the time that they may begin", NULL },
    { "states", 't', "LIST", "only jobs in these states, or all", NULL },
    { "user", 'u', "LIST", "only these users' jobs", "users" },
    { "array-unique", 0, NULL, NULL, NULL },
    { "federation", 0, NULL, NULL, NULL },
    { "json", 0, NULL, NULL, NULL },
    { "licenses", 'L', "LIST", NULL, NULL },
    { "priority", 'P', NULL, NULL, NULL },
    { "sibling", 0, NULL, NULL, NULL },
    { "steps", 's', "[LIST]", NULL, NULL },
    { "verbose", 'v', NULL, NULL, NULL },
    { "yaml", 0, NULL, NULL, NULL },
    { 0 },
};

static const struct usage usage = { "squeue", "", "Lists the jobs that wait or run.", options };

struct squeue {
    struct given given;
    struct layout layout, keys;
    struct filter filter;
    struct strv ids;
    unsigned states;
};

static void squeue_free(struct squeue *squeue)
{
    given_free(&squeue->given);
    layout_free(&squeue->layout);
    layout_free(&squeue->keys);
    filter_free(&squeue->filter);
    strv_free(&squeue->ids);
}

static void read_variables(struct given *given)
{
    static const char *const variables[][2] = {
        { "account", "SQUEUE_ACCOUNT" }, { "array", "SQUEUE_ARRAY" },
        { "name", "SQUEUE_NAMES" },      { "partition", "SQUEUE_PARTITION" },
        { "qos", "SQUEUE_QOS" },         { "sort", "SQUEUE_SORT" },
        { "states", "SQUEUE_STATES" },   { "user", "SQUEUE_USERS" },
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        given_default(given, variables[i][0], variables[i][1]);
    if (!given_has(given, "Format") && !given_has(given, "long"))
        given_default(given, "format", "SQUEUE_FORMAT");
    if (!given_has(given, "format") && !given_has(given, "long"))
        given_default(given, "Format", "SQUEUE_FORMAT2");
}

static int read_layout(struct squeue *squeue, struct error *err)
{
    const struct given *given = &squeue->given;
    bool start = given_has(given, "start");
    const char *usual = start                      ? START_FORMAT
                        : given_has(given, "long") ? LONG_FORMAT
                                                   : DEFAULT_FORMAT;
    squeue->layout.cell.unit = given_has(given, "noconvert") ? 'B' : 0;
    if (layout_add_keys(&squeue->keys, job_fields,
                        given_value(given, "sort")
                            ?: start ? "S"
                                     : "",
                        err) < 0)
        return error_result(err);
    if (given_has(given, "Format") && !given_has(given, "format"))
        return layout_add_names(&squeue->layout, job_fields, "job", given_value(given, "Format"),
                                err);
    return layout_add_letters(&squeue->layout, job_fields, "job",
                              given_value(given, "format") ?: usual, err);
}

static int read_states(struct squeue *squeue, struct error *err)
{
    AUTO_STRV struct strv words = { 0 };
    given_list(&squeue->given, "states", &words);
    if (!words.count)
        squeue->states =
            given_has(&squeue->given, "start") ? STATE_BIT(STATE_PENDING) : UNFINISHED_STATES;
    for (size_t i = 0; i < words.count; i++) {
        unsigned bits;
        if (!state_parse(words.items[i], &bits))
            return error_set(err, EINVAL, "Invalid job state specified: %s", words.items[i]);
        squeue->states |= bits;
    }
    return 0;
}

static void read_users(struct squeue *squeue)
{
    AUTO_STRV struct strv users = { 0 };
    if (given_has(&squeue->given, "me"))
        strv_add(&users, format_integer(getuid()).text);
    else
        given_list(&squeue->given, "user", &users);
    for (size_t i = 0; i < users.count; i++)
        if (!filter_add_user(&squeue->filter, users.items[i]))
            complain("squeue: error: Invalid user: %s", users.items[i]);
}

/* The value of -j may be the next word. */
static int read_ids(struct squeue *squeue, struct error *err)
{
    const struct given *given = &squeue->given;
    given_list(given, "jobs", &squeue->ids);
    if (!given_has(given, "jobs") || given->operands.count != 1)
        return given_check_no_operands(given, err);
    split_list(given->operands.items[0], &squeue->ids);
    return 0;
}

/* As --sort=P,t,-p, but quickly. Slurm has held jobs last, and the newest of them first. */
static int compare_as_usual(const void *left, const void *right)
{
    const struct job *a = left, *b = right;
    if (a->partition != b->partition && strcmp(a->partition, b->partition) != 0)
        return strcmp(a->partition, b->partition);
    if (a->state != b->state)
        return strcmp(state_code(a->state), state_code(b->state));
    if (a->held != b->held)
        return a->held - b->held;
    int64_t younger = (a->array ?: a->id) - (b->array ?: b->id);
    int64_t order = (a->held ? -younger : b->priority - a->priority ?: younger) ?: a->id - b->id;
    return (order > 0) - (order < 0);
}

/* A lone id that is unknown is an error, whatever the filters. Scripts wait for that. */
static int is_known(struct listing *listing, const char *id, struct error *err)
{
    AUTO_FREE char *whole = xstrndup(id, strcspn(id, "_"));
    AUTO(selector_free) struct selector selector = { 0 };
    select_recent(&selector);
    if (select_slurm_id(&selector, whole, err) < 0 ||
        listing_add(listing, &selector, FOLD_WAITING, err) < 0)
        return error_result(err);
    return listing->count > 0;
}

static int fetch(const struct squeue *squeue, struct listing *listing, struct error *err)
{
    AUTO(selector_free) struct selector selector = { 0 };
    for (size_t i = 0; i < squeue->ids.count; i++)
        if (select_slurm_id(&selector, squeue->ids.items[i], err) < 0)
            return error_set(err, EINVAL, "Invalid job id: %s", squeue->ids.items[i]);
    select_states(&selector, squeue->states);
    if (!squeue->states || squeue->states > UNFINISHED_STATES)
        select_recent(&selector);
    unsigned with = layout_flags(&squeue->layout) | layout_flags(&squeue->keys) |
                    filter_narrow(&squeue->filter, &selector);
    return listing_add(
        listing, &selector,
        with | (given_has(&squeue->given, "array") ? 0 : FOLD_WAITING | FOLD_CANCELLED), err);
}

static int show(void *context, struct error *err)
{
    struct squeue *squeue = context;
    AUTO_LISTING struct listing listing = { 0 };
    if (fetch(squeue, &listing, err) < 0)
        return error_result(err);
    size_t count = 0, fetched = listing.count;
    int known = fetched || squeue->ids.count != 1;
    if (!known)
        known = is_known(&listing, squeue->ids.items[0], err);
    if (known <= 0)
        return known ?: complain("slurm_load_jobs error: Invalid job id specified");
    for (const struct job *job = listing.jobs; fetched--; job++)
        if (squeue->states & STATE_BIT(job->state) && filter_passes(&squeue->filter, job))
            listing.jobs[count++] = *job;
    if (count && !squeue->keys.count)
        qsort(listing.jobs, count, sizeof *listing.jobs, compare_as_usual);
    layout_sort(&squeue->keys, listing.jobs, count, sizeof *listing.jobs);
    if (!given_has(&squeue->given, "noheader")) {
        if (given_has(&squeue->given, "long") || given_has(&squeue->given, "iterate"))
            print_now();
        layout_print_header(&squeue->layout);
    }
    for (size_t i = 0; i < count; i++)
        layout_print(&squeue->layout, &listing.jobs[i]);
    return 0;
}

int cmd_squeue(int argc, char **argv, struct error *err)
{
    AUTO(squeue_free) struct squeue squeue = { 0 };
    if (!usage_read(&usage, argc, argv, &squeue.given, err))
        return squeue.given.status;
    read_variables(&squeue.given);
    read_users(&squeue);
    if (read_ids(&squeue, err) < 0 || read_states(&squeue, err) < 0 ||
        read_layout(&squeue, err) < 0 || filter_read(&squeue.given, &squeue.filter, err) < 0)
        return error_result(err);
    return given_iterate(&squeue.given, show, &squeue, err);
}
