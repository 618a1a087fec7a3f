#include "sched/connect.h"

#include <string.h>

static void move_forward(size_t *positions, size_t from, size_t to)
{
    size_t moved = positions[from];
    memmove(positions + to + 1, positions + to, (from - to) * sizeof *positions);
    positions[to] = moved;
}

/* From the first card, adds whichever is nearest to all so far. Returns the sum over every pair. */
static int64_t grow(const struct card *cards, size_t *positions, size_t count, size_t wanted)
{
    int64_t total = 0;
    for (size_t taken = 1; taken < wanted; taken++) {
        size_t nearest = taken;
        int64_t least = INT64_MAX;
        for (size_t i = taken; i < count; i++) {
            int64_t sum = 0;
            for (size_t j = 0; j < taken; j++)
                sum += card_distance(&cards[positions[j]], &cards[positions[i]]);
            nearest = sum < least ? i : nearest;
            least = MIN(least, sum);
        }
        move_forward(positions, nearest, taken);
        total += least;
    }
    return total;
}

/* Growing from each card in turn is exact for pairs, and finds the boards, switches and sockets
 * that real machines are made of, at a cost that stays small for any number of cards. */
void connect_cards(const struct card *cards, size_t *positions, size_t count, size_t wanted)
{
    if (wanted < 2 || wanted >= count || !cards[positions[0]].n_distances)
        return;
    size_t size = count * sizeof *positions;
    AUTO_FREE size_t *original = xmemdup(positions, size);
    AUTO_FREE size_t *trial = xmalloc(size);
    int64_t least = INT64_MAX;
    for (size_t seed = 0; seed < count; seed++) {
        memcpy(trial, original, size);
        move_forward(trial, seed, 0);
        int64_t total = grow(cards, trial, count, wanted);
        if (total < least)
            memcpy(positions, trial, size);
        least = MIN(least, total);
    }
}
