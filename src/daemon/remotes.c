#include "daemon/remotes.h"

#include <event2/event.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "engine/engine.h"

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what, (void)argument; /* the turn that it causes does the rest */
}

struct remotes *remotes_new(struct daemon *daemon)
{
    struct remotes *remotes = xmalloc(sizeof *remotes);
    *remotes = (struct remotes){ daemon, .timer = evtimer_new(daemon->loop, on_timer, NULL) };
    return remotes;
}

static void forget(struct remote *remote)
{
    if (!remote->stored.over)
        map_remove(&remote->convoy->remotes->by_job, &remote->by_job);
    map_remove(&remote->convoy->attempts, remote);
    free(remote->stored.name);
    free(remote->stored.engine_id);
    free(remote->text);
    free(remote);
}

static void free_convoy(struct convoy *convoy)
{
    MAP_FOREACH(struct remote, remote, &convoy->attempts)
        forget(remote);
    json_decref(convoy->engine);
    json_decref(convoy->route);
    free(convoy->trouble);
    free(convoy->failed_cancel);
    free(convoy);
}

void remotes_prune(struct remotes *remotes)
{
    for (struct convoy *convoy = remotes->convoys, *next; convoy; convoy = next) {
        next = convoy->next;
        if (convoy->busy || map_count(&convoy->attempts))
            continue;
        DL_DELETE(remotes->convoys, convoy);
        free_convoy(convoy);
    }
}

void remotes_free(struct remotes *remotes)
{
    if (!remotes)
        return;
    for (struct convoy *convoy = remotes->convoys, *next; convoy; convoy = next) {
        next = convoy->next;
        free_convoy(convoy);
    }
    event_free(remotes->timer);
    json_decref(remotes->engines);
    free(remotes->prefix);
    free(remotes);
}

json_t *remotes_engine(const struct remotes *remotes, const char *name)
{
    for (size_t i = 0; name && i < json_array_size(remotes->engines); i++)
        if (strcasecmp(json_get_string(json_array_get(remotes->engines, i), "name"), name) == 0)
            return json_array_get(remotes->engines, i);
    return NULL;
}

/* One that has left the configuration has only its name, and is refused by its first round. */
static json_t *engine_or_name(const struct remotes *remotes, const char *name)
{
    return json_incref(remotes_engine(remotes, name))
               ?: json_pack("{so}", "name", json_from_text(name));
}

static bool is_same(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

/* Whether the jobs that one was given are to be found by the other. */
static bool is_same_place(const json_t *a, const json_t *b)
{
    static const char *const keys[] = { "name",      "kind",       "spool",
                                        "namespace", "kubeconfig", "BsubSudoUser" };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!is_same(json_object_get(a, keys[i]), json_object_get(b, keys[i])))
            return false;
    return true;
}

static struct convoy *find_convoy(struct remotes *remotes, json_t *engine, json_t *route,
                                  int64_t uid)
{
    struct convoy *convoy = remotes->convoys;
    while (convoy && (convoy->uid != uid || !is_same_place(convoy->engine, engine) ||
                      !is_same(convoy->route, route)))
        convoy = convoy->next;
    if (!convoy) {
        convoy = xmalloc(sizeof *convoy);
        *convoy = (struct convoy){ remotes, json_incref(engine), json_incref(route), .uid = uid };
        DL_APPEND(remotes->convoys, convoy);
    }
    return convoy;
}

void remotes_move(struct remote *remote, json_t *engine, json_t *route)
{
    struct convoy *old = remote->convoy;
    map_remove(&old->attempts, remote);
    remote->convoy = find_convoy(old->remotes, engine, route, old->uid);
    map_add(&remote->convoy->attempts, remote, remote->stored.name, strlen(remote->stored.name));
    remote->convoy->urgent = true;
    remote->convoy->has_stops |= remote->stored.stopping;
    remotes_store(remote);
}

/* What has been sent stays with the place that it was sent to. */
static void reconfigure(struct convoy *convoy)
{
    AUTO_JSON json_t *engine =
        engine_or_name(convoy->remotes, json_get_string(convoy->engine, "name"));
    if (is_same_place(engine, convoy->engine)) {
        json_decref(convoy->engine);
        convoy->engine = TAKE(engine);
        convoy->poll_at = convoy->retry_at = 0;
        return;
    }
    MAP_FOREACH(struct remote, remote, &convoy->attempts)
        if (remote->unsent)
            remotes_move(remote, engine, NULL);
}

void remotes_configure(struct remotes *remotes)
{
    json_decref(remotes->engines);
    remotes->engines = config_engines(remotes->daemon->config, remotes->daemon->paths->state);
    remotes->overflow_at = 0;
    for (size_t i = 0; i < json_array_size(remotes->engines); i++)
        remotes_resolve_members(json_array_get(remotes->engines, i));
    for (struct convoy *convoy = remotes->convoys; convoy; convoy = convoy->next)
        reconfigure(convoy);
}

