/* complete.h - what may be typed next, worked out from the command table.
 *
 * Each shell's script only hands over the words and shows the answer, whose first line is one of:
 *
 *   words        candidates follow, a line each, with a description after a tab if there is one
 *   files        the shell should offer file names
 *   command N    another command begins at word N, counted from 0
 */
#pragma once

#include "base/strv.h"
#include "cli/cli.h"

/* complete.c */

/* `words` follow "tessel"; the last is the one being typed, and may be empty. */
void complete(char *const *words, size_t count);

/* complete_values.c */

struct unfinished_word {
    const char *text;
    size_t kept; /* how much of it comes before the value, as `--state=done,` does */
};

/* Prints the candidate if it continues the word. `description` may be NULL. */
void offer(struct unfinished_word word, const char *value, const char *description);
/* `kind` is what help calls the value, such as STATE. `suits` is as in struct command. */
void offer_values(struct unfinished_word word, const char *kind, const char *suits);
void offer_option_values(struct unfinished_word word, enum option_id id);

/* Appends what lies between the separators. */
void split_words(const char *text, const char *separators, struct strv *out);
