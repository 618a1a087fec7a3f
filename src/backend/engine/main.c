/* tessel-engine: started by the daemon in the state folder; see round.h. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "backend/engine/round.h"
#include "base/os/file.h"
#include "base/os/lines.h"

int main(void)
{
    AUTO_JSON json_t *request = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
    if (!json_get_string(request, "prefix")) {
        fputs("tessel-engine talks to other engines for the daemon; see `tessel --help`\n", stderr);
        return EXIT_FAILURE;
    }
    file_write_existing("/proc/self/oom_score_adj", "0"); /* the daemon may be sheltered */
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    return lines_write(STDOUT_FILENO, round_run(request)) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
