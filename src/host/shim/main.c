/* tessel-shim serve|tidy STATE_DIR, or sweep|sweep-late STATE_DIR JOB RECORD: started by the
 * daemon, in the state folder, and never by hand. */
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/fd_pass.h"
#include "base/os/file.h"
#include "host/exec/fence.h"
#include "host/exec/inherit.h"
#include "host/exec/port.h"
#include "host/exec/scratch.h"
#include "host/exec/script_copy.h"
#include "host/exec/shutdown.h"
#include "host/exec/socket_folder.h"
#include "host/shim/alarm.h"
#include "host/shim/shim.h"
#include "model/mark.h"

/* What lasts from one attempt to the next. */
struct shim_process {
    const char *state_dir;
    pid_t daemon;
    struct process_id self;
    struct cgroup tree; /* which held the cgroup of its last attempt */
    struct last_context context;
    struct socket_folder sockets;
};

static int read_launch(int file, struct last_context *last, struct owned_launch *ret,
                       struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    fd_read_all(file, SIZE_MAX, &text);
    return launch_parse(strbuf_text(&text), last, ret, err);
}

/* The job runs all the same if its share cannot be capped, since the daemon samples it too. Its
 * variables and its containers then go by a card that has no limits. */
static int start_fenced(struct shim *shim, const struct starter *starter, struct error *err)
{
    struct card_grant *share = shim->launch->grant->cards;
    struct error lapse;
    bool capped = fence_share(share, shim->record.cgroup.unified, &lapse) == 0;
    share->limits_memory = capped;
    if (starter->start(shim, err) < 0)
        return error_result(err);
    if (!capped) {
        log_line("job %" PRId64 ": %s", shim->launch->id, lapse.text);
        shim_say(shim, lapse.text);
    }
    return 0;
}

static int give_port(struct shim *shim, struct error *err)
{
    shim->port_claim = port_claim(shim->launch->uuid ?: "", &shim->record.port, err);
    if (shim->port_claim < 0)
        return error_set(err, EPERM, "%s", err->text);
    port_fill((struct strv *)&shim->launch->spec->command, shim->record.port);
    return 0;
}

static int begin(struct shim *shim, struct shim_process *process, const struct starter *starter,
                 struct error *err)
{
    const struct launch *launch = shim->launch;
    AUTO_FREE char *path = record_path(launch->id, launch->attempt, "");
    shim->record_fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (shim->record_fd < 0 || record_read(path, &shim->record) < 0)
        return error_set(err, EIO, "cannot open %s: %m", path);
    shim->record.shim = process->self;
    shim->writer.samples_path = launch->samples;
    shim->record.uid = launch->owner ? launch->owner->uid : geteuid();
    shim->record.gid = launch->owner ? launch->owner->gid : getegid();
    shim->family.cgroup = &shim->record.cgroup;
    shim->family.mark = mark_format(launch->id, process->self, shim->state_dir);
    shim->sockets_lock = socket_folder_take(&process->sockets, &shim->record);
    if (launch->spec->wants_port && give_port(shim, err) < 0)
        return error_result(err);
    if (launch->spec->needs.scratch &&
        scratch_make(launch->scratch_dir, launch->id, launch->attempt, &shim->record, err) < 0)
        return error_result(err);
    if (launch->spec->script && script_copy_make(launch, shim->state_dir, &shim->record, err) < 0)
        return error_result(err);
    if (code_watch_start(&shim->code, launch, err) < 0)
        return error_result(err);
    return fence_is_due(launch->grant, &shim->record) ? start_fenced(shim, starter, err)
                                                      : starter->start(shim, err);
}

/* A daemon that is there removes its own cgroup when it stops. */
static void remove_tree_if_abandoned(const struct cgroup *tree)
{
    AUTO_CLOSE int lock = open(TREE_LOCK_FILE, O_RDONLY | O_CLOEXEC);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0)
        return; /* a later daemon may be starting a job there */
    cgroup_remove_if_bare(tree);
    cgroup_remove_namesakes(tree, 1);
}

static void note_tree(struct shim_process *process, const struct cgroup *cgroup)
{
    if (!cgroup_is_set(cgroup))
        return;
    cgroup_free(&process->tree);
    process->tree = cgroup_parent(cgroup);
}

/* A client is woken first, or it would wait for the daemon's CPU. It stays until it is hung up on,
 * so whatever follows it finds the job ended. */
static void report_end(struct shim *shim, const struct starter *starter)
{
    shim_report(shim->record_fd, &shim->record.outcome);
    attached_say_ended(shim);
    close(SHIM_CONTROL_FD);
    starter->finish(shim);
}

