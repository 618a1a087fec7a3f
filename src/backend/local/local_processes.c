/* The processes of running attempts on this host: moving them, adding one, and telling whose one
 * is. */
#include <inttypes.h>
#include <string.h>

#include "backend/local/local.h"
#include "base/log.h"
#include "host/cgroup/files.h"
#include "host/cgroup/systemd.h"
#include "host/exec/confine.h"
#include "host/exec/record.h"

enum { ANCESTORS_MAX = 1024 };

void local_move(struct backend *backend, int64_t job, const struct grant *grant)
{
    const struct attempt *attempt = map_find_id(&((struct local *)backend)->attempts, job);
    AUTO_RECORD struct record record = { 0 };
    struct error err;
    if (!attempt || local_read_record(attempt, &record) < 0)
        return;
    if (!cgroup_has(&record.cgroup, CONTROL_CPUSET))
        local_give_order(backend, job,
                         json_pack("{ss so}", "op", "move", "grant", grant_to_json(grant)));
    else if (cgroup_set_cpus(&record.cgroup, grant->cpu_ids, grant->n_cpu_ids, &err) < 0 &&
             err.code != ENOENT && err.code != ENODEV)
        log_line("job %" PRId64 ": %s", job, err.text);
}

static void remember_guest(struct attempt *attempt, struct process_id guest)
{
    struct processes *guests = &attempt->guests;
    size_t gone = 0;
    while (gone < guests->count && process_exists(guests->items[gone].id))
        gone++;
    *(gone < guests->count ? &guests->items[gone] : &APPEND(guests->items, guests->count)) =
        (struct process){ .id = guest };
}

/* A user's daemon cannot take a process out of a login session, but may ask systemd to. It does
 * not wait for that: the client asks again, and by then is where the daemon can reach it. */
static int ask_systemd_to_move(struct attempt *attempt, const char *scope, const char *folder,
                               struct process_id guest, struct error *err)
{
    bool asked = false;
    for (size_t i = 0; i < attempt->guests.count; i++)
        asked |= process_id_equal(attempt->guests.items[i].id, guest);
    if (!asked && systemd_move(scope, folder, guest.pid, false, err) < 0)
        return error_set(err, EIO, "%s", err->text);
    if (!asked)
        remember_guest(attempt, guest);
    return error_set(err, EBUSY, "systemd has not moved this process into it; try again");
}

int local_enter(struct backend *backend, const struct launch *launch, struct process_id guest,
                struct strv *forced, struct strv *defaults, struct error *err)
{
    const struct local *local = (struct local *)backend;
    struct attempt *attempt = map_find_id(&local->attempts, launch->id);
    AUTO_RECORD struct record record = { 0 };
    if (!attempt || local_read_record(attempt, &record) < 0 || !record.marked)
        return error_set(err, EBUSY, "it is still starting; try again");
    if (record.ended)
        return error_set(err, ESRCH, "it has just ended");
    AUTO_FREE char *scope = TAKE(record.cgroup.scope); /* or cgroup_add() would wait for systemd */
    /* Where containers have cgroups of their own beneath the job's, so must guests. */
    AUTO_CGROUP struct cgroup beside = cgroup_child(&record.cgroup, "guests");
    const struct cgroup *cgroup = record.n_parts ? &beside : &record.cgroup;
    if ((record.n_parts && cgroup_create(&beside, &(struct cgroup_settings){ 0 }, err) < 0) ||
        confine_process(guest, cgroup, false, launch->grant, &launch->spec->needs, err) < 0) {
        if (err->code == EACCES && scope && cgroup->unified)
            return ask_systemd_to_move(attempt, scope, cgroup->unified, guest, err);
        return error_set(err, EIO, "%s", err->code == ENOENT ? "it has just ended" : err->text);
    }
    local_give_order(
        backend, launch->id,
        json_pack("{ss si sI}", "op", "enter", "pid", guest.pid, "start", (json_int_t)guest.start));
    remember_guest(attempt, guest);
    if (process_user(guest.pid) != record.uid) /* the owner could swap their files in there */
        *record.scratch = *record.sockets = '\0';
    job_environment(launch, &record, local->state_dir, forced, defaults);
    return 0;
}

static int64_t job_by_cgroup(const struct local *local, pid_t pid)
{
    AUTO_FREE char *proc = xasprintf("/proc/%d", pid);
    AUTO_FREE char *membership = cgroup_read(proc, "cgroup");
    for (const char *at = membership; (at = strstr(at, "/job-")); at++) {
        const struct attempt *attempt =
            map_find_id(&local->attempts, strtoll(at + strlen("/job-"), NULL, 10));
        AUTO_RECORD struct record record = { 0 };
        if (attempt && local_read_record(attempt, &record) == 0 && cgroup_is_set(&record.cgroup) &&
            strstr(membership, cgroup_tail(&record.cgroup, 2)))
            return attempt->id.job;
    }
    return 0;
}

/* A reaper is not itself part of its job, but a guest is. */
static int64_t job_beneath(const struct local *local, struct process_id process, bool is_ancestor)
{
    MAP_FOREACH(struct attempt, attempt, &local->attempts) {
        bool found = is_ancestor && process_id_equal(attempt->reaper, process);
        for (size_t i = 0; i < attempt->guests.count; i++)
            found |= process_id_equal(attempt->guests.items[i].id, process);
        if (found)
            return attempt->id.job;
    }
    return 0;
}

int64_t local_enclosing_job(struct backend *backend, pid_t pid)
{
    const struct local *local = (struct local *)backend;
    if (!map_count(&local->attempts))
        return 0;
    int64_t job = job_by_cgroup(local, pid) ?: local_job_of_hook(local, pid);
    MAP_FOREACH(struct attempt, attempt, &local->attempts) {
        AUTO_RECORD struct record record = { 0 };
        if (!job && !attempt->reaper.pid && local_read_record(attempt, &record) == 0)
            attempt->reaper = record.reaper;
    }
    struct process process = { .parent = pid };
    for (int depth = 0; !job && depth < ANCESTORS_MAX && process_read(process.parent, &process);
         depth++)
        job = job_beneath(local, process.id, depth > 0);
    return job;
}
