/* logs.h - where jobs' output goes, and keeping each user's within their log_space. */
#pragma once

#include "daemon/core/daemon.h"

/* An attempt may have each of these: its output, the shim's samples, and the daemon's of its cards.
 */
enum attempt_file { FILE_LOG, FILE_SAMPLES, FILE_GPU_SAMPLES, ATTEMPT_FILES };

/* From the state folder. The caller frees it. */
char *logs_file(struct attempt_id id, enum attempt_file file);

/* Where an attempt's output goes; NULL for an attached job. The caller frees it. A log in the state
 * folder is named from there, unless `absolute`. */
char *logs_path(const struct daemon *daemon, const struct job_record *job, int attempt,
                bool absolute);

/* What one user's running jobs may write together; 0 for no limit. */
int64_t logs_running_space(const struct daemon *daemon, int64_t uid);

/* Counts the log of an attempt that has ended, and removes its owner's oldest to make room. */
void logs_settle(struct daemon *daemon, struct attempt_id ended);
enum { EVERYBODY = -1 };
/* The size of the files of a user's ended attempts, or of EVERYBODY's. */
int64_t logs_bytes(struct daemon *daemon, int64_t uid);
/* A user's ended attempts have that many bytes more, or fewer. */
void logs_count(struct daemon *daemon, int64_t uid, int64_t bytes);

/* The folder of an attempt that ran on another engine; else NULL. The caller frees it. */
char *logs_spool_folder(const struct job_record *job, int attempt);

/* The latest job that has a file in the state folder, or 0. */
int64_t logs_last_job(void);
