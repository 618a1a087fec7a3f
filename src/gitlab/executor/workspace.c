/* Where a job is built: BUILDS/HOST/PROJECT_ID/SLOT/PROJECT_PATH. Its scripts see only the slot,
 * which no other project has, nor a job that is trusted more or less. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/os/file.h"
#include "gitlab/common/variables.h"
#include "gitlab/executor/git.h"
#include "gitlab/executor/parked.h"
#include "gitlab/executor/tree.h"
#include "host/exec/ci.h"

/* The lowest number that no running job has. Returns -1 on failure. */
static int lock_number(const char *folder, const char *kind, int *ret_lock)
{
    for (int number = 0;; number++) {
        AUTO_FREE char *path = xasprintf("%s/%d%s.lock", folder, number, kind);
        AUTO_CLOSE int lock = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0) {
            *ret_lock = take_fd(&lock);
            return number;
        }
        if (errno != EWOULDBLOCK)
            return -1;
    }
}

/* Adds a file variable, unless the job has a variable of that name. */
static void offer_file(struct job *job, const char *key, const char *content, const char *folder)
{
    if (!content || json_object_get(job->variables, key))
        return;
    AUTO_JSON json_t *list =
        json_pack("[{ss so sb sb sb}]", "key", key, "value", json_from_text(content), "file", true,
                  "raw", true, "public", true);
    variables_add(job->variables, list, folder);
}

static void gather_variables(struct job *job)
{
    AUTO_FREE char *files = xasprintf("%s.tmp", job->directory);
    const json_t *main_part = json_array_get(json_object_get(job->plan, "parts"), 0);
    AUTO_JSON json_t *own = json_pack(
        "{ss* so so so so ss ss so}", "CI_JOB_IMAGE", json_get_string(main_part, "image"),
        "CI_BUILDS_DIR", json_from_text(job->builds), "CI_PROJECT_DIR",
        json_from_text(job->directory), "CI_CONCURRENT_ID",
        json_sprintf("%d", job->concurrent_number), "CI_CONCURRENT_PROJECT_ID",
        json_sprintf("%d", job->slot_number), "CI_SERVER", "yes", "CI_JOB_STATUS", "running",
        "CI_JOB_TIMEOUT", json_sprintf("%" PRId64, journal_timeout_ms(&job->journal) / SECOND_MS));
    json_decref(job->variables);
    job->variables = variables_gather(job->payload, job->runner, own, files);
    variables_set(job->variables,
                  job->contained ? "CI_DISPOSABLE_ENVIRONMENT" : "CI_SHARED_ENVIRONMENT", "true");
    variables_set(job->variables, "CI_RUNNER_VERSION", TESSEL_VERSION);
    offer_file(job, "CI_SERVER_TLS_CA_FILE", json_get_string(job->runner, "ca"), files);
    AUTO_FREE char *git = git_global_configuration(job);
    offer_file(job, "GIT_CONFIG_GLOBAL", git, files);
}

static void set_directory(struct job *job, const char *relative)
{
    size_t length = strlen(relative);
    while (length && relative[length - 1] == '/')
        length--;
    free(job->relative);
    free(job->directory);
    job->relative = xstrndup(relative, length);
    job->directory = xasprintf("%s/%s", job->builds, job->relative);
}

static bool follow_clone_path(struct job *job)
{
    AUTO_FREE char *once = variables_setting(job->variables, "GIT_CLONE_PATH");
    AUTO_FREE char *path = variables_expand(job->variables, once);
    size_t length = strlen(job->builds);
    if (!*path)
        return true;
    if (strncmp(path, job->builds, length) != 0 || path[length] != '/' ||
        !path_stays_inside(path + length + 1))
        return job_fail(
            job, FAILURE_CONFIGURATION, 1,
            "GIT_CLONE_PATH is %s, which is not within $CI_BUILDS_DIR; start it with that", path);
    set_directory(job, path + length + 1);
    return true;
}

/* Before 18.3, GitLab says so only in a variable. The first definition counts, since a job's own
 * come later. */
static bool is_protected(const json_t *payload)
{
    const json_t *flag = json_object_get(json_object_get(payload, "git_info"), "protected");
    if (json_is_boolean(flag))
        return json_is_true(flag);
    JSON_FOREACH(variable, json_object_get(payload, "variables"))
        if (json_member_is(variable, "key", "CI_COMMIT_REF_PROTECTED"))
            return json_member_is(variable, "value", "true");
    return false;
}

