#include "gitlab/runner/courier.h"

#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "gitlab/common/variables.h"
#include "gitlab/runner/docket.h"
#include "gitlab/runner/epilogue.h"
#include "gitlab/runner/post.h"

enum {
    TICK_MS = 250,
    ASK_MS = 3000,
    /* Once tessel-ci is gone: for the job's figures, without a daemon and with one. */
    NO_DAEMON_PATIENCE_MS = 5000,
    END_PATIENCE_MS = 90000,
    /* Past its timeout, for a job that is paused, and for GitLab to come back. */
    OVERDUE_MS = 60000,
};
#define GIVE_UP_MS (7 * DAY_MS)

struct courier {
    struct journal *journal;
    struct post post;
    json_t *variables;
    struct client *client; /* NULL while the daemon is away */
    json_t *job;           /* as the daemon last showed it */
    int64_t ask_at, settled_at;
    bool following, cancelled;
    char told[40]; /* the reason for waiting that is in the log */
};

static int call(struct courier *courier, const char *op, json_t *params, json_t **ret)
{
    struct error err;
    int result = client_call(courier->client, op, params, ret, &err);
    if (result == -ECONNRESET)
        client_close(TAKE(courier->client));
    return result;
}

static void submit(struct courier *courier)
{
    struct journal *journal = courier->journal;
    struct error err;
    int result = call(courier, "serve",
                      json_pack("{sO}", "runner", json_object_get(journal->runner, "name")), NULL);
    if (result == -ENOENT)
        docket_refuse(journal,
                      journal_result(FAILURE_SYSTEM, -1, "its runner is no longer configured"));
    if (result == 0 && docket_submit(journal, courier->client, 0, &err) < 0)
        client_close(TAKE(courier->client));
}

static int64_t id_of(const struct courier *courier)
{
    return json_integer_value(journal_get(courier->journal, "job"));
}

static json_t *selection(const struct courier *courier)
{
    return json_pack("{s{s[I]}}", "select", "ids", (json_int_t)id_of(courier));
}

static void consult_daemon(struct courier *courier)
{
    json_int_t id;
    struct error ignored;
    courier->following &= courier->client != NULL;
    if (!courier->client && client_open_here(&courier->client, &ignored) < 0)
        return;
    if (!id_of(courier) && !journal_get(courier->journal, "result"))
        submit(courier);
    if (!courier->client || !(id = id_of(courier)))
        return;
    if (!courier->following) {
        courier->following =
            call(courier, "serve", json_pack("{sI}", "job", id), NULL) == 0 &&
            call(courier, "subscribe", json_pack("{sI sI}", "first", id, "last", id), NULL) == 0;
        courier->ask_at = 0;
    }
    AUTO_JSON json_t *listed = NULL;
    if (!courier->following || clock_steady_ms() < courier->ask_at ||
        call(courier, "list", selection(courier), &listed) < 0)
        return;
    json_decref(courier->job);
    courier->job = json_incref(json_array_get(json_object_get(listed, "jobs"), 0));
    courier->ask_at = journal_get(courier->journal, "started") ? NEVER : clock_steady_ms() + ASK_MS;
}

static bool job_waits(const struct courier *courier)
{
    return json_member_is(courier->job, "state", "pending") ||
           json_member_is(courier->job, "state", "held");
}

static bool job_has_ended(const struct courier *courier)
{
    return json_get_string(courier->job, "ended_at");
}

static void cancel(struct courier *courier, bool force)
{
    if (!courier->client || !courier->following || courier->cancelled || job_has_ended(courier))
        return;
    json_t *params = selection(courier);
    json_object_set_new(params, "force", json_boolean(force));
    courier->cancelled = call(courier, "cancel", params, NULL) == 0;
}

