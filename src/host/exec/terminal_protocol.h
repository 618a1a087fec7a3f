/* terminal_protocol.h - between a shim and tessel-terminal, which keeps the terminal of its job.
 *
 * The keeper starts as `tessel-terminal keep FOLDER SOCKET_NAME JOB`, with the job's log as its
 * stdout and stderr. Its stdin is a socket to the shim, on which it first sends its pid_t. The shim
 * sends lines of JSON, and shuts the socket when the terminal is to close:
 *
 *   {"say": TEXT}                        a notice for the screen
 *   {"ends_in_ms": N, "soon": BOOL}      for the status line; without N, there is no limit */
#pragma once

#define TERMINAL_PROGRAM "tessel-terminal"

/* A socket on which it hands the terminal to the job's first process. */
enum { TERMINAL_HANDOVER_FD = 3 };

/* Not tmux-256color, whose description many systems lack. */
#define TERMINAL_TYPE "screen-256color"
