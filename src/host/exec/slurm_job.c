#include "host/exec/slurm_job.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/os/paths.h"
#include "base/text/units.h"
#include "host/exec/command.h"

#define SET(list, ...) strv_add_owned((list), xasprintf(__VA_ARGS__))

const char *slurm_node_name(void)
{
    static struct utsname host;
    uname(&host);
    *strchrnul(host.nodename, '.') = '\0';
    return host.nodename;
}

static void add_identity(const struct launch *launch, const struct record *record, struct strv *out)
{
    const struct spec *spec = launch->spec;
    SET(out, "SLURM_JOB_ID=%" PRId64, launch->id);
    SET(out, "SLURM_JOBID=%" PRId64, launch->id);
    SET(out, "SLURM_JOB_NAME=%s", spec->name);
    SET(out, "SLURM_JOB_UID=%u", record->uid);
    SET(out, "SLURM_JOB_GID=%u", record->gid);
    if (launch->user)
        SET(out, "SLURM_JOB_USER=%s", launch->user);
    SET(out, "SLURM_JOB_ACCOUNT=%s", spec->needs.project ?: json_get_string(spec->slurm, "account") ?: "default");
    SET(out, "SLURM_JOB_QOS=%s", json_get_string(spec->slurm, "qos") ?: "normal");
    if (launch->attempt > 1)
        SET(out, "SLURM_RESTART_COUNT=%d", launch->attempt - 1);
    if (launch->task.number < 0)
        return;
    SET(out, "SLURM_ARRAY_JOB_ID=%" PRId64, launch->task.array);
    SET(out, "SLURM_ARRAY_TASK_ID=%" PRId64, launch->task.number);
}

static void add_place(const struct launch *launch, struct strv *out)
{
    const char *node = slurm_node_name();
    SET(out, "SLURM_JOB_PARTITION=%s", launch->grant->node ?: SLURM_PARTITION);
    if (launch->spec->needs.booking)
        SET(out, "SLURM_JOB_RESERVATION=%s", launch->spec->needs.booking);
    SET(out, "SLURM_JOB_NODELIST=%s", node);
    SET(out, "SLURM_NODELIST=%s", node);
    SET(out, "SLURMD_NODENAME=%s", node);
    strv_add(out, "SLURM_CLUSTER_NAME=" SLURM_CLUSTER);
    strv_add_all(out, (const char *[]){ "SLURM_JOB_NUM_NODES=1", "SLURM_NNODES=1",
                                        "SLURM_NODE_ALIASES=(null)", NULL });
}

static void add_size(const struct spec *spec, struct strv *out)
{
    int64_t cpus = howmany(spec->needs.cpu_milli, 1000), megabytes = spec->needs.mem / MIB;
    int64_t tasks = MAX(json_get_int(spec->slurm, "ntasks"), 1);
    SET(out, "SLURM_TASKS_PER_NODE=%" PRId64, tasks);
    SET(out, "SLURM_JOB_CPUS_PER_NODE=%" PRId64, cpus);
    SET(out, "SLURM_CPUS_ON_NODE=%" PRId64, cpus);
    if (json_object_get(json_object_get(spec->slurm, "variables"), "SLURM_CPUS_PER_TASK") &&
        !json_get_bool(spec->slurm, "exclusive"))
        SET(out, "SLURM_CPUS_PER_TASK=%" PRId64, MAX(cpus / tasks, 1));
    if (json_get_int(spec->slurm, "mem_per_cpu"))
        SET(out, "SLURM_MEM_PER_CPU=%" PRId64, megabytes / MAX(cpus, 1));
    else if (spec->needs.mem_limit && !json_get_int(spec->slurm, "mem_per_gpu"))
        SET(out, "SLURM_MEM_PER_NODE=%" PRId64, megabytes);
}

static void add_cards(const struct grant *grant, struct strv *out)
{
    AUTO_STRBUF struct strbuf indexes = { 0 };
    for (size_t i = 0; i < grant->n_cards; i++)
        strbuf_printf(&indexes, "%s%d", i ? "," : "", grant->cards[i].index);
    if (!grant->n_cards)
        return;
    SET(out, "SLURM_JOB_GPUS=%s", indexes.data);
    SET(out, "SLURM_GPUS_ON_NODE=%zu", grant->n_cards);
}

