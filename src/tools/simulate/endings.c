#include "tools/simulate/endings.h"

#include <assert.h>
#include <stdbool.h>

static bool earlier(const struct ending *a, const struct ending *b)
{
    return a->time != b->time ? a->time < b->time : a->line < b->line;
}

void endings_add(struct endings *endings, struct ending ending)
{
    size_t at = endings->count++;
    if (at == endings->slots)
        APPEND(endings->items, endings->slots) = ending;
    for (; at && earlier(&ending, &endings->items[(at - 1) / 2]); at = (at - 1) / 2)
        endings->items[at] = endings->items[(at - 1) / 2];
    endings->items[at] = ending;
}

int64_t endings_next_time(const struct endings *endings)
{
    return endings->count ? endings->items[0].time : NEVER;
}

struct ending endings_take(struct endings *endings)
{
    assert(endings->count);
    struct ending *items = endings->items, first = items[0], last = items[--endings->count];
    size_t at = 0;
    for (size_t child = 1; child < endings->count; at = child, child = 2 * at + 1) {
        child += child + 1 < endings->count && earlier(&items[child + 1], &items[child]);
        if (!earlier(&items[child], &last))
            break;
        items[at] = items[child];
    }
    items[at] = last;
    return first;
}

void endings_free(struct endings *endings)
{
    free(endings->items);
    *endings = (struct endings){ 0 };
}
