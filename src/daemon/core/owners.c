#include "daemon/core/owners.h"

#include <event2/event.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json/json.h"
#include "base/log.h"
#include "base/os/lines.h"
#include "daemon/core/projects.h"
#include "daemon/core/state.h"
#include "daemon/process/children.h"

enum {
    LOOK_UP_TIMEOUT_MS = 10000,
    ANSWER_MAX_BYTES = 1 << 20,
    PAUSE_MIN_MS = 500,
    PAUSE_MAX_MS = 15000
};

struct start {
    struct map_entry entry;
    int64_t job;
    struct owner *owner;
    bool asked; /* by the look-up that is under way */
    struct action *effects;
    size_t n_effects;
};

struct owner {
    struct map_entry entry;
    int64_t uid;
    struct owners *all;
    bool looking_up;
    char *trouble;   /* NULL unless its jobs wait */
    int64_t doubted; /* the job that an answer, and not the lack of one, has made wait; or 0 */
    struct identity claimed; /* the groups of that job, and of those that are to start */
    int64_t pause_ms;
    struct event *timer;
};

struct owners {
    struct daemon *daemon;
    struct map by_uid, starts;
};

void owner_program_start(struct daemon *daemon, const char *mode, json_t *question,
                         struct child_order order, child_done_fn *done, void *context)
{
    AUTO_FREE char *program = NULL;
    AUTO_STRBUF struct strbuf input = { 0 };
    struct error ignored; /* starting it then fails, and says so */
    program_find("tessel-owner", &program, &ignored);
    json_object_set_new(question, "login_groups",
                        json_from_strv(&daemon_config(daemon)->login_groups));
    lines_encode(&input, question);
    json_decref(question);
    order.argv = (char *[]){ program ?: "/tessel-owner", (char *)mode, NULL };
    order.env = environ;
    order.cwd = ".";
    order.input = &input;
    order.output_limit = ANSWER_MAX_BYTES;
    children_start(daemon_children(daemon), &order, done, context);
}

static void on_answer(void *argument, const char *failure, const struct strbuf *output);

static void look_up(struct owner *owner)
{
    if (owner->looking_up)
        return;
    owner->looking_up = true;
    MAP_FOREACH(struct start, start, &owner->all->starts)
        start->asked |= start->owner == owner;
    owner_program_start(owner->all->daemon, "look-up",
                        json_pack("{sI so}", "uid", (json_int_t)owner->uid, "claimed",
                                  identity_to_json(&owner->claimed)),
                        (struct child_order){ .timeout_ms = LOOK_UP_TIMEOUT_MS }, on_answer, owner);
}

/* NULL for none. */
static void set_trouble(struct owner *owner, const char *trouble)
{
    if (trouble && !owner->trouble)
        log_line("the jobs of user %" PRId64 " wait: %s", owner->uid, trouble);
    if (!trouble != !owner->trouble)
        daemon_tell(owner->all->daemon,
                    (struct sched_event){ EVENT_OWNER, owner->uid, .unknown = trouble });
    free(owner->trouble);
    owner->trouble = xstrdup(trouble);
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct owner *owner = argument;
    if (sched_count_waiting(daemon_sched(owner->all->daemon), owner->uid))
        look_up(owner);
    else
        set_trouble(owner, NULL);
}

static void free_start(struct start *start)
{
    free(start->effects);
    free(start);
}

static void fail_start(struct daemon *daemon, int64_t job, const char *cause)
{
    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, REASON_START_FAILED, "%s", cause);
    daemon_tell(daemon, (struct sched_event){ EVENT_ENDED, job, .outcome = &outcome });
}

static void go_ahead(struct daemon *daemon, const struct start *start, const struct job_record *job,
                     const struct strbuf *lost)
{
    daemon_start_as(daemon, job);
    AUTO_FREE char *note =
        xasprintf("it runs without group %s, which the user database does not give its owner",
                  strbuf_text(lost));
    if (lost->length) {
        log_line("job %" PRId64 ": %s", job->id, note);
        daemon_backend(daemon)->ops->say(daemon_backend(daemon), job->id, note);
    }
    for (size_t i = 0; i < start->n_effects; i++)
        daemon_carry_out(daemon, &start->effects[i]);
}

/* `entry` is NULL if there was no answer. */
static void conclude(struct owner *owner, const struct start *start, const struct user_entry *entry)
{
    struct daemon *daemon = owner->all->daemon;
    AUTO(job_record_free) struct job_record job;
    AUTO_STRBUF struct strbuf lost = { 0 };
    struct error err;
    if (!store_load_job(daemon_store(daemon), start->job, JOB_FOR_SHIM, &job) || !job.current)
        return; /* the next commit reports what is wrong with the store */
    int result =
        entry ? user_entry_restrict(entry, job.submitter.user, job.submitter.identity, &lost, &err)
              : -EAGAIN;
    if (entry && result == -EAGAIN) {
        owner->doubted = job.id;
        set_trouble(owner, err.text);
    }
    if (result == -EAGAIN || job.reason.code == REASON_STOPPING || account_outdates(daemon, &job))
        daemon_tell(daemon, (struct sched_event){ .kind = EVENT_UNSTARTED, .id = job.id });
    else if (result < 0 || projects_check_start(daemon, &job, &err) < 0)
        fail_start(daemon, job.id, err.text);
    else
        go_ahead(daemon, start, &job, &lost);
}

