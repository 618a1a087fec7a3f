/* pack.h - archives of files in the working directory. Each stops when the job must. */
#pragma once

#include "gitlab/executor/job.h"

int pack_zip(struct job *job, const struct strv *paths, int to, struct error *err);
/* Writes a gzip member for each path, which must be a regular file. */
int pack_gzip(struct job *job, const struct strv *paths, int to, struct error *err);

/* Fails at an entry that would land outside, by its name or through a link. */
int pack_unzip(struct job *job, int from, struct error *err);
