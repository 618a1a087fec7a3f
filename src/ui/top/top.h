/* top.h - the state of `tessel top`: main.c changes it as keys are pressed, and draw.c shows it. */
#pragma once

#include "ui/top/bar.h"
#include "ui/top/feed.h"
#include "ui/top/lists.h"
#include "ui/top/tail.h"

enum view { VIEW_MACHINE, VIEW_CONFIRM, VIEW_JOB, VIEW_LOG, VIEW_HELP };

/* More lines than any list or page has. */
enum { FARTHEST = 1 << 24 };

struct top {
    struct feed feed;
    struct projects projects;
    struct lists lists;
    struct tail tail;
    enum view view;
    int64_t subject; /* the job that the view was opened for, whatever is selected since */
    int first_line;  /* of a page */
    bool at_end;     /* of a page; a log then stays there as it grows */
    bool quit;
};

void top_draw(struct top *top);

/* map.c: how many of the machine's rows go to the daemon's notes. */
int map_note_rows(const json_t *scene);

/* Draws the machine. Returns how many rows it took, from `row` on. The fewer it may have, the less
 * detail it shows. */
int map_draw(const json_t *scene, struct projects *projects, int row, int rows);
