/* The jobs on real cards: what they use, their shares, and whether a card is why one failed. */

#include "base/clock.h"
#include "daemon/core/logs.h"
#include "daemon/core/projects.h"
#include "daemon/services/gpus/gpus.h"
#include "daemon/services/gpus/outsiders.h"
#include "daemon/services/gpus/unified.h"
#include "host/exec/samples.h"
#include "model/series.h"

enum { STORE_EVERY_TICKS = 30, LAST_LOOK_PATIENCE_MS = 2000 };

/* A job whose cards do nothing is warned and then stopped, where its project says so. */
struct idleness {
    int64_t idle_ms;
    bool warned, stopped;
};

struct gpu_job {
    struct map_entry entry;
    int64_t id;
    int attempt, ticks;
    int64_t began_at; /* on the steady clock */
    struct gpu_use use;
    struct series util_series, mem_series;
    int64_t mem;     /* at the last look; -1 if unknown */
    int64_t charged; /* to its memory cap, at the last tick */
    json_t *outsiders;
    struct idleness idleness;
    struct outcome *outcome; /* once it has ended, and until its cards have been looked at */
    int64_t give_up_at;
};

/* Its position among the real cards, or -1. */
static ssize_t find_real_card(const struct gpus *gpus, const struct card_grant *held)
{
    const struct machine *machine = sched_machine(daemon_sched(gpus->daemon));
    ssize_t at = machine_find_card(machine, held->uuid);
    return at >= 0 && !machine->cards[at].stand_in ? at : -1;
}

static const struct card *card_held(const struct gpus *gpus, const struct card_grant *held)
{
    ssize_t at = find_real_card(gpus, held);
    return at < 0 ? NULL : &sched_machine(daemon_sched(gpus->daemon))->cards[at];
}

static char *samples_path(const struct gpu_job *job)
{
    return logs_file((struct attempt_id){ job->id, job->attempt }, FILE_GPU_SAMPLES);
}

/* From an earlier daemon; the time since then is a gap. */
static void load_series(struct gpu_job *job)
{
    AUTO_FREE char *path = samples_path(job);
    AUTO_JSON json_t *samples = samples_read(path);
    const json_t *series = json_object_get(samples, "series");
    job->util_series = series_from_json(json_object_get(series, "gpu_util"), 100);
    job->mem_series = series_from_json(json_object_get(series, "gpu_mem"), 1);
    series_add(&job->util_series, clock_steady_ms() - job->began_at, -1);
    series_add(&job->mem_series, clock_steady_ms() - job->began_at, -1);
}

static json_t *samples_json(const struct gpu_job *job)
{
    return json_pack("{s{so so}}", "series", "gpu_util", series_to_json(&job->util_series, 100),
                     "gpu_mem", series_to_json(&job->mem_series, 1));
}

static struct gpu_job *find_or_add(struct gpus *gpus, int64_t id)
{
    struct gpu_job *job = map_find_id(&gpus->jobs, id);
    if (job)
        return job;
    AUTO(job_record_free) struct job_record record;
    store_load_job(daemon_store(gpus->daemon), id, JOB_BRIEF, &record);
    job = xmalloc(sizeof *job);
    *job = (struct gpu_job){
        .id = id,
        .attempt = record.attempt,
        .mem = -1,
        .outsiders = store_load_outsiders(daemon_store(gpus->daemon), id, record.attempt),
        .began_at = clock_steady_ms() -
                    (record.current ? MAX(0, clock_wall_ms() - record.current->started_at) : 0),
        .use = store_load_gpu_use(daemon_store(gpus->daemon), id, record.attempt)
    };
    load_series(job);
    map_add(&gpus->jobs, job, &job->id, sizeof job->id);
    return job;
}

static void forget(struct gpus *gpus, struct gpu_job *job)
{
    map_remove(&gpus->jobs, job);
    free(job->outcome);
    json_decref(job->outsiders);
    free(job);
}

