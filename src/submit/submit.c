#include "submit/submit.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/process.h"
#include "host/exec/command.h"
#include "submit/options.h"
#include "submit/script.h"
#include "submit/sweep.h"

static void use_shell(struct spec *spec, const char *line)
{
    const char *shell = spec->parts.count ? NULL : getenv("SHELL"); /* which an image may lack */
    strv_add(&spec->command, shell && *shell ? shell : "/bin/sh");
    strv_add(&spec->command, "-c");
    strv_add(&spec->command, line);
}

static int read_shell_line(const struct submit_input *input, struct spec *spec, struct error *err)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    if (sweep_shell_line(input, spec, &line, err) < 0)
        return error_result(err);
    use_shell(spec, strbuf_text(&line));
    if (spec->name)
        return 0;
    /* Named after the line's own program, not after the shell or a leading NAME=value. */
    AUTO_FREE char *copy = xstrdup(spec->command.items[2]);
    AUTO_STRV struct strv words = { 0 };
    for (char *rest = copy, *word; words.count < 2 && (word = strsep(&rest, " \t\n;|&()<>"));)
        if (!words.count && strchr(word, '=') && strpbrk(word, "\"'`$\\"))
            return 0; /* its value may go on, and is no name */
        else if (*word && (words.count || !strchr(word, '=')))
            strv_add(&words, word);
    if (words.count)
        spec->name = spec_default_name(&words);
    return 0;
}

int submit_make_key(char **ret, struct error *err)
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        return error_set(err, EIO, "cannot get random bytes: %m");
    *ret = xasprintf("%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    return 0;
}

static int read_command(const struct submit_input *input, struct spec *spec, struct error *err)
{
    const char *list = submit_given(input, "commands");
    if (list && input->n_words)
        return error_set(
            err, EINVAL,
            "--commands takes its commands from the file; to fill in '%.60s', use --each",
            input->words[0]);
    if (!list && !input->n_words)
        return error_set(err, EINVAL, "no command is given; try `%s -c 2 make`", input->invoked_as);
    /* As other programs take it. */
    if (!list && spec->wants_port && *input->words[0] &&
        !input->words[0][strspn(input->words[0], "0123456789")])
        return error_set(err, EINVAL,
                         "--port takes no number, but picks one; write {port} where the command "
                         "needs it");
    if (list) {
        use_shell(spec, "{}");
        char *file = strcmp(list, "-") == 0 ? "commands" : (char *)list;
        spec->name = spec->name ?: spec_default_name(&(struct strv){ &file, 1 });
    } else if (submit_given(input, "shell")) {
        return read_shell_line(input, spec, err);
    } else {
        sweep_add_words(input, spec);
    }
    return 0;
}

/* Files that #SBATCH lines name may be shared, as in Slurm. */
static int check_sweep(const struct submit_input *input, struct spec view, struct strv *warnings,
                       struct error *err)
{
    view.output = submit_given(input, "output") ? view.output : NULL;
    view.error_output = submit_given(input, "error") ? view.error_output : NULL;
    return sweep_check(&view, warnings, err);
}

int submit_read(const struct submit_input *typed, struct spec *ret, struct strv *warnings,
                struct error *err)
{
    AUTO(script_free) struct script script = { .options.slurm.command = SBATCH };
    struct submit_input input;
    if (script_read(typed, ret->attached, &script, &input, warnings, err) < 0 ||
        submit_read_options(&input, ret, err) < 0 || read_command(&input, ret, err) < 0 ||
        parts_validate(&ret->parts, err) < 0 || spec_check_interactive(ret, err) < 0)
        return error_result(err);
    if (ret->parts.count && !needs_are_remote(&ret->needs) && !command_is_on_path("podman"))
        return error_set(err, ENOENT, NO_PODMAN);
    ret->cwd = ret->cwd ?: getcwd(NULL, 0);
    if (!ret->cwd)
        return error_set(err, EIO, "cannot find the current folder: %m; cd to one that exists");
    if (submit_make_key(&ret->key, err) < 0 || script_apply(&script, ret, warnings, err) < 0)
        return error_result(err);
    return check_sweep(&input, *ret, warnings, err);
}

int submit_read_changes(const struct submit_input *input, json_t **ret, struct error *err)
{
    AUTO(spec_free) struct spec spec = { 0 };
    if (submit_read_options(input, &spec, err) < 0)
        return error_result(err);
    json_t *params = *ret = json_object();
    if (needs_ask_for_room(&spec.needs) || spec.needs.time_ms)
        json_object_set_new(params, "needs", needs_to_json(&spec.needs));
    if (submit_given(input, "gpus") && !spec.needs.gpus)
        json_object_set_new(params, "no_gpus", json_true());
    if (submit_given(input, "priority"))
        json_object_set_new(params, "priority", json_integer(spec.priority));
    return 0;
}

