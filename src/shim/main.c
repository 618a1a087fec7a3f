/* tessel-shim run|sweep|sweep-late STATE_DIR JOB RECORD: started by the daemon, in the
 * state folder, and never by hand. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "exec/scratch.h"
#include "model/mark.h"
#include "shim/alarm.h"
#include "shim/shim.h"

static int read_launch(struct owned_launch *ret, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    fd_read_all(STDIN_FILENO, SIZE_MAX, &text);
    AUTO_JSON json_t *json = json_loadb(strbuf_text(&text), text.length, 0, NULL);
    return launch_from_json(json, ret, err);
}

static int begin(struct shim *shim, const char *record_path, const struct starter *starter,
                 struct error *err)
{
    const struct launch *launch = shim->launch;
    struct process self;
    shim->record_fd = open(record_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (shim->record_fd < 0 || record_read(record_path, &shim->record) < 0 ||
        !process_read(getpid(), &self))
        return error_set(err, EIO, "cannot open %s: %m", record_path);
    shim->record.shim = self.id;
    shim->record.uid = launch->owner ? launch->owner->uid : geteuid();
    shim->record.gid = launch->owner ? launch->owner->gid : getegid();
    shim->family.cgroup = &shim->record.cgroup;
    shim->family.mark = mark_format(launch->id, self.id, shim->state_dir);
    if (launch->spec->needs.scratch &&
        scratch_make(launch->scratch_dir, launch->id, &shim->record, err) < 0)
        return error_result(err);
    return starter->start(shim, err);
}

/* A daemon that is there commits the outcome at once, and removes its own cgroup when it stops. */
static void stand_in_for_daemon(const struct shim *shim)
{
    fsync(shim->record_fd);
    AUTO_CLOSE int lock = open(TREE_LOCK_FILE, O_RDONLY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0)
        return; /* a later daemon may be starting a job there */
    AUTO_CGROUP struct cgroup tree = cgroup_parent(&shim->record.cgroup);
    cgroup_remove_if_bare(&tree);
    cgroup_remove_namesakes(&tree, 1);
}

static void report_no_start(struct shim *shim, const char *job, const struct error *err)
{
    log_line("job %s did not start: %s", job, err->text);
    reason_set(&shim->record.outcome.reason, REASON_START_FAILED, "%s", err->text);
    if (err->code == EPERM)
        shim_report(shim->record_fd, &shim->record.outcome);
    else
        record_write_excuse(shim->record_fd, err->code == ECONNRESET ? "" : err->text);
}

static int run(const char *state_dir, const char *job, const char *record_path)
{
    pid_t daemon = getppid();
    AUTO(owned_launch_free) struct owned_launch owned = { 0 };
    struct shim shim = {
        .launch = &owned.launch,
        .state_dir = state_dir,
        .record_fd = -1,
        .record.outcome = OUTCOME_UNKNOWN,
        .output = { .pipe = -1, .log = -1 },
        .client = -1,
    };
    struct error err;
    int result = read_launch(&owned, &err);
    const struct starter *starter = owned.spec.parts.count ? &contained_starter
                                    : owned.spec.attached  ? &attached_starter
                                                           : &child_starter;
    if (result == 0)
        result = begin(&shim, record_path, starter, &err);
    if (result == 0)
        supervise(&shim, starter);
    if (shim.containers.keeper_failed)
        containers_remove(&shim.record, owned.launch.id);
    shim_clean_up(&shim.record);
    if (result == 0) {
        shim_report(shim.record_fd, &shim.record.outcome);
        starter->finish(&shim);
    } else {
        report_no_start(&shim, job, &err);
    }
    if (getppid() != daemon)
        stand_in_for_daemon(&shim);
    record_free(&shim.record);
    family_free(&shim.family);
    lines_free(&shim.from_client);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("tessel-shim supervises a job for the daemon; see `tessel --help`\n", stderr);
        return 2;
    }
    alarm_resist_signals();
    if (strcmp(argv[1], "run") == 0)
        return run(argv[2], argv[3], argv[4]);
    return sweep(argv[2], strtoll(argv[3], NULL, 10), argv[4], strcmp(argv[1], "sweep") == 0);
}
