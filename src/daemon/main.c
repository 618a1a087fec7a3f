/* tesseld, as `tessel` runs it:
 *
 *     tesseld foreground|background|anchor|logins CONFIG STATE_DIR
 *     tesseld check|show|hosts CONFIG text|json */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "api/failure.h"
#include "api/wire.h"
#include "base/os/file.h"
#include "daemon/core/daemon.h"
#include "daemon/inspect.h"
#include "daemon/process/anchor.h"
#include "daemon/services.h"
#include "host/cgroup/logins.h"
#include "host/exec/inherit.h"

static int serve(char *config, char *state, bool background, struct error *err)
{
    if (background)
        fcntl(DAEMON_READY_FD, F_SETFD, FD_CLOEXEC);
    close_from(background ? DAEMON_READY_FD + 1 : DAEMON_READY_FD);
    inherit_shed();
    umask(077);
    alloc_tune();
    /* A client that has gone, and a limit on file size, are errors to report. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return daemon_serve(&(struct paths){ config, state }, daemon_services,
                        background ? DAEMON_READY_FD : -1, err);
}

int main(int argc, char **argv)
{
    const char *mode = argc == 4 || argc == 5 ? argv[1] : "";
    struct error err;
    int result;
    reserve_standard_fds();
    if (strcmp(mode, "foreground") == 0 || strcmp(mode, "background") == 0)
        result = serve(argv[2], argv[3], strcmp(mode, "background") == 0, &err);
    else if (strcmp(mode, "anchor") == 0)
        result = anchor_run(&err);
    else if (strcmp(mode, "logins") == 0)
        result = logins_restore(&err);
    else if (strcmp(mode, "check") == 0)
        result = inspect_check(argv[2], strcmp(argv[3], "json") == 0, &err);
    else if (strcmp(mode, "show") == 0)
        result = inspect_show(argv[2], strcmp(argv[3], "json") == 0, &err);
    else if (strcmp(mode, "hosts") == 0)
        result = inspect_hosts(argv[2], &err);
    else
        result = error_set(&err, EINVAL, "tesseld is not run by hand; use `tessel daemon run`");
    if (result == 0 && fflush(stdout) != 0)
        result = error_set(&err, EIO, "cannot write the output: %m");
    if (result < 0)
        failure_print(&err, *mode && strcmp(argv[argc - 1], "json") == 0);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
