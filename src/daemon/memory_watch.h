/* memory_watch.h - tells the scheduler how much memory jobs and outsiders really use.
 *
 * It looks only when that matters: while jobs wait for room, and when somebody asks. */
#pragma once

struct daemon;
struct memory_watch;

struct memory_watch *memory_watch_new(struct daemon *daemon);
/* Takes NULL. */
void memory_watch_free(struct memory_watch *watch);

/* Unless it has just looked. */
void memory_watch_refresh(struct memory_watch *watch);
/* Before a pass. */
void memory_watch_settle(struct memory_watch *watch);
