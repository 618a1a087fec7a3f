/* Only a refusal that is understood means that the engine does not have the job. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/round.h"
#include "engine/script.h"
#include "engine/spool.h"

/* Under root, a lent identity owns the folder, and the job's owner reads it by their group. Any
 * other daemon lets that identity in by an ACL. */
static int make_folder(const struct round *round, const struct parcel *parcel, struct error *err)
{
    bool has_guest = round->guest != round->keeper;
    if (mkdirat(round->spool, parcel->name,
                round->keeper != round->owner->uid ? S_ISGID | 0750 : 0700) < 0 &&
        errno != EEXIST)
        return round_blame_spool(round, err);
    AUTO_CLOSE int folder = round_open_folder(round, parcel->name);
    if (folder < 0)
        return error_set(err, EIO, "%.300s cannot be opened, or is another user's", parcel->folder);
    if (has_guest && !spool_share(folder, round->guest))
        return error_set(err, EIO,
                         "cannot open %.300s to the %s: %m; put the spool on a file "
                         "system with POSIX ACLs, or run the daemon as root",
                         parcel->folder, round->user_key);
    return take_fd(&folder);
}

/* Once it has been tried, a copy may be reading them. */
static bool write_script(const struct parcel *parcel, int folder, mode_t mode)
{
    AUTO_STRBUF struct strbuf script = { 0 };
    AUTO_STRBUF struct strbuf environment = { 0 };
    if (faccessat(folder, "tried", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    script_write(parcel, &script);
    script_write_environment(parcel->launch, &environment);
    return spool_write(folder, SCRIPT_FILE, &script, O_TRUNC, mode) &&
           spool_write(folder, ENVIRONMENT_FILE, &environment, O_TRUNC, mode);
}

/* With an ACL, a mode's group bits are the guest's. */
static int prepare_folder(const struct round *round, const struct parcel *parcel, struct error *err)
{
    bool has_guest = round->guest != round->keeper;
    AUTO_CLOSE int folder = make_folder(round, parcel, err);
    if (folder < 0)
        return error_result(err);
    if (!spool_write(folder, REMOTE_LOG_FILE, &(struct strbuf){ 0 }, O_APPEND,
                     has_guest ? 0660 : 0640) ||
        (!round->driver->fetch_log && !write_script(parcel, folder, has_guest ? 0640 : 0600)) ||
        !spool_set(folder, "tried", format_timestamp(clock_wall_ms()).text))
        return error_set(err, EIO, "cannot write to %.300s: %m", parcel->folder);
    return take_fd(&folder);
}

void news_refuse(const struct round *round, const char *text, json_t *news)
{
    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, REASON_START_FAILED, "%s did not take it: %s",
               json_get_string(round->session.engine, "name"), text);
    news_end(news, &outcome);
}

static enum acceptance run_submission(const struct round *round,
                                      const struct submission *submission,
                                      struct response *response, char **ret_id)
{
    command_run(&round->session, &submission->argv, &submission->input, response);
    return response->kind == MISSING ? REFUSED : round->driver->judge(response, ret_id);
}

/* The uid is on the disk before the job can start, so a Job that has run and been deleted is never
 * created again. */
static enum acceptance submit_with_secrets(const struct round *round, const char *name, int folder,
                                           const struct submission *submission,
                                           struct response *response, char **ret_id)
{
    round_borrow(round);
    AUTO_FREE char *uid = spool_get(folder, "uid");
    identity_return();
    enum acceptance acceptance = uid ? ACCEPTED : run_submission(round, submission, response, &uid);
    if (acceptance != ACCEPTED)
        return acceptance;
    round_borrow(round);
    bool noted = spool_set(folder, "uid", uid);
    if (!noted)
        snprintf(response->trouble, sizeof response->trouble, "cannot write to the spool: %m");
    identity_return();
    *ret_id = xstrdup(name);
    return noted ? round->driver->send_secrets(&round->session, submission, uid, response)
                 : UNCERTAIN;
}

static void hand_in(struct round *round, const struct parcel *parcel,
                    const struct submission *submission, json_t *news)
{
    AUTO_RESPONSE struct response response = { 0 };
    AUTO_FREE char *id = NULL;
    round_borrow(round);
    AUTO_CLOSE int earlier = round_open_folder(round, parcel->name);
    AUTO_CLOSE int folder = prepare_folder(round, parcel, &round->trouble);
    identity_return();
    if (folder < 0)
        return;
    round_adopt(round, &parcel->launch->spec->context);
    enum acceptance acceptance =
        round->driver->send_secrets
            ? submit_with_secrets(round, parcel->name, folder, submission, &response, &id)
            : run_submission(round, submission, &response, &id);
    round_borrow(round);
    if (acceptance == ACCEPTED) {
        spool_set(folder, "id", id);
        json_object_set_new(news, "id", json_from_text(id));
    } else if (acceptance == REFUSED && spool_revoke(folder)) {
        if (response.kind == MISSING && earlier < 0) /* so no poll is needed to clear it away */
            unlinkat(folder, "tried", 0);
        news_refuse(round, response.trouble, news);
    } else {
        error_format(&round->trouble, EIO, "%s", response.trouble);
        json_object_set_new(news, "unsure_since", json_integer(clock_wall_ms()));
    }
    identity_return();
}

void round_submit(struct round *round, const json_t *attempt, json_t *news)
{
    AUTO(owned_launch_free) struct owned_launch owned = { 0 };
    AUTO(submission_free) struct submission submission = { 0 };
    const char *name = json_get_string(attempt, "name");
    AUTO_FREE char *folder = engine_folder(round->session.engine, name);
    struct parcel parcel = { round->session.engine, &owned.launch, name, round->session.prefix,
                             folder };
    struct error err;
    if (round->trouble.code || clock_steady_ms() >= round->submit_until)
        return;
    if (launch_from_json(json_object_get(attempt, "launch"), &owned, &err) < 0 ||
        engine_translate(&parcel, &submission, &err) < 0)
        news_refuse(round, err.text, news);
    else
        hand_in(round, &parcel, &submission, news);
}
