#include "tools/simulate/progress.h"

#include "base/clock.h"
#include "ui/term/term.h"

enum { FIRST_DRAW_MS = 500, REDRAW_MS = 100 };

struct progress progress_start(size_t total, const char *unit)
{
    return (struct progress){ unit, total, .due_ms = clock_steady_ms() + FIRST_DRAW_MS };
}

void progress_update(struct progress *progress, size_t done)
{
    int64_t now = clock_steady_ms();
    if (now < progress->due_ms)
        return;
    AUTO_FREE char *text = xasprintf("%zu of %zu %s", done, progress->total, progress->unit);
    term_progress((double)done / (double)progress->total, text);
    progress->due_ms = now + REDRAW_MS;
    progress->drawn = true;
}

void progress_end(struct progress *progress)
{
    if (progress->drawn)
        term_progress_clear();
}
