/* The options of a submission: the needs', from their table, and all the rest, which are here. */
#include "submit/options.h"

#include <assert.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text/signame.h"
#include "base/text/text.h"

static const struct text_limit list_limit = { 48 * MIB, "submit it in parts" };

int sweep_read_list(const char *path, bool skip_comments, struct strv *out, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "stdin" : path;
    if ((is_stdin ? text_read_fd(STDIN_FILENO, name, list_limit, &text, err)
                  : text_read(path, list_limit, &text, err)) < 0)
        return error_set(err, EINVAL, "%s", err->text);
    struct text_lines lines = { .rest = text.data };
    for (const char *line; (line = text_next_line(&lines));) {
        if (strlen(line) > ITEM_MAX_BYTES)
            return error_set(err, EINVAL,
                             "%s:%zu: the line is over %d bytes; put its data in a file", name,
                             lines.number, ITEM_MAX_BYTES);
        if (!skip_comments || *line != '#')
            strv_add(out, line);
        if (out->count > TASKS_MAX)
            return error_set(err, EINVAL, "%s has over %d lines; submit it in parts", name,
                             TASKS_MAX);
    }
    return out->count ? 0
                      : error_set(err, EINVAL, "%s has no lines, so there is nothing to run", name);
}

/* Whether the path means something only to the process that opens it. */
static bool names_own_descriptor(const char *path)
{
    static const char *const starts[] = { "/dev/std", "/dev/fd/", "/dev/tty", "/proc/self/" };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(path, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static int read_output(const char *text, struct spec *spec, struct error *err)
{
    struct stat info;
    if (option_read_text(text, PATH_MAX, &spec->output, err) < 0)
        return error_result(err);
    if (names_own_descriptor(text))
        return error_set(
            err, EINVAL,
            "'%.200s' will not be there when the job runs; name a file, or use `tessel run`", text);
    if (text[strlen(text) - 1] == '/' || (stat(text, &info) == 0 && S_ISDIR(info.st_mode)))
        return error_set(err, EINVAL, "'%.200s' is a folder; name a file in it, such as {id}.log",
                         text);
    return 0;
}

static int read_priority(const char *text, struct spec *spec, struct error *err)
{
    int64_t priority = 0;
    int result = parse_integer(text, -PRIORITY_LIMIT, PRIORITY_LIMIT, &priority, err);
    spec->priority = (int)priority;
    return result;
}

static int read_tag(const char *text, struct spec *spec, struct error *err)
{
    AUTO_FREE char *tag = NULL;
    if (!strv_has(&spec->tags, text))
        strv_add(&spec->tags, text);
    if (spec->tags.count > TAGS_MAX)
        return error_set(err, EINVAL, "a job can have %d tags; give fewer", TAGS_MAX);
    return option_read_text(text, TAG_MAX_BYTES, &tag, err);
}

static int read_warn(const char *text, struct spec *spec, struct error *err)
{
    const char *at = strchr(text, '@');
    if (!at)
        return error_set(err, EINVAL, "'%.60s' is not a signal and a span; write it like USR1@5m",
                         text);
    AUTO_FREE char *name = xstrndup(text, (size_t)(at - text));
    return parse_signal(name, &spec->warn_signal, err)
               ?: option_read_positive(parse_span, at + 1, &spec->warn_ms, err);
}

static int read_retries(const char *text, struct spec *spec, struct error *err)
{
    int64_t retries = 0;
    int result = parse_integer(text, 0, RETRIES_MAX, &retries, err);
    spec->rules.retries = (int)retries;
    return result;
}

static int refuse_second_sweep(const struct spec *spec, struct error *err)
{
    if (tasks_are_many(&spec->tasks))
        return error_set(err, EINVAL, "give only one of --array, --each and --commands");
    return 0;
}

static int read_array(const char *text, struct spec *spec, struct error *err)
{
    return refuse_second_sweep(spec, err)
               ?: tasks_parse_array(text, &spec->tasks, &spec->rules.max_running, err);
}

static int read_each(const char *text, struct spec *spec, struct error *err)
{
    return refuse_second_sweep(spec, err) ?: sweep_read_list(text, false, &spec->tasks.items, err);
}

static int read_commands(const char *text, struct spec *spec, struct error *err)
{
    return refuse_second_sweep(spec, err) ?: sweep_read_list(text, true, &spec->tasks.items, err);
}

static struct part *main_part(struct parts *parts)
{
    if (!parts->count)
        APPEND(parts->items, parts->count) = (struct part){ 0 };
    return parts->items;
}

static int read_image(const char *text, struct spec *spec, struct error *err)
{
    return option_read_text(text, IMAGE_MAX_BYTES, &main_part(&spec->parts)->image, err);
}

static int read_cards(const char *text, struct spec *spec, struct error *err)
{
    return part_parse_cards(text, main_part(&spec->parts), err);
}

static int read_service(const char *text, struct spec *spec, struct error *err)
{
    struct parts *parts = &spec->parts;
    main_part(parts); /* which comes first */
    APPEND(parts->items, parts->count) = (struct part){ 0 };
    return part_parse_service(text, &parts->items[parts->count - 1], err);
}

static int read_preempt_signal(const char *text, struct spec *spec, struct error *err)
{
    return parse_signal(text, &spec->preempt_signal, err);
}

static int read_after(const char *text, struct spec *spec, struct error *err)
{
    return selector_add_ids(&spec->rules.after, text, err);
}

static int read_after_any(const char *text, struct spec *spec, struct error *err)
{
    return selector_add_ids(&spec->rules.after_any, text, err);
}

static int read_name(const char *text, struct spec *spec, struct error *err)
{
    return option_read_text(text, NAME_MAX_BYTES, &spec->name, err);
}

static int read_notify(const char *text, struct spec *spec, struct error *err)
{
    return option_read_text(text, ITEM_MAX_BYTES, &spec->notify, err);
}

static const struct spec_option {
    enum submit_group group;
    /* NULL for a flag, which submit_given() finds where it is needed. */
    int (*read)(const char *text, struct spec *spec, struct error *err);
    struct option option;
} spec_options[] = {
    { SUBMIT_NEEDS, read_priority,
      .option = { "priority", 0, "N",
                  .help = "its rank among your jobs, higher first (default 0)" } },
    { SUBMIT_NEEDS,
      .option = { "no-preempt", 0, NULL, .help = "within quota only (default for run)" } },
    { SUBMIT_JOB,
      .option = { "auto", 0, NULL, .help = "take CPUs and memory from past runs of the command" } },
    { SUBMIT_JOB, read_image,
      .option = { "image", 0, "IMAGE",
                  .help = "run it in this container, with this folder mounted" } },
    { SUBMIT_JOB, read_service,
      .option = { "service", 0, "IMAGE,...",
                  .help = "a container beside it: redis,alias=db,mem=1G; may repeat",
                  .repeats = true } },
    { SUBMIT_JOB, read_cards,
      .option = { "cards", 0, "LIST", .help = "which of the job's cards --image sees: 0,1" } },
    { SUBMIT_JOB, read_warn,
      .option = { "warn", 0, "SIGNAL@SPAN", .help = "a signal before the time limit: USR1@5m" } },
    { SUBMIT_JOB, read_preempt_signal,
      .option = { "preempt-signal", 0, "SIGNAL", .help = "what preemption sends (default TERM)" } },
    { SUBMIT_JOB, .option = { "signal-first", 0, NULL,
                              .help = "only its first process is warned or asked to stop" } },
    { SUBMIT_JOB, read_after,
      .option = { "after", 0, "ID", .help = "start once these jobs have succeeded; may repeat",
                  .repeats = true } },
    { SUBMIT_JOB, read_after_any,
      .option = { "after-any", 0, "ID", .help = "start once these jobs have ended; may repeat",
                  .repeats = true } },
    { SUBMIT_JOB, read_name,
      .option = { "name", 0, "TEXT", .help = "what to call it (default: the program or script)" } },
    { SUBMIT_JOB, read_tag,
      .option = { "tag", 0, "TEXT", .help = "a tag to find it by; may repeat", .repeats = true } },
    { SUBMIT_JOB, .option = { "hold", 0, NULL, .help = "do not start until `tessel release`" } },
    { SUBMIT_JOB, .option = { "shell", 0, NULL, .help = "run COMMAND as a line of your $SHELL" } },
    { SUBMIT_BATCH, read_output,
      .option = { "output", 'o', "FILE",
                  .help = "write its output here; {id} and {task} are replaced" } },
    { SUBMIT_BATCH, read_array,
      .option = { "array", 0, "RANGE",
                  .help = "a job for each number, as {}: 1-100%4 runs 4 at once" } },
    { SUBMIT_BATCH, read_each,
      .option = { "each", 0, "FILE", .help = "a job for each line, as {}; - is stdin" } },
    { SUBMIT_BATCH, read_commands,
      .option = { "commands", 0, "FILE", .help = "a job for each line of shell; - is stdin" } },
    { SUBMIT_BATCH, read_retries,
      .option = { "retries", 0, "N", .help = "run it again up to N times if it fails" } },
    { SUBMIT_BATCH, read_notify,
      .option = { "notify", 0, "COMMAND", .help = "a line of shell to run when it ends" } },
};

static_assert(NEEDS_MAX + COUNT_OF(spec_options) <= SUBMIT_OPTIONS_MAX, "lists have room for all");

static const struct need *find_need(const char *name)
{
    for (const struct need *need = need_table; need->key; need++)
        if (need->option.help && strcmp(need->option.name, name) == 0)
            return need;
    return NULL;
}

static const struct spec_option *find_spec_option(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(spec_options); i++)
        if (strcmp(spec_options[i].option.name, name) == 0)
            return &spec_options[i];
    return NULL;
}

const struct option *submit_find_option(const char *name)
{
    const struct need *need = find_need(name);
    const struct spec_option *other = need ? NULL : find_spec_option(name);
    return need ? &need->option : other ? &other->option : NULL;
}

size_t submit_list_options(enum submit_group group, const struct option **out)
{
    /* It is no need, but help has it among them. */
    const struct option *priority = submit_find_option("priority");
    size_t count = 0;
    for (const struct need *need = need_table; group == SUBMIT_NEEDS && need->key; need++) {
        if (need->offset == offsetof(struct needs, project))
            out[count++] = priority;
        if (need->option.help)
            out[count++] = &need->option;
    }
    for (size_t i = 0; i < COUNT_OF(spec_options); i++)
        if (spec_options[i].group == group && &spec_options[i].option != priority)
            out[count++] = &spec_options[i].option;
    return count;
}

const char *submit_given(const struct submit_input *input, const char *name)
{
    assert(submit_find_option(name));
    for (size_t i = input->n_values; i-- > 0;)
        if (strcmp(input->values[i].name, name) == 0)
            return input->values[i].text ?: "";
    return NULL;
}

static bool is_given_again(const struct submit_input *input, size_t at)
{
    for (size_t i = at + 1; i < input->n_values; i++)
        if (strcmp(input->values[i].name, input->values[at].name) == 0)
            return true;
    return false;
}

/* Several are joined as `(a) && (b)`, so each must end within its own brackets. The daemon parses
 * the rest. */
static bool is_whole_expression(const char *text)
{
    int depth = 0;
    bool quoted = false;
    for (const char *at = text; *at && depth >= 0; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted)
            depth += (*at == '(') - (*at == ')');
    }
    return !depth && !quoted;
}

