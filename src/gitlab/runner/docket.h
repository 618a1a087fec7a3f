/* docket.h - the folders of accepted jobs, and handing one to the daemon. */
#pragma once

#include "api/client.h"
#include "gitlab/common/journal.h"

/* Appends the names of all, or of one runner's. */
void docket_list(const char *runner, struct strv *out);
/* On to the disk, whole or not at all. The caller frees *ret_name. */
int docket_create(const json_t *order, char **ret_name, struct journal *ret, struct error *err);
/* Opens its files and takes its lock, but reads nothing. False if somebody has it, or it is gone.
 */
bool docket_take(const char *name, struct journal *ret);
/* Only its notes, with no lock. */
json_t *docket_peek(const char *name);
void docket_remove(const char *name);

#define NO_JOURNAL ((struct journal){ -1, -1, -1, NULL, NULL, NULL, NULL, 0 })

/* Notes its plan, unless it has one, or else why it cannot run. It may ask GitLab for the job's
 * tags. */
void docket_plan(struct journal *journal);
/* Notes its id, or else why it was refused; doing so again is safe. `offer` may be 0. Fails only if
 * the daemon is gone. */
int docket_submit(struct journal *journal, struct client *client, int64_t offer, struct error *err);
/* Notes this result, unless there is one or tessel-ci has started. Consumes it. */
void docket_refuse(struct journal *journal, json_t *result);