static void store_use(const struct gpus *gpus, const struct gpu_job *job)
{
    if (job->use.samples || job->use.mem_peak >= 0)
        store_set_gpu_use(daemon_store(gpus->daemon), job->id, job->attempt, &job->use);
    AUTO_FREE char *path = samples_path(job);
    AUTO_CLOSE int fd = -1;
    if (job->ticks)
        samples_write(&fd, path, samples_json(job));
}

static void hold_to_share(const struct gpus *gpus, int64_t id, const struct card_grant *held,
                          int64_t used)
{
    if (held->fraction == WHOLE_CARD || !held->mem || used <= held->mem)
        return;
    struct reason reason;
    reason_set(&reason, REASON_OUT_OF_GPU_MEMORY,
               "used %s of GPU %s, over its share of %s; ask for more with --gpu-share",
               format_size(used).text, card_number(card_held(gpus, held)).text,
               format_size(held->mem).text);
    daemon_backend(gpus->daemon)->ops->fail(daemon_backend(gpus->daemon), id, &reason, 0);
}

/* A figure of 0 counts only once the job has had time to start. */
static void check_memory(const struct gpus *gpus, struct gpu_job *job, const struct grant *grant)
{
    int64_t total = 0;
    for (size_t i = 0; i < grant->n_cards; i++) {
        ssize_t at = find_real_card(gpus, &grant->cards[i]);
        int64_t used = at < 0 ? -1 : occupancy_mem(&gpus->cards[at].occupancy, job->id);
        hold_to_share(gpus, job->id, &grant->cards[i], used);
        total = total < 0 || used < 0 ? -1 : total + used;
    }
    job->mem = total;
    if (total > 0 || job->ticks)
        job->use.mem_peak = MAX(job->use.mem_peak, total);
}

static void check_outsiders(const struct gpus *gpus, struct gpu_job *job, const struct grant *grant)
{
    for (size_t i = 0; i < grant->n_cards; i++) {
        ssize_t at = find_real_card(gpus, &grant->cards[i]);
        if (at >= 0)
            outsiders_note(gpus->daemon, (struct attempt_id){ job->id, job->attempt },
                           card_held(gpus, &grant->cards[i]), &gpus->cards[at].occupancy,
                           job->outsiders);
    }
}

static void charge_unified_use(const struct gpus *gpus, struct gpu_job *job)
{
    int64_t bytes = unified_use_of(gpus, job->id).charged;
    if (bytes || job->charged)
        daemon_backend(gpus->daemon)->ops->charge(daemon_backend(gpus->daemon), job->id, bytes);
    job->charged = bytes;
}

/* The mean over its cards, or -1. It is 0 only if they are all idle. */
static int64_t busy_percent(const struct gpus *gpus, int64_t id, const struct grant *grant)
{
    int64_t sum = 0;
    for (size_t i = 0; i < grant->n_cards; i++) {
        ssize_t at = find_real_card(gpus, &grant->cards[i]);
        const struct reading *reading = at < 0 ? NULL : gpus_reading(gpus, (size_t)at);
        int64_t percent = reading ? reading->percent : -1;
        if (percent >= 0)
            percent = grant->cards[i].fraction < WHOLE_CARD
                          ? occupancy_percent(&gpus->cards[at].occupancy, id)
                          : occupancy_whole_percent(&gpus->cards[at].occupancy, id, percent);
        if (percent < 0)
            return -1;
        sum += percent;
    }
    return MAX(sum / (int64_t)MAX(grant->n_cards, 1), sum > 0);
}

static const struct quota_node *project_of(const struct daemon *daemon, int64_t job)
{
    return projects_find(daemon, sched_needs(daemon_sched(daemon), job)->project);
}

/* Whose idle_gpu rule holds for its jobs. */
static char *rule_giver(const struct quota_node *project)
{
    return project->idle.of_machine ? xstrdup("this machine")
                                    : xasprintf("the project %s", project->name);
}

