/* parked.h - a folder that tessel-ci can still reach from within the sandbox.
 *
 * An open descriptor would let a script's symbolic link lead out, by way of /proc/self/fd, when
 * tessel-ci follows it. So the descriptor waits in a socket's queue, and a copy is taken only for
 * moments in which no path of the script's is used. */
#pragma once

/* Makes the folder if need be. Returns the socket, or -errno, which parked_open() passes on. */
int park_folder(const char *path);

/* These return a descriptor, or -1 with errno set. */
int parked_open(int parked);
int parked_open_file(int parked, const char *name, int flags);
/* As mkstemp(), for a name within the folder. Makes the folders above it. */
int parked_make_temporary(int parked, char *name);

/* Ignores failure. */
void parked_remove(int parked, const char *name);
