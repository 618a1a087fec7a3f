#include "cli/submission.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/signame.h"
#include "base/units.h"
#include "base/utf8.h"
#include "cli/sweep.h"
#include "exec/command.h"
#include "term/term.h"

typedef int amount_parser(const char *text, int64_t *ret, struct error *err);

/* Other schedulers read 0 as "all of it" or "no limit", so it is not guessed at. */
static int read_positive(amount_parser *parse, const char *text, int64_t *ret, struct error *err)
{
    if (parse(text, ret, err) < 0)
        return error_result(err);
    return *ret ? 0 : error_set(err, EINVAL, "must be more than 0; or leave the option out");
}

#define TWO_SHARES "a fraction for -g and --gpu-share both give the share; drop one"

static int read_gpus(const char *text, struct needs *needs, struct error *err)
{
    int64_t amount;
    if (parse_decimal(text, WHOLE_CARD, CARDS_MAX * WHOLE_CARD, &amount, err) < 0)
        return error_set(err, EINVAL, "%s; to choose cards, use --gpu-model or --gpu-mem",
                         err->text);
    if (amount > WHOLE_CARD && amount % WHOLE_CARD)
        return error_set(err, EINVAL,
                         "'%.60s' is neither whole cards nor part of one; write 2 or 0.5", text);
    if (!amount && strpbrk(text, "123456789"))
        return error_set(err, EINVAL, "'%.60s' is too small; the least is 0.000001", text);
    needs->gpus = (amount + WHOLE_CARD - 1) / WHOLE_CARD;
    if (amount % WHOLE_CARD && needs_share(needs))
        return error_set(err, EINVAL, TWO_SHARES);
    needs->share_fraction = amount % WHOLE_CARD ?: needs->share_fraction;
    return 0;
}

static int read_share(const char *text, struct needs *needs, struct error *err)
{
    if (needs_share(needs))
        return error_set(err, EINVAL, TWO_SHARES);
    if (parse_decimal(text, WHOLE_CARD, WHOLE_CARD, &needs->share_fraction, err) == 0 &&
        needs->share_fraction)
        return 0;
    if (read_positive(parse_size, text, &needs->share_mem, err) < 0)
        return error_set(err, EINVAL, "%s; a fraction of a card is like 0.25", err->text);
    return 0;
}

static int read_use(const char *text, struct needs *needs, struct error *err)
{
    size_t length = strcspn(text, "=");
    int64_t amount = 1;
    if (!length || length > COUNTED_NAME_MAX || !utf8_valid(text, length))
        return error_set(err, EINVAL, "'%.60s' names no resource; write it like matlab=1", text);
    if (text[length] && parse_integer(text + length + 1, 1, COUNTED_AMOUNT_MAX, &amount, err) < 0)
        return error_result(err);
    APPEND(needs->uses, needs->n_uses) = (struct counted){ xstrndup(text, length), amount };
    return needs_check_uses(needs, err);
}

static int check_text(const char *text, size_t max_bytes, struct error *err)
{
    if (!*text)
        return error_set(err, EINVAL, "is empty; give a value, or leave the option out");
    if (strlen(text) > max_bytes)
        return error_set(err, EINVAL, "is over %zu bytes; shorten it", max_bytes);
    return 0;
}

static int read_text(const char *text, size_t max_bytes, char **ret, struct error *err)
{
    free(*ret);
    *ret = xstrdup(text);
    return check_text(text, max_bytes, err);
}

/* A card must pass every one. */
static int read_where(const char *text, char **where, struct error *err)
{
    AUTO_FREE char *all = *where && *text ? xasprintf("(%s) && (%s)", *where, text) : xstrdup(text);
    return read_text(all, GPU_WHERE_MAX_BYTES, where, err);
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
    if (read_text(text, PATH_MAX, &spec->output, err) < 0)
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
    if (!strv_has(&spec->tags, text))
        strv_add(&spec->tags, text);
    if (spec->tags.count > TAGS_MAX)
        return error_set(err, EINVAL, "a job can have %d tags; give fewer", TAGS_MAX);
    return check_text(text, TAG_MAX_BYTES, err);
}

