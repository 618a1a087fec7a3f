#include "probe/cgroup_limits.h"

#include <stdbool.h>
#include <string.h>

#include "base/file.h"
#include "base/units.h"

/* Room for the mountinfo of a host with tens of thousands of mounts. */
#define FILE_LIMIT ((size_t)(64 * MIB))

/* Gives the limit that one cgroup sets by itself. */
typedef int64_t limit_reader(const char *folder);

struct controller {
    const char *name;
    limit_reader *read_v1, *read_v2;
};

/* Where this process is, for one controller. */
struct membership {
    char *path; /* NULL if nowhere */
    bool v1;
};

/* The fields that we need of a line of mountinfo. They point into it. */
struct mount {
    char *root; /* the cgroup that appears at `point` */
    char *point, *type, *options;
};

/* Empty if it cannot be read. */
static char *read_text(const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    struct strbuf text = { 0 };
    if (file_read(path, FILE_LIMIT, &text) < 0)
        strbuf_free(&text);
    return strbuf_take(&text);
}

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
    AUTO_FREE char *text = read_text(folder, name);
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
    AUTO_FREE char *text = read_text(folder, "cpu.max");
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

static bool comma_list_has(const char *list, const char *word)
{
    AUTO_FREE char *padded_list = xasprintf(",%s,", list);
    AUTO_FREE char *padded_word = xasprintf(",%s,", word);
    return strstr(padded_list, padded_word) != NULL;
}

/* Lines are ID:CONTROLLERS:PATH. The one for v2 names none, and has those that v1 has not taken. */
static struct membership find_membership(const char *root, const char *controller)
{
    AUTO_FREE char *text = read_text(root, "proc/self/cgroup");
    const char *v2_path = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        if (comma_list_has(controllers, controller))
            return (struct membership){ .path = xstrdup(line), .v1 = true };
        if (!*controllers)
            v2_path = line;
    }
    return (struct membership){ .path = xstrdup(v2_path) };
}

/* mountinfo writes a space, tab, newline or backslash as \ooo. */
static void unescape_path(char *path)
{
    char *to = path;
    for (const char *from = path; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
}

/* ID PARENT DEVICE ROOT POINT FLAGS [TAG...] - TYPE SOURCE OPTIONS */
static bool parse_mount(char *line, struct mount *ret)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    ret->root = strsep(&line, " ");
    ret->point = strsep(&line, " ");
    ret->type = strsep(&tail, " ");
    strsep(&tail, " ");
    ret->options = tail;
    if (!ret->root || !ret->point || !ret->options)
        return false;
    unescape_path(ret->root);
    unescape_path(ret->point);
    return true;
}

static bool mount_has_controller(const struct mount *mount, const char *controller, bool v1)
{
    if (!v1)
        return strcmp(mount->type, "cgroup2") == 0;
    return strcmp(mount->type, "cgroup") == 0 && comma_list_has(mount->options, controller);
}

/* What follows `top` in `path`; NULL unless `path` is `top` or lies beneath it. */
static const char *path_below(const char *path, const char *top)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(path, top, length) != 0)
        return NULL;
    const char *below = path + length;
    /* The kernel's way to name a cgroup outside this process's cgroup namespace. */
    bool outside = strcmp(below, "/..") == 0 || strncmp(below, "/../", 4) == 0;
    return (*below == '/' || !*below) && !outside ? below : NULL;
}

static int64_t tightest_up_to(const char *top, const char *below, limit_reader *read_one)
{
    AUTO_FREE char *folder = xasprintf("%s%s", top, below);
    int64_t tightest = read_one(folder);
    for (char *slash; (slash = strrchr(folder + strlen(top), '/'));) {
        *slash = '\0';
        int64_t limit = read_one(folder);
        tightest = MIN(tightest, limit);
    }
    return tightest;
}

/* A hierarchy can be mounted many times, each showing a different part, so all are tried. */
static int64_t tightest_limit(const char *root, const struct controller *controller)
{
    struct membership own = find_membership(root, controller->name);
    if (!own.path)
        return CGROUP_UNLIMITED;
    AUTO_FREE char *mounts = read_text(root, "proc/self/mountinfo");
    int64_t tightest = CGROUP_UNLIMITED;
    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
        struct mount mount;
        if (!parse_mount(line, &mount) || !mount_has_controller(&mount, controller->name, own.v1))
            continue;
        const char *below = path_below(own.path, mount.root);
        if (!below)
            continue;
        AUTO_FREE char *top = xasprintf("%s%s", root, mount.point);
        int64_t limit =
            tightest_up_to(top, below, own.v1 ? controller->read_v1 : controller->read_v2);
        tightest = MIN(tightest, limit);
    }
    free(own.path);
    return tightest;
}

struct cgroup_limits cgroup_limits_read(const char *root)
{
    static const struct controller cpu = { "cpu", read_cpu_v1, read_cpu_v2 };
    static const struct controller memory = { "memory", read_memory_v1, read_memory_v2 };
    return (struct cgroup_limits){
        .cpu_milli = tightest_limit(root, &cpu),
        .mem = tightest_limit(root, &memory),
    };
}
