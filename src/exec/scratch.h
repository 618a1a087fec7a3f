/* scratch.h - a job's private TMPDIR. */
#pragma once

#include "exec/record.h"

/* Makes a new folder in `parent` for the record's owner, and names it in the record. */
int scratch_make(const char *parent, int64_t job, struct record *record, struct error *err);

/* Removes it and all in it, if there is one, once the job's processes are gone. It follows no link,
 * enters no other file system, and removes only what the owner could. */
void scratch_remove(const struct record *record);
