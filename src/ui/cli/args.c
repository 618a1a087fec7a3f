/* Parsing. Unlike getopt_long(), it takes no abbreviations, which a later option could break. */
#include <string.h>

#include "base/text/suggest.h"
#include "ui/cli/cli.h"

int command_find(const char *name, const struct command **ret, struct error *err)
{
    AUTO_FREE char *word = xasprintf(" %s ", name);
    struct suggestion near = { .typed = name };
    const char *synonym_of = NULL;
    for (const struct command *command = commands; command->name; command++) {
        if (strcmp(command->name, name) == 0) {
            *ret = command;
            return 0;
        }
        suggestion_consider(&near, command->name);
        if (command->synonyms && strstr(command->synonyms, word))
            synonym_of = command->name;
    }
    if (synonym_of || suggestion_is_close(&near))
        return error_set(err, EINVAL, "unknown command '%.60s'; did you mean '%s'?", name,
                         synonym_of ?: near.best);
    if (name[0] == '-')
        return error_set(err, EINVAL,
                         "'%.60s' must come after a command, as in `tessel run -g 1 ...`; "
                         "see `tessel --help`",
                         name);
    return error_set(err, EINVAL,
                     "unknown command '%.60s'; to run a program, type `tessel run %.60s`, or see "
                     "`tessel --help`",
                     name, name);
}

size_t command_options(const struct command *command, const struct option *out[COMMAND_OPTIONS_MAX])
{
    size_t count = 0;
    for (const enum option_id *id = command->options; id && *id; id++) {
        if (*id < OPTION_COUNT)
            out[count++] = &options[*id];
        else
            count += submit_list_options((enum submit_group)(*id - OPTION_COUNT), out + count);
    }
    out[count++] = &options[OPT_JSON];
    out[count++] = &options[OPT_HELP];
    return count;
}

/* `name` is a long option's, or NULL for the short one `letter`. NULL on failure. */
static const struct option *find_option(const struct command *command, const char *name,
                                        char letter, struct error *err)
{
    const struct option *known[COMMAND_OPTIONS_MAX];
    struct suggestion near = { .typed = name ?: "" };
    for (size_t i = 0, count = command_options(command, known); i < count; i++) {
        if (name ? strcmp(known[i]->name, name) == 0 : known[i]->letter == letter)
            return known[i];
        suggestion_consider(&near, known[i]->name);
    }
    if (!name)
        error_format(err, EINVAL, "unknown option '-%c'; see `tessel %s --help`", letter,
                     command->name);
    else if (suggestion_is_close(&near))
        error_format(err, EINVAL, "unknown option '--%.60s'; did you mean '--%s'?", name,
                     near.best);
    else
        error_format(err, EINVAL, "unknown option '--%.60s'; see `tessel %s --help`", name,
                     command->name);
    return NULL;
}

static const struct given_option *last_given(const struct args *args, const struct option *option)
{
    for (size_t i = args->n_given; i-- > 0;)
        if (args->given[i].option == option)
            return &args->given[i];
    return NULL;
}

/* Its value is `attached`, or else the next word. */
static int add_option(struct args *args, const struct option *option, const char *attached,
                      char ***argv, struct error *err)
{
    if (!option->value && attached)
        return error_set(err, EINVAL, "--%s takes no value", option->name);
    if (option->value && !attached && (!**argv || strncmp(**argv, "--", 2) == 0))
        return error_set(err, EINVAL, "--%s needs a value: %s", option->name, option->help);
    const char *value = option->value && !attached ? *(*argv)++ : attached;
    const struct given_option *earlier =
        value && !option->repeats ? last_given(args, option) : NULL;
    if (earlier && strcmp(earlier->value, value) != 0)
        return error_set(err, EINVAL,
                         "--%s is given twice, as '%.60s' and as '%.60s'; give it once",
                         option->name, earlier->value, value);
    if (earlier)
        return 0;
    APPEND(args->given, args->n_given) = (struct given_option){ option, value };
    return 0;
}

static int parse_long(struct args *args, const char *word, char ***argv, struct error *err)
{
    const char *end = strchrnul(word, '=');
    AUTO_FREE char *name = xstrndup(word, (size_t)(end - word));
    const struct option *option = find_option(args->command, name, 0, err);
    return !option ? error_result(err) : add_option(args, option, *end ? end + 1 : NULL, argv, err);
}

static int parse_short(struct args *args, const char *letters, char ***argv, struct error *err)
{
    /* "-gpus" would otherwise be -g with the value "pus". */
    AUTO_FREE char *name = xstrndup(letters, strcspn(letters, "="));
    if (strlen(name) > 2 && find_option(args->command, name, 0, err))
        return error_set(err, EINVAL, "unknown option '-%s'; did you mean '--%s'?", name, name);

    for (; *letters; letters++) {
        const struct option *option = find_option(args->command, NULL, *letters, err);
        if (!option)
            return error_result(err);
        const char *rest = letters + 1 + (letters[1] == '=');
        if (option->value)
            return add_option(args, option, letters[1] ? rest : NULL, argv, err);
        add_option(args, option, NULL, argv, err);
    }
    return 0;
}

int args_parse(const struct command *command, char **argv, struct args *ret, struct error *err)
{
    *ret = (struct args){ .command = command };
    for (bool in_options = true; *argv;) {
        char *word = *argv++;
        int result = 0;
        if (!in_options || word[0] != '-' || !word[1]) {
            APPEND(ret->words, ret->n_words) = word;
            in_options &= !command->wraps_command;
        } else if (strcmp(word, "--") == 0) {
            in_options = false;
        } else {
            result = word[1] == '-' ? parse_long(ret, word + 2, &argv, err)
                                    : parse_short(ret, word + 1, &argv, err);
        }
        if (result < 0)
            return result;
    }
    return 0;
}

void args_free(struct args *args)
{
    free(args->given);
    free(args->words);
}

bool args_has(const struct args *args, enum option_id id)
{
    return last_given(args, &options[id]) != NULL;
}

const char *args_value(const struct args *args, enum option_id id)
{
    const struct given_option *given = last_given(args, &options[id]);
    return given ? given->value : NULL;
}

int args_action(const struct args *args, const char *const *actions, size_t more, struct error *err)
{
    const struct command *command = args->command;
    struct suggestion near = { .typed = args->n_words ? args->words[0] : "" };
    for (int i = 0; actions[i]; i++) {
        if (strcmp(actions[i], near.typed) == 0 && args->n_words <= 1 + more)
            return i;
        suggestion_consider(&near, actions[i]);
    }
    if (args->n_words && near.cost && suggestion_is_close(&near))
        return error_set(err, EINVAL, "unknown command '%s %.60s'; did you mean '%s %s'?",
                         command->name, near.typed, command->name, near.best);
    return error_set(err, EINVAL, "usage: tessel %s %s", command->name, command->usage);
}
