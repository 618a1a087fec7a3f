/* outage.h - serving while the disk under the state folder takes no writes.
 *
 * The daemon then keeps its changes in memory and starts nothing. It can show jobs and stop them,
 * and so the job that filled the disk too. When the disk is back it starts again from what is
 * stored: ends are still in their attempts' records, and cancels in the names of empty files. */
#pragma once

#include "store/store.h"

struct daemon;
struct daemon_process;
struct event_base;

struct outage {
    bool active;
    bool over; /* it is worth starting again */
    struct error cause;
    bool trial_failed;
    int seconds;
    struct event *timer;
};

bool outage_disk_takes_writes(void);

void outage_begin(struct outage *outage, struct event_base *loop, const struct error *cause);
/* Does nothing if there is none. */
void outage_end(struct outage *outage);

/* Fails with the cause. If that has passed, the outage is over: the client gets no answer, and so
 * asks again. */
int outage_refuse(struct outage *outage, struct error *err);

/* Remembers that these jobs, in order of id, are cancelled. Returns whether it could. */
bool outage_note_cancels(const struct ids *ids);
/* After recovery: cancels them again. */
void outage_repeat_cancels(struct daemon *daemon);
/* Once that is committed. */
void outage_forget_cancels(void);

/* For when the database cannot even be read: refuses every request until the outage is over, or the
 * daemon is told to stop. */
void outage_sit_out(struct daemon_process *process);
