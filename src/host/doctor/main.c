/* tessel-doctor, as the daemon and `tessel` run it:
 *
 *     tessel-doctor                  with the daemon's facts on stdin; prints a JSON array of
 * checks tessel-doctor gpu text|json    see hardware/examine.h tessel-doctor work ORDER       see
 * hardware/work.h */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/units.h"
#include "host/cgroup/systemd.h"
#include "host/container/keeper.h"
#include "host/doctor/check.h"
#include "host/doctor/hardware/examine.h"
#include "host/doctor/hardware/work.h"
#include "host/doctor/setup.h"
#include "host/doctor/trials.h"

static const struct mechanism {
    const char *name;
    enum control control;
    trial_fn *trial;
    const char *instead;
    const char *fix; /* for a trial that fails although the control is there */
} mechanisms[] = {
    { "memory cap", CONTROL_MEMORY, try_memory, "memory is sampled",
      "add swapaccount=1 to the kernel's command line, or run `sudo swapoff -a`" },
    { "CPU weight", CONTROL_CPU, try_weight, "jobs share CPUs by their threads", NULL },
    { "CPU cap", CONTROL_CPU, try_cpu_cap, "--cpu-limit does nothing",
      "use a kernel with CONFIG_CFS_BANDWIDTH" },
    { "exclusive cores", CONTROL_CPUSET, try_cpuset, "a job can widen its affinity", NULL },
    { "GPU isolation", CONTROL_DEVICES, try_devices, "a job can open any card", NULL },
    { "process cap", CONTROL_PIDS, try_processes, "a job can fork without end", NULL },
    { "freeze", CONTROL_FREEZER, try_freeze, "only SIGSTOP pauses a job",
      "use Linux 5.2 or later" },
    { "kill", CONTROL_FREEZER, try_kill, "a process can outlive a killed shim", NULL },
    { "accounting", CONTROL_ACCOUNTING, try_accounting, "CPU time misses some orphans", NULL },
};

static void check_mechanism(const json_t *facts, const struct cgroup *tree,
                            const struct mechanism *it, json_t *checks)
{
    if (json_get_bool(facts, "advisory")) {
        AUTO_FREE char *fix = xasprintf("remove that from %s, then run `tessel config reload`",
                                        json_show(facts, "config").text);
        check_fail(checks, it->name, it->instead, fix,
                   "the configuration says `enforcement: advisory`");
    } else if (!cgroup_has(tree, it->control)) {
        const json_t *lack =
            json_object_get(json_object_get(facts, "lacks"), control_name(it->control));
        AUTO_FREE char *cause = json_get_text(lack, "cause");
        check_add(checks, it->name, false, it->instead, cause, json_get_string(lack, "fix"));
    } else {
        AUTO_STRBUF struct strbuf seen = { 0 };
        bool holds = it->trial(tree, &seen);
        check_add(checks, it->name, holds, strbuf_text(&seen),
                  "the kernel has this control, but it failed its trial",
                  it->fix ?: "look for the cause in `sudo dmesg`, then restart the daemon");
    }
}

/* `facts` are null unless they are to be denied the cards. */
static void check_logins(const json_t *facts, json_t *checks)
{
    AUTO_STRBUF struct strbuf seen = { 0 };
    const char *cause = json_get_string(facts, "cause");
    if (!json_is_object(facts))
        return;
    bool holds = !cause && try_logins(&seen);
    check_add(checks, "logins", holds, cause ? "a login can open any card" : strbuf_text(&seen),
              cause ?: "the filter of machine.login_gpus failed its trial",
              json_get_string(facts, "fix") ?: "sudo tessel config reload");
}

static void check_surroundings(const json_t *facts, json_t *checks)
{
    bool shared = json_get_bool(facts, "shared");
    check_add(checks, "many users", shared,
              shared ? "the daemon serves everybody, each as themselves"
                     : "other users' jobs are not known to it",
              "this is a personal daemon",
              systemd_is_running() ? SYSTEMD_SERVICE_FIX : ROOT_DAEMON_FIX);

    const char *remedy = json_get_string(facts, "logout_remedy");
    check_add(checks, "logging out", !remedy, remedy ? "it kills your jobs" : "jobs go on",
              "systemd ends your processes at logout, and lets the daemon go nowhere else", remedy);

    AUTO_FREE char *problem = json_get_text(facts, "gpu_problem");
    int64_t cards = json_get_int(facts, "cards");
    AUTO_FREE char *found = xasprintf("%d real card%s found", (int)cards, plural(cards));
    check_add(checks, "GPU discovery", !problem, found, problem,
              "mend that, then see `tessel status`");
}

static int check_machine(void)
{
    AUTO_STRBUF struct strbuf input = { 0 };
    if (!isatty(STDIN_FILENO))
        fd_read_all(STDIN_FILENO, (size_t)(64 * MIB), &input);
    AUTO_JSON json_t *facts = json_loads(strbuf_text(&input), 0, NULL);
    if (!facts) {
        fputs("tessel-doctor is not run by hand; use `tessel doctor`\n", stderr);
        return EXIT_USAGE;
    }
    AUTO_CGROUP struct cgroup tree = cgroup_from_json(json_object_get(facts, "cgroup"));
    json_t *checks = json_array();
    for (size_t i = 0; i < COUNT_OF(mechanisms); i++)
        check_mechanism(facts, &tree, &mechanisms[i], checks);
    check_logins(json_object_get(facts, "login_gpus"), checks);
    check_surroundings(facts, checks);
    check_setup(json_object_get(facts, "gpus"), checks);
    json_print(checks);
    return 0;
}

int main(int argc, char **argv)
{
    setenv("PATH", SYSTEM_PATH, false); /* a daemon that started on demand has none */
    if (argc == 3 && strcmp(argv[1], "gpu") == 0)
        return examine_cards(strcmp(argv[2], "json") == 0);
    if (argc == 3 && strcmp(argv[1], "work") == 0) {
        AUTO_JSON json_t *order = json_loads(argv[2], 0, NULL);
        return work_run(order);
    }
    return check_machine();
}
