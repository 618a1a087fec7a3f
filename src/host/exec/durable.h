/* durable.h - making a new file's name survive a power cut. */
#pragma once

/* Syncs each folder that leads to it, up to the working directory or the top of its file system.
 * One that cannot be read is passed over. */
void durable_sync_parents(const char *path);
