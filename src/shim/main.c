/* tessel-shim run|sweep|sweep-late STATE_DIR JOB RECORD: started by the daemon, never by hand. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "exec/scratch.h"
#include "model/mark.h"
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
    struct process self;
    shim->record_fd = open(record_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (shim->record_fd < 0 || !process_read(getpid(), &self))
        return error_set(err, EIO, "cannot open %s: %m", record_path);
    shim->record.shim = self.id;
    shim->family.mark = mark_format(shim->launch->id, self.id, shim->state_dir);
    const struct launch *launch = shim->launch;
    if (launch->spec->needs.scratch &&
        scratch_make(launch->scratch_dir, launch->id, shim->record.scratch, err) < 0)
        return error_result(err);
    return starter->start(shim, err);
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
    const struct starter *starter = owned.spec.attached ? &attached_starter : &child_starter;
    if (result == 0)
        result = begin(&shim, record_path, starter, &err);
    if (result == 0)
        supervise(&shim, starter);
    scratch_remove(shim.record.scratch);
    if (result == 0) {
        shim_report(shim.record_fd, &shim.record.outcome);
        starter->finish(&shim);
        /* A daemon that is there commits the outcome at once; otherwise it must survive here. */
        if (getppid() != daemon)
            fsync(shim.record_fd);
    } else {
        log_line("job %s did not start: %s", job, err.text);
        record_write_excuse(shim.record_fd, err.code == ECONNRESET ? "" : err.text);
    }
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
    /* Only SIGKILL ends a shim, so `pkill tessel` and a shutdown lose no outcome. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);

    if (strcmp(argv[1], "run") == 0)
        return run(argv[2], argv[3], argv[4]);
    return sweep(argv[2], strtoll(argv[3], NULL, 10), argv[4], strcmp(argv[1], "sweep") == 0);
}
