/* script.h - the script that runs a job on another machine, and what it leaves in its folder of the
 * spool.
 *
 * The job's variables are in a file of their own, which the copy that runs removes as it starts.
 *
 * Its marks are symbolic links, which appear whole and at once, on NFS too. Whoever makes `claim`
 * first decides: a copy of the job, which then runs, or tessel, after which none does.
 *
 *   claim   "ID TIME": the engine's id of the copy, and when it began. Or REVOKED
 *   status  "STATUS TIME HOW": how the command ended; HOW is "itself", "signalled" or "late"
 *   again   the engine has started the claimant a second time, which has exited at once
 *   times   the output of the shell's `times`
 *   pipe    is there until all of the command's output has been written
 */
#pragma once

#include "engine/engine.h"

#define SCRIPT_FILE "job.sh"
#define ENVIRONMENT_FILE "environment"
#define ENGINE_LOG_FILE "engine.log"
#define REMOTE_LOG_FILE "log"
#define REVOKED "revoked"

void script_write(const struct parcel *parcel, struct strbuf *out);
void script_write_environment(const struct launch *launch, struct strbuf *out);

/* Appends the "NAME=value"s that a remote job takes along: the submitter's but for those of a
 * place and those whose names cannot be carried, and tessel's. The last of a name stands. */
void script_list_variables(const struct launch *launch, bool (*can_carry)(const char *name),
                           struct strv *out);
