/* scratch.h - a job's private TMPDIR.
 *
 * A folder's name says whose it is: the attempt, and a tag of the state folder. That has a link to
 * each place where it has made any. So they are found after a reboot, whatever records were lost.
 * The working directory must be the state folder. */
#pragma once

#include "host/exec/record.h"

#define SCRATCH_PLACES_FOLDER "scratch"

/* Makes a new folder in `parent` for the record's owner, and names it in the record. */
int scratch_make(const char *parent, int64_t job, int attempt, struct record *record,
                 struct error *err);

/* Removes it and all in it, if there is one, once the job's processes are gone. It follows no link,
 * enters no other file system, and removes only what the owner could. */
void scratch_remove(const struct record *record);

/* Likewise, every folder of this state folder's whose attempt has no shim. */
void scratch_remove_abandoned(void);
