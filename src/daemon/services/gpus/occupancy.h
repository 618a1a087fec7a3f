/* occupancy.h - whose the processes on a card are. */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/services/gpus/desktop.h"

enum {
    OCCUPANT_OUTSIDE = 0,
    OCCUPANT_NOBODY = -1, /* it has just exited, or may be a job's for all that can be seen */
    OCCUPANT_DESKTOP = -2,
    OCCUPANT_MPS = -3, /* the server, which is credited with its clients' work */
};

struct occupant {
    struct card_process on_card;
    int64_t job;     /* one that holds the card, or one of the above */
    bool is_server;  /* a display's */
    int64_t came_at; /* on the steady clock */
    struct effort effort;
    bool visible; /* to this daemon; if so: */
    char name[16];
    int64_t uid;
    bool strays; /* it is a job's, but not one that holds this card */
};

struct occupancy {
    struct occupant *items;
    size_t count;
    bool complete; /* the processes are known, and each one's job */
};

/* Brings it up to date with a reading, which may be NULL. `holders` are the card's jobs, sorted. */
void occupancy_update(struct occupancy *occupancy, struct daemon *daemon,
                      const struct reading *reading, const struct ids *holders);

/* Time alone can move a process between the desktop and the outsiders. Returns whether it still
 * may. */
bool occupancy_review(struct occupancy *occupancy);

/* What a job's processes have of the card, or the desktop's; -1 if unknown. */
int64_t occupancy_mem(const struct occupancy *occupancy, int64_t job);
int64_t occupancy_percent(const struct occupancy *occupancy, int64_t job);

/* The same for a job that has the whole card, given the card's own figure. */
int64_t occupancy_whole_percent(const struct occupancy *occupancy, int64_t job, int64_t of_card);

/* The driver may still list a job's process that was gone before the daemon first looked, so one
 * that cannot be seen counts only after a few seconds. */
bool occupant_is_surely_outside(const struct occupant *occupant);

/* Appends "python (pid 812, user ann)". */
void occupant_describe(const struct occupant *occupant, struct daemon *daemon, struct strbuf *out);
json_t *occupant_to_json(const struct occupant *occupant, struct daemon *daemon);

/* Those for the first few outsiders; nothing if there are none. */
void occupancy_describe_outsiders(const struct occupancy *occupancy, struct daemon *daemon,
                                  struct strbuf *out);
json_t *occupancy_outsiders_json(const struct occupancy *occupancy, struct daemon *daemon);

void occupancy_free(struct occupancy *occupancy);
