#include <ctype.h>
#include <string.h>

#include "cli/cli.h"

void help_overview(FILE *out)
{
    fputs("Examples:\n"
          "  tessel run -g 1 python train.py           wait for a GPU, then run as if typed\n"
          "  tessel submit -c 8 -m 32G -t 4h make -j8  queue it, and print the job's id\n"
          "  tessel status                             who holds which CPUs and cards\n"
          "  tessel why 42                             what job 42 waits for\n"
          "\n"
          "tessel schedules commands by CPUs, memory and GPUs.\n"
          "\n"
          "Commands:\n",
          out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-8s %s\n", command->name, command->summary);
    fputs("\n`tessel COMMAND --help` says more, and `tessel --version` gives the version.\n", out);
}

static void print_option(const struct option *option, FILE *out)
{
    char letter[] = { '-', option->letter, ',', '\0' };
    AUTO_FREE char *form = xasprintf("--%s %s", option->name, option->value ?: "");
    fprintf(out, "  %-3s %-20s %s\n", option->letter ? letter : "", form, option->help);
}

void help_command(const struct command *command, FILE *out)
{
    fputs("Examples:\n", out);
    for (const char *line = command->examples; *line; line = strchr(line, '\n') + 1)
        fprintf(out, "  %.*s\n", (int)strcspn(line, "\n"), line);
    fprintf(out, "\nUsage: tessel %s %s\n\n%c%s.\n%s", command->name, command->usage,
            toupper(command->summary[0]), command->summary + 1, command->details ?: "");
    if (strstr(command->usage, "ID..."))
        fputs("An ID is 42, a range like 12-111, or last. Filters narrow ids, or replace them.\n",
              out);

    fputs("\nOptions:\n", out);
    enum option_id ids[OPTION_COUNT];
    for (size_t i = 0, count = command_options(command, ids); i < count; i++)
        print_option(&options[ids[i]], out);
}
