/* tessel-doctor: started by the daemon, with its facts on stdin. Prints a JSON array of checks. */
#include <stdio.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/units.h"
#include "host/cgroup/systemd.h"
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

static json_t *check_json(const char *name, bool holds, const char *text, const char *cause,
                          const char *fix)
{
    return json_pack("{ss sb so so so}", "name", name, "holds", holds, "text", json_from_text(text),
                     "cause", json_from_text(holds ? NULL : cause), "fix",
                     json_from_text(holds ? NULL : fix));
}

static json_t *check_mechanism(const json_t *facts, const struct cgroup *tree,
                               const struct mechanism *it)
{
    if (json_get_bool(facts, "advisory")) {
        AUTO_FREE char *fix = xasprintf("remove that from %s, then run `tessel config reload`",
                                        json_show(facts, "config").text);
        return check_json(it->name, false, it->instead,
                          "the configuration says `enforcement: advisory`", fix);
    }
    if (!cgroup_has(tree, it->control)) {
        const json_t *lack =
            json_object_get(json_object_get(facts, "lacks"), control_name(it->control));
        AUTO_FREE char *cause = json_get_text(lack, "cause");
        return check_json(it->name, false, it->instead, cause, json_get_string(lack, "fix"));
    }
    AUTO_STRBUF struct strbuf seen = { 0 };
    bool holds = it->trial(tree, &seen);
    return check_json(it->name, holds, strbuf_text(&seen),
                      "the kernel has this control, but it failed its trial",
                      it->fix ?: "look for the cause in `sudo dmesg`, then restart the daemon");
}

static void add_surroundings(const json_t *facts, json_t *checks)
{
    bool shared = json_get_bool(facts, "shared");
    json_array_append_new(checks,
                          check_json("many users", shared,
                                     shared ? "the daemon serves everybody, each as themselves"
                                            : "other users' jobs are not known to it",
                                     "this is a personal daemon",
                                     systemd_is_running() ? SYSTEMD_SERVICE_FIX : ROOT_DAEMON_FIX));

    const char *remedy = json_get_string(facts, "logout_remedy");
    json_array_append_new(
        checks,
        check_json("logging out", !remedy, remedy ? "it kills your jobs" : "jobs go on",
                   "systemd ends your processes at logout, and lets the daemon go nowhere else",
                   remedy));

    AUTO_FREE char *problem = json_get_text(facts, "gpu_problem");
    int64_t cards = json_get_int(facts, "cards");
    AUTO_FREE char *found = xasprintf("%d real card%s found", (int)cards, plural(cards));
    json_array_append_new(checks,
                          check_json("GPU discovery", !problem, found, problem, "nvidia-smi"));
}

int main(void)
{
    AUTO_STRBUF struct strbuf input = { 0 };
    if (!isatty(STDIN_FILENO))
        fd_read_all(STDIN_FILENO, (size_t)MIB, &input);
    AUTO_JSON json_t *facts = json_loads(strbuf_text(&input), 0, NULL);
    if (!facts) {
        fputs("tessel-doctor is not run by hand; use `tessel doctor`\n", stderr);
        return 2;
    }
    AUTO_CGROUP struct cgroup tree = cgroup_from_json(json_object_get(facts, "cgroup"));
    json_t *checks = json_array();
    for (size_t i = 0; i < COUNT_OF(mechanisms); i++)
        json_array_append_new(checks, check_mechanism(facts, &tree, &mechanisms[i]));
    add_surroundings(facts, checks);
    json_print(checks);
    return 0;
}