static void idleness_explain(const struct daemon *daemon, int64_t job,
                             const struct idleness *idleness, struct reason *ret)
{
    const struct quota_node *project = project_of(daemon, job);
    AUTO_FREE char *giver = rule_giver(project);
    AUTO_FREE char *threat =
        xasprintf("; %s stops such jobs after %s", giver, format_span(project->idle.stop_ms).text);
    reason_set(ret, REASON_IDLE_GPU, "has left its GPU%s idle for %s%s",
               plural(sched_needs(daemon_sched(daemon), job)->gpus),
               format_span(idleness->idle_ms).text, project->idle.stop_ms ? threat : "");
}

static void warn(struct daemon *daemon, int64_t job, struct idleness *idleness)
{
    struct reason reason;
    idleness_explain(daemon, job, idleness, &reason);
    AUTO_FREE char *line = xasprintf("this job %s", reason.text);
    daemon_backend(daemon)->ops->say(daemon_backend(daemon), job, line);
    idleness->warned = true;
}

static void stop(struct daemon *daemon, int64_t job, struct idleness *idleness)
{
    struct reason reason;
    AUTO_FREE char *giver = rule_giver(project_of(daemon, job));
    reason_set(&reason, REASON_IDLE_GPU,
               "left its GPU%s idle for %s, which %s does not allow (idle_gpu.stop)",
               plural(sched_needs(daemon_sched(daemon), job)->gpus),
               format_span(idleness->idle_ms).text, giver);
    daemon_backend(daemon)->ops->fail(daemon_backend(daemon), job, &reason,
                                      daemon_config(daemon)->grace_ms);
    idleness->stopped = true;
}

/* For each second in which the use of all the job's cards is known. */
static void idleness_note(struct daemon *daemon, int64_t job, struct idleness *idleness, bool busy)
{
    struct idle_rule rule = project_of(daemon, job)->idle;
    struct reason interruption;
    if (busy || !rule.warn_ms) {
        *idleness = (struct idleness){ .stopped = idleness->stopped };
        return;
    }
    sched_explain(daemon_sched(daemon), job, clock_wall_ms(), &interruption);
    if (interruption.code || idleness->stopped) /* it is paused, or on its way out */
        return;
    idleness->idle_ms += SECOND_MS;
    if (!idleness->warned && idleness->idle_ms >= rule.warn_ms) {
        warn(daemon, job, idleness);
        idleness->idle_ms = rule.warn_ms; /* after a reload too, the warning comes in good time */
    } else if (rule.stop_ms && idleness->idle_ms >= rule.stop_ms) {
        stop(daemon, job, idleness);
    }
}

static bool awaits_last_look(const struct gpus *gpus, const struct gpu_job *job,
                             const struct grant *grant)
{
    for (size_t i = 0; clock_steady_ms() < job->give_up_at && i < grant->n_cards; i++) {
        const struct card *card = card_held(gpus, &grant->cards[i]);
        if (card && watchers_owe(gpus->watchers, card))
            return true;
    }
    return false;
}

static bool failed_by_itself(const struct outcome *outcome)
{
    return !outcome->reason.code && outcome->exit_code != 0;
}

/* No job starts on a drained card, so a drain with a reason began while this one ran. */
static void conclude(struct gpus *gpus, struct gpu_job *job, const struct grant *grant)
{
    struct outcome outcome = *job->outcome;
    int64_t id = job->id;
    for (size_t i = 0; i < grant->n_cards && failed_by_itself(&outcome); i++) {
        const struct drain *drain =
            drains_find(daemon_drains(gpus->daemon), DRAIN_CARD, grant->cards[i].uuid);
        if (drain && drain->reason)
            reason_set(&outcome.reason, REASON_GPU_FAILED, "ended after %s", drain->reason);
        const struct card *card = card_held(gpus, &grant->cards[i]);
        const char *problem = card ? readiness_problem(gpus->readiness[card->vendor]) : NULL;
        if (problem && job->use.mem_peak <= 0) /* one that had its card open was not affected */
            reason_set(&outcome.reason, REASON_GPU_FAILED,
                       "ended while its GPU took no new programs: %s", problem);
    }
    store_use(gpus, job);
    forget(gpus, job);
    daemon_tell(gpus->daemon, (struct sched_event){ EVENT_ENDED, id, .outcome = &outcome });
}