bool workspace_lock(struct job *job)
{
    const char *builds = json_get_string(job->allowed, "builds_dir") ?: "";
    AUTO_FREE char *kind = xasprintf("%s%s",
                                     !job->contained                             ? ""
                                     : json_get_bool(job->allowed, "privileged") ? "-privileged"
                                                                                 : "-contained",
                                     is_protected(job->payload) ? "-protected" : "");
    const char *url = json_get_string(job->runner, "url") ?: "";
    AUTO_FREE char *host = xstrdup(url + MIN(strcspn(url, ":") + strlen("://"), strlen(url)));
    for (char *it = host; (it = strpbrk(it, ":/[]"));)
        *it = '_';
    int64_t id = json_get_int(json_object_get(job->payload, "job_info"), "project_id");
    AUTO_FREE char *project = xasprintf("%s/%s/%" PRId64, builds, host, id);
    AUTO_FREE char *cache =
        xasprintf("%s/%s/%" PRId64, json_get_string(job->allowed, "cache_dir"), host, id);
    job->slots = park_folder(project);
    job->caches = park_folder(cache); /* only a job with a cache minds if that fails */
    if (job->slots < 0)
        return job_fail(job, FAILURE_SYSTEM, -1, "cannot create the folder %s: %s", project,
                        strerror(-job->slots));
    int concurrent = job->concurrent_number = lock_number(builds, "", &job->locks[0]),
        slot = job->slot_number = lock_number(project, kind, &job->locks[1]);
    job->slot = xasprintf("%s/%d%s", project, slot, kind);
    job->home = xasprintf("%s/home%s", project, kind);
    if (job->contained) /* whoever the image's user is; the folder above keeps others out */
        umask(0);
    if (concurrent < 0 || slot < 0 || (mkdir(job->slot, 0777) < 0 && errno != EEXIST) ||
        chmod(job->slot, job->contained ? 0777 : 0755) < 0)
        return job_fail(job, FAILURE_SYSTEM, -1, "cannot make a build folder in %s: %m", project);
    return true;
}

static bool check_variables(struct job *job)
{
    JSON_FOREACH_MEMBER(key, variable, job->variables) {
        AUTO_FREE char *content = variables_content(job->variables, variable);
        if (!json_get_bool(variable, "raw") && !job_check_expanded(job, key, content))
            return false;
    }
    return true;
}

bool workspace_describe(struct job *job)
{
    const char *path = json_get_string(job->plan, "project") ?: "";
    job->builds = xstrdup(job->contained ? CI_BUILDS_IN_CONTAINERS : job->slot);
    set_directory(job, path_stays_inside(path) ? path : "project");
    gather_variables(job);
    if (!follow_clone_path(job))
        return false;
    gather_variables(job);
    return check_variables(job);
}

/* The project's folder, or with a suffix one beside it. */
static int open_folder(const struct job *job, const char *suffix, bool empty)
{
    AUTO_CLOSE int slot = tree_open(AT_FDCWD, job->slot);
    AUTO_FREE char *path = xasprintf("%s%s", job->relative, suffix);
    AUTO_CLOSE int folder = tree_make(slot, path);
    AUTO_STRV struct strv names = { 0 };
    if (folder < 0 || fchmod(folder, job->contained ? 0777 : 0755) < 0)
        return -1;
    if (empty)
        tree_list(folder, &names);
    for (size_t i = 0; i < names.count; i++)
        if (!tree_remove(folder, names.items[i]))
            return -1;
    return take_fd(&folder);
}

bool workspace_enter(struct job *job, bool empty)
{
    AUTO_CLOSE int folder = open_folder(job, "", empty);
    return (folder >= 0 && fchdir(folder) == 0) ||
           job_fail(job, FAILURE_SYSTEM, -1, "cannot prepare %s/%s: %m", job->slot, job->relative);
}

bool workspace_write_file_variables(struct job *job)
{
    AUTO_CLOSE int folder = open_folder(job, ".tmp", true);
    JSON_FOREACH_MEMBER(key, variable, job->variables) {
        if (!json_get_bool(variable, "file"))
            continue;
        AUTO_FREE char *content = variables_content(job->variables, variable);
        AUTO_CLOSE int file = openat(folder, key, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                     job->contained ? 0666 : 0600);
        if (file < 0 || fd_write_all(file, content, strlen(content)) < 0)
            return job_fail(job, FAILURE_SYSTEM, -1, "cannot write the file variable %s: %m", key);
    }
    return true;
}

void workspace_remove_file_variables(struct job *job)
{
    int folder = job->relative ? open_folder(job, ".tmp", true) : -1;
    drop_fd(&folder);
}

int workspace_temporary(const struct job *job)
{
    char name[] = "temporary.XXXXXX";
    int fd = parked_make_temporary(job->slots, name);
    if (fd >= 0)
        parked_remove(job->slots, name);
    return fd;
}
