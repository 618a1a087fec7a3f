#include "ui/cli/remote/request.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/process.h"
#include "base/os/zone.h"
#include "ui/cli/submission.h"
#include "ui/term/term.h"

#define LIST_MAX_BYTES (48 * MIB)

enum { XFS_MAGIC = 0x58465342, ZFS_MAGIC = 0x2fc12fc1 };

/* How output should look. */
static const char *const for_display[] = { "TERM", "COLORTERM", "NO_COLOR", "LANG",
                                           "LC_*", "TZ",        NULL };

/* What belongs to one machine, session or account, or says which daemon to ask. */
static const char *const for_machine[] = { "HOSTNAME",
                                           "HOST",
                                           "*DISPLAY",
                                           "XAUTHORITY",
                                           "SSH_*",
                                           "XDG_RUNTIME_DIR",
                                           "XDG_SESSION_*",
                                           "XDG_CONFIG_HOME",
                                           "XDG_STATE_HOME",
                                           "DBUS_SESSION_BUS_ADDRESS",
                                           "KRB5CCNAME",
                                           "TMUX*",
                                           "STY",
                                           "*_VISIBLE_DEVICES",
                                           "GPU_DEVICE_ORDINAL",
                                           "TESSEL_HOME",
                                           "TESSEL_JOB_MARK",
                                           "TESSEL_JOB_SCRATCH",
                                           "TESSEL_PORT",
                                           "HOME",
                                           "USER",
                                           "LOGNAME",
                                           "MAIL",
                                           "PWD",
                                           NULL };

static bool is_among(const char *variable, const char *const *patterns)
{
    AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

static bool is_slurms(const struct args *args, const char *name)
{
    return args->command->run == cmd_slurm && args->n_words && strcmp(args->words[0], name) == 0;
}

bool request_submits(const struct args *args)
{
    command_fn *run = args->command->run;
    return run == cmd_run || run == cmd_submit || run == cmd_shell || is_slurms(args, "sbatch") ||
           is_slurms(args, "srun") || is_slurms(args, "salloc");
}

/* `retry` and `requeue` need it for a job whose own has been erased. */
static bool needs_environment(const struct args *args)
{
    command_fn *run = args->command->run;
    return request_submits(args) || run == cmd_exec || run == cmd_retry || run == cmd_requeue ||
           run == cmd_slurm;
}

bool request_reads_stdin(const struct args *args)
{
    command_fn *run = args->command->run;
    if (run == cmd_submit || args_has(args, OPT_DRY_RUN))
        return false;
    return request_submits(args) || run == cmd_exec || run == cmd_attach || run == cmd_top ||
           (run == cmd_gitlab && args->n_words && strcmp(args->words[0], "register") == 0) ||
           (run == cmd_config && args->n_words > 1 && strcmp(args->words[1], "/dev/stdin") == 0);
}

/* The near side. */

/* Names the disk of this machine that a folder is on; NULL if it may be a server's. Inodes alone do
 * not tell folders apart: two machines of one image have the same, and so have most disks' roots.
 */
static char *name_local_disk(const char *path, const struct stat *info)
{
    static const uint32_t local[] = { EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC,     F2FS_SUPER_MAGIC,
                                      TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, XFS_MAGIC,
                                      ZFS_MAGIC };
    struct statfs system;
    if (statfs(path, &system) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(local); i++)
        if ((uint32_t)system.f_type == local[i])
            return xasprintf("%s %jx", process_boot_id(), (uintmax_t)info->st_dev);
    return NULL;
}

/* By the name that the shell has for it and by its real one, since either may be the shared one. */
static json_t *describe_folder(const char *path)
{
    struct stat info;
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    if (!real || stat(real, &info) < 0)
        return json_null();
    AUTO_FREE char *disk = name_local_disk(real, &info);
    return json_pack("{s[oo] sI ss*}", "paths", json_from_text(path), json_from_text(real), "inode",
                     (json_int_t)info.st_ino, "disk", disk);
}

/* A file of this machine's, unless --chdir says that it is to be found from a folder there. */
static int read_list(struct args *args, struct given_option *list, json_t *request,
                     struct error *err)
{
    const char *path = list->value;
    bool is_stdin = strcmp(path, "-") == 0;
    if (!is_stdin && submission_option(args, "chdir") && (*path != '/' || access(path, F_OK) < 0))
        return 0;
    AUTO_STRBUF struct strbuf text = { 0 };
    int result = is_stdin ? fd_read_all(STDIN_FILENO, LIST_MAX_BYTES, &text)
                          : file_read(path, LIST_MAX_BYTES, &text);
    if (result == -EFBIG)
        return error_set(err, EINVAL, "--%s: the list is over %s; submit it in parts",
                         list->option->name, format_size(LIST_MAX_BYTES).text);
    if (result < 0)
        return error_set(err, EINVAL, "--%s: cannot read %s: %s", list->option->name, path,
                         strerror(-result));
    json_object_set_new(request, "input", json_from_bytes(strbuf_text(&text), text.length));
    list->value = "-";
    if (!is_stdin && strcmp(list->option->name, "commands") == 0 &&
        !submission_option(args, "name"))
        APPEND(args->given, args->n_given) =
            (struct given_option){ submit_find_option("name"), basename(path) };
    return 0;
}

int request_make(struct args *args, json_t **ret, struct error *err)
{
    if (args->command->run == cmd_submit && submission_check_before_sending(args, err) < 0)
        return error_result(err);
    json_t *env = json_array();
    for (char **variable = environ; *variable; variable++)
        if (needs_environment(args) ? !is_among(*variable, for_machine)
                                    : is_among(*variable, for_display))
            json_array_append_new(env, json_from_text(*variable));
    mode_t mask = umask(0);
    umask(mask);
    AUTO_FREE char *folder = get_current_dir_name();
    AUTO_FREE char *zone = zone_name();
    AUTO_JSON json_t *request = json_pack(
        "{so so so so si}", "env", env, "zone", json_from_text(zone), "folder",
        describe_folder(folder), "home", describe_folder(getenv("HOME")), "umask", (int)mask);
    for (size_t i = 0; i < args->n_given; i++)
        if ((args->given[i].option == submit_find_option("each") ||
             args->given[i].option == submit_find_option("commands")) &&
            read_list(args, &args->given[i], request, err) < 0)
            return error_result(err);
    *ret = TAKE(request);
    return 0;
}

json_t *request_for(const json_t *request, const char *host, const struct args *args,
                    const char *const *more)
{
    AUTO_STRV struct strv argv = { 0 };
    strv_add(&argv, args->command->name);
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++)
        if (it->option != &options[OPT_HOST])
            strv_add_owned(&argv, xasprintf("--%s%s%s", it->option->name, it->value ? "=" : "",
                                            it->value ?: ""));
    strv_add_all(&argv, more);
    strv_add(&argv, "--");
    for (size_t i = 0; i < args->n_words; i++)
        strv_add(&argv, args->words[i]);
    json_t *copy = json_copy((json_t *)request);
    json_object_set_new(copy, "argv", json_from_strv(&argv));
    json_object_set_new(copy, "host", json_from_text(host));
    return copy;
}

