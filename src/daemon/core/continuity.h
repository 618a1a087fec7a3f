/* continuity.h - notices a database that is not the latest, and a machine that went down unclean.
 *
 * The database counts its commits that change a job's state, and an empty file, `stamp-COUNT`, is
 * renamed after each. A database that is behind that name is a backup. So is one in a folder that
 * was restored whole, since a copy of the stamp has another time of birth. A folder that has never
 * had a stamp is judged by the database's own time of birth.
 *
 * The file `progress` holds the count too.
 * It is never synced, and is made anew every second, so it reaches the disk when other
 * files of its age do. If after a reboot it is behind the database, the kernel did not flush what
 * the last jobs wrote either. */
#pragma once

#include "store/store.h"

struct daemon;

struct continuity {
    struct progress progress;
    bool changed;            /* since the last commit */
    int64_t stamped;         /* the count in the stamp's name */
    struct ids were_running; /* in a backup, and still seem to be */
    int file;
    int64_t file_made_at; /* on the steady clock; 0 if it is not open */
};

/* After recovery and before the first pass: holds the jobs that may have run since a backup, and
 * marks those whose files may be incomplete. */
void continuity_check(struct continuity *continuity, struct daemon *daemon);

/* Holds those that were running, if they turn out lost and are to be retried. */
void continuity_before_pass(struct continuity *continuity, struct daemon *daemon);
void continuity_before_commit(struct continuity *continuity, struct store *store);
/* Before anything that the commit allows is done. */
void continuity_after_commit(struct continuity *continuity);
void continuity_free(struct continuity *continuity);

#define RESTORED_NOTE "the database was restored from a backup or copied"
