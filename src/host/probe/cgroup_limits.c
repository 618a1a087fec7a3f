#include "host/probe/cgroup_limits.h"

#include <stdbool.h>
#include <string.h>

#include "base/text/units.h"
#include "host/cgroup/files.h"
#include "host/cgroup/mounts.h"

/* Gives the limit that one cgroup sets by itself. */
typedef int64_t limit_reader(const char *folder);

/* No limit is spelled "max", -1 or nearly INT64_MAX, depending on the file. */
static int64_t parse_limit(const char *word)
{
    struct error ignored;
    int64_t value;
    if (!word || parse_integer(word, 0, SIZE_LIMIT, &value, &ignored) < 0)
        return CGROUP_UNLIMITED;
    return value;
}

static int64_t read_limit(const char *folder, const char *name)
{
    AUTO_FREE char *text = cgroup_read(folder, name);
    char *rest = text;
    return parse_limit(strsep(&rest, "\n"));
}

static int64_t quota_in_milli(int64_t quota, int64_t period)
{
    if (quota == CGROUP_UNLIMITED || period == CGROUP_UNLIMITED || !period)
        return CGROUP_UNLIMITED;
    return MAX(1, quota * 1000 / period);
}

static int64_t read_cpu_v1(const char *folder)
{
    return quota_in_milli(read_limit(folder, "cpu.cfs_quota_us"),
                          read_limit(folder, "cpu.cfs_period_us"));
}

static int64_t read_cpu_v2(const char *folder)
{
    AUTO_FREE char *text = cgroup_read(folder, "cpu.max");
    char *rest = text;
    int64_t quota = parse_limit(strsep(&rest, " "));
    return quota_in_milli(quota, parse_limit(strsep(&rest, "\n")));
}

static int64_t read_memory_v1(const char *folder)
{
    return read_limit(folder, "memory.limit_in_bytes");
}

static int64_t read_memory_v2(const char *folder)
{
    return read_limit(folder, "memory.max");
}

struct search {
    const char *root;
    limit_reader *read_one;
    int64_t tightest;
};

static void search_mount(void *context, const char *point, const char *below)
{
    struct search *search = context;
    AUTO_FREE char *folder = xasprintf("%s%s%s", search->root, point, below);
    const char *top = folder + strlen(search->root) + strlen(point);
    for (char *end = strchr(top, '\0'); end; end = strrchr(top, '/')) {
        *end = '\0';
        search->tightest = MIN(search->tightest, search->read_one(folder));
    }
}

/* A hierarchy can be mounted many times, each showing a different part, so all are tried. */
static int64_t tightest_limit(const char *root, const char *controller, limit_reader *read_v1,
                              limit_reader *read_v2)
{
    AUTO(cgroup_view_free) struct cgroup_view view = cgroup_view_read(root);
    bool v1 = cgroup_view_is_v1(&view, controller);
    struct search search = { root, v1 ? read_v1 : read_v2, CGROUP_UNLIMITED };
    cgroup_view_each_mount(&view, controller, search_mount, &search);
    return search.tightest;
}

struct cgroup_limits cgroup_limits_read(const char *root)
{
    return (struct cgroup_limits){
        .cpu_milli = tightest_limit(root, "cpu", read_cpu_v1, read_cpu_v2),
        .mem = tightest_limit(root, "memory", read_memory_v1, read_memory_v2),
    };
}

static int64_t left_under(int64_t limit, const char *folder, const char *private_key,
                          const char *shared_key)
{
    if (limit == CGROUP_UNLIMITED)
        return limit;
    AUTO_FREE char *stat = cgroup_read(folder, "memory.stat");
    return MAX(0, limit - MAX(cgroup_find_number(stat, private_key), 0) -
                      MAX(cgroup_find_number(stat, shared_key), 0));
}

static int64_t read_left_v1(const char *folder)
{
    return left_under(read_memory_v1(folder), folder, "total_rss", "total_shmem");
}

static int64_t read_left_v2(const char *folder)
{
    return left_under(read_memory_v2(folder), folder, "anon", "shmem");
}

int64_t cgroup_limits_memory_left(const char *root)
{
    return tightest_limit(root, "memory", read_left_v1, read_left_v2);
}
