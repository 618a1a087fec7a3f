/* top.h - the state of `tessel top`: main.c changes it as keys are pressed, and draw.c shows it. */
#pragma once

#include "api/client.h"
#include "ui/top/bar.h"
#include "ui/top/scene.h"

/* feed.c: keeps fetching the daemon's scene. It never waits for an answer, so keys work while the
 * daemon hangs, and it starts a daemon only when opened. */

struct feed {
    struct client *client; /* NULL while there is no daemon */
    json_t *scene;         /* NULL before the first */
    int64_t asked_at;      /* steady clock; 0 unless a scene is on its way */
    int64_t due_at, took_ms;
    char *refusal; /* why there is no newer scene */
    char *message; /* a message for the footer, such as the result of a cancel */
};

int feed_open(struct feed *feed, struct error *err);
void feed_close(struct feed *feed);

/* For poll(): what to wait for, which may be -1, and for how long. */
int feed_socket(const struct feed *feed);
int feed_timeout_ms(const struct feed *feed);
/* Takes in what has arrived, and asks for what is due. */
void feed_advance(struct feed *feed, int queue_length);
void feed_refresh(struct feed *feed);

/* Why the scene may be out of date, or NULL. */
const char *feed_error(const struct feed *feed);
/* Takes `message`, which may be NULL. */
void feed_set_message(struct feed *feed, char *message);

/* Needs a daemon. */
void feed_cancel(struct feed *feed, int64_t id);

/* tail.c: the end of a job's log, as `tessel logs -f` gives it. */

struct tail {
    pid_t reader; /* 0 once the log has ended */
    int fd;       /* for poll(); then -1 */
    struct strv lines;
    struct strbuf unfinished;
    bool returned; /* a carriage return came last, so more text replaces `unfinished` */
};

#define TAIL_CLOSED ((struct tail){ .fd = -1 })

int tail_open(struct tail *tail, int64_t id, struct error *err);
/* Never waits. */
void tail_read(struct tail *tail);
/* Appends its lines, which are not escaped. */
void tail_lines(const struct tail *tail, struct strv *out);
void tail_close(struct tail *tail);

/* lists.c: the running, waiting and ended jobs, of which one is selected. */

/* Starts as { 0 }. */
struct lists {
    int64_t selected; /* a job's id, or 0 */
    int place;        /* its position through all sections, for when it leaves the scene */
    int first[SECTION_COUNT];
};

/* Moves the selection down by `steps`, or up. With 0, finds it again in a new scene. */
void lists_move(struct lists *lists, const json_t *scene, int steps);

/* How many rows would show every job that runs or waits. */
int lists_rows_wanted(const json_t *scene);
void lists_draw(struct lists *lists, const json_t *scene, struct projects *projects, int row,
                int rows);

/* The whole screen. */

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
