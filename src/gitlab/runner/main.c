/* tessel-gitlab: `serve` for the daemon; or for `tessel gitlab`, an action and its arguments as
 * JSON.
 *
 * `serve` (see host/exec/ci.h) opens the token files, gives up root, and then only forks: a poller
 * for each runner, and a tracker for each job. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/failure.h"
#include "base/error.h"
#include "base/os/file.h"
#include "base/os/identity.h"
#include "gitlab/runner/accepted.h"
#include "gitlab/runner/poller.h"
#include "gitlab/runner/secrets.h"
#include "gitlab/runner/setup.h"
#include "gitlab/runner/tracker.h"
#include "host/exec/ci.h"
#include "ui/term/term.h"

enum { ROUND_MS = 1000, STOPPING_ROUND_MS = 20 };

struct service {
    json_t *settings;
    char *system_id;
    struct poller *pollers;
    pid_t *pids;
    size_t count;
    int stop[2], wakeup[2];
};

static void prepare_poller(struct service *service, json_t *runner, struct poller *ret)
{
    AUTO_FREE char *token_file = json_get_text(runner, "token_file");
    AUTO_FREE char *api_file = json_get_text(runner, "api_token_file");
    int64_t user = json_get_int(json_object_get(runner, "identity"), "uid");
    struct error err;
    json_object_del(runner, "status");
    *ret = (struct poller){ runner,
                            json_object_get(service->settings, "runners"),
                            service->system_id,
                            json_get_int(service->settings, "patience_ms"),
                            -1,
                            -1,
                            .stop = service->stop[0],
                            .wakeup = service->wakeup[1] };
    if (runner_load_ca(runner, &err) < 0 || environment_file_load(runner, &err) < 0 ||
        (api_file && (ret->api_token = token_open(api_file, user, &err)) < 0) ||
        (ret->token = token_open(token_file, user, &err)) < 0)
        snprintf(ret->problem, sizeof ret->problem, "%s", err.text);
}

/* The daemon fences in only a personal daemon's scripts, and only from their owner's account. Under
 * any daemon, they are also kept from each other, and from the socket that would run them a job
 * outside. See executor/sandbox.c. */
static void complete_fences(const json_t *runners, const char *state)
{
    static const char *const keys[] = { "builds_dir", "cache_dir", "home" };
    AUTO_STRV struct strv folders = { 0 };
    JSON_FOREACH(runner, runners)
        for (size_t j = 0; j < COUNT_OF(keys); j++) {
            AUTO_FREE char *path = json_get_text(runner, keys[j]);
            if (path && !strv_has(&folders, path))
                strv_add(&folders, path);
        }
    strv_add(&folders, state);
    AUTO_JSON json_t *hidden = json_from_strv(&folders);
    JSON_FOREACH(runner, runners) {
        if (geteuid() == 0 && !json_get_bool(runner, "privileged"))
            json_object_set_new(runner, "fence", json_pack("{s[] sb}", "hide", "writable", true));
        json_array_extend(json_object_get(json_object_get(runner, "fence"), "hide"), hidden);
    }
}

/* Becomes the owner of the working directory. Not being dumpable keeps that user's other processes
 * from reading the tokens. */
static int drop_privileges(struct error *err)
{
    struct stat folder;
    file_write_existing("/proc/self/oom_score_adj", "0");
    if (stat(".", &folder) < 0 ||
        identity_assume(&(struct identity){ .uid = folder.st_uid, .gid = folder.st_gid }) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || geteuid() == 0)
        return error_set(err, EPERM, "cannot give up root");
    return 0;
}

/* Returns 0 in the child, which keeps nothing open that is only the parent's. */
static pid_t fork_helper(struct service *service)
{
    pid_t pid = fork();
    if (pid == 0) {
        close(RUNNER_LIFELINE_FD);
        drop_fd(&service->stop[1]);
    }
    return pid;
}

