#include <ctype.h>
#include <string.h>

#include "ui/cli/cli.h"

const char help_first_examples[] =
    "tessel run -g 1 python train.py           wait for a GPU, then run as if typed\n"
    "tessel submit -c 8 -m 32G -t 4h make -j8  queue it, and print the job's id\n"
    "tessel status                             who holds which CPUs and cards\n"
    "tessel why 42                             what job 42 waits for\n";

#define ON_IDS                                                                                     \
    "An ID is 42, a range like 12-111, last, the whole array 42_, or its task 42_3.\n"             \
    "gpu2:42 is job 42 on the machine gpu2. Filters such as --state narrow the ids.\n"

const char *help_on_ids(const struct command *command)
{
    if (strstr(command->usage, "[ID...]"))
        return ON_IDS "Without ids, filters choose among everybody's jobs.\n";
    if (strstr(command->usage, "ID..."))
        return ON_IDS "Without ids, filters choose among your own jobs, or those of --user.\n";
    return "";
}

const char *help_on_option(const struct command *command, const struct option *option)
{
    for (const struct own_help *own = command->own_help; own && own->option; own++)
        if (strcmp(own->option, option->name) == 0)
            return own->text;
    return option->help;
}

static void print_examples(const char *lines, FILE *out)
{
    fputs("Examples:\n", out);
    for (const char *line = lines; *line; line = strchr(line, '\n') + 1)
        fprintf(out, "  %.*s\n", (int)strcspn(line, "\n"), line);
}

void help_overview(FILE *out)
{
    print_examples(help_first_examples, out);
    fputs("\ntessel " HELP_PURPOSE ".\n\nCommands:\n", out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-10s %s\n", command->name, command->summary);
    fputs("\n`tessel -H HOST COMMAND` does it on another machine, through ssh.\n"
          "`tessel COMMAND --help` says more, and `tessel --version` gives the version.\n",
          out);
}

static void print_option(const struct option *option, const char *help, FILE *out)
{
    if (!help)
        return;
    char letter[] = { '-', option->letter, ',', '\0' };
    AUTO_FREE char *form = xasprintf("--%s %s", option->name, option->value ?: "");
    fprintf(out, "  %-3s %-20s %s\n", option->letter ? letter : "", form, help);
}

void help_command(const struct command *command, FILE *out)
{
    print_examples(command->examples, out);
    fprintf(out, "\nUsage: tessel %s %s\n\n%c%s.\n%s", command->name, command->usage,
            toupper(command->summary[0]), command->summary + 1, command->details ?: "");
    fputs(help_on_ids(command), out);

    fputs("\nOptions:\n", out);
    const struct option *known[COMMAND_OPTIONS_MAX];
    for (size_t i = 0, count = command_options(command, known); i < count; i++)
        print_option(known[i], help_on_option(command, known[i]), out);
}
