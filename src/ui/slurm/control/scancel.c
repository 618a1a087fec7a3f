#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/text/signame.h"
#include "ui/slurm/commands.h"
#include "ui/slurm/control/change.h"

/* The low byte of Slurm's own code for it. */
enum { EXIT_DENIED = 210 };

static const struct usage_option options[] = {
    { "account", 'A', "NAME", "only jobs of this account", NULL },
    { "batch", 'b', NULL, "signal only the batch script's own process", NULL },
    { "clusters", 'M', "LIST", "this cluster, or all", "cluster" },
    { "ctld", 0, NULL, "go through the daemon, as always", NULL },
    { "full", 'f', NULL, "signal every process of the job", NULL },
    { "jobname", 'n', "NAME", "only jobs with this name", "name" },
    { "me", 0, NULL, "only your jobs", NULL },
    { "nodelist", 'w', "LIST", "only jobs that run on these nodes", NULL },
    { "partition", 'p', "NAME", "only jobs in this partition", NULL },
    { "reservation", 'R', "NAME", "only jobs in this booking", NULL },
    { "qos", 'q', "NAME", "only jobs with this QOS", NULL },
    { "quiet", 'Q', NULL, "say nothing of jobs that have ended", NULL },
    { "signal", 's', "SIGNAL", "send this to the job's srun steps, and do not cancel", NULL },
    { "state", 't', "STATE", "only jobs that are PENDING, RUNNING or SUSPENDED", NULL },
    { "user", 'u', "USER", "only this user's jobs", NULL },
    { "verbose", 'v', NULL, "say what is done", NULL },
    { "hurry", 'H', NULL, NULL, NULL },
    { "interactive", 'i', NULL, NULL, NULL },
    { "sibling", 0, "NAME", NULL, NULL },
    { "wckey", 0, "KEY", NULL, NULL },
    { 0 },
};

static const struct usage usage = { "scancel", "[ID[_TASKS]...]", "Cancels or signals jobs.",
                                    options };

struct scancel {
    struct given given;
    struct filter filter;
    struct strv ids;
    unsigned states;
    int signal; /* 0 to cancel */
    const char *target;
    struct listing listing; /* the jobs to change */
    int status;
};

static void scancel_free(struct scancel *scancel)
{
    given_free(&scancel->given);
    filter_free(&scancel->filter);
    strv_free(&scancel->ids);
    listing_free(&scancel->listing);
}

static bool is_switched_on(const char *variable)
{
    const char *value = getenv(variable) ?: "";
    return strcasecmp(value, "true") == 0 || strcasecmp(value, "t") == 0;
}