static int read_warn(const char *text, struct spec *spec, struct error *err)
{
    const char *at = strchr(text, '@');
    if (!at)
        return error_set(err, EINVAL, "'%.60s' is not a signal and a span; write it like USR1@5m",
                         text);
    AUTO_FREE char *name = xstrndup(text, (size_t)(at - text));
    return parse_signal(name, &spec->warn_signal, err)
               ?: read_positive(parse_span, at + 1, &spec->warn_ms, err);
}

static int read_retries(const char *text, struct spec *spec, struct error *err)
{
    int64_t retries = 0;
    int result = parse_integer(text, 0, RETRIES_MAX, &retries, err);
    spec->rules.retries = (int)retries;
    return result;
}

static int read_tasks(enum option_id id, const char *text, struct spec *spec, struct error *err)
{
    if (tasks_are_many(&spec->tasks))
        return error_set(err, EINVAL, "give only one of --array, --each and --commands");
    if (id == OPT_ARRAY)
        return tasks_parse_array(text, &spec->tasks, &spec->rules.max_running, err);
    return sweep_read_list(text, id == OPT_COMMANDS, &spec->tasks.items, err);
}

static struct part *main_part(struct parts *parts)
{
    if (!parts->count)
        APPEND(parts->items, parts->count) = (struct part){ 0 };
    return parts->items;
}

static int read_part(enum option_id id, const char *text, struct parts *parts, struct error *err)
{
    struct part *first = main_part(parts);
    if (id == OPT_IMAGE)
        return read_text(text, IMAGE_MAX_BYTES, &first->image, err);
    if (id == OPT_CARDS)
        return part_parse_cards(text, first, err);
    APPEND(parts->items, parts->count) = (struct part){ 0 };
    return part_parse_service(text, &parts->items[parts->count - 1], err);
}

static int read_option(enum option_id id, const char *text, struct spec *spec, struct error *err)
{
    struct needs *needs = &spec->needs;
    switch (id) {
    case OPT_CPUS:
        return read_positive(parse_cpus, text, &needs->cpu_milli, err);
    case OPT_CPU_LIMIT:
        return read_positive(parse_cpus, text, &needs->cpu_limit_milli, err);
    case OPT_MEM:
        return read_positive(parse_size, text, &needs->mem, err);
    case OPT_MEM_LIMIT:
        return read_positive(parse_size, text, &needs->mem_limit, err);
    case OPT_GPUS:
        return read_gpus(text, needs, err);
    case OPT_GPU_SHARE:
        return read_share(text, needs, err);
    case OPT_GPU_MEM:
        return read_positive(parse_size, text, &needs->filter.mem, err);
    case OPT_GPU_MODEL:
        return read_text(text, GPU_MODEL_MAX_BYTES, &needs->filter.model, err);
    case OPT_GPU_WHERE:
        return read_where(text, &needs->filter.where, err);
    case OPT_USE:
        return read_use(text, needs, err);
    case OPT_TIME:
        return read_positive(parse_span, text, &needs->time_ms, err);
    case OPT_PRIORITY:
        return read_priority(text, spec, err);
    case OPT_PROJECT:
        return read_text(text, PROJECT_MAX_BYTES, &needs->project, err);
    case OPT_NAME:
        return read_text(text, NAME_MAX_BYTES, &spec->name, err);
    case OPT_TAG:
        return read_tag(text, spec, err);
    case OPT_SCRATCH:
        return read_positive(parse_size, text, &needs->scratch, err);
    case OPT_ON:
        return read_text(text, PARTITION_MAX_BYTES, &needs->engine, err);
    case OPT_PARTITION:
        return read_text(text, PARTITION_MAX_BYTES, &needs->partition, err);
    case OPT_IMAGE:
    case OPT_SERVICE:
    case OPT_CARDS:
        return read_part(id, text, &spec->parts, err);
    case OPT_WARN:
        return read_warn(text, spec, err);
    case OPT_PREEMPT_SIGNAL:
        return parse_signal(text, &spec->preempt_signal, err);
    case OPT_AFTER:
        return selector_add_ids(&spec->rules.after, text, err);
    case OPT_AFTER_ANY:
        return selector_add_ids(&spec->rules.after_any, text, err);
    case OPT_ARRAY:
    case OPT_EACH:
    case OPT_COMMANDS:
        return read_tasks(id, text, spec, err);
    case OPT_RETRIES:
        return read_retries(text, spec, err);
    case OPT_NOTIFY:
        return read_text(text, ITEM_MAX_BYTES, &spec->notify, err);
    case OPT_OUTPUT:
        return read_output(text, spec, err);
    default:
        return 0;
    }
}

