/* What whoever makes a booking should know at once. */
#include <inttypes.h>

#include "daemon/services/bookings/private.h"

enum { NAMED_MAX = 5, WAITING_MAX = 10000 };

struct outlook {
    struct daemon *daemon;
    struct booking_view view;
    int64_t now;
    json_t *overrunning;
    struct strv warnings;
    struct strbuf jobs; /* the first few of `n_jobs`, in words */
    size_t n_jobs, n_named;
    int64_t first_job;
};

/* Whether there is room to name it. */
static bool count_job(struct outlook *it, int64_t id)
{
    it->first_job = it->n_jobs ? it->first_job : id;
    it->n_jobs++;
    if (it->n_named == NAMED_MAX)
        return false;
    it->n_named++;
    strbuf_separate(&it->jobs, ", ");
    return true;
}

/* "job 4", or "jobs 4, 7 and 30 more". Starts the next list. */
static char *take_jobs(struct outlook *it)
{
    size_t more = it->n_jobs - it->n_named;
    char *text = xasprintf("job%s %s%s", plural((int64_t)it->n_jobs), strbuf_text(&it->jobs),
                           more ? format_short(" and %zu more", more).text : "");
    strbuf_free(&it->jobs);
    it->n_jobs = it->n_named = 0;
    return text;
}

static void add_overrunner(void *argument, int64_t id, const struct needs *needs, int64_t ends_at)
{
    (void)needs;
    struct outlook *it = argument;
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon_store(it->daemon), id, JOB_FULL, &job))
        return; /* a lease */
    json_array_append_new(it->overrunning,
                          json_pack("{sI so so so}", "id", (json_int_t)id, "user",
                                    json_from_text(job.submitter.user), "name",
                                    json_from_text(job.spec.name), "ends_at",
                                    json_from_time(ends_at == NEVER ? 0 : ends_at)));
    if (count_job(it, id))
        strbuf_printf(&it->jobs, "%" PRId64 " (%s, %s%s)", id, job.submitter.user,
                      ends_at == NEVER ? "no time limit" : "until ",
                      ends_at == NEVER ? "" : format_moment(ends_at - ends_at % MINUTE_MS).text);
}

static void warn_of_overrunners(struct outlook *it)
{
    const struct booking *booking = it->view.booking;
    sched_each_overrunner(daemon_sched(it->daemon), booking->name, add_overrunner, it);
    if (!it->n_jobs)
        return;
    AUTO_FREE char *jobs = take_jobs(it);
    strv_add_owned(&it->warnings,
                   xasprintf("%s may still be running in its room. Nothing is killed for it, %s; "
                             "`tessel edit %" PRId64 " -t SPAN` shortens a job, and `tessel "
                             "cancel %" PRId64 "` ends it",
                             jobs,
                             booking->maintenance
                                 ? "and it begins all the same"
                                 : "so the booking's jobs would wait for that room",
                             it->first_job, it->first_job));
}

/* Whether the job is too large to run beside it. */
static bool needs_its_room(const struct outlook *it, const struct needs *needs)
{
    const struct machine *machine = sched_machine(daemon_sched(it->daemon));
    const struct booking *booking = it->view.booking;
    const struct node *node = &machine->nodes[MAX(it->view.node, 0)];
    if (booking->maintenance && booking->part.kind == DRAIN_MACHINE)
        return true;
    if (machine->n_nodes > 1 && strcasecmp(needs->partition ?: "", node->name) != 0)
        return false;
    size_t taken = needs_share(needs) && needs_share(&booking->needs) ? 0 : it->view.n_cards;
    return (booking->maintenance && booking->part.kind == DRAIN_PARTITION) ||
           needs->gpus > (int64_t)(node->n_cards - taken) ||
           needs->cpu_milli > node->cpu_milli - booking->needs.cpu_milli ||
           needs->mem > node->mem - booking->needs.mem;
}

static void list_delayed(struct outlook *it)
{
    AUTO(ids_free) struct ids jobs = { 0 };
    store_select(daemon_store(it->daemon), &(struct selector){ .states[JOB_PENDING] = true }, 0,
                 WAITING_MAX, &jobs);
    for (size_t i = 0; i < jobs.count; i++) {
        const struct needs *needs = sched_needs(daemon_sched(it->daemon), jobs.items[i]);
        if (needs && !needs->booking && !needs_are_remote(needs) && needs_its_room(it, needs) &&
            (!needs->time_ms || it->now + needs->time_ms > it->view.period.from) &&
            count_job(it, jobs.items[i]))
            strbuf_printf(&it->jobs, "%" PRId64, jobs.items[i]);
    }
}

