#include "engine/round.h"

#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/user_database.h"
#include "engine/spool.h"

enum { SUBMIT_FOR_MS = 10000, IDS_IN_A_COMMAND = 500, RECALLS_MAX = 200 };

void round_borrow(const struct round *round)
{
    identity_borrow(round->keeper, round->owner->gid);
}

int round_open_folder(const struct round *round, const char *name)
{
    AUTO_CLOSE int folder =
        openat(round->spool, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    return fstat(folder, &info) == 0 && info.st_uid == round->keeper ? take_fd(&folder) : -1;
}

int round_blame_spool(const struct round *round, struct error *err)
{
    int cause = errno;
    AUTO_FREE char *path = json_get_text(round->session.engine, "spool");
    return error_set(err, EIO, "cannot make a folder in the spool %.300s: %s%s", path,
                     strerror(cause),
                     cause == EACCES ? "; let every user do so, with `chmod 1733`" : "");
}

/* Whether it would change what a command prints, or reach the job in place of the engine's own. */
static bool is_harmful(const char *name)
{
    for (const struct driver *const *it = engine_drivers; *it; it++)
        if ((*it)->harmful_variables && name_matches_any(name, (*it)->harmful_variables))
            return true;
    return name_matches_any(name,
                            WORDS_OF("*_VISIBLE_DEVICES", "TESSEL_JOB_*", "TESSEL_GPUS", "TMPDIR"));
}

void round_adopt(struct round *round, const struct context *context)
{
    AUTO_STRV struct strv all = { 0 };
    AUTO_JSON json_t *seen = json_object();
    json_to_strv(json_object_get(round->session.engine, "environment"), &all);
    round->session.context = engine_lends_identity(round->session.engine) ? NULL : context;
    strv_add_all(&all, round->session.context ? (const char *const *)context->env.items : NULL);
    strv_add(&all, "PATH=/usr/local/bin:/usr/bin:/bin");
    strv_free(&round->session.env);
    for (size_t i = 0; i < all.count; i++) {
        AUTO_FREE char *key = xstrndup(all.items[i], strcspn(all.items[i], "="));
        if (!json_object_get(seen, key) && !is_harmful(key) &&
            !(round->route && name_matches_any(key, round->driver->locators)))
            strv_add(&round->session.env, all.items[i]);
        json_object_set_new(seen, key, json_true());
    }
    const char *name;
    json_t *pinned;
    json_object_foreach(json_object_get(round->route, "env"), name, pinned)
        strv_add_owned(&round->session.env, json_to_text(pinned));
}

static uint32_t hash_place(const struct round *round)
{
    AUTO_STRBUF struct strbuf place = { 0 };
    json_write(&place, round->route, JSON_SORT_KEYS);
    strbuf_puts(&place, json_get_string(round->session.engine, "spool") ?: "");
    uint32_t hash = 0;
    for (size_t i = 0; i < place.length; i++)
        hash = hash * 31 + (unsigned char)place.data[i];
    return hash;
}

/* A round that outlived its daemon may still be submitting. The lock lasts as long as this process,
 * and is on a byte of the file that stands for the route and the spool. */
static int take_lock(const struct round *round, struct error *err)
{
    AUTO_FREE char *path = xasprintf(
        "engines/%s.%u.lock", json_get_string(round->session.engine, "name"), round->owner->uid);
    struct flock byte = { .l_type = F_WRLCK, .l_start = hash_place(round) % INT32_MAX, .l_len = 1 };
    if (make_parent_folders(path, 0700, err) < 0)
        return error_result(err);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        return error_set(err, EIO, "cannot open %s: %m", path);
    return fcntl(lock, F_OFD_SETLK, &byte) < 0
               ? error_set(err, EBUSY, "an earlier command is still under way")
               : 0;
}

/* Where root has several users, each may make folders in it, and none may list it. */
static int open_spool(struct round *round, struct error *err)
{
    AUTO_FREE char *path = json_get_text(round->session.engine, "spool");
    const char *lent = json_get_string(round->session.engine, round->user_key);
    const struct passwd *entry = lent ? getpwnam(lent) : NULL;
    struct error ignored;
    if (lent && !entry)
        return error_set(err, EIO, "its %s, %.100s, is no user here", round->user_key, lent);
    umask(0);
    make_parent_folders(path, 0711, &ignored);
    mkdir(path, geteuid() == 0 ? S_ISVTX | 0733 : lent ? 0711 : 0700);
    round->guest = entry ? entry->pw_uid : round->owner->uid;
    round->keeper = geteuid() == 0 ? round->guest : round->owner->uid;
    if (!engine_lends_identity(round->session.engine) && identity_assume(round->owner) < 0)
        return error_set(err, EPERM, "cannot become its owner");
    round_borrow(round);
    round->spool = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int result =
        round->spool < 0 ? error_set(err, EIO, "cannot open the spool %.300s: %m", path) : 0;
    identity_return();
    return result ?: chdir("/") < 0 ? error_set(err, EIO, "%m") : 0;
}

static int compare_sightings(const void *left, const void *right)
{
    return strcmp(((const struct sighting *)left)->name, ((const struct sighting *)right)->name);
}

static void sort_sightings(struct sightings *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, compare_sightings);
}

/* Those that have left the list, and whose own word does not settle how they ended. */
static void list_vanished(const struct round *round, const json_t *attempts, struct strv *out)
{
    size_t i;
    const json_t *attempt;
    round_borrow(round);
    json_array_foreach(attempts, i, attempt) {
        struct sighting key = { .name = (char *)json_get_string(attempt, "name") };
        if (out->count == RECALLS_MAX || json_get_bool(attempt, "over") ||
            (round->sightings.count && bsearch(&key, round->sightings.items, round->sightings.count,
                                               sizeof key, compare_sightings)))
            continue;
        AUTO_CLOSE int folder = round_open_folder(round, key.name);
        struct spool_news news = spool_read(folder);
        if (news.tried && !spool_is_conclusive(&news))
            strv_add(out, key.name);
    }
    identity_return();
}

