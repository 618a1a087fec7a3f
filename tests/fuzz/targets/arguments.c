/* A command line, with a word on each line. */
#include "fuzz.h"
#include "ui/cli/submission.h"

static void try_submission(const struct args *args)
{
    AUTO(spec_free) struct spec spec = { 0 };
    struct error err;
    /* These would read whichever file the input names; the target `files` has their lists. */
    for (size_t i = 0; i < args->n_given; i++)
        if (args->given[i].option == submit_find_option("each") ||
            args->given[i].option == submit_find_option("commands"))
            return;
    if (submission_read(args, &spec, &err) == 0)
        fuzz_check_json(spec_to_json(&spec));
}

static void try_selector(const struct args *args)
{
    AUTO(selector_free) struct selector selector = { 0 };
    struct error err;
    for (size_t i = 0; i < args->n_words; i++)
        selector_add_ids(&selector, args->words[i], &err);
    selector_add_states(&selector, args_value(args, OPT_WITH_STATE) ?: "done", &err);
    selector_merge_ranges(&selector);
    fuzz_check_json(selector_to_json(&selector));
}

void fuzz(const char *input, size_t size)
{
    AUTO_FREE char *copy = xstrndup(input, size);
    AUTO_STRV struct strv words = { 0 };
    AUTO(args_free) struct args args = { 0 };
    const struct command *command;
    struct error err;
    char *rest = copy;
    do
        strv_add(&words, strsep(&rest, "\n"));
    while (rest);
    if (command_find(words.items[0], &command, &err) < 0 ||
        args_parse(command, words.items + 1, &args, &err) < 0)
        return;
    if (command->run == cmd_submit || command->run == cmd_run)
        try_submission(&args);
    else
        try_selector(&args);
}
