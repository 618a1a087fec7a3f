/* edit.h - changing one job's needs, or running it again with changes. */
#pragma once

#include "daemon/core/request.h"

struct edit {
    struct needs needs;
    bool no_gpus, next, to_default_project;
    bool by_admin;    /* or a job that was put first could grow, and stay first */
    int64_t priority; /* INT64_MIN to leave it */
    /* For a retry: the caller's environment, and how many jobs took it as their own was erased. */
    bool has_env;
    struct context context;
    int64_t env_takers;
};

/* *ret is the caller's to free even on failure. */
int edit_read(const struct request *request, struct edit *ret, struct error *err);
void edit_free(struct edit *edit);

/* ERANGE and EINVAL are worth telling the user of, even for one job among many. */
int edit_job(struct daemon *daemon, int64_t id, const struct edit *edit, struct error *err);
int retry_job(const struct request *request, int64_t id, struct edit *edit, struct error *err);
