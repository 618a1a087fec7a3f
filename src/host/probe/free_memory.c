#include "host/probe/free_memory.h"

#include <string.h>

#include "base/os/file.h"
#include "base/text/units.h"
#include "host/probe/cgroup_limits.h"

/* The last number on the line that starts with `start`; -1 if there is none. */
static int64_t find_figure(const char *text, const char *start)
{
    const char *line = strstr(text, start);
    int64_t figure = -1;
    for (char *at = line ? (char *)line + strlen(start) : "", *end; *at && *at != '\n'; at = end) {
        int64_t next = strtoll(at, &end, 10);
        if (end == at)
            break;
        figure = next;
    }
    return figure;
}

static char *read_text(const char *root, const char *path)
{
    AUTO_FREE char *whole = xasprintf("%s%s", root, path);
    struct strbuf text = { 0 };
    file_read(whole, (size_t)MIB, &text);
    return strbuf_take(&text);
}

/* ZFS keeps a cache of its own, of half the memory by default, which the kernel counts as used. */
static int64_t zfs_cache(const char *root)
{
    AUTO_FREE char *text = read_text(root, "/proc/spl/kstat/zfs/arcstats");
    return MAX(0, find_figure(text, "\nsize ") - find_figure(text, "\nc_min "));
}

int64_t free_memory(const char *root)
{
    AUTO_FREE char *text = read_text(root, "/proc/meminfo");
    int64_t available = find_figure(text, "\nMemAvailable:"),
            in_cgroups = cgroup_limits_memory_left(root);
    return available < 0 ? in_cgroups : MIN(in_cgroups, available * KIB + zfs_cache(root));
}
