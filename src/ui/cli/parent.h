/* parent.h - be a command's parent without being noticed.
 *
 * Signals sent to this process reach the child; when the child stops, so does this process, and the
 * shell sees what it would have seen without tessel. */
#pragma once

#include "base/error.h"
#include "model/context.h"

struct parent {
    pid_t child;
    int signals; /* to poll */
    bool child_ended;
    bool childless;      /* orphans too have all been collected */
    bool shim_may_pause; /* so a SIGSTOP is nothing for the caller's shell to see */
    int status;
    struct rusage usage;
    pid_t wake_too; /* a relay above this process, or 0 */
    pid_t shim;     /* whose signals are meant for this process alone */
};

/* The part of the caller's signals that parent_prepare() changes, for inherit_add_signals(). */
void parent_note_signals(struct context *ret);

/* Before making the child: blocks every signal, and opens `signals`. */
int parent_prepare(struct parent *parent, struct error *err);

/* Lets go of the caller's descriptors but stderr, so that pipes end when the child closes them. */
void parent_close_inherited(void);

/* Passes on the signals that have come, and leaves the child uncollected. */
void parent_forward_signals(const struct parent *parent);

/* Deals with whatever made `signals` readable. */
void parent_attend(struct parent *parent);

/* If this process already has children, such as the `tee` of `> >(tee log)`, forks and returns only
 * in the child, which has none: so all of its descendants are the job's. The original stays behind
 * as a relay, whose pid is returned; 0 if none was needed. `signals` is the state to go on with. */
pid_t parent_shed_children(const struct context *signals, struct error *err);

/* Returns the exit status in a wait() status, or dies of its signal. */
int parent_mirror(int status);
