/* request.h - a command for another machine, and what it takes along from this one.
 *
 *   argv, host    the words after `tessel`; what the user calls that machine
 *   env, zone     only the terminal's and the locale's variables, unless the command starts a job
 *   folder, home  {"paths", "inode"}: the inode tells a shared folder from one of the same name
 *   umask
 *   input         all of its stdin, for a submission's list
 *   terminal      see far.c
 *   web           the address to serve on there, and the one that leads to it here */
#pragma once

#include "ui/cli/cli.h"

/* Whether it makes a new job, which needs its folder. */
bool request_submits(const struct args *args);
/* Whether this stdin must be passed on as it comes. No other command touches it. */
bool request_reads_stdin(const struct args *args);

/* It has no `argv` yet. It reads a submission's list, and changes *args to take that from stdin. */
int request_make(struct args *args, json_t **ret, struct error *err);

/* A copy for that host, with the command line of `args`. `more` has further options, up to a NULL.
 */
json_t *request_for(const json_t *request, const char *host, const struct args *args,
                    const char *const *more);

/* On the far side: gives this process the folder, environment and umask. */
int request_adopt(const json_t *request, const struct args *args, struct error *err);