static void start_pollers(struct service *service)
{
    for (size_t i = 0; i < service->count; i++) {
        if (service->pids[i] > 0 || !json_object_get(service->pollers[i].runner, "identity") ||
            (service->pids[i] = fork_helper(service)) != 0)
            continue;
        signal(SIGTERM, SIG_IGN); /* it ends with its parent, once no request is under way */
        poller_run(&service->pollers[i]);
        _exit(EXIT_SUCCESS);
    }
}

static size_t start_trackers(struct service *service)
{
    AUTO_STRV struct strv names = { 0 };
    accepted_list(NULL, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO(journal_free) struct journal journal = NO_JOURNAL;
        if (!accepted_lock(names.items[i], &journal) || fork_helper(service) != 0)
            continue;
        for (size_t j = 0; j < service->count; j++) {
            drop_fd(&service->pollers[j].token);
            drop_fd(&service->pollers[j].api_token);
        }
        tracker_run(names.items[i], &journal);
        _exit(EXIT_SUCCESS);
    }
    return names.count;
}

/* Returns how many pollers live. */
static size_t reap(struct service *service)
{
    size_t alive = 0;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        for (size_t i = 0; i < service->count; i++)
            service->pids[i] = service->pids[i] == pid ? 0 : service->pids[i];
    for (size_t i = 0; i < service->count; i++)
        alive += service->pids[i] > 0;
    return alive;
}

static void supervise(struct service *service)
{
    struct pollfd fds[] = { { RUNNER_LIFELINE_FD, POLLIN, 0 }, { service->wakeup[0], POLLIN, 0 } };
    for (size_t jobs = 1; !fds[0].revents;
         poll(fds, COUNT_OF(fds), jobs || service->count ? ROUND_MS : -1)) {
        char bytes[256];
        while (read(service->wakeup[0], bytes, sizeof bytes) > 0)
            continue;
        reap(service);
        start_pollers(service);
        jobs = start_trackers(service);
    }
    drop_fd(&service->stop[1]);
    while (reap(service))
        poll(NULL, 0, STOPPING_ROUND_MS);
    start_trackers(service);
}

static int gitlab_serve(struct error *err)
{
    static struct service service; /* its children use it to their ends */
    service.settings = json_loadf(stdin, 0, NULL);
    const json_t *runners = json_object_get(service.settings, "runners");
    if (!runners || pipe2(service.stop, O_CLOEXEC) < 0 ||
        pipe2(service.wakeup, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, EINVAL,
                         "the daemon starts the runner by itself; see `tessel gitlab --help`");
    signal(SIGPIPE, SIG_IGN);
    umask(077);
    AUTO_FREE char *state = json_get_text(service.settings, "state");
    service.system_id = runner_system_id(state);
    complete_fences(runners, state);
    service.count = json_array_size(runners);
    service.pollers = xcalloc(service.count, sizeof *service.pollers);
    service.pids = xcalloc(service.count, sizeof *service.pids);
    for (size_t i = 0; i < service.count; i++)
        prepare_poller(&service, json_array_get(runners, i), &service.pollers[i]);
    if (drop_privileges(err) < 0)
        return error_result(err);
    supervise(&service);
    _exit(EXIT_SUCCESS);
}

static int run(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *asked = argc == 3 ? json_loads(argv[2], 0, NULL) : NULL;
    if (argc == 2 && strcmp(argv[1], "serve") == 0)
        return gitlab_serve(err);
    if (!asked)
        return error_set(err, EINVAL,
                         "tessel-gitlab is not run by hand; see `tessel gitlab --help`");
    return (strcmp(argv[1], "register") == 0 ? setup_register
            : strcmp(argv[1], "import") == 0 ? setup_import
                                             : setup_status)(asked, err);
}

int main(int argc, char **argv)
{
    reserve_standard_fds();
    struct error err;
    if (run(argc, argv, &err) == 0)
        return EXIT_SUCCESS;
    AUTO_JSON json_t *asked = argc == 3 ? json_loads(argv[2], 0, NULL) : NULL;
    failure_print(&err, json_object_get(asked, "json"));
    return err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
