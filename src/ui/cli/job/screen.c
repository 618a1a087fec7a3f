#include "ui/cli/job/screen.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "host/exec/socket_folder.h"

/* No mouse, focus or paste reports, plain keys and text, and back from the alternate screen.
 * Resetting the margins would move the cursor home, over old text if tmux never drew anything. */
#define RESET_MODES                                                                                \
    "\033[?1000l\033[?1002l\033[?1003l\033[?1004l\033[?1006l\033[?2004l\033[?1l\033>"              \
    "\0337\033[r\0338\033[m\033[?25h\033[?1049l\r\n"

int screen_check(const char *command, struct error *err)
{
    const char *type = getenv("TERM") ?: "";
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_set(err, EINVAL,
                         "`tessel %s` needs a terminal; over ssh, add -t. In a script, use "
                         "`tessel run`, `submit` or `exec`",
                         command);
    if (!*type || strcmp(type, "dumb") == 0)
        return error_set(err, EINVAL,
                         "TERM names no terminal that tmux can draw on; set it, as in "
                         "`TERM=xterm tessel %s`",
                         command);
    return 0;
}

/* It is the server that sets the terminal's modes, so one that is killed leaves them set. */
int screen_attach(const char *socket, struct error *err)
{
    AUTO_FREE char *tmux =
        xasprintf("%.*s/" TERMINAL_TMUX, (int)(strrchr(socket, '/') - socket), socket);
    struct termios modes;
    bool has_modes = tcgetattr(STDIN_FILENO, &modes) == 0;
    int status = -1;
    unsetenv("TMUX");
    /* -d, since the last client may be at the end of a dead connection, and would set the size. */
    pid_t pid = spawn(&(struct spawn){
        .argv = (const char *[]){ tmux, "-S", socket, "attach", "-d", NULL }, .env = environ });
    if (pid < 0 && pid != -ENOENT) /* which means that the server has just gone */
        return error_set(err, EIO, "cannot run the job's tmux: %s", strerror(-pid));
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (has_modes)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    unsetenv("TERM"); /* or one that tmux does not know would fail this too */
    AUTO_STRBUF struct strbuf ignored = { 0 };
    bool lives = spawn_and_read((const char *[]){ tmux, "-S", socket, "has-session", NULL },
                                environ, &ignored);
    if (lives && status != 0)
        return error_set(err, EIO,
                         "tmux could not show it here; if it does not know this "
                         "terminal, set TERM=xterm-256color");
    if (pid > 0 && status != 0)
        dprintf(STDOUT_FILENO, RESET_MODES);
    return lives ? SCREEN_DETACHED : SCREEN_CLOSED;
}
