#include "sched/jobs.h"

#include <assert.h>

enum { PAGE_BITS = 8, PAGE_IDS = 1 << PAGE_BITS };

struct page {
    struct map_entry entry;
    int64_t number;
    size_t count;
    struct job *jobs[PAGE_IDS];
};

static struct page *page_of(const struct sched *sched, int64_t id)
{
    return map_find_id(&sched->pages, id >> PAGE_BITS);
}

static size_t slot_of(int64_t id)
{
    return (size_t)id % PAGE_IDS;
}

static int64_t last_on_page(int64_t id)
{
    return id | (PAGE_IDS - 1);
}

void jobs_insert(struct sched *sched, struct job *job)
{
    struct page *page = page_of(sched, job->id);
    if (!page) {
        page = xcalloc(1, sizeof *page);
        page->number = job->id >> PAGE_BITS;
        map_add(&sched->pages, page, &page->number, sizeof page->number);
    }
    assert(!page->jobs[slot_of(job->id)]);
    page->jobs[slot_of(job->id)] = job;
    page->count++;
    job->serial = ++sched->serial;
}

void jobs_remove(struct sched *sched, struct job *job)
{
    struct page *page = page_of(sched, job->id);
    assert(page && page->jobs[slot_of(job->id)] == job);
    page->jobs[slot_of(job->id)] = NULL;
    if (--page->count)
        return;
    map_remove(&sched->pages, page);
    free(page);
}

struct job *jobs_find(const struct sched *sched, int64_t id)
{
    const struct page *page = page_of(sched, id);
    return page ? page->jobs[slot_of(id)] : NULL;
}

struct job *jobs_first_in(const struct sched *sched, struct id_range ids)
{
    for (int64_t from = ids.first; from <= ids.last; from = last_on_page(from) + 1) {
        const struct page *page = page_of(sched, from);
        for (int64_t id = from; page && id <= MIN(ids.last, last_on_page(from)); id++)
            if (page->jobs[slot_of(id)])
                return page->jobs[slot_of(id)];
    }
    return NULL;
}

size_t jobs_count_in(const struct sched *sched, struct id_range ids)
{
    size_t count = 0;
    for (int64_t from = ids.first; from <= ids.last; from = last_on_page(from) + 1) {
        const struct page *page = page_of(sched, from);
        int64_t to = MIN(ids.last, last_on_page(from));
        if (page && to - from + 1 == PAGE_IDS)
            count += page->count;
        else
            for (int64_t id = from; page && id <= to; id++)
                count += page->jobs[slot_of(id)] != NULL;
    }
    return count;
}

void jobs_each(struct sched *sched, job_fn *visit)
{
    MAP_FOREACH(struct page, page, &sched->pages) {
        /* The page is freed with its last job, so it is not read after that one. */
        for (size_t slot = 0, left = page->count; left; slot++) {
            if (!page->jobs[slot])
                continue;
            left--;
            visit(sched, page->jobs[slot]);
        }
    }
}

void jobs_tally(struct sched *sched, const struct job *job, int sign)
{
    size_t change = job->group->standing.offer ? 0 : (size_t)sign;
    size_t *counts = job_is_staged(job) ? job->batch->staged->counts : sched->counts;
    counts[job->state] += change;
    job->group->user->n_waiting += job_state_is_waiting(job->state) ? change : 0;
}
