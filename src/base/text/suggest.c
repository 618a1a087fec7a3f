#include "base/text/suggest.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

/* An edit costs 2, so that a shortened or lengthened word (3) ranks between one edit and two. */
enum { WORD_MAX = 48, EDIT_COST = 2, PREFIX_COST = 3 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
    size_t typed_length = strnlen(suggestion->typed, WORD_MAX);
    size_t length = strnlen(candidate, WORD_MAX);
    size_t cost = EDIT_COST * edit_distance(suggestion->typed, typed_length, candidate, length);
    size_t shared = MIN(typed_length, length);
    if (shared >= 3 && strncasecmp(suggestion->typed, candidate, shared) == 0)
        cost = MIN(cost, PREFIX_COST);
    if (!suggestion->best || cost < suggestion->cost) {
        suggestion->best = candidate;
        suggestion->cost = cost;
    }
}

bool suggestion_is_close(const struct suggestion *suggestion)
{
    size_t length = strlen(suggestion->typed);
    size_t allowed = length <= 4 ? PREFIX_COST : length <= 8 ? 2 * EDIT_COST : 3 * EDIT_COST;
    return suggestion->best && suggestion->cost <= allowed;
}
