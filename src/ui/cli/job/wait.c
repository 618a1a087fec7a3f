#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "api/failure.h"
#include "base/clock.h"
#include "base/compare.h"
#include "host/exec/command.h"
#include "model/mark.h"
#include "ui/cli/jobs.h"

enum { REDRAW_MS = 100, ENDS_TOLD = 10, RANGES_TOLD = 10000, OVERTIME_SECONDS = 3 };

struct awaited {
    int64_t id; /* first, for compare_int64s() */
    enum job_state state;
    int status;
};

struct wait {
    struct choice choice;
    int64_t own_job;      /* which would never end while this command waits for it */
    struct awaited *jobs; /* by id */
    size_t count;
    size_t in_state[JOB_STATE_COUNT];
    struct strv failures, reruns; /* the first few that did not succeed, or not at once */
    size_t n_reruns;
    bool as_json;
    bool any;         /* the first end is enough */
    int64_t deadline; /* on the steady clock; NEVER if there is none */
};

static void wait_free(struct wait *wait)
{
    choice_free(&wait->choice);
    strv_free(&wait->failures);
    strv_free(&wait->reruns);
    free(wait->jobs);
}

static size_t count_failed(const struct wait *wait)
{
    return wait->in_state[JOB_FAILED] + wait->in_state[JOB_CANCELLED];
}

static size_t count_ended(const struct wait *wait)
{
    return wait->in_state[JOB_DONE] + count_failed(wait);
}

static bool is_over(const struct wait *wait)
{
    return count_ended(wait) >= (wait->any ? MIN(wait->count, 1) : wait->count);
}

/* As a shell would give it, but never 0 for a job that did not succeed. */
static int exit_status(const json_t *job)
{
    if (job_state_of(job) == JOB_DONE)
        return 0;
    if (json_member_is(json_object_get(job, "reason"), "code", "time_limit"))
        return EXIT_TIME_LIMIT;
    if (json_get_int(job, "signal"))
        return 128 + (int)json_get_int(job, "signal");
    return (int)json_get_int(job, "exit_code") ?: EXIT_FAILURE;
}

/* An end is final here, even if the job is then retried. */
static int update(void *context, const json_t *job, struct error *err)
{
    (void)err;
    struct wait *wait = context;
    int64_t id = json_get_int(job, "id");
    struct awaited *known =
        wait->count ? bsearch(&id, wait->jobs, wait->count, sizeof *known, compare_int64s) : NULL;
    if (!known || job_state_is_final(known->state) || (wait->any && count_ended(wait)))
        return 0;
    wait->in_state[known->state]--;
    *known = (struct awaited){ id, job_state_of(job), exit_status(job) };
    wait->in_state[known->state]++;
    bool rerun = known->state == JOB_DONE && json_get_int(job, "attempt") > 1;
    struct strv *told = rerun ? &wait->reruns : &wait->failures;
    wait->n_reruns += rerun;
    if (job_state_is_final(known->state) && (known->status || rerun) && told->count < ENDS_TOLD) {
        AUTO_FREE char *story = job_story(job);
        strv_add_owned(told, xasprintf("job %" PRId64 " %s", id, story));
    }
    return 0;
}

static int add(void *context, const json_t *job, struct error *err)
{
    struct wait *wait = context;
    int64_t id = json_get_int(job, "id");
    if (id == wait->own_job)
        return wait->choice.single ? error_set(err, EDEADLK, "a job cannot wait for itself") : 0;
    APPEND(wait->jobs, wait->count) = (struct awaited){ id, JOB_PENDING, 0 };
    wait->in_state[JOB_PENDING]++;
    return update(wait, job, err);
}

