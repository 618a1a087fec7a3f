#include "ui/top/pages.h"

#include <inttypes.h>

#include "ui/term/job_words.h"
#include "ui/top/cells.h"
#include "ui/top/scene.h"
#include "ui/top/screen.h"
#include "ui/top/text.h"

void page_of_help(struct strv *out)
{
    static const char *const lines[] = {
        "Up, Down, k, j   select a job, or scroll",
        "PgUp, PgDn       half a screen at a time",
        "Home, End, g, G  the first, the last",
        "Enter, w         why it waits, or how it is doing",
        "l                follow its log",
        "c                cancel it, after asking",
        "r, Ctrl-L        refresh now",
        "?, h             this help",
        "q, Esc           back; q also quits",
        "",
        ("Bars show what each project holds, and within that what it uses. Without colour each "
         "project has a letter, which is a capital where in use. A card with a ! is drained, "
         "failed or used outside tessel."),
        "",
        ("CPUS and MEMORY are what a job uses now / what it holds. Waiting jobs are in the order "
         "of their turns, and MORE counts those like it behind each."),
        NULL,
    };
    strv_add_all(out, lines);
}

static void add_facts(const json_t *scene, const json_t *job, struct strv *out)
{
    static const struct fact {
        const char *label;
        enum cell cell;
        bool unfinished, started; /* only for such jobs */
    } facts[] = {
        { "name", CELL_NAME, false, false },       { "user", CELL_USER, false, false },
        { "project", CELL_PROJECT, false, false }, { "needs", CELL_NEEDS, false, false },
        { "so far", CELL_AGE, true, false },       { "starts", CELL_START, true, false },
        { "like it", CELL_MORE, true, false },     { "CPUs used", CELL_CPUS, true, true },
        { "memory used", CELL_MEM, true, true },   { "cards", CELL_CARDS, false, true },
    };
    enum job_state state = job_state_of(job);
    for (const struct fact *fact = facts; fact != facts + COUNT_OF(facts); fact++) {
        AUTO_FREE char *text = cell_text(fact->cell, scene, job);
        if (*text && !(fact->unfinished && job_state_is_final(state)) &&
            !(fact->started && job_state_is_waiting(state)))
            strv_add_owned(out, xasprintf("%-12s %s", fact->label, text));
    }
}

void page_of_job(const json_t *scene, int64_t id, struct strv *out)
{
    const json_t *job = scene_find(scene, id);
    if (job) {
        AUTO_FREE char *story = job_story(job);
        strv_add_owned(out, xasprintf("Job %" PRId64 " %s", id, story));
        strv_add(out, "");
        add_facts(scene, job, out);
    } else {
        strv_add_owned(out, xasprintf("Job %" PRId64 " is no longer among those listed.", id));
    }
    strv_add(out, "");
    strv_add_owned(out, xasprintf("`tessel show %" PRId64 "` says more.", id));
}

bool page_draw(const struct strv *lines, int *first, int row, int rows)
{
    AUTO_STRV struct strv wrapped = { 0 };
    for (size_t i = 0; i < lines->count; i++) {
        AUTO_FREE char *printable = text_printable(lines->items[i]);
        text_wrap(printable, COLS, &wrapped);
    }
    int count = (int)wrapped.count;
    *first = MAX(MIN(*first, count - rows), 0);
    for (size_t i = (size_t)*first, end = (size_t)MAX(*first + rows, 0);
         i < MIN(wrapped.count, end); i++) {
        struct pen pen = pen_on_row(row++);
        pen_write(&pen, A_NORMAL, "%s", wrapped.items[i]);
    }
    return *first + rows >= count;
}
