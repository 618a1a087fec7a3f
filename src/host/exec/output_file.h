/* output_file.h - handing an -o file, which the job's owner has opened, to its copier.
 *
 * With the file itself as its stdout, a job would empty it by opening /dev/stdout or /dev/stderr
 * with `>`. So it gets a pipe, and shim/copier.h has the other end. */
#pragma once

#include <sys/types.h>

enum { HANDED_FILE, HANDED_PIPE, HANDED_FDS };

/* Takes `file`. Returns what the job is to write to, or -errno. A device or a named pipe cannot be
 * emptied, and is returned as it is. */
int output_file_hand_over(int copier, int file, uid_t owner);