static void declare_wait(const struct wait *wait)
{
    AUTO(selector_free) struct selector awaited = { 0 };
    for (const struct awaited *it = wait->jobs; it != wait->jobs + wait->count; it++) {
        struct id_range *last = awaited.n_ranges ? &awaited.ranges[awaited.n_ranges - 1] : NULL;
        if (last && last->last == it->id - 1)
            last->last++;
        else if (!job_state_is_final(it->state) && awaited.n_ranges < RANGES_TOLD)
            APPEND(awaited.ranges, awaited.n_ranges) = (struct id_range){ it->id, it->id };
    }
    jobs_declare_wait(wait->choice.client, &awaited);
}

/* Subscribes first and looks second, so that no change falls between the two. */
static int catch_up(struct wait *wait, struct error *err)
{
    size_t first = 0;
    while (job_state_is_final(wait->jobs[first].state))
        first++;
    struct id_range range = { wait->jobs[first].id, wait->jobs[wait->count - 1].id };
    struct selector selector = { .ranges = &range, .n_ranges = 1 };
    if (client_subscribe(wait->choice.client, range.first, range.last, err) < 0)
        return error_result(err);
    if (wait->own_job && wait->deadline == NEVER)
        declare_wait(wait);
    return jobs_each(wait->choice.client, &selector, 0, VIEW_BRIEF, update, wait, err);
}

static void draw(const struct wait *wait)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_printf(&text, "%zu of %zu ended", count_ended(wait), wait->count);
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        if (wait->in_state[state] && state != JOB_DONE)
            strbuf_printf(&text, ", %zu %s", wait->in_state[state], job_state_name(state));
    term_progress((double)count_ended(wait) / (double)wait->count, text.data);
}

static int await_known(struct wait *wait, struct error *err)
{
    int64_t drawn_at = 0;
    for (bool stale = true, fresh = true; !is_over(wait);) {
        if (fresh || !client_is_subscribed(wait->choice.client)) {
            fresh = false;
            if (catch_up(wait, err) < 0)
                return error_result(err);
            continue;
        }
        if (stale && clock_steady_ms() - drawn_at >= REDRAW_MS) {
            draw(wait);
            drawn_at = clock_steady_ms();
            stale = false;
        }
        AUTO_JSON json_t *event = NULL;
        int64_t until = MIN(wait->deadline, stale ? drawn_at + REDRAW_MS : NEVER);
        int got = client_next_event(wait->choice.client,
                                    until == NEVER ? -1 : clock_timeout_until(until), &event, err);
        if (got == -ECONNRESET) {
            term_progress_clear();
            got = client_reconnect(wait->choice.client, err);
        }
        if (got < 0)
            return got;
        if (!(wait->any && wait->in_state[JOB_RUNNING]) && jobs_check_deadlock(event, err) < 0)
            return error_result(err);
        update(wait, json_object_get(event, "job"), err);
        stale |= got > 0;
        if (!is_over(wait) && clock_steady_ms() >= wait->deadline)
            return error_set(err, ETIME, "--timeout: %zu of %zu job%s not ended yet",
                             wait->count - count_ended(wait), wait->count,
                             wait->count == 1 ? " has" : "s have");
    }
    return 0;
}

/* With --all, jobs that are submitted meanwhile are waited for too. */
static int await_all(struct wait *wait, struct error *err)
{
    for (size_t known = 0;; known = wait->count) {
        int64_t after = known ? wait->jobs[known - 1].id : 0;
        if (jobs_each(wait->choice.client, &wait->choice.selector, after, VIEW_BRIEF, add, wait,
                      err) < 0)
            return error_result(err);
        int result = await_known(wait, err);
        term_progress_clear();
        if (result < 0 || wait->count == known || !wait->choice.selector.all || wait->any)
            return result;
    }
}

static int print_jobs(const struct wait *wait, struct error *err)
{
    struct json_list list = { .single = wait->choice.single };
    for (size_t i = 0; i < wait->count; i++) {
        struct id_range range = { wait->jobs[i].id, wait->jobs[i].id };
        for (; i + 1 < wait->count && wait->jobs[i + 1].id == range.last + 1; i++)
            range.last++;
        struct selector selector = { .ranges = &range, .n_ranges = 1 };
        if (jobs_each(wait->choice.client, &selector, 0, VIEW_FULL, json_list_add, &list, err) < 0)
            return error_result(err);
    }
    json_list_end(&list);
    return 0;
}

