#include "host/terminal/server.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/paths.h"
#include "base/os/spawn.h"
#include "host/exec/socket_folder.h"
#include "host/exec/terminal_protocol.h"

#define FIRST_NAME "starting"
#define ADD(words, ...) strv_add_all((words), (const char *[]){ __VA_ARGS__, NULL })
#define SET(name, value) "set", "-gq", name, value, ";"

/* The prefix is not tmux's usual one, so that a tmux around this one or within it gets its keys. */
static void add_settings(struct strv *words)
{
    ADD(words, "start-server", ";", SET("default-terminal", TERMINAL_TYPE),
        SET("history-limit", "10000"), SET("escape-time", "10"), SET("mouse", "on"),
        SET("focus-events", "on"), SET("set-clipboard", "on"), SET("prefix", "C-]"),
        SET("status-left-length", "80"), SET("status-right-length", "80"),
        SET("status-right", "Ctrl-] d detaches "), SET("window-status-current-format", ""),
        SET("automatic-rename", "off"), SET("assume-paste-time", "0"));
    ADD(words, "unbind", "-a", ";", "bind", "d", "detach-client", ";", "bind", "C-d",
        "detach-client", ";", "bind", "C-]", "send-prefix", ";", "bind", "[", "copy-mode", ";",
        "bind", "]", "paste-buffer", ";");
    ADD(words, "bind", "-n", "PPage", "if", "-F", "#{alternate_on}", "send PPage", "copy-mode -eu",
        ";");
    /* Their menus make and kill panes. */
    static const char *const clicks[] = { "MouseDown3Pane", "M-MouseDown3Pane", "MouseDown3Status",
                                          "MouseDown3StatusLeft" };
    for (size_t i = 0; i < COUNT_OF(clicks); i++)
        ADD(words, "bind", "-n", clicks[i], "send", "-M", ";");
}

static char *path_of(const struct server *server, const char *name)
{
    return xasprintf("%s/%s", server->folder, name);
}

static bool read_answer(struct server *server, char *text)
{
    server->pid = (pid_t)strtol(text, &text, 10);
    server->pane = (pid_t)strtol(text, &text, 10);
    return server->pane > 1 && sscanf(text, "%63s", server->tty) == 1;
}

int server_start(struct server *server, const char *pipe, struct error *err)
{
    AUTO_FREE char *self = NULL;
    if (program_find(TERMINAL_PROGRAM, &self, err) < 0)
        return error_result(err);
    AUTO_FREE char *socket = path_of(server, FIRST_NAME);
    AUTO_FREE char *title = xasprintf(" job %s", server->job);
    AUTO_FREE char *hook = xasprintf("run -b ':>%s/" TERMINAL_ATTACHED "'", server->folder);
    AUTO_FREE char *copy = xasprintf("exec /bin/cat >%s", pipe);
    AUTO_STRV struct strv words = { 0 };
    ADD(&words, "tmux", "-S", socket, "-f", "/dev/null");
    add_settings(&words);
    ADD(&words, SET("status-left", title), "set-hook", "-g", "client-attached", hook, ";");
    ADD(&words, "new-session", "-dP", "-F", "#{pid} #{pane_pid} #{pane_tty}", self, "pane", ";",
        "pipe-pane", copy);
    AUTO_STRBUF struct strbuf said = { 0 };
    if (!spawn_and_read((const char *const *)words.items, environ, &said) ||
        !read_answer(server, (char *)strbuf_text(&said)))
        return error_set(err, EIO, "tmux did not start: %.*s",
                         (int)strcspn(strbuf_text(&said), "\n"), strbuf_text(&said));
    return 0;
}

/* Not every cleaner of /tmp heeds the shim's lock on the folder, but none removes a new file. */
static int postdate(const char *path)
{
    struct timespec later = { .tv_sec = (clock_wall_ms() + SPAN_LIMIT_MS) / SECOND_MS };
    return utimensat(AT_FDCWD, path, (struct timespec[]){ later, later }, AT_SYMLINK_NOFOLLOW);
}

/* By way of /proc, the link is good even after tmux has been upgraded. */
int server_publish(const struct server *server, struct error *err)
{
    AUTO_FREE char *program = xasprintf("/proc/%d/exe", server->pid);
    AUTO_FREE char *link = path_of(server, TERMINAL_TMUX);
    AUTO_FREE char *first = path_of(server, FIRST_NAME);
    AUTO_FREE char *socket = path_of(server, server->name);
    if (symlink(program, link) < 0 || postdate(link) < 0 || postdate(first) < 0 ||
        rename(first, socket) < 0)
        return error_set(err, EIO, "cannot write to %s: %m", server->folder);
    return 0;
}

void server_show_limit(const struct server *server, const json_t *order)
{
    int64_t left_ms = json_get_int(order, "ends_in_ms");
    time_t end = (clock_wall_ms() + left_ms) / SECOND_MS;
    char when[64] = "";
    struct tm parts;
    if (left_ms && localtime_r(&end, &parts))
        strftime(when, sizeof when, ", until %a %b %d %H:%M", &parts);
    AUTO_FREE char *title = xasprintf(" job %s%s", server->job, when);
    AUTO_FREE char *tmux = path_of(server, TERMINAL_TMUX);
    AUTO_FREE char *socket = path_of(server, server->name);
    const char *style = json_get_bool(order, "soon") ? "bg=red,fg=white" : "bg=blue,fg=white";
    AUTO_STRBUF struct strbuf ignored = { 0 };
    spawn_and_read((const char *[]){ tmux, "-S", socket, SET("status-left", title),
                                     SET("status-style", style), NULL },
                   environ, &ignored);
}