void gpu_jobs_check(struct gpus *gpus)
{
    bool unsettled = false;
    for (struct card_state *card = gpus->cards; card != gpus->cards + gpus->n_cards; card++) {
        unsettled |= occupancy_review(&card->occupancy);
        for (size_t i = 0; i < card->holders.count; i++)
            find_or_add(gpus, card->holders.items[i]);
    }
    MAP_FOREACH(struct gpu_job, job, &gpus->jobs) {
        const struct grant *grant = sched_grant(daemon_sched(gpus->daemon), job->id);
        if (grant) /* also at the last look: one may be why it failed */
            check_outsiders(gpus, job, grant);
        if (!grant)
            forget(gpus, job);
        else if (!job->outcome)
            check_memory(gpus, job, grant);
        else if (!awaits_last_look(gpus, job, grant))
            conclude(gpus, job, grant);
    }
    if (unsettled || map_count(&gpus->jobs))
        timer_set_within(gpus->tick, SECOND_MS);
}

void gpu_jobs_sample(void *context)
{
    struct gpus *gpus = context;
    MAP_FOREACH(struct gpu_job, job, &gpus->jobs) {
        const struct grant *grant = sched_grant(daemon_sched(gpus->daemon), job->id);
        int64_t percent = grant && !job->outcome ? busy_percent(gpus, job->id, grant) : -1;
        job->use.samples += percent >= 0;
        job->use.busy_percents += MAX(percent, 0);
        series_add(&job->util_series, clock_steady_ms() - job->began_at, percent);
        series_add(&job->mem_series, clock_steady_ms() - job->began_at, job->mem);
        if (percent >= 0)
            idleness_note(gpus->daemon, job->id, &job->idleness, percent > 0);
        if (grant)
            charge_unified_use(gpus, job);
        if (++job->ticks % STORE_EVERY_TICKS == 0)
            store_use(gpus, job);
    }
}

bool gpu_jobs_take_end(void *context, int64_t id, const struct outcome *outcome)
{
    struct gpus *gpus = context;
    const struct grant *grant = sched_grant(daemon_sched(gpus->daemon), id);
    if (!grant || !grant->n_cards || !card_held(gpus, grant->cards))
        return false;
    struct gpu_job *job = find_or_add(gpus, id);
    job->outcome = xmemdup(outcome, sizeof *outcome);
    job->give_up_at = clock_steady_ms() + LAST_LOOK_PATIENCE_MS;
    /* Also so that whatever it has left on a card is seen to be an outsider. */
    for (size_t i = 0; i < grant->n_cards; i++)
        if (card_held(gpus, &grant->cards[i]))
            watchers_ask(gpus->watchers, card_held(gpus, &grant->cards[i]));
    if (!failed_by_itself(outcome))
        conclude(gpus, job, grant);
    return true;
}

struct gpu_use gpu_jobs_use(const struct gpus *gpus, int64_t id, int attempt)
{
    const struct gpu_job *job = map_find_id(&gpus->jobs, id);
    return job && job->attempt == attempt
               ? job->use
               : store_load_gpu_use(daemon_store(gpus->daemon), id, attempt);
}

json_t *gpu_jobs_samples(const struct gpus *gpus, int64_t id)
{
    const struct gpu_job *job = map_find_id(&gpus->jobs, id);
    return job ? samples_json(job) : NULL;
}

void gpu_jobs_explain(const struct gpus *gpus, int64_t id, struct reason *ret)
{
    const struct gpu_job *job = map_find_id(&gpus->jobs, id);
    if (job && job->idleness.warned)
        idleness_explain(gpus->daemon, id, &job->idleness, ret);
}

void gpu_jobs_store_all(struct gpus *gpus)
{
    MAP_FOREACH(struct gpu_job, job, &gpus->jobs)
        store_use(gpus, job);
}

void gpu_jobs_free(struct gpus *gpus)
{
    MAP_FOREACH(struct gpu_job, job, &gpus->jobs)
        forget(gpus, job);
}
