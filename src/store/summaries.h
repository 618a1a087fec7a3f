/* summaries.h - the little that a search needs of each job, read quickly enough for millions. */
#pragma once

#include "store/store.h"

/* Its texts last only for the visit. */
struct job_summary {
    int64_t id;
    struct id_range submission;
    enum job_state state;
    int64_t ended_at; /* 0 if it has not */
    const char *name, *user, *project;
    const char *submitted_name; /* which its sweep has, placeholders and all */
    const struct strv *tags;
};

typedef void job_summary_fn(void *context, const struct job_summary *job);
/* In order of id. Not for the daemon, whose statements it would expire. */
void store_each_summary(struct store *store, struct id_range ids, job_summary_fn *visit,
                        void *context);
