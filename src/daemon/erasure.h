/* erasure.h - erases the environments of jobs that ended long ago, since they hold secrets. */
#pragma once

#include <stdint.h>

struct daemon;
struct erasure;

struct erasure *erasure_new(struct daemon *daemon);
/* Takes NULL. */
void erasure_free(struct erasure *erasure);

/* How long after a job's end. */
int64_t erasure_age_ms(const struct daemon *daemon);

/* The configuration has changed. */
void erasure_stir(struct erasure *erasure);
void erasure_note_end(struct erasure *erasure, int64_t ended_at);
void erasure_after_commit(struct erasure *erasure);
