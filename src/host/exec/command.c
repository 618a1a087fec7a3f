#include "host/exec/command.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text/escape.h"
#include "base/text/units.h"
#include "gpu/variables.h"
#include "host/exec/port.h"
#include "host/exec/slurm_job.h"
#include "host/exec/socket_folder.h"
#include "model/mark.h"

struct reason *command_failure_page(void)
{
    static struct reason *page;
    if (!page)
        page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        abort();
    if (page->code)
        *page = (struct reason){ 0 };
    return page;
}

void command_fail(struct reason *page, int status, const char *fmt, ...)
{
    char text[1024];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    if (page)
        reason_set(page, REASON_START_FAILED, "%s", text);
    AUTO_FREE char *safe = escape_text(text);
    sigset_t stop; /* which `stty tostop` would raise, in a child that must not stop */
    sigemptyset(&stop);
    sigaddset(&stop, SIGTTOU);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    dprintf(STDERR_FILENO, "tessel: %s\n", safe);
    _exit(status);
}

void command_pass_gate(int gate)
{
    char go;
    if (read(gate, &go, 1) != 1)
        _exit(EXIT_TESSEL_FAILED);
}

bool command_is_on_path(const char *name)
{
    AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = folders; rest;) {
        const char *folder = strsep(&rest, ":");
        AUTO_FREE char *path = xasprintf("%s/%s", *folder ? folder : ".", name);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

void command_exec(char **argv, char **env, struct reason *page)
{
    static char *no_variables[] = { NULL };
    const char *name = argv[0];
    environ = env ? env : no_variables;
    execvp(name, argv);

    /* execvp() also gives EACCES for a folder on the PATH that cannot be searched, and ENOENT for a
     * script whose interpreter is missing. */
    int cause = errno;
    bool exists = *name && (strchr(name, '/') ? access(name, F_OK) == 0 || errno == EACCES
                                              : command_is_on_path(name));
    if (!exists && *name && access(name, F_OK) == 0)
        command_fail(page, EXIT_NOT_FOUND,
                     "%.100s: command not found; for the one here, write ./%.100s", name, name);
    if (!exists)
        command_fail(page, EXIT_NOT_FOUND, "%.200s: command not found%s", name,
                     strpbrk(name, " |;&<>$*=") ? "; to run a line through a shell, add --shell"
                                                : "");
    if (cause == ENOENT)
        command_fail(page, EXIT_NOT_FOUND,
                     "%.200s: its interpreter was not found; check its #! line, and that its lines "
                     "do not end in CRLF",
                     name);
    command_fail(page, EXIT_CANNOT_EXECUTE, "%.200s: cannot execute: %s", name, strerror(cause));
}

void command_note_usage(struct outcome *outcome, const struct rusage *usage)
{
    outcome->cpu_ms = (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * SECOND_MS +
                      (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec + 500) / 1000;
    outcome->mem_peak = usage->ru_maxrss * KIB;
}

bool command_set_variable(struct strv *env, const char *variable, bool replace)
{
    size_t length = strcspn(variable, "=") + 1;
    bool found = false;
    for (size_t i = 0; i < env->count; i++) {
        if (strncmp(env->items[i], variable, length) != 0)
            continue;
        found = true;
        if (replace) {
            free(env->items[i]);
            env->items[i] = xstrdup(variable);
        }
    }
    if (!found)
        strv_add(env, variable);
    return found;
}

/* What an enclosing job was given for its own size would be wrong for a job that it submits, so
 * this lists those variables, each followed by a space. */
#define DEFAULTS_LIST "TESSEL_JOB_DEFAULTS="

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The TMPDIR that a scratch folder has replaced. */
#define OUTER_TMPDIR "TESSEL_JOB_OUTER_TMPDIR="

/* `name` ends with "=". NULL if it is not set. */
static const char *find_value(const struct strv *env, const char *name)
{
    for (size_t i = 0; i < env->count; i++)
        if (starts_with(env->items[i], name))
            return env->items[i] + strlen(name);
    return NULL;
}

/* An enclosing job's scratch folder is deleted when that ends, with every folder in it. */
static void undo_scratch(struct strv *env, struct strv *stale)
{
    const char *scratch = find_value(env, SCRATCH_VARIABLE), *tmpdir = find_value(env, "TMPDIR=");
    const char *outer = find_value(env, OUTER_TMPDIR);
    if (!scratch)
        return;
    strv_add_owned(stale, xasprintf(SCRATCH_VARIABLE "%s", scratch));
    strv_add_owned(stale, xasprintf(OUTER_TMPDIR "%s", outer ?: ""));
    if (!tmpdir || !*scratch || !starts_with(tmpdir, scratch))
        return;
    strv_add_owned(stale, xasprintf("TMPDIR=%s", tmpdir));
    if (outer)
        strv_add_owned(env, xasprintf("TMPDIR=%s", outer));
}

static void drop_slurm_variables(struct strv *env)
{
    struct strv kept = { 0 };
    for (size_t i = 0; i < env->count; i++)
        if (!slurm_describes_job(env->items[i]))
            strv_add(&kept, env->items[i]);
    strv_free(env);
    *env = kept;
}

/* Only once, since the user may have had it there too. */
static void remove_from_path(struct strv *env, const char *folder)
{
    for (size_t i = 0; *folder && i < env->count; i++) {
        if (!starts_with(env->items[i], "PATH="))
            continue;
        for (char *entry = env->items[i] + strlen("PATH="), *end; *entry; entry = end + !!*end) {
            end = strchrnul(entry, ':');
            if (!starts_with(entry, folder) || entry + strlen(folder) != end)
                continue;
            memmove(entry - (!*end && entry[-1] == ':'), end + !!*end, strlen(end + !!*end) + 1);
            break;
        }
    }
}

/* Without our mark, they are a real Slurm's, and hold for all that runs in its allocation. */
static void undo_slurm(struct strv *env, struct strv *stale)
{
    const char *folder = find_value(env, SLURM_JOB_VARIABLE);
    if (!folder)
        return;
    strv_add_owned(stale, xasprintf(SLURM_JOB_VARIABLE "%s", folder));
    remove_from_path(env, folder);
    drop_slurm_variables(env);
}

/* Our ids must be mixed with no real Slurm's, and reach none of its commands. */
static void enter_slurm_job(struct strv *env, const char *folder)
{
    drop_slurm_variables(env);
    AUTO_FREE char *path =
        xasprintf("PATH=%s:%s", folder, find_value(env, "PATH=") ?: "/usr/local/bin:/usr/bin:/bin");
    if (*folder)
        command_set_variable(env, path, true);
}

static void drop_variables(struct strv *env, const struct strv *stale)
{
    struct strv kept = { 0 };
    for (size_t i = 0; i < env->count; i++)
        if (!strv_has(stale, env->items[i]))
            strv_add(&kept, env->items[i]);
    strv_free(env);
    *env = kept;
}

/* With these, tmux and screen would talk to the session that the job was started from. */
static void leave_session(struct strv *env)
{
    AUTO_STRV struct strv stale = { 0 };
    for (size_t i = 0; i < env->count; i++)
        if (starts_with(env->items[i], "TMUX=") || starts_with(env->items[i], "TMUX_PANE=") ||
            starts_with(env->items[i], "STY="))
            strv_add(&stale, env->items[i]);
    if (stale.count)
        drop_variables(env, &stale);
}

void command_drop_enclosing_job(struct strv *env)
{
    bool in_job = find_value(env, MARK_VARIABLE "=");
    AUTO_STRV struct strv stale = { 0 };
    undo_slurm(env, &stale);
    undo_scratch(env, &stale);
    for (size_t i = 0; i < env->count; i++) {
        if (starts_with(env->items[i], DEFAULTS_LIST) ||
            starts_with(env->items[i], "TESSEL_ITEM=") ||
            starts_with(env->items[i], "TESSEL_COLUMN_") ||
            (in_job && (starts_with(env->items[i], PORT_VARIABLE) ||
                        socket_folder_is_named_by(env->items[i]))))
            strv_add(&stale, env->items[i]);
        AUTO_FREE char *list = starts_with(env->items[i], DEFAULTS_LIST)
                                   ? xstrdup(env->items[i] + strlen(DEFAULTS_LIST))
                                   : NULL;
        for (char *rest = list; rest && *rest;)
            strv_add(&stale, strsep(&rest, " "));
    }
    drop_variables(env, &stale);
}

void command_merge_env(struct strv *env, const struct strv *forced, const struct strv *defaults)
{
    command_drop_enclosing_job(env);
    if (find_value(forced, "TMUX_TMPDIR="))
        leave_session(env);
    if (find_value(forced, SLURM_JOB_VARIABLE))
        enter_slurm_job(env, find_value(forced, SLURM_JOB_VARIABLE));
    if (find_value(forced, SCRATCH_VARIABLE) && find_value(env, "TMPDIR="))
        strv_add_owned(env, xasprintf(OUTER_TMPDIR "%s", find_value(env, "TMPDIR=")));
    for (size_t i = 0; i < forced->count; i++)
        command_set_variable(env, forced->items[i], true);
    AUTO_STRBUF struct strbuf given = { 0 };
    for (size_t i = 0; i < defaults->count; i++)
        if (!gpu_default_clashes(defaults->items[i], env) &&
            !command_set_variable(env, defaults->items[i], false))
            strbuf_printf(&given, "%s ", defaults->items[i]);
    if (given.length)
        strv_add_owned(env, xasprintf(DEFAULTS_LIST "%s", given.data));
}

struct strv command_env_with(const json_t *message)
{
    struct strv env = { 0 };
    AUTO_STRV struct strv forced = { 0 };
    AUTO_STRV struct strv defaults = { 0 };
    for (char **variable = environ; variable && *variable; variable++)
        strv_add(&env, *variable);
    json_to_strv(json_object_get(message, "env"), &forced);
    json_to_strv(json_object_get(message, "env_defaults"), &defaults);
    command_merge_env(&env, &forced, &defaults);
    return env;
}
