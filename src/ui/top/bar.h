/* bar.h - bars that show which project holds how much, and how much of that it uses. */
#pragma once

#include "base/json/json.h"
#include "ui/top/screen.h"

/* Every project seen so far, so that each keeps its colour and its letter. Starts as { 0 }. */
struct projects {
    struct strv names;
    struct strbuf letters;
};

/* The number of a job's project, which is added if it is new. */
size_t projects_number(struct projects *projects, const json_t *job);
void projects_free(struct projects *projects);

struct slice {
    double held, used;
};

/* Starts with no slices. What is held beyond them is drawn in no project's colour. */
struct bar {
    double total, held;
    double withdrawn;     /* neither held nor free */
    struct slice *slices; /* by project */
    size_t n_slices;
};

/* `used` may be negative, for unknown. */
void bar_add(struct bar *bar, size_t project, double held, double used);
double bar_used(const struct bar *bar);
/* Fills the pen's room. */
void bar_draw(const struct bar *bar, const struct projects *projects, struct pen pen);
void bar_free(struct bar *bar);

/* What the marks mean, and the projects that have a slice of this bar. */
void bar_draw_legend(const struct bar *bar, const struct projects *projects, struct pen pen);
