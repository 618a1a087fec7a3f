#include "backend/local/attempt_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "host/exec/record.h"

#define POOL_FOLDER "spares"
enum { POOL_MAX = 16 };

struct pair {
    char *record, *pipe;
};

static void pair_free(struct pair *pair)
{
    free(pair->record);
    free(pair->pipe);
}

static struct pair pair_of(struct attempt_id id)
{
    return (struct pair){ record_path(id.job, id.number, ""),
                          record_path(id.job, id.number, PIPE_SUFFIX) };
}

static struct pair pooled_pair(int index)
{
    return (struct pair){ xasprintf(POOL_FOLDER "/%d", index),
                          xasprintf(POOL_FOLDER "/%d" PIPE_SUFFIX, index) };
}

static void remove_pair(const struct pair *pair)
{
    unlink(pair->pipe);
    unlink(pair->record);
}

static bool move_pair(const struct pair *from, const struct pair *to)
{
    return rename(from->pipe, to->pipe) == 0 && rename(from->record, to->record) == 0;
}

static int make_pair(const struct pair *pair, int flags)
{
    AUTO_CLOSE int fd = open(pair->record, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);
    return fd < 0 || (mkfifo(pair->pipe, 0600) < 0 && errno != EEXIST) ? -errno : 0;
}

int attempt_files_init(struct error *err)
{
    mkdir(POOL_FOLDER, 0700);
    return make_folders(ATTEMPTS_FOLDER, 0700, err);
}

void attempt_files_make(struct file_pool *pool, struct attempt_id id)
{
    AUTO(pair_free) struct pair own = pair_of(id);
    AUTO(pair_free)
    struct pair pooled = pool->count ? pooled_pair(--pool->count) : (struct pair){ 0 };
    if (!pooled.record || !move_pair(&pooled, &own))
        make_pair(&own, O_TRUNC);
}

int attempt_files_complete(struct attempt_id id)
{
    AUTO(pair_free) struct pair own = pair_of(id);
    return make_pair(&own, 0);
}

/* 0 if a shim reads the pipe, else -errno: ENXIO if none does. */
static int knock(const struct pair *pair)
{
    AUTO_CLOSE int pipe = open(pair->pipe, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return pipe < 0 ? -errno : 0;
}

/* Only if no shim can still write to the record. */
static bool empty_if_unused(const struct pair *pair)
{
    if (knock(pair) != -ENXIO)
        return false;
    AUTO_CLOSE int record = open(pair->record, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return record >= 0;
}

void attempt_files_remove(struct file_pool *pool, struct attempt_id id)
{
    AUTO(pair_free) struct pair own = pair_of(id);
    AUTO(pair_free) struct pair pooled = pooled_pair(pool->count);
    if (pool->count < POOL_MAX && empty_if_unused(&own) && move_pair(&own, &pooled))
        pool->count++;
    else
        remove_pair(&own);
}

int64_t attempt_files_find_stray(const struct map *known, bool tidy)
{
    AUTO(close_folder) DIR *folder = opendir(ATTEMPTS_FOLDER);
    int64_t stray = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char *rest;
        struct attempt_id id = { .job = strtoll(entry->d_name, &rest, 10) };
        if (id.job <= 0 || map_find_id(known, id.job))
            continue;
        id.number = (int)strtol(rest + (*rest == '.'), NULL, 10);
        AUTO(pair_free) struct pair pair = pair_of(id);
        if (knock(&pair) == 0)
            stray = id.job;
        else if (tidy)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    return stray;
}
