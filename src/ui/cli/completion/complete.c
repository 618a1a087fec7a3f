/* `tessel completion`: what may be typed next, worked out from the command table.
 *
 * Each shell's script only hands over the words and shows the answer, whose first line is one of:
 *
 *   words        candidates follow, a line each, with a description after a tab if there is one
 *   files        the shell should offer file names
 *   command N    another command begins at word N, counted from 0
 */
#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "api/client.h"
#include "api/wire.h"
#include "base/text/escape.h"
#include "base/text/signame.h"
#include "base/text/strv.h"
#include "model/job.h"
#include "ui/cli/cli.h"
#include "ui/cli/job/fields.h"
#include "ui/cli/machine/slurm.h"
#include "ui/cli/remote/lab.h"

/* The candidates for a value that is being typed: jobs, states, projects, and so on. */

struct unfinished_word {
    const char *text;
    size_t kept; /* how much of it comes before the value, as `--state=done,` does */
};

enum { JOBS_OFFERED = 100, TIMEOUT_SECONDS = 2 };

/* Appends what lies between the separators. */
static void split_words(const char *text, const char *separators, struct strv *out)
{
    for (size_t length; *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        strv_add_owned(out, xstrndup(text, length));
    }
}

/* Prints the candidate if it continues the word. `description` may be NULL. */
static void offer(struct unfinished_word word, const char *value, const char *description)
{
    const char *typed = word.text + word.kept;
    if (strncmp(value, typed, strlen(typed)) != 0)
        return;
    AUTO_FREE char *safe = escape_text(description ?: "");
    printf("%.*s%s%s%s\n", (int)word.kept, word.text, value, *safe ? "\t" : "", safe);
}

static void give_up(int signal)
{
    (void)signal;
    _exit(EXIT_FAILURE);
}

/* Whether the command is for another machine, of which this one's daemon knows nothing. */
static bool is_for_another_host;

/* NULL if there is no daemon. One that hangs must not hang the shell. */
static json_t *ask_daemon(const char *op, json_t *params)
{
    AUTO_JSON json_t *kept = params;
    AUTO_CLIENT struct client *client = NULL;
    json_t *result = NULL;
    struct error ignored;
    signal(SIGALRM, give_up);
    alarm(TIMEOUT_SECONDS);
    if (!is_for_another_host && client_open(CLIENT_EXISTING_DAEMON, &client, &ignored) == 0)
        client_call(client, op, TAKE(kept), &result, &ignored);
    alarm(0);
    return result;
}

static void offer_jobs(struct unfinished_word word, const char *suits)
{
    AUTO_JSON json_t *overview =
        ask_daemon("overview", json_pack("{sb si}", "rows", true, "limit", JOBS_OFFERED));
    int64_t offered_array = 0;
    JSON_FOREACH(row, json_object_get(overview, "jobs")) {
        const char *state = json_string_value(json_array_get(row, ROW_STATE)) ?: "";
        AUTO_FREE char *name = json_to_text(json_array_get(row, ROW_NAME));
        AUTO_FREE char *description = xasprintf("%s, %s", name ?: "", state);
        int64_t array = json_integer_value(json_array_get(row, ROW_ARRAY));
        if (suits && !strstr(suits, state))
            continue;
        offer(word, format_integer(json_integer_value(json_array_get(row, ROW_ID))).text,
              description);
        if (array && array != offered_array)
            offer(word, format_short("%" PRId64 "_", offered_array = array).text,
                  "the whole array");
    }
    offer(word, "last", "your latest job");
}

/* Of the projects or partitions that the daemon lists. */
static void offer_names(struct unfinished_word word, const char *op, const char *list)
{
    AUTO_JSON json_t *result = ask_daemon(op, NULL);
    JSON_FOREACH(item, json_object_get(result, list))
        if (!json_member_is(item, "kind", "department"))
            offer(word, json_get_string(item, "name") ?: "", NULL);
}

static void offer_signals(struct unfinished_word word)
{
    for (int number = 1; number < SIGRTMIN; number++) {
        struct short_text name = format_signal(number);
        if (strncmp(name.text, "SIG", 3) == 0)
            offer(word, name.text + 3, NULL);
    }
}

static void offer_columns(struct unfinished_word word)
{
    AUTO_STRV struct strv names = { 0 };
    fields_list_names(&names);
    for (size_t i = 0; i < names.count; i++)
        offer(word, names.items[i], NULL);
}

