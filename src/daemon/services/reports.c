/* Questions about the past, which tessel-report answers beside the loop. */
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "config/prices.h"
#include "daemon/core/request.h"
#include "daemon/services.h"
#include "daemon/services/programs.h"
#include "daemon/services/views/job_json.h"
#include "daemon/services/views/usage.h"
#include "tools/report/question.h"
#include "tools/report/search.h"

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

/* Only the daemon knows why a job waits. */
static json_t *with_tiles(const struct daemon *daemon, const struct strbuf *found)
{
    json_t *event = json_parse(strbuf_text(found), found->length);
    JSON_FOREACH(job, json_object_get(json_object_get(event, "result"), "jobs"))
        json_object_update_new(job, job_json(daemon, ONLOOKER, json_get_int(job, "id"), VIEW_TILE));
    return event;
}

/* The answer is a whole event. But for a search's, it may be too long to parse in the loop. */
static void on_answer(void *argument, const char *failure, const struct strbuf *output)
{
    struct pending_report *pending = argument;
    if (failure)
        connection_send(pending->connection, json_pack("{ss so}", "event", pending->event,
                                                       "failure", json_from_text(failure)));
    else if (strcmp(pending->event, "search") == 0)
        connection_send(pending->connection, with_tiles(pending->daemon, output));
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
    json_t *departments = json_object(), *numbers = json_object();
    for (size_t i = 0; i < machine->n_cards; i++)
        json_object_set_new(numbers, machine->cards[i].uuid, json_integer(machine->cards[i].index));
    for (size_t i = 1; i < machine->quotas.n_nodes; i++) {
        AUTO_FREE char *path = quotas_department_path(&machine->quotas, i);
        if (machine->quotas.nodes[i].is_project && path)
            json_object_set_new(departments, machine->quotas.nodes[i].name, json_string(path));
    }
    return json_pack("{sI sI sI sI so so so so?}", "now", (json_int_t)clock_wall_ms(), "cpu_milli",
                     (json_int_t)machine_total(machine, RESOURCE_CPU), "mem",
                     (json_int_t)machine_total(machine, RESOURCE_MEM), "cards",
                     (json_int_t)machine->n_cards, "card_numbers", numbers, "departments",
                     departments, "running", survey.running, "prices",
                     config_prices(daemon_config(daemon)));
}

static int inquire(const struct request *request, const char *event, json_t **ret,
                   struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(question_free) struct question question = { 0 };
    AUTO(search_free) struct search search = { 0 };
    bool is_search = strcmp(event, "search") == 0;
    AUTO_FREE char *program = NULL;
    if ((is_search ? search_read(request->params, &search, err)
                   : question_read(request->params, &question, err)) < 0 ||
        request_check_unattached(request, "ask that", err) < 0 || check_room(request, err) < 0 ||
        program_find("tessel-report", &program, err) < 0 ||
        store_commit(daemon_store(daemon), err) < 0) /* so that it reads every end so far */
        return error_result(err);
    json_t *order = json_pack("{ss sO? so?}", "event", event, "params", request->params, "facts",
                              is_search ? NULL : facts_json(daemon));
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

static int request_usage(const struct request *request, json_t **ret, struct error *err)
{
    return inquire(request, "usage", ret, err);
}

static int request_search(const struct request *request, json_t **ret, struct error *err)
{
    return inquire(request, "search", ret, err);
}

#define REPORT_KEYS "by", "since", "until", "zone", "limit", "user", "project"

const struct service reports_service = {
    .name = "reports",
    .operations = OPERATIONS({ "report", request_report, { REPORT_KEYS }, .for_onlookers = true },
                             { "usage", request_usage, { REPORT_KEYS }, .for_onlookers = true },
                             { "search", request_search, { SEARCH_KEYS }, .for_onlookers = true },
                             { "history", request_history, .params = { "since" } },
                             { "timeline", request_timeline, { "since" }, .for_onlookers = true }),
    .create = create,
    .destroy = destroy,
    .client_closed = drop_reports,
};
