#include "ui/top/bar.h"

#include <ctype.h>
#include <string.h>

#define ALPHABET "abcdefghijklmnopqrstuvwxyz"
#define MARK_USED text_glyph("█", "#")
#define MARK_HELD text_glyph("▒", "=")
#define MARK_WITHDRAWN text_glyph("×", "-")
#define MARK_FREE text_glyph("·", ".")

/* The earliest letter of its name that no other has. */
static char choose_letter(const char *name, const char *taken)
{
    AUTO_FREE char *choices = xasprintf("%s" ALPHABET, name);
    for (const char *at = choices; *at; at++) {
        char letter = (char)tolower((unsigned char)*at);
        if (strchr(ALPHABET, letter) && !strchr(taken, letter))
            return letter;
    }
    return 'x';
}

size_t projects_number(struct projects *projects, const json_t *job)
{
    const char *name = json_get_string(job, "project") ?: "";
    for (size_t i = 0; i < projects->names.count; i++)
        if (strcmp(projects->names.items[i], name) == 0)
            return i;
    char letter = choose_letter(name, strbuf_text(&projects->letters));
    strbuf_add(&projects->letters, &letter, 1);
    strv_add(&projects->names, name);
    return projects->names.count - 1;
}

void projects_free(struct projects *projects)
{
    strv_free(&projects->names);
    strbuf_free(&projects->letters);
}

void bar_add(struct bar *bar, size_t project, double held, double used)
{
    while (bar->n_slices <= project)
        APPEND(bar->slices, bar->n_slices) = (struct slice){ 0 };
    bar->slices[project].held += held;
    bar->slices[project].used += MAX(used, 0);
}

double bar_used(const struct bar *bar)
{
    double used = 0;
    for (size_t i = 0; i < bar->n_slices; i++)
        used += bar->slices[i].used;
    return used;
}

void bar_free(struct bar *bar)
{
    free(bar->slices);
}

/* Where there are too few colours, letters tell projects apart. */
static bool needs_letters(const struct projects *projects)
{
    return projects->names.count > MAX(screen_colours(), 1U);
}

static void mark_until(struct pen *pen, int column, attr_t style, const char *mark)
{
    while (pen->column < MIN(column, pen->end))
        pen_write(pen, style, "%s", mark);
}

static void draw_slice(struct slice slice, const struct projects *projects, size_t project,
                       struct pen pen)
{
    char letter = projects->letters.data[project];
    char held[] = { letter, '\0' }, used[] = { (char)toupper(letter), '\0' };
    bool lettered = needs_letters(projects);
    int busy = (int)(MIN(slice.used / slice.held, 1) * (pen.end - pen.column) + 0.5);
    mark_until(&pen, pen.column + busy, screen_colour(project), lettered ? used : MARK_USED);
    mark_until(&pen, pen.end, screen_colour(project), lettered ? held : MARK_HELD);
}

static int cells_for(const struct bar *bar, double amount, int width)
{
    return amount > 0 && bar->total > 0 ? MAX((int)(amount / bar->total * width + 0.5), 1) : 0;
}

void bar_draw(const struct bar *bar, const struct projects *projects, struct pen pen)
{
    /* However little is held or free, it shows. */
    int start = pen.column, width = pen.end - start;
    double taken = bar->held + bar->withdrawn;
    int last = pen.end - (taken < bar->total);
    struct pen held = pen_take(&pen, MIN(cells_for(bar, bar->held, width), last - start));
    double sum = 0;
    for (size_t i = 0; i < bar->n_slices; i++) {
        if (bar->slices[i].held <= 0)
            continue;
        sum += bar->slices[i].held;
        int cells = start + cells_for(bar, sum, width) - held.column;
        draw_slice(bar->slices[i], projects, i, pen_take(&held, MAX(cells, 1)));
    }
    mark_until(&held, held.end, A_NORMAL, MARK_HELD);
    mark_until(&pen, MIN(start + cells_for(bar, taken, width), last), screen_warning(),
               MARK_WITHDRAWN);
    mark_until(&pen, pen.end, A_DIM, MARK_FREE);
}

void bar_draw_legend(const struct bar *bar, const struct projects *projects, struct pen pen)
{
    bool lettered = needs_letters(projects);
    for (size_t i = 0; projects->names.count > 1 && i < bar->n_slices; i++) {
        char letter[] = { projects->letters.data[i], '\0' };
        if (bar->slices[i].held > 0)
            pen_write(&pen, screen_colour(i), "%s %s  ", lettered ? letter : text_glyph("■", "#"),
                      projects->names.items[i]);
    }
    pen_write(&pen, A_DIM, "%s%s in use  %s held  %s free", pen.column ? " " : "",
              lettered ? "A" : MARK_USED, lettered ? "a" : MARK_HELD, MARK_FREE);
}