/* A batch script is itself a task. Those of an attached job are for its srun to describe. */
static void add_batch_task(const struct launch *launch, const struct record *record,
                           struct strv *forced, struct strv *defaults)
{
    strv_add_all(forced,
                 (const char *[]){ "SLURM_PROCID=0", "SLURM_LOCALID=0", "SLURM_NODEID=0",
                                   "SLURM_GTIDS=0", "SLURM_TOPOLOGY_ADDR_PATTERN=node", NULL });
    SET(forced, "SLURM_TOPOLOGY_ADDR=%s", slurm_node_name());
    SET(forced, "SLURM_PRIO_PROCESS=%d", launch->spec->context.nice);
    if (record->first.pid && !record->n_parts)
        SET(forced, "SLURM_TASK_PID=%d", record->first.pid);
    strv_add_all(defaults, (const char *[]){ "ENVIRONMENT=BATCH", "TMPDIR=/tmp", NULL });
    SET(defaults, "HOSTNAME=%s", slurm_node_name());
}

/* Where the two differ, the job has been edited, so those that are already there stand. */
static void add_submitted(const struct spec *spec, struct strv *out)
{
    JSON_FOREACH_MEMBER(name, value, json_object_get(spec->slurm, "variables")) {
        AUTO_FREE char *text = json_to_text(value);
        AUTO_FREE char *variable = xasprintf("%s=%s", name, text ?: "");
        if (text && slurm_describes_job(variable))
            command_set_variable(out, variable, false);
    }
}

void slurm_job_environment(const struct launch *launch, const struct record *record,
                           struct strv *forced, struct strv *defaults)
{
    AUTO_FREE char *folder = NULL;
    struct error ignored;
    if (!record->n_parts)
        program_find("slurm", &folder, &ignored);
    SET(forced, SLURM_JOB_VARIABLE "%s", folder ?: "");
    add_identity(launch, record, forced);
    add_place(launch, forced);
    add_size(launch->spec, forced);
    add_cards(launch->grant, forced);
    if (!launch->spec->attached)
        add_batch_task(launch, record, forced, defaults);
    add_submitted(launch->spec, forced);
}

bool slurm_describes_job(const char *variable)
{
    static const char *const own[] = { "SLURM_*=*", "SLURMD_NODENAME=*", NULL };
    static const char *const settings[] = { "SLURM_CONF*", "SLURM_CLUSTERS=*", "SLURM_JWT=*",
                                            "SLURM_TIME_FORMAT=*", NULL };
    /* Users set these for srun, and no job does. */
    static const char *const wishes[] = { "SLURM_CPU_BIND=*",      "SLURM_DISABLE_STATUS=*",
                                          "SLURM_EXACT=*",         "SLURM_GRES=*",
                                          "SLURM_*EPILOG=*",       "SLURM_*PROLOG=*",
                                          "SLURM_KILL_BAD_EXIT=*", "SLURM_LABELIO=*",
                                          "SLURM_MPI_TYPE=*",      "SLURM_OVERLAP=*",
                                          "SLURM_REMOTE_CWD=*",    "SLURM_STD*MODE=*",
                                          "SLURM_UNBUFFEREDIO=*",  "SLURM_WAIT=*",
                                          "SLURM_WORKING_DIR=*",   NULL };
    return name_matches_any(variable, own) && !name_matches_any(variable, settings) &&
           !name_matches_any(variable, wishes);
}

char *slurm_job_stop_line(int64_t job, enum reason_code cause)
{
    char now[32];
    strftime(now, sizeof now, "%FT%T", localtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
    const char *why = cause == REASON_TIME_LIMIT  ? " DUE TO TIME LIMIT"
                      : cause == REASON_PREEMPTED ? " DUE TO PREEMPTION"
                      : cause == REASON_REQUEUED  ? " DUE TO JOB REQUEUE"
                                                  : "";
    return xasprintf("slurmstepd: error: *** JOB %" PRId64 " ON %s CANCELLED AT %s%s ***", job,
                     slurm_node_name(), now, why);
}
