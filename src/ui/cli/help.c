#include <ctype.h>
#include <string.h>

#include "ui/cli/cli.h"

const char help_first_examples[] =
    "tessel run -g 1 python train.py           wait for a GPU, then run as if typed\n"
    "tessel submit -c 8 -m 32G -t 4h make -j8  queue it, and print the job's id\n"
    "tessel status                             who holds which CPUs and cards\n"
    "tessel why 42                             what job 42 waits for\n";

const char *help_on_ids(const struct command *command)
{
    return strstr(command->usage, "ID...")
               ? "An ID is 42, a range like 12-111, last, the whole array 42_, or its task 42_3.\n"
                 "gpu2:42 is on the machine gpu2. Filters narrow ids, or replace them.\n"
               : "";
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

static void print_option(const struct option *option, FILE *out)
{
    char letter[] = { '-', option->letter, ',', '\0' };
    AUTO_FREE char *form = xasprintf("--%s %s", option->name, option->value ?: "");
    fprintf(out, "  %-3s %-20s %s\n", option->letter ? letter : "", form, option->help);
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
        print_option(known[i], out);
}
