/* Draws the whole screen: the title, the footer, and between them the machine or a page of text. */
#include <inttypes.h>
#include <string.h>

#include "base/json/json.h"
#include "ui/term/job_words.h"
#include "ui/top/scene.h"
#include "ui/top/screen.h"
#include "ui/top/top.h"

/* A page is a list of lines, which are not yet escaped. */
static void page_of_help(struct strv *out)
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

static void page_of_job(const json_t *scene, int64_t id, struct strv *out)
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

/* Draws the lines wrapped, from wrapped line `*first` on, which it brings within bounds. Returns
 * whether the last one shows. */
static bool page_draw(const struct strv *lines, int *first, int row, int rows)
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

static void draw_counted(const json_t *scene, struct pen *pen)
{
    JSON_FOREACH_MEMBER(name, amount, json_object_get(scene, "resources"))
        pen_write(pen, A_DIM, "   %s: %" PRId64 " free of %" PRId64, name,
                  MAX(json_get_int(amount, "total") - json_get_int(amount, "allocated") -
                          json_get_int(amount, "outside"),
                      0),
                  json_get_int(amount, "total"));
}

static void draw_title(const struct top *top)
{
    const json_t *scene = top->feed.scene;
    struct pen pen = pen_on_row(0);
    if (feed_error(&top->feed)) {
        pen_write(&pen, screen_warning() | A_REVERSE, "%s", feed_error(&top->feed));
        pen_fill(&pen, screen_warning() | A_REVERSE);
    } else if (top->view == VIEW_LOG || top->view == VIEW_JOB) {
        const char *what = top->view == VIEW_JOB ? "About"
                           : top->tail.reader    ? "Following"
                                                 : "The log of";
        pen_write(&pen, A_BOLD, "%s job %" PRId64 "  %s", what, top->subject,
                  json_show(scene_find(scene, top->subject), "name").text);
    } else if (scene) {
        struct pen label = { .end = COLS / 3 };
        pen_write(&label, A_BOLD, "%s", json_show(scene, "host").text);
        pen_take(&pen, label.column);
        pen_write(&pen, A_NORMAL, "  %" PRId64 " running, %" PRId64 " waiting",
                  scene_count_running(scene), scene_count_waiting(scene));
        draw_counted(scene, &pen);
    }
}

/* Pairs of a key and what it does. As many as fit. */
static void draw_keys(const char *const *keys, struct pen pen)
{
    for (; *keys && pen.column + text_width(keys[0]) + (int)strlen(keys[1]) < pen.end; keys += 2) {
        pen_write(&pen, A_BOLD, "%s", keys[0]);
        pen_write(&pen, A_DIM, " %s", keys[1]);
        pen_take(&pen, 3);
    }
}

static void draw_footer(const struct top *top)
{
    const char *arrows = text_glyph("↑↓", "j/k");
    const char *const of_machine[] = { "q",   "quit", "?",   "help", arrows,   "select", "Enter",
                                       "why", "l",    "log", "c",    "cancel", NULL };
    const char *const of_page[] = { "q", "back", arrows, "scroll", NULL };
    struct pen pen = pen_on_row(LINES - 1), under = pen;
    pen_fill(&under, A_NORMAL); /* on a tiny screen the map reaches here */
    if (top->view == VIEW_CONFIRM) {
        pen_write(&pen, screen_warning() | A_BOLD, "Cancel job %" PRId64 "? y/n", top->subject);
        pen_write(&pen, A_NORMAL, "  %s",
                  json_show(scene_find(top->feed.scene, top->subject), "name").text);
    } else if (top->feed.message) {
        pen_write(&pen, screen_warning(), "%s", top->feed.message);
    } else {
        draw_keys(top->view == VIEW_MACHINE ? of_machine : of_page, pen);
    }
}

/* Returns how many rows it took. */
static int draw_idle_hint(int row, int rows)
{
    static const char *const lines[] = {
        "Nothing runs or waits. In another terminal, try:",
        "  tessel submit sleep 60",
        "  tessel run -c 2 -m 1G make -j2",
        "",
    };
    int count = MAX(MIN((int)COUNT_OF(lines), rows), 0);
    for (int i = 0; i < count; i++) {
        struct pen pen = pen_on_row(row + i);
        pen_write(&pen, i ? A_BOLD : A_NORMAL, "%s", lines[i]);
    }
    return count;
}

static void draw_machine(struct top *top, int row, int end)
{
    enum { MAP_PERCENT = 45, MAP_LEAST_ROWS = 3, IDLE_HINT_ROWS = 4 };
    const json_t *scene = top->feed.scene;
    int wanted = lists_rows_wanted(scene), rows = end - row - 1;
    int fair = MAX(rows * MAP_PERCENT / 100, MAP_LEAST_ROWS) + map_note_rows(scene);
    row += map_draw(scene, &top->projects, row, MAX(fair, rows - (wanted ?: IDLE_HINT_ROWS)));
    row++;
    if (!wanted)
        row += draw_idle_hint(row, end - row);
    lists_draw(&top->lists, scene, &top->projects, row, end - row);
}

static void draw_page(struct top *top, int row, int end)
{
    AUTO_STRV struct strv lines = { 0 };
    if (top->view == VIEW_LOG)
        tail_lines(&top->tail, &lines);
    else if (top->view == VIEW_JOB)
        page_of_job(top->feed.scene, top->subject, &lines);
    else
        page_of_help(&lines);
    if (top->view == VIEW_LOG && top->at_end)
        top->first_line = FARTHEST;
    top->at_end = page_draw(&lines, &top->first_line, row, end - row);
}

void top_draw(struct top *top)
{
    erase();
    draw_title(top);
    if (top->view != VIEW_MACHINE && top->view != VIEW_CONFIRM)
        draw_page(top, 2, LINES - 1);
    else if (top->feed.scene)
        draw_machine(top, 1, LINES - 1);
    draw_footer(top);
    refresh();
}