static void poll_engine(struct round *round, const json_t *attempts)
{
    AUTO_STRV struct strv vanished = { 0 };
    round->polled = round->driver->poll(&round->session, &round->sightings, &round->trouble) == 0;
    sort_sightings(&round->sightings);
    if (round->polled && round->driver->recall)
        list_vanished(round, attempts, &vanished);
    if (vanished.count) /* without a history, they are as good as forgotten */
        round->driver->recall(&round->session, &vanished, &round->sightings, &(struct error){ 0 });
    sort_sightings(&round->sightings);
    for (size_t i = 0; i < round->sightings.count; i++)
        round->n_running += round->sightings.items[i].sight == SIGHT_RUNNING;
    round->log_turn = (size_t)clock_wall_ms();
}

/* Its answer is only passed on: it is repeated until a poll shows that it has worked. */
static void cancel_doomed(struct round *round)
{
    for (size_t first = 0; first < round->doomed.count; first += IDS_IN_A_COMMAND) {
        AUTO_STRV struct strv argv = { 0 };
        AUTO_RESPONSE struct response response = { 0 };
        round->driver->cancel(&round->session, &argv);
        for (size_t i = first; i < MIN(first + IDS_IN_A_COMMAND, round->doomed.count); i++)
            strv_add(&argv, round->doomed.items[i]);
        if (!command_run(&round->session, &argv, NULL, &response))
            error_format(&round->failed_cancel, EIO, "%s failed: %s", argv.items[0],
                         response.trouble);
    }
}

static void attend_all(struct round *round, const json_t *attempts, bool submitting, json_t *out)
{
    size_t i;
    const json_t *attempt;
    json_array_foreach(attempts, i, attempt) {
        AUTO_JSON json_t *news = json_pack("{sO}", "name", json_object_get(attempt, "name"));
        if (submitting == !!json_object_get(attempt, "launch"))
            (submitting ? round_submit : round_follow)(round, attempt, news);
        if (json_object_size(news) > 1)
            json_array_append(out, news);
    }
}

static void work(struct round *round, const json_t *question, json_t *news)
{
    const json_t *attempts = json_object_get(question, "attempts");
    AUTO(context_free) struct context context = { 0 };
    if (!round->route) {
        round_locate(round, attempts, news);
        return;
    }
    if (context_from_json(json_object_get(question, "context"), &context, &round->trouble) < 0)
        return;
    round_adopt(round, &context);
    if (json_get_bool(question, "poll"))
        poll_engine(round, attempts);
    attend_all(round, attempts, false, news);
    cancel_doomed(round);
    round->submit_until = round->lacks_secrets ? 0 : clock_steady_ms() + SUBMIT_FOR_MS;
    attend_all(round, attempts, true, news);
}

/* The round runs programs of the owner's choice, so it has only the rights that they have now. One
 * who has lost the right to this engine can send no more, and what was sent is still followed.
 * Returns whether the round can go on. */
static bool admit_owner(struct round *round, struct identity *owner, const json_t *question,
                        json_t *news)
{
    AUTO_STRV struct strv login_groups = { 0 };
    AUTO_FREE char *name = json_get_text(question, "user");
    struct error err;
    json_to_strv(json_object_get(question, "login_groups"), &login_groups);
    int result = identity_renew(owner, name, &login_groups, &err);
    if (result == 0 && !round->route)
        result = engine_check_member(round->session.engine, name, owner, &err);
    if (result == 0)
        return true;
    if (result == -EAGAIN || round->route) {
        round->trouble = err;
        return false;
    }
    size_t i;
    const json_t *attempt;
    json_array_foreach(json_object_get(question, "attempts"), i, attempt) {
        json_t *refusal = json_pack("{sO}", "name", json_object_get(attempt, "name"));
        news_refuse(round, err.text, refusal);
        json_array_append_new(news, refusal);
    }
    return false;
}

json_t *round_run(const json_t *question)
{
    const json_t *route = json_object_get(question, "route");
    AUTO_JSON json_t *engine = json_copy(json_object_get(question, "engine"));
    json_object_update(engine, json_object_get(route, "settings"));
    AUTO(identity_free) struct identity owner = { .uid = geteuid(), .gid = getegid() };
    identity_from_json(json_object_get(question, "owner"), &owner);
    const char *user_key = engine_find_key(engine, KEY_USER);
    struct round round = { engine_driver(engine),
                           { engine, json_get_string(question, "prefix"),
                             json_get_string(engine, user_key) ?: json_get_string(question, "user"),
                             .owner = owner.uid },
                           &owner,
                           user_key,
                           route,
                           .spool = -1 };
    json_t *news = json_array();
    if (!round.driver) /* it was stored by a release with more drivers */
        error_format(&round.trouble, EINVAL, "this tessel has no driver for its kind; upgrade it");
    else if (admit_owner(&round, &owner, question, news) &&
             (!route || take_lock(&round, &round.trouble) == 0) &&
             open_spool(&round, &round.trouble) == 0)
        work(&round, question, news);
    drop_fd(&round.spool);
    sightings_free(&round.sightings);
    strv_free(&round.doomed);
    strv_free(&round.session.env);
    return json_pack("{so sb so so}", "news", news, "polled", round.polled, "failed_cancel",
                     json_from_text(round.failed_cancel.code ? round.failed_cancel.text : NULL),
                     "trouble", json_from_text(round.trouble.code ? round.trouble.text : NULL));
}
