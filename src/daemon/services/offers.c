#include "daemon/services/offers.h"

#include <inttypes.h>

#include "base/clock.h"
#include "daemon/core/projects.h"
#include "daemon/core/request.h"

enum { OFFERS_MAX = 10000 };

struct offer {
    struct map_entry entry;
    int64_t id;
    struct connection *connection;
    struct spec spec; /* only its name, tags, needs and id in GitLab */
};

struct offers {
    struct daemon *daemon;
    struct map by_id;
    int64_t made;
};

static struct offers *offers_of(const struct daemon *daemon)
{
    return daemon_service(daemon, &offers_service);
}

const struct spec *offers_spec(const struct daemon *daemon, int64_t id)
{
    const struct offer *offer = map_find_id(&offers_of(daemon)->by_id, id);
    return offer ? &offer->spec : NULL;
}

int64_t offers_owner(const struct daemon *daemon, int64_t id)
{
    const struct offer *offer = map_find_id(&offers_of(daemon)->by_id, id);
    return connection_identity(offer->connection)->uid;
}

int offers_check_holder(const struct daemon *daemon, int64_t id,
                        const struct connection *connection, struct error *err)
{
    const struct offer *offer = map_find_id(&offers_of(daemon)->by_id, id);
    if (!offer || offer->connection != connection)
        return error_set(err, ENOENT, "this connection has no offer %" PRId64, id);
    return 0;
}

static void on_action(void *offers, const struct action *lease)
{
    if (lease->kind != ACTION_LEASE)
        return;
    const struct offer *offer = map_find_id(&((struct offers *)offers)->by_id, lease->id);
    connection_send(offer->connection,
                    json_pack("{ss sI so}", "event", "lease", "offer", (json_int_t)lease->id,
                              "granted", grant_to_json(lease->grant)));
}

static void forget(struct offers *offers, struct offer *offer)
{
    map_remove(&offers->by_id, offer);
    spec_free(&offer->spec);
    free(offer);
}

void offers_drop(struct daemon *daemon, int64_t id)
{
    if (sched_needs(daemon_sched(daemon), id))
        daemon_tell(daemon, (struct sched_event){ .kind = EVENT_CANCEL, .id = id });
    forget(offers_of(daemon), map_find_id(&offers_of(daemon)->by_id, id));
}

static void on_closed(void *context, struct connection *connection)
{
    struct offers *offers = context;
    MAP_FOREACH(struct offer, offer, &offers->by_id)
        if (offer->connection == connection)
            offers_drop(offers->daemon, offer->id);
}

static void *create(struct daemon *daemon)
{
    return xmemdup(&(struct offers){ .daemon = daemon }, sizeof(struct offers));
}

static void destroy(void *context)
{
    struct offers *offers = context;
    MAP_FOREACH(struct offer, offer, &offers->by_id)
        forget(offers, offer);
    free(offers);
}

static int read_offer(const struct request *request, struct spec *ret, struct error *err)
{
    int64_t gitlab_id = 0;
    if ((!connection_role(request->connection) &&
         request_check_admin(request, "hold room by an offer", err) < 0) ||
        json_read_int(request->params, "gitlab_id", 1, INT64_MAX, &gitlab_id, err) < 0)
        return error_result(err);
    ret->gitlab = gitlab_id ? json_pack("{sI}", "id", (json_int_t)gitlab_id) : NULL;
    if (map_count(&offers_of(request->daemon)->by_id) == OFFERS_MAX)
        return error_set(err, EINVAL, "there are %d offers; withdraw some", OFFERS_MAX);
    if (request_check_unattached(request, "hold offers", err) < 0)
        return error_result(err);
    ret->name = xstrdup("offer");
    if (json_read_text(request->params, "name", NAME_MAX_BYTES, &ret->name, err) < 0 ||
        json_read_strv(request->params, "tags", TAGS_MAX, TAG_MAX_BYTES, &ret->tags, err) < 0 ||
        needs_from_json(json_object_get(request->params, "needs"), &ret->needs, err) < 0 ||
        projects_resolve(request, &ret->needs.project, err) < 0)
        return error_result(err);
    bool is_open_ended = connection_role(request->connection) && !ret->needs.time_ms;
    if (request_complete_needs(request, &ret->needs, err) < 0)
        return error_result(err);
    /* A runner does not know its next job's timeout. With no bound, any booking would stop it. */
    if (is_open_ended)
        ret->needs.time_ms = MIN(ret->needs.time_ms ?: NEVER, DAY_MS);
    return 0;
}

static int request_offer(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(spec_free) struct spec spec = { 0 };
    struct sched_job job = { .id = FIRST_OFFER_ID + offers_of(daemon)->made,
                             .user = request->caller.uid,
                             .needs = &spec.needs,
                             .submitted_at = clock_wall_ms() };
    if (read_offer(request, &spec, err) < 0)
        return error_result(err);
    job.earnest = spec.gitlab != NULL;
    if (daemon_apply(daemon, &(struct sched_event){ EVENT_SUBMIT, .job = &job }, err) < 0)
        return error_result(err);
    struct offer *offer = xmalloc(sizeof *offer);
    *offer = (struct offer){ .id = job.id, .connection = request->connection, .spec = spec };
    spec = (struct spec){ 0 };
    map_add(&offers_of(daemon)->by_id, offer, &offer->id, sizeof offer->id);
    offers_of(daemon)->made++;
    *ret = json_pack("{sI}", "offer", (json_int_t)job.id);
    return 0;
}

static int request_withdraw(const struct request *request, json_t **ret, struct error *err)
{
    int64_t id = json_get_int(request->params, "offer");
    if (offers_check_holder(request->daemon, id, request->connection, err) < 0)
        return error_result(err);
    offers_drop(request->daemon, id);
    *ret = json_object();
    return 0;
}

static int request_ask_offer(const struct request *request, json_t **ret, struct error *err)
{
    int64_t id = json_get_int(request->params, "offer");
    struct reason reason;
    if (offers_check_holder(request->daemon, id, request->connection, err) < 0)
        return error_result(err);
    sched_explain(daemon_sched(request->daemon), id, clock_wall_ms(), &reason);
    *ret = json_pack("{so}", "reason", reason_to_json(&reason));
    return 0;
}

const struct service offers_service = {
    .name = "offers",
    .operations =
        OPERATIONS({ "offer", request_offer, .params = { "needs", "name", "tags", "gitlab_id" } },
                   { "ask_offer", request_ask_offer, .params = { "offer" } },
                   { "withdraw", request_withdraw, .params = { "offer" } }),
    .create = create,
    .destroy = destroy,
    .on_action = on_action,
    .client_closed = on_closed,
};
