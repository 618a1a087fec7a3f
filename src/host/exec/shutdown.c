#include "host/exec/shutdown.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/units.h"
#include "host/cgroup/systemd.h"
#include "host/exec/record.h"

#define LINE "\n{\"v\":1,\"no_shutdown\":true}\n"

/* Any init ends with these signals for all processes; systemd stops its units before that. */
static bool may_be_under_way(const struct outcome *outcome)
{
    static const int signals[] = { SIGTERM, SIGHUP, SIGKILL };
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (outcome->signal == signals[i] || outcome->exit_code == 128 + signals[i] ||
            sigismember(&pending, signals[i]))
            return true;
    return systemd_is_running() && systemd_may_be_stopping();
}

void shutdown_rule_out(int record_fd, const struct launch *launch, const struct outcome *outcome)
{
    if (launch->spec->rules.requeue == REQUEUE_IF_LOST && outcome->exit_code &&
        !outcome->reason.code && !may_be_under_way(outcome))
        fd_write_all(record_fd, LINE, strlen(LINE));
}

bool shutdown_was_ruled_out(int64_t job, int attempt)
{
    AUTO_FREE char *path = record_path(job, attempt, "");
    AUTO_STRBUF struct strbuf text = { 0 };
    return file_read(path, (size_t)MIB, &text) == 0 && strstr(strbuf_text(&text), LINE);
}
