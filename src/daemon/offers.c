#include "daemon/offers.h"

#include <inttypes.h>

#include "base/clock.h"
#include "daemon/projects.h"
#include "daemon/requests.h"

enum { OFFERS_MAX = 10000 };

struct offer {
    struct map_entry entry;
    int64_t id;
    struct connection *connection;
    struct spec spec; /* only its name, tags, needs and id in GitLab */
};

const struct spec *offers_spec(const struct daemon *daemon, int64_t id)
{
    const struct offer *offer = map_find_id(&daemon->offers, id);
    return offer ? &offer->spec : NULL;
}

int64_t offers_owner(const struct daemon *daemon, int64_t id)
{
    const struct offer *offer = map_find_id(&daemon->offers, id);
    return connection_identity(offer->connection)->uid;
}

int offers_check_holder(const struct daemon *daemon, int64_t id,
                        const struct connection *connection, struct error *err)
{
    const struct offer *offer = map_find_id(&daemon->offers, id);
    if (!offer || offer->connection != connection)
        return error_set(err, ENOENT, "this connection has no offer %" PRId64, id);
    return 0;
}

void offers_announce(struct daemon *daemon, const struct action *lease)
{
    const struct offer *offer = map_find_id(&daemon->offers, lease->id);
    connection_send(offer->connection,
                    json_pack("{ss sI so}", "event", "lease", "offer", (json_int_t)lease->id,
                              "granted", grant_to_json(lease->grant)));
}

void offers_drop(struct daemon *daemon, int64_t id)
{
    struct offer *offer = map_find_id(&daemon->offers, id);
    daemon_tell(daemon, (struct sched_event){ .kind = EVENT_CANCEL, .id = id });
    map_remove(&daemon->offers, offer);
    spec_free(&offer->spec);
    free(offer);
}

void offers_drop_all(struct daemon *daemon, const struct connection *connection)
{
    MAP_FOREACH(struct offer, offer, &daemon->offers)
        if (!connection || offer->connection == connection)
            offers_drop(daemon, offer->id);
}

static int read_offer(const struct request *request, struct spec *ret, struct error *err)
{
    int64_t gitlab_id = 0;
    if ((!connection_role(request->connection) &&
         request_check_admin(request, "hold room by an offer", err) < 0) ||
        json_read_int(request->params, "gitlab_id", 1, INT64_MAX, &gitlab_id, err) < 0)
        return error_result(err);
    ret->gitlab = gitlab_id ? json_pack("{sI}", "id", (json_int_t)gitlab_id) : NULL;
    if (map_count(&request->daemon->offers) == OFFERS_MAX)
        return error_set(err, EINVAL, "there are %d offers; withdraw some", OFFERS_MAX);
    if (request_check_unattached(request, "hold offers", err) < 0)
        return error_result(err);
    ret->name = xstrdup("offer");
    if (json_read_text(request->params, "name", NAME_MAX_BYTES, &ret->name, err) < 0 ||
        json_read_strv(request->params, "tags", TAGS_MAX, TAG_MAX_BYTES, &ret->tags, err) < 0 ||
        needs_from_json(json_object_get(request->params, "needs"), &ret->needs, err) < 0 ||
        projects_resolve(request, &ret->needs.project, err) < 0)
        return error_result(err);
    return request_complete_needs(request, &ret->needs, err);
}

int request_offer(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(spec_free) struct spec spec = { 0 };
    struct sched_job job = { .id = FIRST_OFFER_ID + daemon->offers_made,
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
    map_add(&daemon->offers, offer, &offer->id, sizeof offer->id);
    daemon->offers_made++;
    *ret = json_pack("{sI}", "offer", (json_int_t)job.id);
    return 0;
}

int request_withdraw(const struct request *request, json_t **ret, struct error *err)
{
    int64_t id = json_get_int(request->params, "offer");
    if (offers_check_holder(request->daemon, id, request->connection, err) < 0)
        return error_result(err);
    offers_drop(request->daemon, id);
    *ret = json_object();
    return 0;
}

int request_ask_offer(const struct request *request, json_t **ret, struct error *err)
{
    int64_t id = json_get_int(request->params, "offer");
    struct reason reason;
    if (offers_check_holder(request->daemon, id, request->connection, err) < 0)
        return error_result(err);
    sched_explain(request->daemon->sched, id, clock_wall_ms(), &reason);
    *ret = json_pack("{so}", "reason", reason_to_json(&reason));
    return 0;
}