/* Takes what `stored` holds. */
static struct remote *add(struct remotes *remotes, struct sending stored)
{
    AUTO_JSON json_t *engine = TAKE(stored.engine);
    AUTO_JSON json_t *route = json_incref(json_object_get(engine, "route"));
    json_object_del(engine, "route");
    struct remote *remote = xmalloc(sizeof *remote);
    *remote =
        (struct remote){ .stored = stored,
                         .convoy = find_convoy(remotes, engine, route,
                                               store_job_owner(remotes->daemon->store, stored.job)),
                         .by_job.remote = remote,
                         .state = JOB_PENDING,
                         .fresh = !route,
                         .unsent = !route };
    remote->convoy->urgent |= remote->fresh;
    remote->convoy->has_stops |= stored.stopping;
    map_add(&remote->convoy->attempts, remote, stored.name, strlen(stored.name));
    if (!stored.over)
        map_add(&remotes->by_job, &remote->by_job, &remote->stored.job, sizeof stored.job);
    return remote;
}

static void restore(void *remotes, struct sending stored)
{
    struct remote *remote = add(remotes, stored);
    AUTO(job_record_free) struct job_record job = { 0 };
    if (stored.over ||
        !store_load_job(remote->convoy->remotes->daemon->store, stored.job, JOB_BRIEF, &job))
        return;
    remote->state = job.state;
    remote->started_at = job.current ? job.current->started_at : 0;
}

void remotes_load(struct remotes *remotes)
{
    AUTO_FREE char *installation = store_installation(remotes->daemon->store);
    remotes->prefix = xasprintf("tessel-%s-", installation);
    store_each_sending(remotes->daemon->store, restore, remotes);
    remotes_configure(remotes);
}

struct remote *remotes_find(const struct remotes *remotes, int64_t job)
{
    const struct remote_by_job *entry = map_find_id(&remotes->by_job, job);
    return entry ? entry->remote : NULL;
}

/* Nobody can guess it, and so make its folder first. */
char *remotes_make_name(const struct remotes *remotes, int64_t job)
{
    uint32_t bits = (uint32_t)clock_wall_ms();
    TEMP_FAILURE_RETRY(getrandom(&bits, sizeof bits, 0));
    return xasprintf("%s%" PRId64 "-%08" PRIx32, remotes->prefix, job, bits);
}

void remotes_store(struct remote *remote)
{
    struct sending stored = remote->stored;
    AUTO_JSON json_t *engine = json_copy(remote->convoy->engine);
    if (remote->convoy->route)
        json_object_set(engine, "route", remote->convoy->route);
    stored.engine = engine;
    store_put_sending(remote->convoy->remotes->daemon->store, &stored);
}

void remotes_send(struct remotes *remotes, const struct action *action)
{
    json_t *engine = engine_or_name(remotes, action->needs->engine);
    struct remote *remote =
        add(remotes, (struct sending){ remotes_make_name(remotes, action->id), action->id,
                                       action->attempt, engine, .sent_at = clock_wall_ms() });
    remotes_store(remote);
}

void remotes_stop(struct remote *remote, bool force)
{
    remote->stored.stopping = remote->convoy->has_stops = true;
    remote->forced |= force;
    remote->convoy->poll_at = 0;
    remotes_store(remote);
}

void remotes_close(struct remote *remote)
{
    map_remove(&remote->convoy->remotes->by_job, &remote->by_job);
    remote->stored.over = true;
    remote->unsure_since = 0;
    remotes_store(remote);
}

void remotes_drop(struct remote *remote)
{
    store_drop_sending(remote->convoy->remotes->daemon->store, remote->stored.name);
    forget(remote);
}

void remotes_explain(const struct remotes *remotes, int64_t job, struct reason *reason)
{
    const struct remote *remote = remotes_find(remotes, job);
    if (!remote || !reason->code)
        return;
    const char *trouble = remote->convoy->trouble, *id = remote->stored.engine_id;
    const char *refusal = remote->stored.stopping ? remote->convoy->failed_cancel : NULL;
    const char *text = refusal ?: remote->text ?: "";
    AUTO_FREE char *own = xstrdup(reason->text);
    if (!id && !remote->stored.stopping)
        reason_set(reason, reason->code, "waits to be submitted to %s%s%s",
                   json_get_string(remote->convoy->engine, "name"), trouble ? ": " : "",
                   trouble ?: "");
    else
        reason_set(reason, reason->code, "%s%s%s%s%s%s%s", own, id ? " as job " : "", id ?: "",
                   *text ? ": " : "", text, trouble ? "; it does not answer now: " : "",
                   trouble ?: "");
}

json_t *remote_to_json(const struct remote *remote)
{
    AUTO_FREE char *folder = engine_folder(remote->convoy->engine, remote->stored.name);
    return json_pack("{sO so so}", "engine", json_object_get(remote->convoy->engine, "name"), "id",
                     json_from_text(remote->stored.engine_id), "folder", json_from_text(folder));
}

static bool has_open_attempts(const struct convoy *convoy)
{
    MAP_FOREACH(struct remote, remote, &convoy->attempts)
        if (!remote->stored.over)
            return true;
    return false;
}

void remotes_add_notes(const struct remotes *remotes, json_t *notes)
{
    for (const struct convoy *it = remotes->convoys; it; it = it->next)
        if (it->trouble && has_open_attempts(it))
            json_array_append_new(
                notes, json_sprintf("%s does not answer for the jobs of %s; `tessel why` says more",
                                    json_get_string(it->engine, "name"),
                                    account_of(remotes->daemon, it->uid)->name ?: "a user"));
}