static void warn_of_waiting_jobs(struct outlook *it)
{
    bool is_ahead = it->view.period.from > it->now;
    list_delayed(it);
    AUTO_FREE char *jobs = it->n_jobs ? take_jobs(it) : NULL;
    if (jobs && is_ahead)
        strv_add_owned(&it->warnings,
                       xasprintf("waiting %s cannot now start before it, as that would need a "
                                 "time limit under %s",
                                 jobs, format_span(it->view.period.from - it->now).text));
    else if (jobs)
        strv_add_owned(&it->warnings, xasprintf("waiting %s cannot now start until it ends", jobs));
}

static void warn_of_default_limit(struct outlook *it)
{
    const struct config *config = daemon_config(it->daemon);
    const struct booking *booking = it->view.booking;
    int64_t limit = MIN(config->defaults.time_ms ?: NEVER, config->limits.max_time_ms ?: NEVER);
    int64_t gap = (booking->repeat == REPEAT_DAILY ? 1 : 7) * DAY_MS -
                  (booking->first.until - booking->first.from);
    if (limit != NEVER && booking->repeat && limit >= gap)
        strv_add_owned(&it->warnings,
                       xasprintf("a job with no -t gets a limit of %s, and so is never given this "
                                 "room; set defaults.time under the %s between two times of it",
                                 format_span(limit).text, format_span(gap).text));
    if (limit == NEVER && (booking->repeat || it->view.period.from > it->now))
        strv_add_owned(&it->warnings,
                       xasprintf("from now on, a job with no time limit is not given this room%s; "
                                 "-t gives a job one, and defaults.time every job",
                                 booking->repeat ? " at all" : " until it is over"));
}

static void add_hit(void *argument, const struct booking_view *other)
{
    struct outlook *it = argument;
    struct short_text when = format_moment(other->period.from);
    if (it->n_named++ >= NAMED_MAX)
        return;
    strv_add_owned(
        &it->warnings,
        other->booking->maintenance
            ? xasprintf("it clashes with %s of %s, and has no room while that lasts",
                        other->booking->name, when.text)
            : xasprintf("it clashes with %s of %s, which %s booked; its jobs wait for that room "
                        "while the maintenance lasts",
                        other->booking->name, when.text, other->booking->maker));
}

static void warn_of_partition(struct outlook *it)
{
    const struct node *node =
        &sched_machine(daemon_sched(it->daemon))->nodes[MAX(it->view.node, 0)];
    if (!it->view.booking->maintenance && (node->members.count || node->max_time_ms))
        strv_add_owned(&it->warnings,
                       xasprintf("it is in the partition %s, whose %s for its jobs too", node->name,
                                 node->members.count ? "list of members holds" : "max_time holds"));
}

void warnings_add(struct daemon *daemon, const char *name, json_t *result)
{
    struct outlook it = { daemon, .now = clock_wall_ms(), .overrunning = json_array() };
    if (sched_booking(daemon_sched(daemon), name, &it.view)) {
        warn_of_overrunners(&it);
        warn_of_waiting_jobs(&it);
        warn_of_default_limit(&it);
        warn_of_partition(&it);
        sched_each_hit(daemon_sched(daemon), name, add_hit, &it);
    }
    if (it.view.is_short)
        strv_add(&it.warnings, "some of its room is drained, and its jobs get that only after "
                               "`tessel resume`; `tessel status` says why");
    json_object_set_new(result, "overrunning", it.overrunning);
    json_object_set_new(result, "warnings", json_from_strv(&it.warnings));
    strv_free(&it.warnings);
}

struct threat {
    const struct machine *machine;
    const struct drain *drain;
    struct booking_view first;
};

static void find_first_threatened(void *argument, const struct booking_view *view)
{
    struct threat *it = argument;
    bool is_hit = it->drain->kind == DRAIN_MACHINE || view->is_short ||
                  (it->drain->kind == DRAIN_PARTITION &&
                   machine_find_node(it->machine, it->drain->name) == view->node);
    for (size_t i = 0; i < view->n_cards; i++)
        is_hit |= strcmp(it->machine->cards[view->cards[i].card].uuid, it->drain->name) == 0;
    if (is_hit && !view->booking->maintenance && view->period.from < it->first.period.from)
        it->first = *view;
}

json_t *drain_warnings(const struct daemon *daemon, const struct drain *drain)
{
    struct threat it = { sched_machine(daemon_sched(daemon)), drain, { .period.from = NEVER } };
    sched_each_booking(daemon_sched(daemon), find_first_threatened, &it);
    if (!it.first.booking)
        return json_array();
    return json_pack(
        "[o]",
        json_sprintf(
            "the booking %s of %s has room there, which its jobs get "
            "only after `tessel resume`%s",
            it.first.booking->name, format_moment(it.first.period.from).text,
            drain->kind == DRAIN_CARD
                ? ", unless another card can take its place; `tessel book` shows which it has"
                : ""));
}