/* The far side. */

static bool is_same_folder(const json_t *folder, const char *path, const struct stat *info)
{
    const char *theirs = json_get_string(folder, "disk");
    AUTO_FREE char *ours = name_local_disk(path, info);
    return (int64_t)info->st_ino == json_get_int(folder, "inode") &&
           (!theirs || !ours || strcmp(theirs, ours) == 0);
}

/* Returns the path that it has here, or NULL. With `same`, only if it is that very folder. */
static char *find_folder(const json_t *folder, bool same)
{
    JSON_FOREACH(name, json_object_get(folder, "paths")) {
        AUTO_FREE char *path = json_to_text(name);
        struct stat info;
        if (path && stat(path, &info) == 0 && S_ISDIR(info.st_mode) &&
            (!same || is_same_folder(folder, path, &info)))
            return TAKE(path);
    }
    return NULL;
}

/* Sets the variables that were sent, after removing those for which they stand. */
static void adopt_environment(const json_t *request, bool whole)
{
    AUTO_STRV struct strv own = { 0 };
    AUTO_STRV struct strv sent = { 0 };
    strv_add_all(&own, (const char *const *)environ);
    for (size_t i = 0; whole && i < own.count; i++) {
        if (is_among(own.items[i], for_machine))
            continue;
        *strchrnul(own.items[i], '=') = '\0';
        unsetenv(own.items[i]);
    }
    json_to_strv(json_object_get(request, "env"), &sent);
    for (size_t i = 0; i < sent.count; i++) {
        char *value = sent.items[i];
        if (whole || is_among(value, for_display)) {
            const char *name = strsep(&value, "=");
            setenv(name, value ?: "", 1);
        }
    }
    const char *temporary = getenv("TMPDIR");
    if (temporary && access(temporary, W_OK) < 0)
        unsetenv("TMPDIR");
}

/* Times are read and shown in the zone of whoever typed them. */
static void adopt_zone(const char *zone)
{
    AUTO_FREE char *own = zone_name();
    struct error unknown;
    if (zone && strcmp(zone, own ?: "") != 0)
        setenv("TZ", zone, 1);
    if (zone && zone_check(zone, &unknown) < 0)
        term_say("%s knows no time zone '%.60s', so times are in UTC; install tzdata there",
                 term_host(), zone);
    tzset();
}

static int refuse_folder(const json_t *folder, const struct args *args, struct error *err)
{
    AUTO_FREE char *path = json_to_text(json_array_get(json_object_get(folder, "paths"), 0));
    return error_set(err, EINVAL,
                     "there is no folder %.300s on %s that you can enter; cd to one that both "
                     "machines have%s",
                     path ?: "like this one", term_host(),
                     args->command->run == cmd_slurm
                         ? ""
                         : ", or name one there with --chdir DIR, starting from your home");
}

int request_adopt(const json_t *request, const struct args *args, struct error *err)
{
    const json_t *wanted = json_object_get(request, "folder");
    AUTO_FREE char *home = find_folder(json_object_get(request, "home"), true);
    AUTO_FREE char *folder = find_folder(wanted, true);
    bool is_shared = home || folder, has_own_folder = submission_option(args, "chdir");
    bool takes_namesake = !folder && !has_own_folder;
    if (takes_namesake)
        folder = find_folder(wanted, false);
    if (folder && chdir(folder) == 0)
        setenv("PWD", folder, 1);
    else if (request_submits(args) && !has_own_folder)
        return refuse_folder(wanted, args, err);

    /* Its paths would lead nowhere on a machine that shares no files. */
    adopt_environment(request, is_shared && needs_environment(args));
    if (takes_namesake && request_submits(args))
        term_say("%s has a %s of its own; the job runs in that%s", term_host(), folder,
                 is_shared ? "" : ", with your environment there");
    adopt_zone(json_get_string(request, "zone"));
    umask((mode_t)json_get_int(request, "umask"));
    return 0;
}
