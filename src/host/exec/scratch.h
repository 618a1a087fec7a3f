/* scratch.h - folders that last as long as an attempt: its private TMPDIR, and that of its script.
 *
 * A folder's name says whose it is: the attempt, and a tag of the state folder. That has a link to
 * each place where it has made any. So they are found after a reboot, whatever records were lost.
 * The working directory must be the state folder. */
#pragma once

#include "host/exec/record.h"

#define SCRATCH_PLACES_FOLDER "scratch"

/* Makes a new folder of the caller's own in `parent`. */
int scratch_make_folder(const char *parent, int64_t job, int attempt, char ret[PATH_MAX],
                        struct error *err);

/* The same for the record's owner, and names it in the record as the TMPDIR. */
int scratch_make(const char *parent, int64_t job, int attempt, struct record *record,
                 struct error *err);

static inline bool scratch_is_used(const struct record *record)
{
    return *record->scratch || *record->script;
}

/* Removes those that it has and all in them, once the job's processes are gone. It follows no link,
 * enters no other file system, and removes only what a folder's owner could. */
void scratch_remove(const struct record *record);

/* The same for one folder. */
void scratch_remove_as(const char *path, uid_t uid, gid_t gid);

/* Likewise, every folder of this state folder's whose attempt has no shim. */
void scratch_remove_abandoned(void);