/* Why the job that was in doubt must wait on; NULL if it need not. */
static char *renew_doubt(struct owner *owner, const struct user_entry *entry)
{
    AUTO(job_record_free) struct job_record job = { 0 };
    AUTO_STRBUF struct strbuf lost = { 0 };
    struct error err;
    if (owner->doubted &&
        store_load_job(daemon_store(owner->all->daemon), owner->doubted, JOB_FOR_SHIM, &job) &&
        job.state == JOB_PENDING && job.submitter.identity &&
        user_entry_restrict(entry, job.submitter.user, job.submitter.identity, &lost, &err) ==
            -EAGAIN)
        return xstrdup(err.text);
    owner->doubted = 0;
    return NULL;
}

static void on_answer(void *argument, const char *failure, const struct strbuf *output)
{
    struct owner *owner = argument;
    AUTO_JSON json_t *answer = failure ? NULL : json_parse(strbuf_text(output), output->length);
    AUTO(user_entry_free) struct user_entry entry;
    user_entry_from_json(answer, &entry);
    AUTO_FREE char *trouble = answer ? renew_doubt(owner, &entry)
                                     : xasprintf("looking up its owner in the user database %s",
                                                 failure ?: "gave nothing");
    set_trouble(owner, trouble);
    account_learn(owner->all->daemon, owner->uid, &entry);

    bool more = false;
    MAP_FOREACH(struct start, start, &owner->all->starts) {
        more |= start->owner == owner && !start->asked;
        if (start->owner != owner || !start->asked)
            continue;
        map_remove(&owner->all->starts, start);
        conclude(owner, start, answer ? &entry : NULL);
        free_start(start);
    }
    owner->looking_up = false;
    owner->pause_ms =
        owner->trouble ? MIN(MAX(2 * owner->pause_ms, PAUSE_MIN_MS), PAUSE_MAX_MS) : 0;
    struct timeval pause = clock_timeval(owner->pause_ms);
    if (more)
        look_up(owner);
    else if (owner->trouble)
        event_add(owner->timer, &pause);
    else
        identity_free(&owner->claimed);
}

static void *create(struct daemon *daemon)
{
    return xmemdup(&(struct owners){ .daemon = daemon }, sizeof(struct owners));
}

static void destroy(void *context)
{
    struct owners *owners = context;
    MAP_FOREACH(struct start, start, &owners->starts) {
        map_remove(&owners->starts, start);
        free_start(start);
    }
    MAP_FOREACH(struct owner, owner, &owners->by_uid) {
        map_remove(&owners->by_uid, owner);
        event_free(owner->timer);
        free(owner->trouble);
        identity_free(&owner->claimed);
        free(owner);
    }
    free(owners);
}

/* An attached job's command is its client's child, and has whatever rights that has. */
bool owner_needs_check(const struct job_record *job)
{
    return job->submitter.identity && job->submitter.identity->uid != geteuid() &&
           !job->spec.attached;
}

void owners_check(struct owners *owners, const struct job_record *job)
{
    struct owner *owner = map_find_id(&owners->by_uid, job->submitter.uid);
    if (!owner) {
        owner = xmalloc(sizeof *owner);
        *owner =
            (struct owner){ .uid = job->submitter.uid,
                            .all = owners,
                            .timer = evtimer_new(daemon_loop(owners->daemon), on_timer, owner) };
        map_add(&owners->by_uid, owner, &owner->uid, sizeof owner->uid);
    }
    owner->claimed.gid = job->submitter.identity->gid;
    identity_add_groups(&owner->claimed, job->submitter.identity);
    struct start *start = xmalloc(sizeof *start);
    *start = (struct start){ .job = job->id, .owner = owner };
    map_add(&owners->starts, start, &start->job, sizeof start->job);
    look_up(owner);
}

bool owners_put_off(struct owners *owners, const struct action *effect)
{
    struct start *start = map_find_id(&owners->starts, effect->id);
    if (start)
        APPEND(start->effects, start->n_effects) = *effect;
    return start;
}

const char *owners_trouble(const struct owners *owners, int64_t uid)
{
    const struct owner *owner = map_find_id(&owners->by_uid, uid);
    return owner ? owner->trouble : NULL;
}

const struct service owners_service = {
    .name = "owners",
    .create = create,
    .destroy = destroy,
};
