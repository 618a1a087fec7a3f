#include "base/os/paths.h"

#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static int find_in_tessel_home(const char *home, struct paths *ret, struct error *err)
{
    AUTO_FREE char *cwd = home[0] == '/' ? NULL : getcwd(NULL, 0);
    if (home[0] != '/' && !cwd)
        return error_set(err, errno, "cannot resolve TESSEL_HOME=%s: %m; make it absolute", home);
    ret->state = cwd ? xasprintf("%s/%s", cwd, home) : xstrdup(home);
    ret->config = xasprintf("%s/config.yaml", ret->state);
    if (cwd) /* or a job that changes folder would start a daemon of its own */
        setenv("TESSEL_HOME", ret->state, 1);
    return 0;
}

/* The XDG specification has relative values ignored. NULL if there is no home either. */
static char *xdg_folder(const char *variable, const char *below_home)
{
    const char *value = getenv(variable);
    if (value && value[0] == '/')
        return xstrdup(value);
    const char *home = getenv("HOME");
    if (!home || home[0] != '/') {
        const struct passwd *entry = getpwuid(geteuid());
        home = entry ? entry->pw_dir : NULL;
    }
    return home ? xasprintf("%s/%s", home, below_home) : NULL;
}

char *paths_personal_config(void)
{
    AUTO_FREE char *folder = xdg_folder("XDG_CONFIG_HOME", ".config");
    return folder ? xasprintf("%s/tessel/config.yaml", folder) : NULL;
}

int paths_find(struct paths *ret, struct error *err)
{
    const char *home = getenv("TESSEL_HOME");
    if (home && *home)
        return find_in_tessel_home(home, ret, err);

    if (access(SYSTEM_CONFIG_DIR, F_OK) == 0 || access(SYSTEM_RUN_DIR, F_OK) == 0) {
        *ret =
            (struct paths){ xstrdup(SYSTEM_CONFIG_DIR "/config.yaml"), xstrdup(SYSTEM_STATE_DIR) };
        return 0;
    }

    AUTO_FREE char *config = paths_personal_config();
    AUTO_FREE char *state = xdg_folder("XDG_STATE_HOME", ".local/state");
    struct utsname host;
    if (!config || !state || uname(&host) < 0)
        return error_set(err, ENOENT,
                         "you have no home folder; set TESSEL_HOME to a folder of yours");
    ret->config = TAKE(config);
    /* Homes are often shared between hosts, and a queue belongs to one. */
    ret->state = xasprintf("%s/tessel/%s", state, host.nodename);
    return 0;
}

bool paths_are_system(const struct paths *paths)
{
    return strcmp(paths->state, SYSTEM_STATE_DIR) == 0;
}

const char *paths_socket_folder(const struct paths *paths)
{
    return paths_are_system(paths) ? SYSTEM_RUN_DIR : paths->state;
}

void paths_free(struct paths *paths)
{
    free(paths->config);
    free(paths->state);
    *paths = (struct paths){ 0 };
}

int program_find(const char *name, char **ret_path, struct error *err)
{
    char self[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", self, sizeof self - 1);
    if (length <= 0)
        return error_set(err, errno, "cannot read /proc/self/exe: %m; tessel needs /proc mounted");
    self[length] = '\0';
    *strrchr(self, '/') = '\0';

    /* From bin/ or from libexec/tessel/ itself. */
    static const char *const places[] = { "/../libexec/tessel", "" };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO_FREE char *path = xasprintf("%s%s/%s", self, places[i], name);
        if (access(path, X_OK) == 0) {
            *ret_path = TAKE(path);
            return 0;
        }
    }
    return error_set(err, ENOENT,
                     "cannot find %s from %s; install tessel whole, with `cmake --install`, "
                     "or link to it instead of copying it",
                     name, self);
}