static int read_variables(struct given *given, struct error *err)
{
    static const char *const variables[][2] = {
        { "account", "SCANCEL_ACCOUNT" },     { "jobname", "SCANCEL_NAME" },
        { "partition", "SCANCEL_PARTITION" }, { "qos", "SCANCEL_QOS" },
        { "state", "SCANCEL_STATE" },         { "user", "SCANCEL_USER" },
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        given_default(given, variables[i][0], variables[i][1]);
    if (is_switched_on("SCANCEL_BATCH"))
        given_default(given, "batch", "SCANCEL_BATCH");
    if (is_switched_on("SCANCEL_FULL"))
        given_default(given, "full", "SCANCEL_FULL");
    if (is_switched_on("SCANCEL_INTERACTIVE") || getenv("SCANCEL_WCKEY"))
        return error_set(err, EINVAL,
                         "SCANCEL_INTERACTIVE and SCANCEL_WCKEY are not supported; unset them");
    return 0;
}

static bool has_filter(const struct given *given)
{
    static const char *const names[] = { "account", "jobname",     "me",    "nodelist", "partition",
                                         "qos",     "reservation", "state", "user" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (given_has(given, names[i]))
            return true;
    return false;
}

/* `scancel -p "$UNSET"` must not choose every job. */
static int check_values(const struct given *given, struct error *err)
{
    for (const struct usage_option *option = options; option->name; option++) {
        const char *value = option->value ? given_value(given, option->name) : NULL;
        if (value && !value[strspn(value, ",")])
            return error_set(err, EINVAL, "--%s is empty", option->name);
    }
    return 0;
}

static int read_ids(struct scancel *scancel, struct error *err)
{
    const struct strv *operands = &scancel->given.operands;
    for (size_t i = 0; i < operands->count; i++) {
        size_t before = scancel->ids.count;
        split_list(operands->items[i], &scancel->ids);
        if (before == scancel->ids.count)
            return error_set(err, EINVAL, "Invalid job id %s", operands->items[i]);
    }
    for (size_t i = 0; i < scancel->ids.count; i++) {
        AUTO(selector_free) struct selector selector = { 0 };
        const char *id = scancel->ids.items[i];
        if (strchr(id, '.'))
            return error_set(err, EINVAL,
                             "a step such as %s is not supported; signal its srun, or the job", id);
        if (select_slurm_id(&selector, id, err) < 0)
            return error_set(err, EINVAL, "Invalid job id %s", id);
    }
    return scancel->ids.count || has_filter(&scancel->given)
               ? 0
               : error_set(err, EINVAL, "No job identification provided");
}

/* Filters reach other users' jobs only for root, or by --user. */
static int read_user(struct scancel *scancel, struct error *err)
{
    struct short_text own = format_integer(getuid());
    const char *user = given_value(&scancel->given, "user");
    if (given_has(&scancel->given, "me") || (!user && !scancel->ids.count && getuid() != 0))
        user = own.text;
    return !user || filter_add_user(&scancel->filter, user)
               ? 0
               : error_set(err, EINVAL, "Invalid user name: %s", user);
}

static int read_state(struct scancel *scancel)
{
    const char *word = given_value(&scancel->given, "state");
    scancel->states = UNFINISHED_STATES;
    if (!word || (state_parse(word, &scancel->states) && scancel->states &&
                  scancel->states <= STATE_BIT(STATE_SUSPENDED)))
        return 0;
    complain("Invalid job state specified: %s", word);
    return complain("Valid job states are PENDING, RUNNING, and SUSPENDED");
}

/* SIGKILL is Slurm's way to say cancel, unless it is for the script alone. */
static int read_signal(struct scancel *scancel, struct error *err)
{
    const struct given *given = &scancel->given;
    const char *name = given_value(given, "signal") ?: "KILL";
    if (parse_signal(name, &scancel->signal, err) < 0)
        return complain("Unknown job signal: %s", name);
    scancel->target = given_has(given, "full")    ? "all"
                      : given_has(given, "batch") ? "first"
                                                  : "steps";
    if (scancel->signal == SIGKILL && !given_has(given, "batch"))
        scancel->signal = 0;
    return 0;
}

static void report(struct scancel *scancel, const char *id, const char *cause, int status)
{
    if (status || (given_has(&scancel->given, "verbose") && !given_has(&scancel->given, "quiet")))
        complain("scancel: error: Kill job error on job id %s: %s", id, cause);
    scancel->status = MAX(scancel->status, status);
}

static void announce(const struct scancel *scancel, const char *id)
{
    if (given_has(&scancel->given, "verbose") && scancel->signal)
        complain("scancel: Signal %d to job %s", scancel->signal, id);
    else if (given_has(&scancel->given, "verbose"))
        complain("scancel: Terminating job %s", id);
}

/* Says why an id that was named gave nothing to do. */
static void report_none(struct scancel *scancel, const char *id, bool known, bool waits)
{
    bool filtered = has_filter(&scancel->given), quiet = given_has(&scancel->given, "quiet");
    if (waits)
        report(scancel, id, "Job is pending execution", EXIT_FAILURE);
    else if (scancel->signal ? !known || !filtered : !known)
        report(scancel, id, "Invalid job id specified", (scancel->signal || filtered) && !quiet);
    else if (!filtered)
        report(scancel, id, "Job/step already completing or completed", 0);
}

/* Adds to the listing those jobs of one id, or of all if that is NULL, that are to be changed. */
static int choose(struct scancel *scancel, const char *id, struct error *err)
{
    struct listing *listing = &scancel->listing;
    AUTO(selector_free) struct selector selector = { 0 };
    const char *name = given_value(&scancel->given, "jobname");
    if (!id) {
        select_states(&selector, scancel->states);
        selector.name = xstrdup(name);
    } else if (select_slurm_id(&selector, id, err) < 0) {
        return error_result(err);
    }
    size_t from = listing->count, count = from;
    unsigned with = WITH_OWNER | filter_narrow(&scancel->filter, &selector);
    if (listing_add(listing, &selector, with, err) < 0)
        return error_result(err);
    bool known = listing->count > from, waits = false;
    for (size_t i = from; i < listing->count; i++) {
        const struct job *job = &listing->jobs[i];
        if (!(scancel->states & STATE_BIT(job->state)) || !filter_passes(&scancel->filter, job) ||
            (name && strcmp(name, job->name) != 0))
            continue;
        if (scancel->signal && job->state == STATE_PENDING)
            waits = true;
        else
            listing->jobs[count++] = *job;
    }
    listing->count = count;
    if (id)
        announce(scancel, id);
    if (id && count == from)
        report_none(scancel, id, known, waits);
    return 0;
}

static void refused(void *context, const struct job *job, const char *cause)
{
    struct scancel *scancel = context;
    AUTO_STRBUF struct strbuf id = { 0 };
    job_write_id(job, &id);
    report(scancel, id.data, cause ?: "Access/permission denied",
           cause ? EXIT_FAILURE : EXIT_DENIED);
}

static int act(struct scancel *scancel, struct error *err)
{
    for (size_t i = 0; i < MAX(scancel->ids.count, 1); i++)
        if (choose(scancel, scancel->ids.count ? scancel->ids.items[i] : NULL, err) < 0)
            return error_result(err);
    AUTO_JSON json_t *params =
        scancel->signal ? json_pack("{si ss}", "signal", scancel->signal, "to", scancel->target)
                        : json_object();
    struct change change = { scancel->signal ? "signal" : "cancel", params, .refused = refused,
                             .context = scancel };
    /* A job that starts meanwhile is no longer one that `-t PENDING` means. */
    change.states = scancel->states;
    return change_jobs(&scancel->listing, &change, err) ?: scancel->status;
}

int cmd_scancel(int argc, char **argv, struct error *err)
{
    AUTO(scancel_free) struct scancel scancel = { 0 };
    if (!usage_read(&usage, argc, argv, &scancel.given, err))
        return scancel.given.status;
    return read_variables(&scancel.given, err) ?: check_values(&scancel.given, err)
               ?: read_signal(&scancel, err)
               ?: read_state(&scancel)
               ?: read_ids(&scancel, err)
               ?: read_user(&scancel, err)
               ?: filter_read(&scancel.given, &scancel.filter, err) ?: act(&scancel, err);
}
