/* Finding a command, and what it was given. */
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
    out[count++] = &options[OPT_HOST];
    out[count++] = &options[OPT_JSON];
    out[count++] = &options[OPT_HELP];
    return count;
}

static const struct given_option *last_given(const struct args *args, const struct option *option)
{
    for (size_t i = args->n_given; i-- > 0;)
        if (args->given[i].option == option)
            return &args->given[i];
    return NULL;
}

int args_parse(const struct command *command, char **argv, struct args *ret, struct error *err)
{
    const struct option *known[COMMAND_OPTIONS_MAX];
    /* `slurm path` runs no command, so options may follow it. */
    bool is_path = command->run == cmd_slurm && *argv && strcmp(*argv, "path") == 0;
    struct syntax syntax = { known, command_options(command, known), command->name,
                             command->wraps_command && !is_path };
    struct parsed_words parsed = { 0 };
    int result = syntax_parse(&syntax, argv, &parsed, err);
    *ret = (struct args){ command, parsed.given, parsed.n_given, parsed.words, parsed.n_words };
    return result;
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

bool args_is_dependency(const struct given_option *given)
{
    return strcmp(given->option->name, "after") == 0 ||
           strcmp(given->option->name, "after-any") == 0;
}

size_t args_count_host_words(char *const *words)
{
    if (!*words)
        return 0;
    if (strcmp(*words, "-H") == 0 || strcmp(*words, "--host") == 0)
        return words[1] ? 2 : 1;
    return strncmp(*words, "-H", 2) == 0 || strncmp(*words, "--host=", strlen("--host=")) == 0;
}

void args_put_name_first(char **words, size_t host_words)
{
    char *name = words[host_words];
    memmove(words + 1, words, host_words * sizeof *words);
    *words = name;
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
