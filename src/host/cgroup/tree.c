#include "host/cgroup/tree.h"

#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "host/cgroup/files.h"
#include "host/cgroup/systemd.h"

#define LEAF "tessel-self"
#define FIX_BY_LINGER "loginctl enable-linger && tessel daemon stop"
#define FIX_BY_DROP_IN                                                                             \
    "printf '[Service]\\nDelegate=cpu cpuset memory pids\\n' | sudo install -D -m 644 /dev/stdin " \
    "/etc/systemd/system/user@.service.d/delegate.conf && sudo reboot"

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* The v2 cgroup that the process has, or had before it stepped aside. */
static char *unified_base(const struct cgroup_view *view)
{
    char *base = cgroup_view_folder(view, "");
    if (base && ends_with(base, "/" LEAF))
        *strrchr(base, '/') = '\0';
    return base;
}

/* Than this process and `daemon`, which may be the same. */
static bool holds_others(const char *base, pid_t daemon)
{
    if (!cgroup_file_exists(base, "cgroup.type")) /* the root, where the rule does not apply */
        return false;
    AUTO_FREE char *pids = cgroup_read(base, "cgroup.procs");
    for (char *rest = pids, *line; *(line = strsep(&rest, "\n")) && rest;) {
        long pid = strtol(line, NULL, 10);
        if (pid != getpid() && pid != daemon)
            return true;
    }
    return false;
}

static void step_aside(const char *base)
{
    AUTO_FREE char *leaf = xasprintf("%s/" LEAF, base);
    struct error ignored;
    if (cgroup_file_exists(base, "cgroup.type") &&
        cgroup_read_number(base, "cgroup.procs", NULL) == getpid() &&
        cgroup_create(&(struct cgroup){ .folders[CONTROL_FREEZER] = leaf },
                      &(struct cgroup_settings){ 0 }, &ignored) == 0)
        cgroup_write(leaf, "cgroup.procs", &ignored, "0");
}

static bool is_delegated(const char *base)
{
    return getxattr(base, "user.delegate", NULL, 0) > 0 ||
           getxattr(base, "trusted.delegate", NULL, 0) > 0;
}

struct opening {
    const struct cgroup_view *view;
    const char *name;
    char *base;           /* on v2; may be NULL */
    bool delegated;       /* systemd, if any, leaves it to us */
    struct error refusal; /* systemd's, if it was asked; else its code is 0 */
};

static int claim_controller(const struct opening *opening, const char *folder, enum control control,
                            struct error *err)
{
    const char *base = opening->base;
    if (!opening->delegated)
        return error_set(err, EACCES, "systemd has not delegated %s", base);
    if (!cgroup_file_has_word(base, "cgroup.controllers", control_name(control)))
        return error_set(err, ENOTSUP, "%s is not given the %s controller", base,
                         control_name(control));
    if (holds_others(base, getpid()))
        return error_set(err, EBUSY, "%s holds other processes", base);
    step_aside(base);
    return cgroup_enable(base, control_name(control), err)
               ?: cgroup_enable(folder, control_name(control), err);
}

/* Filters need privilege, which nothing shows but trying. */
static int try_devices(const struct cgroup *tree, struct error *err)
{
    static struct device any = { 1, 1 };
    AUTO_CGROUP struct cgroup trial = cgroup_child(tree, "trial");
    int result = cgroup_create(&trial, &(struct cgroup_settings){ .forbidden = { &any, 1 } }, err);
    cgroup_remove(&trial);
    return result;
}

/* On success, the control's folder in `tree` is set. */
static int claim(const struct opening *opening, enum control control, bool v2, struct cgroup *tree,
                 struct error *err)
{
    AUTO_FREE char *base =
        v2 ? xstrdup(opening->base) : cgroup_view_folder(opening->view, control_name(control));
    if (!base)
        return error_set(err, ENODEV, "no cgroup file system with %s is mounted",
                         control_name(control));
    AUTO_FREE char *folder = xasprintf("%s/%s", base, opening->name);
    /* Without the control, so that no file of it is written before it is handed down. */
    struct cgroup alone = { .unified = v2 ? folder : NULL };
    alone.folders[v2 ? CONTROL_FREEZER : control] = folder;
    if (cgroup_create(&alone, &(struct cgroup_settings){ 0 }, err) < 0)
        return error_result(err);
    if (v2 && !tree->unified)
        tree->unified = xstrdup(folder);
    alone.folders[control] = folder;
    if ((v2 && control_needs_controller(control) &&
         claim_controller(opening, folder, control, err) < 0) ||
        (control == CONTROL_DEVICES && try_devices(&alone, err) < 0)) {
        if (!v2)
            cgroup_remove_if_bare(&alone);
        return error_result(err);
    }
    tree->folders[control] = TAKE(folder);
    return 0;
}

static const char *choose_fix(const struct opening *opening, enum control control, bool v2,
                              int cause)
{
    if (geteuid() == 0 && !systemd_is_running())
        return cause == EBUSY ? "start the daemon alone in a cgroup, as a container's first process"
                              : "run the daemon where /sys/fs/cgroup is writable and has that "
                                "controller, as in a privileged container";
    if (!systemd_is_running())
        return ROOT_DAEMON_FIX;
    if (geteuid() == 0 || !v2 || control == CONTROL_DEVICES)
        return SYSTEMD_SERVICE_FIX;
    if (opening->refusal.code == EPERM)
        return SYSTEMD_LINGER_FIX;
    return cause == ENOTSUP ? FIX_BY_DROP_IN : FIX_BY_LINGER;
}