/* With the log's lock. */
static void tell_why_it_waits(struct courier *courier)
{
    const json_t *reason = json_object_get(courier->job, "reason");
    const char *code = json_get_string(reason, "code");
    if (!job_waits(courier) || !code || strcmp(code, "starting") == 0 ||
        strcmp(code, courier->told) == 0)
        return;
    snprintf(courier->told, sizeof courier->told, "%s", code);
    struct trace trace = trace_open(courier->journal, courier->variables, -1);
    trace_say(&trace, TONE_WARNING, "Queued as job %" PRId64 " of tessel, which %s", id_of(courier),
              json_get_string(reason, "text") ?: "waits");
    trace_close(&trace);
}

static void end_waiting(struct courier *courier)
{
    struct journal *journal = courier->journal;
    if (journal_get(journal, "cancel"))
        docket_refuse(journal, journal_result(FAILURE_UNKNOWN, -1, "it was cancelled"));
    else if (clock_wall_ms() >= journal_deadline(journal))
        docket_refuse(journal, journal_result(FAILURE_TIMEOUT, -1,
                                              "its timeout passed while it waited for room"));
}

/* With the log's lock, so no tessel-ci lives. */
static void consider_closing(struct courier *courier)
{
    struct journal *journal = courier->journal;
    bool started = journal_get(journal, "started");
    if (!started && !journal_get(journal, "result") && !job_has_ended(courier)) {
        tell_why_it_waits(courier);
        return;
    }
    courier->settled_at = courier->settled_at ?: clock_steady_ms();
    if (job_waits(courier)) /* or is queued again, after a preemption */
        cancel(courier, false);
    int64_t patience = !started ? 0 : courier->client ? END_PATIENCE_MS : NO_DAEMON_PATIENCE_MS;
    if (job_has_ended(courier) || clock_steady_ms() >= courier->settled_at + patience)
        epilogue_write(journal, courier->variables, job_has_ended(courier) ? courier->job : NULL);
}

static void attend(struct courier *courier)
{
    struct journal *journal = courier->journal;
    journal_refresh(journal);
    if (!journal_get(journal, "started"))
        end_waiting(courier);
    consult_daemon(courier);
    if (clock_wall_ms() >= journal_deadline(journal) + OVERDUE_MS)
        cancel(courier, true);
    if (journal_get(journal, "closed") || flock(journal->trace_fd, LOCK_EX | LOCK_NB) < 0)
        return;
    journal_refresh(journal);
    consider_closing(courier);
    flock(journal->trace_fd, LOCK_UN);
}

static void rest(struct courier *courier, int64_t until)
{
    int ms = MIN(clock_timeout_until(until), TICK_MS);
    AUTO_JSON json_t *event = NULL;
    struct error ignored;
    if (!courier->client)
        clock_sleep_ms(ms);
    else if (client_next_event(courier->client, ms, &event, &ignored) < 0)
        client_close(TAKE(courier->client));
    if (event)
        courier->ask_at = 0;
}

static bool is_abandoned(const struct journal *journal)
{
    struct stat info;
    return (fstat(journal->order_fd, &info) == 0 && !info.st_nlink) ||
           clock_wall_ms() >= journal_deadline(journal) + GIVE_UP_MS;
}

void courier_run(const char *name, struct journal *journal)
{
    struct error err;
    if (journal_load(journal, &err) < 0) {
        log_line("%s: %s", name, err.text);
        docket_remove(name);
        return;
    }
    docket_plan(journal);
    struct courier courier = { journal,
                               { journal, .site.runner = journal->runner },
                               .variables =
                                   variables_gather(journal->payload, journal->runner, NULL, "") };
    courier.post.over = json_member_is(journal->notes, "cancel", "hard");
    while (!courier.post.over && !is_abandoned(journal)) {
        attend(&courier);
        rest(&courier, post_advance(&courier.post));
    }
    consult_daemon(&courier);
    cancel(&courier, false); /* without a daemon, tessel-ci heeds the notes, or finds them gone */
    docket_remove(name);
    client_close(courier.client);
    site_free(&courier.post.site);
    json_decref(courier.job);
    json_decref(courier.variables);
}
