/* fd_pass.h - descriptors over a Unix socket, in a message of one newline. Each returns 0 or
 * -errno.
 */
#pragma once

#include <stddef.h>

enum { FD_PASS_MAX = 4 };

int fds_send(int socket, const int *fds, size_t count);
/* Fails unless exactly that many come. They are close-on-exec. */
int fds_receive(int socket, int *ret, size_t count);
/* The same, but gives copies, and leaves the message where it is. */
int fds_peek(int socket, int *ret, size_t count);