/* On a hybrid, v2 does these two with one folder, and kills with one write. */
static bool v2_does_better(const struct opening *opening, enum control control)
{
    return (control == CONTROL_FREEZER || control == CONTROL_ACCOUNTING) && opening->base &&
           access(opening->base, W_OK) == 0;
}

static struct cgroup_tree open_tree(const struct opening *opening)
{
    struct cgroup_tree tree = { 0 };
    for (enum control control = 0; control < CONTROL_COUNT; control++) {
        bool v1 = cgroup_view_is_v1(opening->view, control_name(control));
        bool v2 = !v1 || v2_does_better(opening, control);
        struct error err;
        if (claim(opening, control, v2, &tree.cgroup, &err) == 0)
            continue;
        const char *cause = opening->refusal.code && v2 ? opening->refusal.text : err.text;
        const char *fix = choose_fix(opening, control, v2, err.code);
        tree.lacks[control] = (struct lack){ xstrdup(cause), xstrdup(fix) };
    }
    return tree;
}

struct cgroup_tree cgroup_tree_open_in(const struct cgroup_view *view, const char *name)
{
    AUTO_FREE char *base = unified_base(view);
    return open_tree(&(struct opening){ view, name, base, .delegated = true });
}

/* A service that left its unit would be lost to whoever manages it. */
static bool should_ask_for_scope(const char *base, pid_t daemon)
{
    if (getenv("INVOCATION_ID") && (!base || ends_with(base, ".service")))
        return false;
    return !base || !is_delegated(base) || holds_others(base, daemon) || access(base, W_OK) < 0;
}

static char *own_base(void)
{
    AUTO(cgroup_view_free) struct cgroup_view view = cgroup_view_read("");
    return unified_base(&view);
}

void cgroup_outlive_logout(const char *name)
{
    if (!systemd_ties_us_to_login())
        return;
    AUTO_FREE char *first_base = own_base();
    AUTO_FREE char *scope = xasprintf("%s.scope", name);
    struct error ignored; /* systemd_logout_remedy() tells how it went */
    if (!should_ask_for_scope(first_base, getpid())) {
        systemd_linger(&ignored);
    } else if (systemd_enter_scope(scope, LEAF, getpid(), &ignored) == 0) {
        AUTO_FREE char *base = own_base();
        if (base) /* the next daemon enters by that leaf, at whatever level it runs */
            step_aside(base);
    }
}

/* The scope that the folder of a user's own manager ends in, or NULL. */
static char *users_unit(const char *base)
{
    return base && geteuid() != 0 && strstr(base, "/user@") ? xstrdup(strrchr(base, '/') + 1)
                                                            : NULL;
}

json_t *cgroup_ask_for_scope(const char *name, pid_t daemon)
{
    AUTO_FREE char *base = own_base();
    AUTO_FREE char *scope = xasprintf("%s.scope", name);
    struct error err;
    if (!systemd_is_running() || !should_ask_for_scope(base, daemon))
        return json_object();
    if (systemd_enter_scope(scope, LEAF, daemon, &err) == 0)
        return json_pack("{sb}", "entered", true);
    return json_pack("{si so}", "code", err.code, "text", json_from_text(err.text));
}

struct cgroup_tree cgroup_tree_open(const char *name, const char *anchor, const json_t *scope)
{
    AUTO(cgroup_view_free) struct cgroup_view view = cgroup_view_read("");
    if (anchor) {
        free(view.membership);
        view.membership = xstrdup(anchor);
    }
    if (anchor || !systemd_is_running())
        return cgroup_tree_open_in(&view, name);

    AUTO_FREE char *base = unified_base(&view);
    struct opening opening = { &view, name, base,
                               .delegated =
                                   json_get_bool(scope, "entered") || (base && is_delegated(base)),
                               .refusal.code = (int)json_get_int(scope, "code") };
    json_copy_text(scope, "text", opening.refusal.text, sizeof opening.refusal.text);
    struct cgroup_tree tree = open_tree(&opening);
    tree.cgroup.scope = opening.delegated ? users_unit(base) : NULL;
    return tree;
}

int cgroup_tree_mend(const struct cgroup *tree, int64_t weight, struct error *err)
{
    /* Only a folder on v2, so that the kernel does not kill all jobs as one for memory. */
    struct cgroup folders = *tree;
    if (cgroup_is_v2(tree, CONTROL_MEMORY))
        folders.folders[CONTROL_MEMORY] = NULL;
    if (cgroup_create(&folders, &(struct cgroup_settings){ .cpu_weight = weight }, err) < 0)
        return error_result(err);
    return cgroup_hand_down(tree, err);
}

void cgroup_tree_free(struct cgroup_tree *tree)
{
    cgroup_free(&tree->cgroup);
    for (int control = 0; control < CONTROL_COUNT; control++) {
        free(tree->lacks[control].cause);
        free(tree->lacks[control].fix);
    }
    *tree = (struct cgroup_tree){ 0 };
}

char *cgroup_anchor(void)
{
    AUTO(cgroup_view_free) struct cgroup_view view = cgroup_view_read("");
    AUTO_FREE char *base = unified_base(&view);
    if (base)
        step_aside(base);
    return TAKE(view.membership);
}
