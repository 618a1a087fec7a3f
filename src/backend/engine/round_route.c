/* An attempt's route is what decides which cluster its commands reach. It is stored before the
 * attempt is submitted, so that a poll of another cluster is never taken to mean that it is gone:
 *
 *   programs   where they were found
 *   env        the variables that locate the engine, each a "NAME=value" under its name
 *   settings   to lay over the engine's
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "backend/engine/round.h"

/* sudo finds the submitting program by a PATH of its own. */
static int list_programs(const struct round *round, json_t *out, struct error *err)
{
    for (const char *const *it = round->driver->programs; *it; it++)
        if (command_locate(&round->session,
                           round->user_key && it == round->driver->programs ? "sudo" : *it, out,
                           err) < 0)
            return error_result(err);
    return 0;
}

static void list_cluster_variables(const struct round *round, json_t *out)
{
    const struct strv *env = &round->session.env;
    for (size_t i = 0; i < env->count; i++) {
        AUTO_FREE char *name = xstrndup(env->items[i], strcspn(env->items[i], "="));
        if (name_matches_any(name, round->driver->cluster_variables))
            json_object_set_new(out, name, json_from_text(env->items[i]));
    }
}

/* NULL if it fails. */
static json_t *find_route(struct round *round, const json_t *context_json, struct error *err)
{
    AUTO(context_free) struct context context = { 0 };
    AUTO_JSON json_t *route = json_pack("{s[] s{} s{}}", "programs", "env", "settings");
    if (context_from_json(context_json, &context, err) < 0)
        return NULL;
    round_set_environment(round, &context);
    list_cluster_variables(round, json_object_get(route, "env"));
    bool found = list_programs(round, json_object_get(route, "programs"), err) == 0 &&
                 (!round->driver->pin_settings ||
                  round->driver->pin_settings(&round->session, json_object_get(route, "settings"),
                                              err) == 0);
    round->session.context = NULL;
    return found ? TAKE(route) : NULL;
}

static int check_spool(const struct round *round, struct error *err)
{
    round_act_as_folder_owner(round);
    bool closed = faccessat(round->spool, ".", W_OK | X_OK, AT_EACCESS) < 0 &&
                  (errno == EACCES || errno == EROFS);
    int result = closed ? round_spool_error(round, err) : 0;
    identity_return();
    return result;
}

void round_find_routes(struct round *round, const json_t *attempts, json_t *out)
{
    AUTO_JSON json_t *route = NULL;
    const json_t *attempt, *last = NULL;
    struct error err = { 0 };
    size_t i;
    if (check_spool(round, &round->trouble) < 0)
        return;
    json_array_foreach(attempts, i, attempt) {
        const json_t *context = json_object_get(attempt, "context");
        if (!json_equal(context, last)) { /* an array's tasks share theirs */
            json_decref(route);
            route = find_route(round, context, &err);
        }
        last = context;
        json_t *update =
            json_pack("{sO sO*}", "name", json_object_get(attempt, "name"), "route", route);
        if (!route)
            update_set_refused(round, err.text, update);
        json_array_append_new(out, update);
    }
}
