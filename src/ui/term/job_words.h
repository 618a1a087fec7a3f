/* job_words.h - a job's JSON, put into words. The caller frees each text, and escapes it. */
#pragma once

#include "model/job.h"

enum job_state job_state_of(const json_t *job);
/* Wall-clock ms; 0 if null. */
int64_t job_time(const json_t *job, const char *key);
/* How long it has run, or has waited if it has not started. */
int64_t job_elapsed(const json_t *job);

/* What follows "job 42": "waits for ...", "failed: exited with status 3". */
char *job_story(const json_t *job);
char *job_needs_text(const json_t *job);
char *job_command_text(const json_t *job);
/* "0,3": the numbers of its cards. */
char *job_cards_text(const json_t *job);

/* "1-3,7" for a JSON array of ascending integers. */
char *ranges_text(const json_t *numbers);
