/* accepted.h - the jobs that the runner has accepted from GitLab. Each has a folder, RUNNER@ID,
 * that holds its journal from then until GitLab has its result. */
#pragma once

#include "api/client.h"
#include "gitlab/common/journal.h"

/* Appends the folders' names: those of one runner, or all for NULL. */
void accepted_list(const char *runner, struct strv *out);
/* Writes and syncs the folder, whole or not at all. The caller frees *ret_name. */
int accepted_create(const json_t *order, char **ret_name, struct journal *ret, struct error *err);
/* Opens and locks the journal without reading it. False if it is locked already, or gone. */
bool accepted_lock(const char *name, struct journal *ret);
/* Reads the journal's notes without taking its lock. */
json_t *accepted_read_notes(const char *name);
void accepted_remove(const char *name);

#define NO_JOURNAL ((struct journal){ -1, -1, -1, NULL, NULL, NULL, NULL, 0 })

/* Notes the job's plan, or why it cannot run, unless that is noted. May call GitLab for its
 * tags. */
void accepted_plan(struct journal *journal);
/* Submits the job to the daemon, and notes its id or why it was refused. Safe to repeat. `offer`
 * may be 0. Fails only if the daemon is gone or cannot write. */
int accepted_submit(struct journal *journal, struct client *client, int64_t offer,
                    struct error *err);
/* Notes this result, unless the job has one or has started. Consumes `result`. */
void accepted_fail(struct journal *journal, json_t *result);
