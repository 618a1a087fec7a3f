/* values.h - the candidates for a value that is being typed: jobs, states, projects, and so on. */
#pragma once

#include "base/text/strv.h"
#include "ui/cli/cli.h"

struct unfinished_word {
    const char *text;
    size_t kept; /* how much of it comes before the value, as `--state=done,` does */
};

/* Prints the candidate if it continues the word. `description` may be NULL. */
void offer(struct unfinished_word word, const char *value, const char *description);
/* `kind` is what help calls the value, such as STATE. `suits` is as in struct command. */
void offer_values(struct unfinished_word word, const char *kind, const char *suits);
void offer_option_values(struct unfinished_word word, const struct option *option);

/* Appends what lies between the separators. */
void split_words(const char *text, const char *separators, struct strv *out);