static void use_shell(struct spec *spec, const char *line)
{
    const char *shell = spec->parts.count ? NULL : getenv("SHELL"); /* which an image may lack */
    strv_add(&spec->command, shell && *shell ? shell : "/bin/sh");
    strv_add(&spec->command, "-c");
    strv_add(&spec->command, line);
}

static void read_shell_line(const struct args *args, struct spec *spec)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    for (size_t i = 0; i < args->n_words; i++) {
        const char *word = args->words[i];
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

int submission_read_options(const struct args *args, struct spec *ret, struct error *err)
{
    for (size_t i = 0; i < args->n_given; i++) {
        if (read_option(args->given[i].id, args->given[i].value, ret, err) < 0)
            return error_prefix(err, "--%s", options[args->given[i].id].name);
    }
    struct needs *needs = &ret->needs;
    needs->gpu_mix = args_has(args, OPT_GPU_MIX);
    needs->exclusive_cores = args_has(args, OPT_EXCLUSIVE_CORES);
    ret->hold = args_has(args, OPT_HOLD);
    ret->signal_first = args_has(args, OPT_SIGNAL_FIRST);
    ret->automatic = args_has(args, OPT_AUTO);
    needs->preemption = args_has(args, OPT_PREEMPTIBLE)  ? PREEMPTION_ALLOWED
                        : args_has(args, OPT_NO_PREEMPT) ? PREEMPTION_FORBIDDEN
                                                         : PREEMPTION_UNSAID;
    if (args_has(args, OPT_PREEMPTIBLE) && args_has(args, OPT_NO_PREEMPT))
        return error_set(err, EINVAL, "--preemptible contradicts --no-preempt; drop one");
    if (args_has(args, OPT_GPUS) && !needs->gpus &&
        (needs_share(needs) || card_filter_is_set(&needs->filter)))
        return error_set(err, EINVAL, "-g 0 contradicts the other GPU options; drop one side");
    return 0;
}

static int read_command(const struct args *args, struct spec *spec, struct error *err)
{
    const char *list = args_value(args, OPT_COMMANDS);
    if (list && args->n_words)
        return error_set(
            err, EINVAL,
            "--commands takes its commands from the file; to fill in '%.60s', use --each",
            args->words[0]);
    if (!list && !args->n_words)
        return error_set(err, EINVAL, "no command is given; try `tessel %s -c 2 make`",
                         args->command->name);
    if (list) {
        use_shell(spec, "{}");
        char *file = strcmp(list, "-") == 0 ? "commands" : (char *)list;
        spec->name = spec->name ?: spec_default_name(&(struct strv){ &file, 1 });
    } else if (args_has(args, OPT_SHELL)) {
        read_shell_line(args, spec);
    } else {
        for (size_t i = 0; i < args->n_words; i++)
            strv_add(&spec->command, args->words[i]);
    }
    return 0;
}

static int check_sweep(const struct spec *spec, struct error *err)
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
        term_say("the command has no {}, so each job gets its line only as $TESSEL_ITEM");
    return 0;
}

int submission_read(const struct args *args, struct spec *ret, struct error *err)
{
    if (submission_read_options(args, ret, err) < 0 || read_command(args, ret, err) < 0 ||
        check_sweep(ret, err) < 0 || parts_validate(&ret->parts, err) < 0)
        return error_result(err);
    if (ret->parts.count && !needs_are_remote(&ret->needs) && !command_is_on_path("podman"))
        return error_set(err, ENOENT, NO_PODMAN);
    ret->cwd = getcwd(NULL, 0);
    if (!ret->cwd)
        return error_set(err, EIO, "cannot find the current folder: %m; cd to one that exists");
    return make_key(&ret->key, err);
}

void submission_warn(const json_t *reply)
{
    AUTO_STRV struct strv warnings = { 0 };
    json_to_strv(json_object_get(reply, "warnings"), &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        term_say("%s", warnings.items[i]);
}