static void keep_only_ended(struct wait *wait)
{
    size_t at = 0;
    while (!job_state_is_final(wait->jobs[at].state))
        at++;
    wait->jobs[0] = wait->jobs[at];
    wait->count = 1;
    wait->choice.single = true;
}

static void tell_ends(const struct wait *wait)
{
    for (size_t i = 0; i < wait->reruns.count; i++)
        term_say("%s", wait->reruns.items[i]);
    if (wait->n_reruns > wait->reruns.count)
        term_say("%zu of %zu jobs succeeded only when run again", wait->n_reruns, wait->count);
    for (size_t i = 0; i < wait->failures.count; i++)
        term_say("%s", wait->failures.items[i]);
    if (wait->count > 1 && count_failed(wait))
        term_say("%zu of %zu jobs did not succeed", count_failed(wait), wait->count);
}

static int wait_and_tell(struct wait *wait, struct error *err)
{
    const struct selector *selector = &wait->choice.selector;
    client_be_patient(wait->choice.client);
    wait->own_job = mark_enclosing_job(client_paths(wait->choice.client)->state);
    int result = await_all(wait, err);
    alarm(0);
    if (result < 0)
        return result;
    /* A mistyped name must not look like success; "whatever is running" may well be nothing. */
    if (!wait->count && (wait->any || (!selector->all && !selector_has_states(selector))))
        return error_set(err, ENOENT, NO_JOB_MATCHES);
    if (wait->any)
        keep_only_ended(wait);
    if (wait->as_json && print_jobs(wait, err) < 0)
        return error_result(err);
    if (wait->any && !wait->as_json)
        printf("%s%" PRId64 "\n", term_id_prefix(), wait->jobs[0].id);
    tell_ends(wait);
    return wait->count == 1 ? wait->jobs[0].status : count_failed(wait) > 0;
}

int jobs_wait(struct client *client, struct id_range ids, struct error *err)
{
    AUTO(wait_free) struct wait wait = { .choice.client = client, .deadline = NEVER };
    APPEND(wait.choice.selector.ranges, wait.choice.selector.n_ranges) = ids;
    return wait_and_tell(&wait, err);
}

static char *last_words;

static void give_up(int signal)
{
    (void)signal;
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(EX_TEMPFAIL);
}

/* A request waits for as long as the daemon is stopped or stuck, so an alarm ends those. */
static int set_deadline(struct wait *wait, const char *timeout, struct error *err)
{
    int64_t span;
    if (parse_span(timeout, &span, err) < 0)
        return error_prefix(err, "--timeout");
    wait->deadline = clock_steady_ms() + span;
    error_format(err, ETIME, "--timeout: the daemon has not answered; see `tessel daemon status`");
    last_words = failure_line(err, wait->as_json);
    signal(SIGALRM, give_up);
    alarm((unsigned)(span / SECOND_MS) + OVERTIME_SECONDS);
    return 0;
}

int cmd_wait(const struct args *args, struct error *err)
{
    AUTO(wait_free)
    struct wait wait = { .as_json = args_has(args, OPT_JSON),
                         .any = args_has(args, OPT_ANY),
                         .deadline = NEVER };
    const char *timeout = args_value(args, OPT_TIMEOUT);
    if ((timeout && set_deadline(&wait, timeout, err) < 0) ||
        choice_open(args, 0, true, &wait.choice, err) < 0)
        return error_result(err);
    int status = wait_and_tell(&wait, err);
    if (status == -ETIME) {
        failure_print(err, wait.as_json);
        return EX_TEMPFAIL;
    }
    /* So that this status can mean nothing else. */
    return timeout && status == EX_TEMPFAIL ? EXIT_FAILURE : status;
}
