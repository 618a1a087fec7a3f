#include "daemon/process/anchor.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/os/file.h"
#include "host/cgroup/systemd.h"
#include "host/cgroup/tree.h"

/* systemd makes the folder, and removes it when the unit stops. */
#define ANCHOR_FILE "/run/tessel-jobs/cgroups"

int anchor_run(struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    AUTO_CLOSE int file = open(ANCHOR_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    AUTO_FREE char *text = file < 0 ? NULL : cgroup_anchor();
    if (!text || fd_write_all(file, text, strlen(text)) < 0)
        return error_set(err, EIO,
                         "cannot write " ANCHOR_FILE ": %m; only tessel-jobs.service runs this");
    systemd_say_ready();
    for (siginfo_t info; sigwaitinfo(&all, &info) != SIGTERM || info.si_pid != 1;)
        continue;
    return 0;
}

char *anchor_read(void)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    return file_read(ANCHOR_FILE, 65536, &text) == 0 && text.length ? strbuf_take(&text) : NULL;
}
