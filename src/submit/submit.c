#include "submit/submit.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "host/exec/command.h"
#include "submit/options.h"

static void use_shell(struct spec *spec, const char *line)
{
    const char *shell = spec->parts.count ? NULL : getenv("SHELL"); /* which an image may lack */
    strv_add(&spec->command, shell && *shell ? shell : "/bin/sh");
    strv_add(&spec->command, "-c");
    strv_add(&spec->command, line);
}

static void read_shell_line(const struct submit_input *input, struct spec *spec)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    for (size_t i = 0; i < input->n_words; i++) {
        const char *word = input->words[i];
        strbuf_puts(&line, i ? " " : "");
        /* A line of a list is data: it reaches the shell as a variable, which no quoting can run.
         */
        for (const char *field; spec->tasks.items.count && (field = strstr(word, "{}"));
             word = field + 2)
            strbuf_printf(&line, "%.*s\"$TESSEL_ITEM\"", (int)(field - word), word);
        strbuf_puts(&line, word);
    }
    use_shell(spec, strbuf_text(&line));
    if (spec->name)
        return;
    /* Named after the line's own program, not after the shell or a leading NAME=value. */
    AUTO_FREE char *copy = xstrdup(spec->command.items[2]);
    AUTO_STRV struct strv words = { 0 };
    for (char *rest = copy, *word; words.count < 2 && (word = strsep(&rest, " \t\n;|&()<>"));)
        if (!words.count && strchr(word, '=') && strpbrk(word, "\"'`$\\"))
            return; /* its value may go on, and is no name */
        else if (*word && (words.count || !strchr(word, '=')))
            strv_add(&words, word);
    if (words.count)
        spec->name = spec_default_name(&words);
}

static int make_key(char **ret, struct error *err)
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
    if (list) {
        use_shell(spec, "{}");
        char *file = strcmp(list, "-") == 0 ? "commands" : (char *)list;
        spec->name = spec->name ?: spec_default_name(&(struct strv){ &file, 1 });
    } else if (submit_given(input, "shell")) {
        read_shell_line(input, spec);
    } else {
        for (size_t i = 0; i < input->n_words; i++)
            strv_add(&spec->command, input->words[i]);
    }
    return 0;
}

static int check_sweep(const struct spec *spec, struct strv *warnings, struct error *err)
{
    if (tasks_count(&spec->tasks) > 1 && spec->output && !strstr(spec->output, "{id}") &&
        !strstr(spec->output, "{task}") && strcmp(spec->output, "/dev/null") != 0)
        return error_set(err, EINVAL,
                         "every job would overwrite %.200s; put {id} or {task} in its name",
                         spec->output);
    bool used = !spec->tasks.items.count;
    for (size_t i = 0; i < spec->command.count; i++)
        used |= strstr(spec->command.items[i], "{}") || strstr(spec->command.items[i], "TESSEL_");
    if (!used)
        strv_add(warnings, "the command has no {}, so each job gets its line only as $TESSEL_ITEM");
    return 0;
}

int submit_read(const struct submit_input *input, struct spec *ret, struct strv *warnings,
                struct error *err)
{
    if (submit_read_options(input, ret, err) < 0 || read_command(input, ret, err) < 0 ||
        check_sweep(ret, warnings, err) < 0 || parts_validate(&ret->parts, err) < 0)
        return error_result(err);
    if (ret->parts.count && !needs_are_remote(&ret->needs) && !command_is_on_path("podman"))
        return error_set(err, ENOENT, NO_PODMAN);
    ret->cwd = getcwd(NULL, 0);
    if (!ret->cwd)
        return error_set(err, EIO, "cannot find the current folder: %m; cd to one that exists");
    return make_key(&ret->key, err);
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
