/* Questions about the past, which tessel-report answers beside the loop. */
#include <utlist.h>

#include "base/clock.h"
#include "config/prices.h"
#include "daemon/core/request.h"
#include "daemon/services.h"
#include "daemon/services/programs.h"
#include "daemon/services/views/usage.h"
#include "tools/report/question.h"

enum { FOR_A_USER = 8 };
#define TIMEOUT_MS (5 * MINUTE_MS)

struct pending_report {
    struct daemon *daemon;
    struct connection *connection;
    const char *event;
    struct pending_report *prev, *next;
};

struct reports {
    struct pending_report *list;
};

static struct reports *reports_of(const struct daemon *daemon)
{
    return daemon_service(daemon, &reports_service);
}

static void forget(struct pending_report *pending)
{
    DL_DELETE(reports_of(pending->daemon)->list, pending);
    free(pending);
}

/* With NULL, all of them. */
static void drop_reports(void *reports, struct connection *connection)
{
    struct pending_report *it, *next;
    DL_FOREACH_SAFE(((struct reports *)reports)->list, it, next) {
        if (!connection || it->connection == connection) {
            children_cancel(daemon_children(it->daemon), it);
            forget(it);
        }
    }
}

static void *create(struct daemon *daemon)
{
    (void)daemon;
    return xcalloc(1, sizeof(struct reports));
}

static void destroy(void *reports)
{
    drop_reports(reports, NULL);
    free(reports);
}

/* The answer is a whole event, and may be too long to parse in the loop. */
static void on_answer(void *argument, const char *failure, const struct strbuf *output)
{
    struct pending_report *pending = argument;
    if (failure)
        connection_send(pending->connection, json_pack("{ss so}", "event", pending->event,
                                                       "failure", json_from_text(failure)));
    else
        connection_send_line(pending->connection, output);
    forget(pending);
}

static int check_room(const struct request *request, struct error *err)
{
    int count = 0;
    for (const struct pending_report *it = reports_of(request->daemon)->list; it; it = it->next)
        count += connection_identity(it->connection)->uid == request->caller.uid;
    if (count >= FOR_A_USER)
        return error_set(err, EBUSY, "%d reports are being made for you; wait for one of them",
                         count);
    return 0;
}

struct survey {
    const struct daemon *daemon;
    json_t *running;
};

static void add_running(void *argument, int64_t id, const struct needs *needs, int64_t since)
{
    (void)needs, (void)since;
    const struct survey *survey = argument;
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon_store(survey->daemon), id, JOB_BRIEF, &job) || !job.current)
        return;
    struct used used = usage_of(survey->daemon, &job);
    int64_t now = clock_wall_ms(),
            run_ms = attempt_run_ms(job.current->started_at, job.current->interruption, now);
    /* The samples are some seconds old, and what it has done since is taken to be more of the same.
     */
    int64_t sampled_ms = used.age_ms - job.current->interruption.paused_ms;
    if (used.cpu_ms > 0 && sampled_ms > 0 && run_ms > sampled_ms)
        used.cpu_ms = (int64_t)((double)used.cpu_ms * (double)run_ms / (double)sampled_ms);
    struct attempt_use use = { id,
                               job.attempt,
                               .cpu_ms = used.cpu_ms,
                               .mem_mean = used.mem_mean,
                               .mem_peak = used.mem_peak,
                               .gpu_permille = used.gpu_permille };
    json_array_append_new(survey->running, question_use_to_json(&use));
}

/* What the database does not know. */
static json_t *facts_json(const struct daemon *daemon)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    struct survey survey = { daemon, json_array() };
    sched_each_running(daemon_sched(daemon), add_running, &survey);
    json_t *departments = json_object();
    for (size_t i = 1; i < machine->quotas.n_nodes; i++) {
        AUTO_FREE char *path = quotas_department_path(&machine->quotas, i);
        if (machine->quotas.nodes[i].is_project && path)
            json_object_set_new(departments, machine->quotas.nodes[i].name, json_string(path));
    }
    return json_pack("{sI sI sI sI so so so?}", "now", (json_int_t)clock_wall_ms(), "cpu_milli",
                     (json_int_t)machine_total(machine, RESOURCE_CPU), "mem",
                     (json_int_t)machine_total(machine, RESOURCE_MEM), "cards",
                     (json_int_t)machine->n_cards, "departments", departments, "running",
                     survey.running, "prices", config_prices(daemon_config(daemon)));
}

static int inquire(const struct request *request, const char *event, json_t **ret,
                   struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(question_free) struct question checked = { 0 };
    AUTO_FREE char *program = NULL;
    if (question_read(request->params, &checked, err) < 0 ||
        request_check_unattached(request, "ask that", err) < 0 || check_room(request, err) < 0 ||
        program_find("tessel-report", &program, err) < 0 ||
        store_commit(daemon_store(daemon), err) < 0) /* so that it reads every end so far */
        return error_result(err);
    json_t *order = json_pack("{ss sO? so}", "event", event, "params", request->params, "facts",
                              facts_json(daemon));
    struct pending_report *pending = xmalloc(sizeof *pending);
    *pending = (struct pending_report){ daemon, request->connection, .event = event };
    DL_APPEND(reports_of(daemon)->list, pending);
    program_ask(daemon, program, order, TIMEOUT_MS, on_answer, pending);
    *ret = json_object();
    return 0;
}

static int request_report(const struct request *request, json_t **ret, struct error *err)
{
    return inquire(request, "report", ret, err);
}

static int request_history(const struct request *request, json_t **ret, struct error *err)
{
    return inquire(request, "history", ret, err);
}

static int request_timeline(const struct request *request, json_t **ret, struct error *err)
{
    return inquire(request, "timeline", ret, err);
}

const struct service reports_service = {
    .name = "reports",
    .operations =
        OPERATIONS({ "report", request_report,
                     .params = { "by", "since", "until", "zone", "limit", "user", "project" },
                     .for_onlookers = true },
                   { "history", request_history, .params = { "since" } },
                   { "timeline", request_timeline, { "since" }, .for_onlookers = true }),
    .create = create,
    .destroy = destroy,
    .client_closed = drop_reports,
};
