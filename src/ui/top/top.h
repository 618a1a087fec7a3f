/* top.h - all that `tessel top` knows: keys.c changes it, and draw.c shows it. */
#pragma once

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

void top_take_key(struct top *top, int key);
void top_draw(struct top *top);