static void offer_slurm_commands(struct unfinished_word word)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_FREE char *folder = NULL;
    struct error ignored;
    slurm_folder_find(&folder, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        offer(word, names.items[i], NULL);
}

static void offer_hosts(struct unfinished_word word)
{
    AUTO_STRV struct strv hosts = { 0 };
    struct error ignored;
    if (lab_find_hosts(&hosts, &ignored) < 0)
        return;
    for (size_t i = 0; i < hosts.count; i++)
        offer(word, hosts.items[i], NULL);
    offer(word, "all", "each of those");
    offer(word, "any", "the one where the job would start first");
}

static struct unfinished_word after_last_comma(struct unfinished_word word)
{
    const char *comma = strrchr(word.text + word.kept, ',');
    return (struct unfinished_word){ word.text,
                                     comma ? (size_t)(comma + 1 - word.text) : word.kept };
}

/* `kind` is what help calls the value, such as STATE. `suits` is as in struct command. */
static void offer_values(struct unfinished_word word, const char *kind, const char *suits)
{
    if (strcmp(kind, "ID") == 0)
        offer_jobs(after_last_comma(word), suits);
    else if (strcmp(kind, "SIGNAL") == 0)
        offer_signals(word);
    else if (strcmp(kind, "PARTITION") == 0)
        offer_names(word, "status", "partitions");
    else if (strcmp(kind, "BOOKING") == 0)
        offer_names(word, "bookings", "bookings");
    else if (strcmp(kind, "PROJECT") == 0)
        offer_names(word, "quota", "tree");
    else if (strcmp(kind, "HOST") == 0)
        offer_hosts(word);
    else if (strcmp(kind, "COLUMN") == 0)
        offer_columns(after_last_comma(word));
    else if (strcmp(kind, "PROGRAM") == 0)
        offer_slurm_commands(word);
    else if (strcmp(kind, "STATE") == 0)
        for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
            offer(after_last_comma(word), job_state_name(state), NULL);
}

static void complete_option_value(const struct option *option, struct unfinished_word word)
{
    AUTO_STRV struct strv choices = { 0 };
    puts(strcmp(option->value, "FILE") == 0 || strcmp(option->value, "DIR") == 0 ? "files"
                                                                                 : "words");
    split_words(option->choices ?: "", " ", &choices);
    for (size_t i = 0; i < choices.count; i++)
        offer(word, choices.items[i], NULL);
    offer_values(word, option->completes ?: option->value, NULL);
}

/* Which kind of word is being typed. */

static void complete_command_name(const char *typed)
{
    struct unfinished_word word = { typed, 0 };
    puts("words");
    for (const struct command *command = commands; command->name; command++)
        offer(word, command->name, command->summary);
    if (*typed == '-') {
        offer(word, "--help", options[OPT_HELP].help);
        offer(word, "--version", "print the version");
    }
}

static void complete_option_name(const struct command *command, const char *typed)
{
    const struct option *known[COMMAND_OPTIONS_MAX];
    puts("words");
    for (size_t i = 0, count = command_options(command, known); i < count; i++) {
        AUTO_FREE char *name = xasprintf("--%s", known[i]->name);
        const char *help = help_on_option(command, known[i]);
        if (help)
            offer((struct unfinished_word){ typed, 0 }, name, help);
    }
}

/* What one form of a usage, such as "check [FILE]" or "SIGNAL ID...", has for the last of the
 * words: an action in lower case, or a kind of value in capitals. NULL if it has nothing. */
static char *expected_by(const char *form, const struct args *args)
{
    AUTO_STRV struct strv parts = { 0 };
    split_words(form, " [].-", &parts);
    size_t at = args->n_words - 1;
    if (at && parts.count && islower(*parts.items[0]) &&
        strcmp(parts.items[0], args->words[0]) != 0)
        return NULL;
    if (parts.count && strstr(form, "..."))
        at = MIN(at, parts.count - 1);
    return at < parts.count ? xstrdup(parts.items[at]) : NULL;
}

/* A wrapped command's words are the last of the `count`. */
static size_t start_of_wrapped(const struct args *args, size_t count)
{
    size_t own = strstr(args->command->usage, " ID ") != NULL;
    own += own && args->n_words > 2 && strcmp(args->words[own], "--") == 0;
    return count - args->n_words + own;
}

