/* The options of a submission: the needs', from their table, and all the rest, which are here. */
#include "submit/options.h"

#include <assert.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text/moment.h"
#include "base/text/signame.h"
#include "model/columns.h"
#include "submit/code/code.h"
#include "submit/sweep.h"

/* Whether the path means something only to the process that opens it. */
static bool names_own_descriptor(const char *path)
{
    static const char *const starts[] = { "/dev/std", "/dev/fd/", "/dev/tty", "/proc/self/" };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(path, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static int read_file_name(const char *text, const struct spec *spec, const char *example,
                          char **ret, struct error *err)
{
    struct stat info;
    if (option_read_text(text, PATH_MAX, ret, err) < 0)
        return error_result(err);
    if (names_own_descriptor(text))
        return error_set(
            err, EINVAL,
            "'%.200s' will not be there when the job runs; name a file, or use `tessel run`", text);
    AUTO_FREE char *path = xasprintf("%s/%s", *text == '/' ? "" : spec->cwd ?: ".", text);
    if (text[strlen(text) - 1] == '/' || (stat(path, &info) == 0 && S_ISDIR(info.st_mode)))
        return error_set(err, EINVAL, "'%.200s' is a folder; name a file in it, such as %s", text,
                         example);
    return 0;
}

static int read_output(const char *text, struct spec *spec, struct error *err)
{
    return read_file_name(text, spec, "{id}.log", &spec->output, err);
}

static int read_error(const char *text, struct spec *spec, struct error *err)
{
    return read_file_name(text, spec, "{id}.err", &spec->error_output, err);
}

static int read_input(const char *text, struct spec *spec, struct error *err)
{
    if (strcmp(text, "-") == 0)
        return error_set(err, EINVAL,
                         "this stdin will not be there when the job runs; name a file, or use "
                         "`tessel run`");
    return read_file_name(text, spec, "data.txt", &spec->input, err);
}

int submit_find_folder(const char *path, char **ret, struct error *err)
{
    AUTO_FREE char *folder = realpath(path, NULL);
    AUTO_FREE char *inside = folder ? xasprintf("%s/.", folder) : NULL;
    if (!folder || access(inside, X_OK) < 0)
        return error_set(err, EINVAL, "cannot enter '%.200s': %m; name a folder that you can cd to",
                         path);
    *ret = TAKE(folder);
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

static int read_array(const char *text, struct spec *spec, struct error *err)
{
    return tasks_parse_array(text, &spec->tasks, &spec->rules.max_running, err);
}

static int read_max_running(const char *text, struct spec *spec, struct error *err)
{
    return parse_integer(text, 1, TASKS_MAX, &spec->rules.max_running, err);
}

static int check_split(const char *text, struct spec *spec, struct error *err)
{
    (void)spec;
    enum split how;
    return split_parse(text, &how, err);
}

static int check_placeholder(const char *text, struct spec *spec, struct error *err)
{
    (void)spec;
    AUTO_FREE char *mark = NULL;
    return option_read_text(text, NAME_MAX_BYTES, &mark, err);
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

static int read_begin(const char *text, struct spec *spec, struct error *err)
{
    return parse_moment(text, clock_wall_ms(), LOOKING_AHEAD, &spec->rules.begin_at, err);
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
    /* NULL for one that submit_given() finds where it is needed, as it does every flag. */
    int (*read)(const char *text, struct spec *spec, struct error *err);
    struct option option;
} spec_options[] = {
    { SUBMIT_NEEDS, read_priority,
      .option = { "priority", 0, "N",
                  .help = "its rank among your jobs, higher first (default 0)" } },
    { SUBMIT_NEEDS, .option = { "no-preempt", 0, NULL,
                                .help = "it keeps within its quota, and is not preempted" } },
    { SUBMIT_JOB,
      .option = { "auto", 0, NULL, .help = "take CPUs and memory from past runs of the command" } },
    { SUBMIT_JOB,
      .option = { "port", 0, NULL, .help = "give it a free port, as {port} and TESSEL_PORT" } },
    { SUBMIT_JOB, read_image,
      .option = { "image", 0, "IMAGE",
                  .help = "run it in this container, with this folder mounted" } },
    { SUBMIT_JOB, read_service,
      .option = { "service", 0, "IMAGE,...",
                  .help = "a container beside it: redis,alias=db; may repeat", .repeats = true } },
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
    { SUBMIT_JOB, read_begin,
      .option = { "begin", 0, "WHEN", .help = "start no sooner: +2h, 22:00, '2027-03-01 9:00'" } },
    { SUBMIT_JOB, read_name,
      .option = { "name", 0, "TEXT", .help = "what to call it (default: the program or script)" } },
    { SUBMIT_JOB, read_tag,
      .option = { "tag", 0, "TEXT", .help = "a tag to find it by; may repeat", .repeats = true } },
    { SUBMIT_JOB, .option = { "hold", 0, NULL, .help = "do not start until `tessel release`" } },
    { SUBMIT_JOB, .option = { "shell", 0, NULL, .help = "run COMMAND as a line of your $SHELL" } },
    { SUBMIT_JOB, .option = { "no-directives", 0, NULL,
                              .help = "do not read the script's #TESSEL and #SBATCH lines" } },
    { SUBMIT_JOB,
      .option = { "chdir", 0, "DIR", .help = "run it there, as if you had gone there first" } },
    { SUBMIT_BATCH,
      .option = { "snapshot", 0, NULL, .help = "run it in a copy of your code as it is now" } },
    { SUBMIT_BATCH, read_output,
      .option = { "output", 'o', "FILE",
                  .help = "write its output here; fills in {id}, {task} and {}" } },
    { SUBMIT_BATCH, read_error,
      .option = { "error", 'e', "FILE", .help = "write its stderr here, apart from its stdout" } },
    { SUBMIT_BATCH, .option = { "append", 0, NULL,
                                .help = "append to the -o and -e files, which jobs may share" } },
    { SUBMIT_BATCH, read_input,
      .option = { "input", 0, "FILE", .help = "read its stdin from here" } },
    { SUBMIT_BATCH, read_array,
      .option = { "array", 0, "RANGE",
                  .help = "a job for each number, as {}: 1-100%4 runs 4 at once" } },
    { SUBMIT_BATCH,
      .option = { "each", 0, "FILE", .help = "a job for each line, as {}; - is stdin" } },
    { SUBMIT_BATCH,
      .option = { "commands", 0, "FILE", .help = "a job for each line of shell; - is stdin" } },
    { SUBMIT_BATCH, read_max_running,
      .option = { "max-running", 0, "N", .help = "run at most N jobs of the sweep at once" } },
    { SUBMIT_BATCH, check_split,
      .option = { "split", 0, "HOW", .help = "lines have columns {1}, {2}: space, tab or csv",
                  .choices = SPLIT_NAMES } },
    { SUBMIT_BATCH, check_placeholder,
      .option = { "placeholder", 0, "TEXT",
                  .help = "use TEXT in place of {}, and leave {} alone" } },
    { SUBMIT_BATCH, read_retries,
      .option = { "retries", 0, "N", .help = "run it again up to N times if it fails" } },
    { SUBMIT_BATCH, read_notify,
      .option = { "notify", 0, "COMMAND", .help = "a line of shell to run when each job ends" } },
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
    const struct spec_option *other = need ? NULL : find_spec_option(name);
    int result = need          ? need_parse(need, text, &spec->needs, err)
                 : other->read ? other->read(text, spec, err)
                               : 0;
    return result < 0 ? error_prefix(err, "--%s", name) : 0;
}

int submit_read_options(const struct submit_input *input, struct spec *ret, struct error *err)
{
    const char *folder = submit_given(input, "chdir");
    if (folder && submit_find_folder(folder, &ret->cwd, err) < 0)
        return error_prefix(err, "--chdir");
    for (size_t i = 0; i < input->n_values; i++)
        if (read_value(input, i, ret, err) < 0)
            return error_result(err);
    struct needs *needs = &ret->needs;
    if (submit_given(input, "snapshot"))
        code_ask_for_snapshot(ret);
    ret->hold = submit_given(input, "hold");
    ret->signal_first = submit_given(input, "signal-first");
    ret->wants_port = submit_given(input, "port");
    ret->append = submit_given(input, "append");
    ret->automatic = submit_given(input, "auto");
    if (submit_given(input, "no-preempt")) {
        if (needs->preemption == PREEMPTION_ALLOWED)
            return error_set(err, EINVAL, "--preemptible contradicts --no-preempt; drop one");
        needs->preemption = PREEMPTION_FORBIDDEN;
    }
    if (submit_given(input, "gpus") && !needs->gpus &&
        (needs_share(needs) || card_filter_is_set(&needs->filter)))
        return error_set(err, EINVAL, "-g 0 contradicts the other GPU options; drop one side");
    return sweep_read_options(input, ret, err);
}
