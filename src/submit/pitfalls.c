/* Commands that work when typed, but would do nothing or fail later as queued jobs. */
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/exec/command.h"
#include "submit/options.h"

/* For the first bytes of a program that was started in the same pipeline. */
enum { PIPE_WAIT_MS = 50 };

/* As in `while read …; do tessel submit …; done <list`, where the input is the loop's. If that
 * cannot be told, it is taken to be so. */
static bool is_shared_with_parent(const struct stat *input)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/fd/0", getppid());
    struct stat theirs;
    return stat(path, &theirs) < 0 ||
           (theirs.st_dev == input->st_dev && theirs.st_ino == input->st_ino);
}

/* Whether data has been sent to this very command's stdin. Reads none of it. */
static bool is_given_input(void)
{
    struct stat input;
    int bytes = 0;
    if (fstat(STDIN_FILENO, &input) < 0 || !(S_ISREG(input.st_mode) || S_ISFIFO(input.st_mode)) ||
        is_shared_with_parent(&input))
        return false;
    if (S_ISREG(input.st_mode))
        return input.st_size > 0 && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
    poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, PIPE_WAIT_MS);
    return ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

/* An interpreter with no script, and no option that could hold one or ask for a version. */
static bool reads_script_from_stdin(const struct strv *command)
{
    const char *program = command->items[0];
    if (!spec_is_interpreter(program) || *program == '.')
        return false;
    for (size_t i = 1; i < command->count; i++) {
        const char *word = command->items[i];
        if (strcmp(word, "-") == 0 || (strcmp(word, "-s") == 0 && strstr(basename(program), "sh")))
            return true;
        if (*word != '-' || word[1 + strspn(word + 1, "eilux")])
            return false;
    }
    return true;
}

static bool takes_list_from_stdin(const struct submit_input *input)
{
    const char *list = submit_given(input, "each") ?: submit_given(input, "commands") ?: "";
    return strcmp(list, "-") == 0 || strcmp(list, "/dev/stdin") == 0;
}

static int check_input(const struct submit_input *input, const struct spec *spec, struct error *err)
{
    const char *program = spec->command.items[0];
    if (reads_script_from_stdin(&spec->command))
        return error_set(
            err, EINVAL,
            "a submitted job's stdin is empty, so %.60s would run nothing; name the script, as in "
            "`tessel submit %.60s job.sh`, or use `tessel run`",
            program, program);
    if (!takes_list_from_stdin(input) && is_given_input())
        return error_set(
            err, EINVAL,
            "a submitted job's stdin is empty, so this input would be lost; name a file, as in "
            "`tessel submit --shell 'sort <data'`, or use `tessel run`. If it is not for the job, "
            "add </dev/null");
    return 0;
}

/* A program that is not there at all may yet be built by an earlier job. */
static int check_program(const char *program, struct error *err)
{
    struct stat info;
    if (stat(program, &info) < 0 || !S_ISREG(info.st_mode) || strchr(program, '/') ||
        command_is_on_path(program))
        return 0;
    if (access(program, X_OK) == 0)
        return error_set(err, EINVAL,
                         "%.200s is in this folder, which is not on the PATH; write ./%.200s",
                         program, program);
    return error_set(
        err, EINVAL,
        "%.100s is in this folder, but is not executable; put its interpreter first, as in "
        "`bash %.100s`, or `chmod +x` it and write ./%.100s",
        program, program, program);
}

int submit_check_pitfalls(const struct submit_input *input, const struct spec *spec,
                          struct error *err)
{
    bool has_own_path = spec->parts.count || needs_are_remote(&spec->needs);
    return check_input(input, spec, err)
               ?: has_own_path ? 0
                               : check_program(spec->command.items[0], err);
}
