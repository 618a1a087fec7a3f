#include "host/cgroup/mounts.h"

#include <string.h>

#include "host/cgroup/files.h"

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

static bool comma_list_has(const char *list, const char *word)
{
    AUTO_FREE char *padded_list = xasprintf(",%s,", list);
    AUTO_FREE char *padded_word = xasprintf(",%s,", word);
    return strstr(padded_list, padded_word) != NULL;
}

/* Lines are ID:CONTROLLERS:PATH. The one for v2 names none, and has those that v1 has not taken. */
static struct membership find_membership(const struct cgroup_view *view, const char *controller)
{
    AUTO_FREE char *text = xstrdup(view->membership);
    const char *v2_path = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        if (*controllers && comma_list_has(controllers, controller))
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

struct cgroup_view cgroup_view_read(const char *root)
{
    return (struct cgroup_view){ cgroup_read(root, "proc/self/cgroup"),
                                 cgroup_read(root, "proc/self/mountinfo") };
}

void cgroup_view_free(struct cgroup_view *view)
{
    free(view->membership);
    free(view->mounts);
}

bool cgroup_view_is_v1(const struct cgroup_view *view, const char *controller)
{
    struct membership own = find_membership(view, controller);
    free(own.path);
    return own.v1;
}

void cgroup_view_each_mount(const struct cgroup_view *view, const char *controller,
                            cgroup_mount_fn *visit, void *context)
{
    struct membership own = find_membership(view, controller);
    AUTO_FREE char *mounts = xstrdup(view->mounts);
    for (char *rest = mounts, *line; own.path && (line = strsep(&rest, "\n"));) {
        struct mount mount;
        if (!parse_mount(line, &mount) || !mount_has_controller(&mount, controller, own.v1))
            continue;
        const char *below = path_below(own.path, mount.root);
        if (below)
            visit(context, mount.point, below);
    }
    free(own.path);
}

static void keep_first(void *context, const char *point, const char *below)
{
    char **folder = context;
    if (!*folder)
        *folder = xasprintf("%s%s", point, strcmp(below, "/") == 0 ? "" : below);
}

char *cgroup_view_folder(const struct cgroup_view *view, const char *controller)
{
    char *folder = NULL;
    cgroup_view_each_mount(view, controller, keep_first, &folder);
    return folder;
}
