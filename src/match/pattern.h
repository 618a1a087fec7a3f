/* pattern.h - PCRE2 searches that share a bound on their effort.
 *
 * The bound counts steps, not time, so a search ends the same way on every machine. */
#pragma once

#include "base/text/strbuf.h"
#include "match/value.h"

/* For all the searches of one expression on one card: a few milliseconds. */
enum { PATTERN_STEPS_PER_CARD = 200000 };

/* Whether `pattern` occurs in `subject`; an error if it is broken or *steps_left runs out.
 * `options` holds letters out of "imsx" in either case; others are ignored. */
struct value pattern_search(struct slice pattern, struct slice subject, struct slice options,
                            int64_t *steps_left);

/* Appends the meaning of a fault's pattern_code. */
void pattern_explain(int code, struct strbuf *out);
