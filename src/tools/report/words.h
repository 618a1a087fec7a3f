/* words.h - the words of a search, and whether a job has them all.
 *
 * A word is a part of a job's name, user, project or tag, in any letter case; or its id or state.
 * After `name:` it is only looked for there. After `user:`, `project:` or `tag:` it must be the
 * whole of that, and after `id:` or `state:` one of a list with commas. Double quotes keep spaces.
 */
#pragma once

#include "store/summaries.h"

enum { SEARCH_WORDS_MAX = 16, SEARCH_MAX_BYTES = 1000 };

struct words;

int words_parse(const char *text, struct words **ret, struct error *err);
/* Takes NULL. */
void words_free(struct words *words);

bool words_match(struct words *words, const struct job_summary *job);
/* Whether one of them is this id. */
bool words_name_id(const struct words *words, int64_t id);
