#include "host/container/podman.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/os/file.h"
#include "base/os/process.h"
#include "host/container/keeper.h"
#include "host/exec/command.h"

enum { SAID_MAX_BYTES = 1 << 20 };

int podman_start(struct spawn order, struct podman *ret, struct error *err)
{
    ret->said = file_in_memory(&(struct strbuf){ 0 });
    if (order.fds[STDERR_FILENO] < 0)
        order.fds[STDERR_FILENO] = ret->said;
    order.cwd = "/";
    pid_t pid = ret->said < 0 ? ret->said : spawn(&order);
    ret->pid = MAX(pid, 0);
    if (pid == -ENOENT)
        return error_set(err, ENOSYS, NO_PODMAN);
    return pid < 0 ? error_set(err, EIO, "cannot run podman: %s", strerror(-pid)) : 0;
}

static void trim_end(struct strbuf *text)
{
    while (text->length && strchr("\r\n ", text->data[text->length - 1]))
        text->data[--text->length] = '\0';
}

static void read_from_start(int file, struct strbuf *out)
{
    lseek(file, 0, SEEK_SET);
    fd_read_all(file, SAID_MAX_BYTES, out);
    trim_end(out);
}

int podman_finish(struct podman *podman, struct error *err)
{
    int status = 0;
    AUTO_STRBUF struct strbuf said = { 0 };
    if (!podman->pid)
        return 0;
    TEMP_FAILURE_RETRY(waitpid(podman->pid, &status, 0));
    podman->pid = 0;
    read_from_start(podman->said, &said);
    drop_fd(&podman->said);
    if (status == 0)
        return 0;
    const char *text = strbuf_text(&said), *error = strstr(text, "Error: "),
               *newline = strrchr(text, '\n');
    const char *last = error ? error + strlen("Error: ") : newline ? newline + 1 : text;
    if (!*last)
        return error_set(err, EIO, "podman failed without a word");
    return error_set(err, EIO, "%.*s", (int)MIN(strcspn(last, "\n"), 280), last);
}

static void relay(const struct podman *podman, int from, int progress)
{
    char chunk[4096];
    for (ssize_t got = 1; got > 0;) {
        if (!keeper_await(from)) {
            process_kill(podman->pid, SIGTERM);
            return;
        }
        got = read(from, chunk, sizeof chunk);
        fd_write_all(podman->said, chunk, (size_t)MAX(got, 0));
        if (progress >= 0)
            fd_write_all(progress, chunk, (size_t)MAX(got, 0));
    }
}

int podman_ask(const char *const *argv, char *const *env, int progress, struct strbuf *out,
               struct error *err)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int answer = file_in_memory(&(struct strbuf){ 0 });
    int ends[2];
    if (answer < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, EIO, "cannot prepare to run podman: %m");
    AUTO_CLOSE int said = ends[0];
    struct podman podman;
    int result = podman_start(
        (struct spawn){ .argv = argv, .env = env, .fds = { nothing, answer, ends[1] }, .n_fds = 3 },
        &podman, err);
    close(ends[1]);
    if (result < 0)
        return result;
    relay(&podman, said, progress);
    drop_fd(&said);
    result = podman_finish(&podman, err);
    read_from_start(answer, out);
    return result;
}

static void remove_some(const char *name, size_t count, bool network_part, char *const *env)
{
    AUTO_STRV struct strv words = { 0 };
    strv_add_all(&words, (const char *[]){ "podman", "rm", "--force", "--time=0", "--ignore",
                                           "--volumes", NULL });
    for (size_t i = 0; i < count; i++)
        if ((i == NETWORK_PART) == network_part)
            strv_add_owned(&words, xasprintf("%s-%zu", name, i));
    AUTO_STRBUF struct strbuf said = { 0 };
    if (!spawn_and_read((const char *const *)words.items, env, &said))
        log_line("cannot remove the containers of %s: %s", name, strbuf_text(&said));
}

void podman_remove(const char *name, size_t count, char *const *env)
{
    remove_some(name, count, false, env);
    if (count > NETWORK_PART)
        remove_some(name, count, true, env);
}

void podman_remove_volumes(const char *name, char *const *env)
{
    AUTO_STRBUF struct strbuf all = { 0 };
    AUTO_FREE char *prefix = xasprintf("%s" VOLUME_INFIX, name);
    spawn_and_read((const char *[]){ "podman", "volume", "ls", "--quiet", NULL }, env, &all);
    for (char *rest = all.data, *volume; (volume = strsep(&rest, "\n"));) {
        AUTO_STRBUF struct strbuf said = { 0 };
        if (strncmp(volume, prefix, strlen(prefix)) == 0 &&
            !spawn_and_read((const char *[]){ "podman", "volume", "rm", volume, NULL }, env, &said))
            log_line("cannot remove the volume %s: %s", volume, strbuf_text(&said));
    }
}
