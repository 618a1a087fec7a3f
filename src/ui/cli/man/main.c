/* write-man FOLDER: the build's tool that makes tessel.1 and tessel-COMMAND.1 of the table. */
#include <ctype.h>

#include "ui/cli/cli.h"

static const char closing_sections[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B TESSEL_HOME\nA folder for the configuration, state and logs of a separate daemon.\n"
    ".TP\n.B TESSEL_HOST\nThe machine to use, as with \\fB\\-H\\fR.\n"
    ".TP\n.B TESSEL_HOST_TIMEOUT\nHow long to wait for a machine that does not answer.\n"
    ".TP\n.B NO_COLOR\nIf not empty, nothing is coloured.\n"
    ".SH FILES\n"
    "The configuration, which is optional, is the first of these that applies:\n"
    ".TP\n.I $TESSEL_HOME/config.yaml\nIf that variable is set.\n"
    ".TP\n.I /etc/tessel/config.yaml\nWhere there is a system service.\n"
    ".TP\n.I $XDG_CONFIG_HOME/tessel/config.yaml\nFor a personal daemon.\n"
    ".SH EXIT STATUS\n"
    "0 for success, 1 for failure, 2 for bad usage, and 69 if a host cannot be reached.\n"
    "\\fBrun\\fR, \\fBshell\\fR, \\fBattach\\fR, \\fBexec\\fR and \\fBwait\\fR\n"
    "pass on the job's own status.\n"
    ".SH SEE ALSO\n"
    "The full manual is in \\fIshare/doc/tessel\\fR, beneath where tessel is installed.\n";

/* So that what is copied from the page can be typed. `Code` becomes bold. */
static void put_text(const char *text, FILE *out)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    bool in_code = false;
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", out);
        if (*at == '`')
            fputs((in_code = !in_code) ? "\\fB" : "\\fR", out);
        else if (isascii(*at) && escapes[(int)*at])
            fputs(escapes[(int)*at], out);
        else
            fputc(*at, out);
    }
}

static void put_sentence(const char *phrase, FILE *out)
{
    fputc(toupper(*phrase), out);
    put_text(phrase + 1, out);
    fputs(".\n", out);
}

/* `command` is NULL for tessel itself. */
static void put_opening(const char *command, const char *summary, const char *usage, FILE *out)
{
    AUTO_FREE char *title = xasprintf("tessel%s%s", command ? "-" : "", command ?: "");
    fputs(".TH ", out);
    for (const char *at = title; *at; at++)
        fputc(toupper(*at), out);
    fprintf(out, " 1 %s \"tessel " TESSEL_VERSION "\" \"tessel manual\"\n", MAN_DATE);
    fprintf(out, ".nh\n.ad l\n.SH NAME\n%s \\- ", title);
    put_text(summary, out);
    fprintf(out, "\n.SH SYNOPSIS\n.B tessel%s%s\n", command ? " " : "", command ?: "");
    put_text(usage, out);
    fputs("\n.SH DESCRIPTION\n", out);
}

static void put_examples(const char *lines, FILE *out)
{
    fputs(".SH EXAMPLES\n.nf\n", out);
    put_text(lines, out);
    fputs(".fi\n", out);
}

static void put_option(const struct option *option, const char *help, FILE *out)
{
    if (!help)
        return;
    fputs(".TP\n", out);
    if (option->letter)
        fprintf(out, "\\fB\\-%c\\fR, ", option->letter);
    fputs("\\fB\\-\\-", out);
    put_text(option->name, out);
    fputs("\\fR", out);
    if (option->value)
        fprintf(out, " \\fI%s\\fR", option->value);
    fputc('\n', out);
    put_text(help, out);
    fputc('\n', out);
}

static void put_command_page(const struct command *command, FILE *out)
{
    put_opening(command->name, command->summary, command->usage, out);
    put_sentence(command->summary, out);
    put_text(command->details ?: "", out);
    put_text(help_on_ids(command), out);
    fputs(".SH OPTIONS\n", out);
    const struct option *known[COMMAND_OPTIONS_MAX];
    for (size_t i = 0, count = command_options(command, known); i < count; i++)
        put_option(known[i], help_on_option(command, known[i]), out);
    put_examples(command->examples, out);
    fputs(".SH SEE ALSO\n.BR tessel (1)\n", out);
}

static void put_main_page(FILE *out)
{
    put_opening(NULL, HELP_PURPOSE, "COMMAND [OPTIONS] ...", out);
    fputs("tessel " HELP_PURPOSE ".\n"
          "The first command that needs a daemon starts one.\n"
          "With no command, it shows the machine.\n"
          ".SH COMMANDS\n",
          out);
    for (const struct command *command = commands; command->name; command++) {
        fprintf(out, ".TP\n.BR tessel\\-%s (1)\n", command->name);
        put_sentence(command->summary, out);
    }
    put_examples(help_first_examples, out);
    fputs(closing_sections, out);
}

static bool write_page(const char *folder, const struct command *command)
{
    AUTO_FREE char *path =
        xasprintf("%s/tessel%s%s.1", folder, command ? "-" : "", command ? command->name : "");
    FILE *out = fopen(path, "we");
    if (out && command)
        put_command_page(command, out);
    else if (out)
        put_main_page(out);
    if (out && fclose(out) == 0)
        return true;
    perror(path);
    return false;
}

int main(int argc, char **argv)
{
    bool written = argc == 2 && write_page(argv[1], NULL);
    for (const struct command *command = commands; written && command->name; command++)
        written = write_page(argv[1], command);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}