static void complete_argument(const struct args *args, const char *typed, size_t count)
{
    AUTO_STRV struct strv forms = { 0 };
    AUTO_STRV struct strv kinds = { 0 };
    split_words(args->command->usage + strlen("[OPTIONS]"), "|", &forms);
    for (size_t i = 0; i < forms.count; i++) {
        char *kind = expected_by(forms.items[i], args);
        if (kind)
            strv_add_owned(&kinds, kind);
    }
    if (strv_has(&kinds, "COMMAND"))
        printf("command %zu\n", start_of_wrapped(args, count));
    else
        puts(strv_has(&kinds, "FILE") || strv_has(&kinds, "ARGUMENT") ? "files" : "words");
    struct unfinished_word word = { typed, 0 };
    for (size_t i = 0; i < kinds.count; i++) {
        if (islower(*kinds.items[i]))
            offer(word, kinds.items[i], NULL);
        else
            offer_values(word, kinds.items[i], args->command->suits);
    }
}

/* The real parser says where a word would land. `attached` is "--name=", or empty. */
static int parse_with_placeholder(char *const *words, size_t count, const char *attached,
                                  struct strv *argv, struct args *ret)
{
    const struct command *command;
    struct error ignored;
    for (size_t i = 1; i + 1 < count; i++)
        strv_add(argv, words[i]);
    strv_add_owned(argv, xasprintf("%s?", attached));
    if (command_find(words[0], &command, &ignored) < 0)
        return error_result(&ignored);
    int result = args_parse(command, argv->items, ret, &ignored);
    is_for_another_host |= args_has(ret, OPT_HOST);
    return result;
}

/* Returns false if the word is not an option's value. */
static bool complete_if_value(char *const *words, size_t count, size_t kept)
{
    const char *typed = words[count - 1];
    AUTO_FREE char *attached = xstrndup(typed, kept);
    AUTO_STRV struct strv argv = { 0 };
    AUTO(args_free) struct args args = { 0 };
    if (parse_with_placeholder(words, count, attached, &argv, &args) < 0 || !args.n_given)
        return false;
    const struct given_option *last = &args.given[args.n_given - 1];
    if (last->value != argv.items[argv.count - 1] + kept)
        return false;
    complete_option_value(last->option, (struct unfinished_word){ typed, kept });
    return true;
}

static void complete_option_or_argument(char *const *words, size_t count)
{
    const char *typed = words[count - 1];
    AUTO_STRV struct strv argv = { 0 };
    AUTO(args_free) struct args args = { 0 };
    if (parse_with_placeholder(words, count, "", &argv, &args) < 0)
        puts("words");
    else if (*typed == '-' && !strv_has(&argv, "--") &&
             !(args.command->wraps_command && args.n_words > 1))
        complete_option_name(args.command, typed);
    else
        complete_argument(&args, typed, count);
}

/* `words` follow "tessel"; the last is the one being typed, and may be empty. */
static void complete(char **words, size_t count)
{
    const char *typed = words[count - 1], *equals = strchr(typed, '=');
    size_t kept = equals && *typed == '-' ? (size_t)(equals + 1 - typed) : 0;
    size_t at = args_count_host_words((char *[]){ words[0], count > 1 ? words[1] : NULL });
    is_for_another_host = *(getenv(HOST_VARIABLE) ?: "");
    if (at + 1 < count) /* so that the command's name comes first */
        args_put_name_first(words, at);
    if (at == count && (count == 2 || kept))
        complete_option_value(&options[OPT_HOST], (struct unfinished_word){ typed, kept });
    else if (count <= at + 1 || (count == 2 && strcmp(words[0], "help") == 0))
        complete_command_name(typed);
    else if (!complete_if_value(words, count, kept))
        complete_option_or_argument(words, count);
}

/* CMake makes these of the files in scripts/. */
extern const char script_bash[], script_zsh[], script_fish[];

int cmd_completion(const struct args *args, struct error *err)
{
    enum { WORDS = 3 };
    static const char *const actions[] = { "bash", "zsh", "fish", [WORDS] = "words", NULL };
    static const char *const scripts[WORDS] = { script_bash, script_zsh, script_fish };
    if (args->n_words > 1 && args_action(args, actions, args->n_words, err) == WORDS) {
        complete(args->words + 1, args->n_words - 1);
        return 0;
    }
    int action = args_action(args, actions, 0, err);
    if (action < 0)
        return action;
    if (action == WORDS)
        complete((char *[]){ "" }, 1);
    else if (args_has(args, OPT_JSON))
        json_print(json_pack("{ss}", "script", scripts[action]));
    else
        fputs(scripts[action], stdout);
    return 0;
}