static int read_value(const struct submit_input *input, size_t at, struct spec *spec,
                      struct error *err)
{
    const char *name = input->values[at].name, *text = input->values[at].text;
    const struct option *option = submit_find_option(name);
    if (!option)
        return error_set(err, EINVAL, "unknown option '--%.60s'; see `tessel submit --help`", name);
    if (!option->value != !text)
        return error_set(err, EINVAL, "--%s %s value", name, text ? "takes no" : "needs a");
    if (!option->repeats && is_given_again(input, at))
        return 0;
    const struct need *need = find_need(name);
    if (text && strcmp(name, "gpu-where") == 0 &&
        (spec->needs.filter.where || is_given_again(input, at)) && !is_whole_expression(text))
        return error_set(err, EINVAL,
                         "--gpu-where: the brackets or quotes of '%.60s' do not pair up; "
                         "each must be a whole expression",
                         text);
    int result = need   ? need_parse(need, text, &spec->needs, err)
                 : text ? find_spec_option(name)->read(text, spec, err)
                        : 0;
    return result < 0 ? error_prefix(err, "--%s", name) : 0;
}

int submit_read_options(const struct submit_input *input, struct spec *ret, struct error *err)
{
    for (size_t i = 0; i < input->n_values; i++)
        if (read_value(input, i, ret, err) < 0)
            return error_result(err);
    struct needs *needs = &ret->needs;
    ret->hold = submit_given(input, "hold");
    ret->signal_first = submit_given(input, "signal-first");
    ret->automatic = submit_given(input, "auto");
    if (submit_given(input, "no-preempt")) {
        if (needs->preemption == PREEMPTION_ALLOWED)
            return error_set(err, EINVAL, "--preemptible contradicts --no-preempt; drop one");
        needs->preemption = PREEMPTION_FORBIDDEN;
    }
    if (submit_given(input, "gpus") && !needs->gpus &&
        (needs_share(needs) || card_filter_is_set(&needs->filter)))
        return error_set(err, EINVAL, "-g 0 contradicts the other GPU options; drop one side");
    return 0;
}