/* Commands that work when typed, but would do nothing or fail later as queued jobs. */

/* For the first bytes of a program that was started in the same pipeline. */
enum { PIPE_WAIT_MS = 50 };

static bool has_input(pid_t pid, const struct stat *input)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/fd/0", pid);
    struct stat theirs;
    return stat(path, &theirs) == 0 && theirs.st_dev == input->st_dev &&
           theirs.st_ino == input->st_ino;
}

static bool ends_with_command(pid_t pid, const struct submit_input *input)
{
    AUTO_STRV struct strv words = process_arguments(pid);
    size_t same = 0;
    while (same < MIN(words.count, input->n_words) &&
           strcmp(words.items[words.count - 1 - same], input->words[input->n_words - 1 - same]) ==
               0)
        same++;
    return same && same == input->n_words;
}

/* Whether the input was given to this process, or to a wrapper along with the job's command, as in
 * `… | ./wrapper sort`. In `… | while read …; do tessel submit …; done` it is the loop's. */
static bool came_with_command(const struct stat *data, const struct submit_input *input)
{
    struct process first = { .parent = getppid() };
    AUTO_FREE char *parents = xasprintf("/proc/%d/fd/0", first.parent);
    if (access(parents, F_OK) < 0)
        return false;
    while (has_input(first.parent, data) && process_read(first.parent, &first))
        continue;
    return !first.id.pid || (first.has_executed && ends_with_command(first.id.pid, input));
}

/* Whether stdin holds data that seems meant for the job: a file that nothing has read from is,
 * whoever opened it. Reads none of it. */
static bool is_given_input(const struct submit_input *input)
{
    struct stat data;
    int bytes = 0;
    if (fstat(STDIN_FILENO, &data) < 0)
        return false;
    if (S_ISREG(data.st_mode))
        return data.st_size > 0 && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0 &&
               (data.st_nlink || came_with_command(&data, input));
    if (!S_ISFIFO(data.st_mode) || !came_with_command(&data, input))
        return false;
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
    if (!spec->input && reads_script_from_stdin(&spec->command))
        return error_set(
            err, EINVAL,
            "a submitted job's stdin is empty, so %.60s would run nothing; name the script, as in "
            "`tessel submit %.60s job.sh`, or use `tessel run`",
            program, program);
    if (!takes_list_from_stdin(input) && is_given_input(input))
        return error_set(
            err, EINVAL,
            "a submitted job's stdin is empty, so this input would be lost; name a file, as in "
            "`tessel submit --input data sort`, or use `tessel run`. If it is not for the job, "
            "add </dev/null");
    return 0;
}

/* As a shell writes for <(...). */
static int check_descriptors(const struct submit_input *input, struct error *err)
{
    for (size_t i = 0; i < input->n_words; i++) {
        const char *word = input->words[i],
                   *path = strchr(word, '=') ? strchr(word, '=') + 1 : word;
        const char *number = basename(path);
        if ((strstr(path, "/dev/fd/") == path || strstr(path, "/proc/self/fd/") == path) &&
            strtol(number, NULL, 10) > STDERR_FILENO && access(path, F_OK) == 0)
            return error_set(err, EINVAL,
                             "%.60s will not be there when the job runs; for <(...), quote the "
                             "line and add --shell, or use `tessel run`",
                             path);
    }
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

static int check_scratch(const struct spec *spec, struct error *err)
{
    const char *scratch = getenv(SCRATCH_NAME);
    if (!scratch || !*scratch)
        return 0;
    const char *name = basename(scratch); /* which is unique, and the same through any link */
    bool used = strstr(spec->cwd, name) || strstr(spec->output ?: "", name) ||
                strstr(spec->error_output ?: "", name) || strstr(spec->input ?: "", name);
    for (size_t i = 0; i < spec->command.count; i++)
        used |= strstr(spec->command.items[i], name) != NULL;
    if (!used)
        return 0;
    return error_set(
        err, EINVAL,
        "the new job would %s %.200s, which is deleted when this job ends; use a folder that "
        "lasts. If this job waits for the new one, write `env -u " SCRATCH_NAME " tessel submit`",
        strstr(spec->cwd, name) ? "start in" : "use", scratch);
}

int submit_check_pitfalls(const struct submit_input *input, const struct spec *spec,
                          struct error *err)
{
    if (check_input(input, spec, err) < 0 || check_descriptors(input, err) < 0 ||
        check_scratch(spec, err) < 0)
        return error_result(err);
    bool has_own_path = spec->parts.count || needs_are_remote(&spec->needs);
    return has_own_path ? 0 : check_program(spec->command.items[0], err);
}