static void report_no_start(struct shim *shim, const struct error *err)
{
    log_line("job %" PRId64 " did not start: %s", shim->launch->id, err->text);
    reason_set(&shim->record.outcome.reason, REASON_START_FAILED, "%s", err->text);
    if (err->code == EPERM)
        shim_report(shim->record_fd, &shim->record.outcome);
    else
        record_write_excuse(shim->record_fd, err->code == ECONNRESET ? "" : err->text);
}

/* Returns whether it can take another. */
static bool run(struct shim_process *process, int launch_file)
{
    AUTO(owned_launch_free) struct owned_launch owned = { 0 };
    struct shim shim = {
        .launch = &owned.launch,
        .state_dir = process->state_dir,
        .record_fd = -1,
        .record.outcome = OUTCOME_UNKNOWN,
        .writer = WRITER_IDLE,
        .copier = -1,
        .error_copier = -1,
        .client = -1,
        .sockets_lock = -1,
        .port_claim = -1,
        .terminal = TERMINAL_NONE,
    };
    shim.writer.record = &shim.record;
    struct error err;
    int result = read_launch(launch_file, &process->context, &owned, &err);
    close(launch_file);
    const struct starter *starter = owned.spec.parts.count ? &contained_starter
                                    : owned.spec.attached  ? &attached_starter
                                                           : &child_starter;
    if (result == 0)
        result = begin(&shim, process, starter, &err);
    note_tree(process, &shim.record.cgroup);
    if (result == 0)
        supervise(&shim, starter);
    if (shim.containers.keeper_failed)
        containers_remove(&shim.record, owned.launch.id);
    bool clean = result == 0 && starter != &contained_starter;
    shim_remove_cgroup(&shim.record);
    mark_remove_steps_file(owned.launch.id, process->self);
    socket_folder_give_back(&process->sockets, shim.sockets_lock);
    drop_fd(&shim.port_claim);
    drop_fd(&shim.terminal.socket);
    clean &= shim_await_files(&shim);
    /* Before the report, upon which the daemon may send the next. */
    if (!clean)
        close(SHIM_CHANNEL_FD);
    if (result == 0 && getppid() != process->daemon)
        shutdown_rule_out(shim.record_fd, &owned.launch, &shim.record.outcome);
    if (result == 0)
        report_end(&shim, starter);
    else
        report_no_start(&shim, &err);
    if (getppid() != process->daemon) /* a daemon that is there commits the outcome at once */
        fsync(shim.record_fd);
    writer_free(&shim.writer);
    lines_free(&shim.orders);
    record_free(&shim.record);
    family_free(&shim.family);
    lines_free(&shim.from_client);
    return clean;
}

/* With the lowest descriptors free, an attempt's come to lie where they belong. */
static void serve(struct shim_process *process)
{
    int fds[SHIM_ATTEMPT_FDS];
    fcntl(SHIM_CHANNEL_FD, F_SETFD, FD_CLOEXEC);
    do {
        close(SHIM_CONTROL_FD);
        close(SHIM_CLIENT_FD);
        close_from(SHIM_CHANNEL_FD + 1);
    } while (fds_receive(SHIM_CHANNEL_FD, fds, COUNT_OF(fds)) == 0 && run(process, fds[2]));
}

int main(int argc, char **argv)
{
    struct process self;
    bool serves = argc == 3 && strcmp(argv[1], "serve") == 0;
    bool tidies = argc == 3 && strcmp(argv[1], "tidy") == 0;
    if ((!serves && !tidies && argc != 5) || !process_read(getpid(), &self)) {
        fputs("tessel-shim supervises a job for the daemon; see `tessel --help`\n", stderr);
        return 2;
    }
    struct context plain = { 0 };
    sigfillset(&plain.blocked);
    inherit_apply_signals(&plain);
    alarm_resist_signals();
    alloc_tune();
    mallopt(M_ARENA_MAX, 1); /* a writer needs no heap of its own */
    struct shim_process process = { argv[2], getppid(), .self = self.id };
    if (serves)
        serve(&process);
    else if (tidies)
        scratch_remove_abandoned();
    else
        return sweep(argv[2], strtoll(argv[3], NULL, 10), argv[4], strcmp(argv[1], "sweep") == 0);
    if (cgroup_is_set(&process.tree))
        remove_tree_if_abandoned(&process.tree);
    socket_folder_remove(&process.sockets);
    cgroup_free(&process.tree);
    last_context_free(&process.context);
    return EXIT_SUCCESS;
}
