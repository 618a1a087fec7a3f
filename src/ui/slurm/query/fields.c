#include "ui/slurm/query/fields.h"

#include <grp.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "model/spec.h"
#include "submit/slurm/translate.h"
#include "ui/slurm/query/listing.h"

/* Defines what writes a field, from `job` to `cell`. */
#define FIELD(name)                                                                                \
    static void name##_of(const struct job *job, struct cell *cell);                               \
    static void name(const void *row, struct cell *cell)                                           \
    {                                                                                              \
        name##_of(row, cell);                                                                      \
    }                                                                                              \
    static void name##_of(__attribute__((unused)) const struct job *job, struct cell *cell)

/* One that is a single call, and that sacct leaves blank in the row of a step. */
#define OF_JOB(name, write, value)                                                                 \
    FIELD(name)                                                                                    \
    {                                                                                              \
        if (!job->step)                                                                            \
            write(cell, value);                                                                    \
    }

/* One that a step shares. */
#define OF_BOTH(name, write, value)                                                                \
    FIELD(name)                                                                                    \
    {                                                                                              \
        write(cell, value);                                                                        \
    }

static const char *label(const struct job *job, const char *key)
{
    return json_get_string(job_slurm(job), key);
}

static void write_label(const struct job *job, const char *key, struct cell *cell)
{
    AUTO_FREE char *text = job->step ? NULL : json_get_text(job_slurm(job), key);
    cell_text(cell, text);
}

static void add_step(const struct job *job, struct cell *cell)
{
    if (job->step)
        strbuf_printf(&cell->text, ".%s", job->step);
}

FIELD(id)
{
    cell->order = job->array ?: job->id;
    job_write_id(job, &cell->text);
    add_step(job, cell);
}

/* Tasks in one row go by their array's. */
FIELD(raw_id)
{
    cell_number(cell, job->tasks ? job->array : job->id);
    add_step(job, cell);
}

FIELD(task_id)
{
    if (job->tasks)
        job_write_tasks(job, &cell->text);
    else if (job->array)
        cell_number(cell, job->task);
    else
        cell_text(cell, "N/A");
}

/* Slurm calls a step that was stopped from outside cancelled, whatever stopped it. */
static enum slurm_state step_state(const struct job *job)
{
    if (!job_has_ended(job) || job->state == STATE_OUT_OF_MEMORY)
        return job->state;
    if (job->signal > 0 || job->exit_code < 0)
        return job->state == STATE_FAILED && job->signal <= 0 ? STATE_FAILED : STATE_CANCELLED;
    return job->exit_code ? STATE_FAILED : STATE_COMPLETED;
}

FIELD(state)
{
    cell_text(cell, state_name(job->step ? step_state(job) : job->state));
    if (cell->dialect == AS_SACCT && !job->step && job->state == STATE_CANCELLED &&
        job->cancelled_by >= 0)
        strbuf_printf(&cell->text, " by %" PRId64, job->cancelled_by);
}

/* sacct gives the status of a job that was stopped only in the row of its step. */
FIELD(exit_code)
{
    bool failed = job->state == STATE_FAILED || job->state == STATE_DEADLINE;
    bool hidden = cell->dialect == AS_SACCT && !job->step && !failed;
    bool unexplained = failed && job->exit_code < 0 && job->signal < 0;
    int64_t code = hidden ? 0 : unexplained ? 1 : MAX(job->exit_code, 0);
    int64_t signal = hidden ? 0 : MAX(job->signal, 0);
    if (job->state == STATE_OUT_OF_MEMORY)
        code = 0, signal = 125; /* Slurm's mark for it */
    if (cell->dialect == AS_SQUEUE)
        cell_number(cell, code << 8 | signal);
    else
        strbuf_printf(&cell->text, "%" PRId64 ":%" PRId64, code, signal);
}

FIELD(nodes)
{
    cell_text(cell, job_node(job) ?: cell->dialect == AS_SACCT ? "None assigned" : "");
}

FIELD(nodes_or_reason)
{
    if (job->state == STATE_PENDING || job->state == STATE_FAILED || job->state == STATE_TIMEOUT ||
        job->state == STATE_OUT_OF_MEMORY || job->state == STATE_DEADLINE)
        strbuf_printf(&cell->text, "(%s)", job_reason(job));
    else
        nodes(job, cell);
}

FIELD(priority)
{
    if (!job->step)
        cell_number(cell, job->priority);
    if (job->held)
        cell->order = -PRIORITY_LIMIT - 1;
}

FIELD(group)
{
    const struct group *entry = job->step ? NULL : getgrgid((gid_t)job->gid);
    cell_text(cell, entry ? entry->gr_name : job->step ? NULL : format_integer(job->gid).text);
}

static int64_t eligible_ms(const struct job *job)
{
    if (job->step)
        return job->started_ms;
    return job->held || strcmp(job->reason, "dependency") == 0
               ? 0
               : MAX(job->submitted_ms, job->begin_ms);
}

FIELD(start_time)
{
    if (job->started_ms)
        cell_date(cell, job->started_ms);
    else if (cell->dialect != AS_SACCT)
        cell_date(cell, job->ended_ms ?: job->begin_ms > clock_wall_ms() ? job->begin_ms : 0);
    else if (job->ended_ms)
        cell_text(cell, "None");
    else
        cell_date(cell, 0);
}

static int64_t paused_ms(const struct job *job)
{
    int64_t paused = (job->ended_ms ?: clock_wall_ms()) - job->started_ms - job->run_ms;
    return job->started_ms && paused >= SECOND_MS ? paused : 0;
}

FIELD(end_time)
{
    if (job->ended_ms || !job->started_ms || cell->dialect == AS_SACCT)
        cell_date(cell, job->ended_ms);
    else if (job_limit_ms(job))
        cell_date(cell, job->started_ms + paused_ms(job) + job_limit_ms(job));
    else
        cell_text(cell, cell->dialect == AS_SQUEUE ? "NONE" : "Unknown");
}

FIELD(deadline)
{
    int64_t ms = json_get_int(job_slurm(job), "deadline_ms");
    if (ms)
        cell_date(cell, ms);
    else
        cell_text(cell, "N/A");
}

FIELD(time_left)
{
    if (job_limit_ms(job))
        cell_span(cell, MAX(0, job_limit_ms(job) - job->run_ms / SECOND_MS * SECOND_MS));
    else
        cell_limit(cell, 0);
}

FIELD(limit_minutes)
{
    if (job->step)
        return;
    if (job_limit_ms(job))
        cell_number(cell, (job_limit_ms(job) + MINUTE_MS - 1) / MINUTE_MS);
    else
        cell_limit(cell, 0);
}

static int64_t waited_ms(const struct job *job, int64_t since)
{
    return since ? MAX(0, (job->started_ms ?: job->ended_ms ?: clock_wall_ms()) - since) : 0;
}

static int64_t cpu_seconds_held(const struct job *job)
{
    return job_cpus(job) * (job->run_ms / SECOND_MS);
}

FIELD(total_cpu)
{
    if (job->cpu_ms >= 0 || !job->granted || !job_has_ended(job))
        cell_cpu_time(cell, MAX(job->cpu_ms, 0));
}

FIELD(max_rss)
{
    if (job->step && job->mem_peak >= 0)
        cell_size(cell, job->mem_peak, KIB);
}

static void cell_megabytes(struct cell *cell, int64_t bytes)
{
    cell_size(cell, bytes, MIB);
}

static int64_t mem_per_cpu(const struct job *job)
{
    int64_t each = json_get_int(job_slurm(job), "mem_per_cpu");
    return each * job_cpus(job) == json_get_int(job->needs, "mem") ? each : 0;
}

/* Appends "gres/gpu=2", and the count of each type that it was given. */
static void add_gpu_tres(const struct job *job, bool granted, struct cell *cell)
{
    if (json_get_int(job->needs, "gpus"))
        strbuf_printf(&cell->text, ",gres/gpu=%" PRId64, json_get_int(job->needs, "gpus"));
    AUTO_JSON json_t *counts = json_object();
    JSON_FOREACH(card, granted ? json_object_get(job->granted, "gpus") : NULL) {
        AUTO_STRBUF struct strbuf type = { 0 };
        write_gpu_type(json_show(card, "name").text, &type);
        if (type.length)
            json_object_set_new(counts, type.data,
                                json_integer(json_get_int(counts, type.data) + 1));
    }
    JSON_FOREACH_MEMBER(type, count, counts)
        strbuf_printf(&cell->text, ",gres/gpu:%s=%lld", type, json_integer_value(count));
}

static void write_tres(const struct job *job, bool granted, struct cell *cell)
{
    bool accounts = cell->dialect == AS_SACCT;
    if (accounts && !job->step)
        strbuf_printf(&cell->text, "billing=%" PRId64 ",", job_cpus(job));
    strbuf_printf(&cell->text, "cpu=%" PRId64, job_cpus(job));
    if (accounts)
        add_gpu_tres(job, granted, cell);
    if (json_get_int(job->needs, "mem")) {
        cell_text(cell, ",mem=");
        cell_megabytes(cell, json_get_int(job->needs, "mem"));
    }
    cell_text(cell, ",node=1");
    if (accounts)
        return;
    strbuf_printf(&cell->text, ",billing=%" PRId64, job_cpus(job));
    add_gpu_tres(job, granted, cell);
}

FIELD(allocated_tres)
{
    if (job->granted || cell->dialect != AS_SACCT)
        write_tres(job, true, cell);
}

FIELD(requested_tres)
{
    if (!job->step)
        write_tres(job, false, cell);
}

FIELD(gres)
{
    int64_t count = json_get_int(job->needs, "gpus");
    const char *model = json_get_string(job->needs, "gpu_model");
    if (count)
        strbuf_printf(&cell->text, "gres:gpu:%s%s%" PRId64, model ?: "", model ? ":" : "", count);
    else
        cell_text(cell, "N/A");
}

FIELD(gpu_indexes)
{
    JSON_FOREACH(card, json_object_get(job->granted, "gpus")) {
        strbuf_separate(&cell->text, ",");
        cell_number(cell, json_get_int(card, "index"));
    }
}

FIELD(licenses)
{
    JSON_FOREACH_MEMBER(name, count, json_object_get(job->needs, "use")) {
        strbuf_separate(&cell->text, ",");
        strbuf_printf(&cell->text, "%s:%lld", name, json_integer_value(count));
    }
    if (!cell->text.length)
        cell_text(cell, NULL);
}

/* Appends "afterok:3(unfulfilled)" for each id or range. */
static void add_awaited(const char *kind, const json_t *jobs, const char *separator,
                        struct cell *cell)
{
    JSON_FOREACH(ids, json_object_get(jobs, "ids")) {
        json_int_t first = json_integer_value(json_array_get(ids, 0) ?: ids);
        json_int_t last = json_integer_value(json_array_get(ids, 1) ?: ids);
        strbuf_separate(&cell->text, separator);
        strbuf_printf(&cell->text, "%s:%lld", kind, first);
        if (last != first)
            strbuf_printf(&cell->text, "-%lld", last);
        cell_text(cell, "(unfulfilled)");
    }
}

FIELD(dependency)
{
    static const char *const kinds[][2] = {
        { "success", "afterok" }, { "end", "afterany" },        { "failure", "afternotok" },
        { "start", "after" },     { "same_task", "aftercorr" },
    };
    bool waits = job->held || strcmp(job->reason, "dependency") == 0;
    const json_t *rules = waits ? job->extras : NULL;
    add_awaited("afterok", json_object_get(rules, "after"), ",", cell);
    add_awaited("afterany", json_object_get(rules, "after_any"), ",", cell);
    JSON_FOREACH(condition, json_object_get(rules, "conditions"))
        for (size_t i = 0; i < COUNT_OF(kinds); i++)
            if (json_member_is(condition, "on", kinds[i][0]))
                add_awaited(kinds[i][1], json_object_get(condition, "jobs"),
                            json_get_bool(rules, "any_condition") ? "?" : ",", cell);
    if (json_get_bool(rules, "singleton")) {
        strbuf_separate(&cell->text, ",");
        cell_text(cell, "singleton(unfulfilled)");
    }
    if (!cell->text.length)
        cell_text(cell, NULL);
}

static bool came_by(const struct job *job, const char *name)
{
    return json_member_is(job_slurm(job), "command", name);
}

FIELD(command)
{
    AUTO_STRV struct strv words = { 0 };
    json_to_strv(job->command, &words);
    if (came_by(job, "sbatch") || came_by(job, "salloc") || !words.count)
        write_label(job, "script_path", cell);
    else
        cell_text(cell, words.items[0]);
    for (size_t i = 1; i < words.count && !came_by(job, "srun") && !came_by(job, "salloc"); i++)
        strbuf_printf(&cell->text, " %s", words.items[i]);
}

/* Tasks in one row have a file each, so there the pattern stays. */
static void write_path(const struct job *job, const char *pattern, struct cell *cell)
{
    struct spec spec = { .cwd = (char *)job->cwd,
                         .placeholders = json_object_get(job->extras, "placeholders") };
    struct task task = { .number = job->task, .array = job->array };
    AUTO_FREE char *path = pattern && job->cwd && !job->tasks
                               ? spec_file_path(&spec, pattern, job->id, &task)
                               : xstrdup(pattern);
    cell_text(cell, path);
}

FIELD(standard_output)
{
    write_path(job, job->output, cell);
}

FIELD(standard_error)
{
    AUTO_FREE char *pattern = json_get_text(job->extras, "error_output");
    write_path(job, pattern ?: job->output, cell);
}

FIELD(standard_input)
{
    AUTO_FREE char *pattern = json_get_text(job->extras, "input");
    write_path(job, pattern ?: job->cwd && !job->attached ? "/dev/null" : NULL, cell);
}

FIELD(task_count)
{
    if (cell->dialect != AS_SACCT || job->step)
        cell_number(
            cell, job->step && !job->attached ? 1 : MAX(1, json_get_int(job_slurm(job), "ntasks")));
}

FIELD(comment)
{
    write_label(job, "comment", cell);
}

FIELD(submit_line)
{
    write_label(job, "submit_line", cell);
}

FIELD(minimum_time)
{
    int64_t ms = json_get_int(job_slurm(job), "time_min_seconds") * SECOND_MS;
    if (ms || cell->dialect == AS_SQUEUE)
        cell_span(cell, ms);
    else
        cell_text(cell, "N/A");
}

/* clang-format off */
OF_BOTH(account, cell_text, job_account(job))
OF_BOTH(allocated_nodes, cell_number, job->granted != NULL)
OF_BOTH(array_id, cell_number, job->array ?: job->id)
OF_BOTH(batch_flag, cell_number, !job->attached)
OF_BOTH(batch_host, cell_text, job_node(job) ?: "n/a")
OF_BOTH(blank, cell_text, "")
OF_BOTH(cluster, cell_text, SLURM_CLUSTER)
OF_BOTH(cpu_time, cell_span, cpu_seconds_held(job) * SECOND_MS)
OF_BOTH(cpu_time_raw, cell_number, cpu_seconds_held(job))
OF_BOTH(cpus, cell_number, job_cpus(job))
OF_BOTH(cpus_per_task, cell_number, json_get_int(job_slurm(job), "cpus_per_task") ?: job_cpus(job))
OF_BOTH(elapsed, cell_span, job->run_ms)
OF_BOTH(elapsed_raw, cell_number, job->run_ms / SECOND_MS)
OF_BOTH(eligible_time, cell_date, eligible_ms(job))
OF_BOTH(job_name, cell_text, job->step && !job->attached ? job->step : job->name)
OF_BOTH(max_rss_node, cell_text, job->step && job->mem_peak >= 0 ? job_node(job) : NULL)
OF_BOTH(memory_unit, cell_text, mem_per_cpu(job) ? "CPU" : "Node")
OF_BOTH(minimum_memory, cell_megabytes, mem_per_cpu(job) ?: json_get_int(job->needs, "mem"))
OF_BOTH(nice_value, cell_number, -job->priority)
OF_BOTH(not_applicable, cell_text, "N/A")
OF_BOTH(one, cell_number, 1)
OF_BOTH(pending_time, cell_number, waited_ms(job, job->submitted_ms) / SECOND_MS)
OF_BOTH(requeue, cell_number, !job->attached && !json_member_is(job->extras, "requeue", "never"))
OF_BOTH(restarts, cell_number, MAX(0, job->attempt - (job->granted != NULL)))
OF_BOTH(scratch, cell_megabytes, json_get_int(job->needs, "scratch"))
OF_BOTH(sharing, cell_text, json_get_bool(job_slurm(job), "exclusive") ? "NO" : "OK")
OF_BOTH(short_state, cell_text, state_code(job->state))
OF_BOTH(submit_time, cell_date, job->step ? job->started_ms : job->submitted_ms)
OF_BOTH(suspended, cell_span, paused_ms(job))
OF_BOTH(throttle, cell_number, job->max_running)
OF_BOTH(unset, cell_text, NULL)
OF_BOTH(unspecified, cell_text, "*")
OF_BOTH(unspecified_shape, cell_text, "*:*:*")
OF_BOTH(zero, cell_number, 0)
OF_JOB(booking, cell_text, json_get_string(job->needs, "booking"))
OF_JOB(features, cell_text, label(job, "features"))
OF_JOB(gid, cell_number, job->gid)
OF_JOB(partition, cell_text, job->partition)
OF_JOB(qos, cell_text, job_qos(job))
OF_JOB(reason, cell_text, cell->dialect == AS_SACCT && job->granted ? "None" : job_reason(job))
OF_JOB(requested_memory, cell_megabytes, json_get_int(job->needs, "mem"))
OF_JOB(time_limit, cell_limit, job_limit_ms(job))
OF_JOB(uid, cell_number, job->uid)
OF_JOB(user, cell_text, job->user)
OF_JOB(waited, cell_span, waited_ms(job, eligible_ms(job)))
OF_JOB(wckey, cell_text, label(job, "wckey"))
OF_JOB(work_dir, cell_text, job->cwd)

#define PATHS (WITH_PATHS | WITH_EXTRAS)
/* What Slurm measures and tessel does not is blank, as in a Slurm that gathers no figures. */
#define UNMEASURED(title, width) { blank, 0, NULL, NULL, title, width, 0 }

const struct field job_fields[] = {
    /* what writes it   -o   -O                    header              sacct, and width */
    { account,          'a', "account",            "ACCOUNT",          "Account", 10, WITH_EXTRAS },
    { allocated_nodes,  0,   NULL,                 NULL,               "AllocNodes", 10, 0 },
    { allocated_tres,   0,   "tres-alloc tres",    "TRES_ALLOC",       "AllocTRES", 10, 0 },
    { array_id,         'F', "arrayjobid",         "ARRAY_JOB_ID",     NULL, 0, 0 },
    { batch_flag,       0,   "batchflag",          "BATCH_FLAG",       NULL, 0, WITH_EXTRAS },
    { batch_host,       'B', "batchhost",          "EXEC_HOST",        NULL, 0, 0 },
    { blank,            'n', "reqnodes",           "REQ_NODES",        NULL, 0, 0 },
    { blank,            'x', "excnodes",           "EXC_NODES",        NULL, 0, 0 },
    { cluster,          0,   "cluster",            "CLUSTER",          "Cluster", 10, 0 },
    { command,          'o', "command",            "COMMAND",          NULL, 0, PATHS },
    { comment,          'k', "comment",            "COMMENT",          "Comment", 14, WITH_EXTRAS },
    { cpu_time,         0,   NULL,                 NULL,               "CPUTime", 10, 0 },
    { cpu_time_raw,     0,   NULL,                 NULL,               "CPUTimeRAW", 10, 0 },
    { cpus,             'C', "numcpus",            "CPUS",             "NCPUS", 10, 0 },
    { cpus,             0,   "maxcpus",            "MAX_CPUS",         "AllocCPUS", 10, 0 },
    { cpus,             0,   NULL,                 NULL,               "ReqCPUS", 8, 0 },
    { cpus_per_task,    'c', "mincpus",            "MIN_CPUS",         NULL, 0, WITH_EXTRAS },
    { cpus_per_task,    0,   "cpus-per-task",      "CPUS_PER_TASK",    NULL, 0, WITH_EXTRAS },
    { deadline,         0,   "deadline",           "DEADLINE",         NULL, 0, WITH_EXTRAS },
    { dependency,       'E', "dependency",         "DEPENDENCY",       NULL, 0, WITH_EXTRAS },
    { elapsed,          'M', "timeused",           "TIME",             "Elapsed", 10, 0 },
    { elapsed_raw,      0,   NULL,                 NULL,               "ElapsedRaw", 10, 0 },
    { eligible_time,    0,   "eligibletime",       "ELIGIBLE_TIME",    "Eligible", 19, WITH_TIMES },
    { end_time,         'e', "endtime",            "END_TIME",         "End", 19, WITH_TIMES },
    { exit_code,        0,   "exit_code",          "EXIT_CODE",        "ExitCode", 8, WITH_OUTCOME },
    { features,         'f', "feature",            "FEATURES",         "Constraints", 19, WITH_EXTRAS },
    { gid,              'G', "groupid",            "GROUP",            "GID", 6, WITH_GROUP },
    { gpu_indexes,      0,   "gpuindexes",         "GPU_INDEXES",      NULL, 0, 0 },
    { gres,             'b', "tres-per-node gres", "TRES_PER_NODE",    NULL, 0, 0 },
    { group,            'g', "groupname",          "GROUP",            "Group", 9, WITH_GROUP },
    { id,               'i', "jobarrayid",         "JOBID",            "JobID", -12, 0 },
    { job_name,         'j', "name",               "NAME",             "JobName", 10, 0 },
    { licenses,         'W', "licenses",           "LICENSES",         NULL, 0, 0 },
    { limit_minutes,    0,   NULL,                 NULL,               "TimelimitRaw", 10, 0 },
    { max_rss,          0,   NULL,                 NULL,               "MaxRSS", 10, WITH_OUTCOME },
    { max_rss_node,     0,   NULL,                 NULL,               "MaxRSSNode", 10, WITH_OUTCOME },
    { memory_unit,      0,   "memoryper",          "MEMORY_PER",       NULL, 0, WITH_EXTRAS },
    { minimum_memory,   'm', "minmemory",          "MIN_MEMORY",       NULL, 0, WITH_EXTRAS },
    { minimum_time,     0,   "mintime",            "TIME_MIN",         NULL, 0, WITH_EXTRAS },
    { nice_value,       'y', "nice",               "NICE",             NULL, 0, 0 },
    { nodes,            'N', "nodelist",           "NODELIST",         "NodeList", 15, 0 },
    { nodes_or_reason,  'R', "reasonlist",         "NODELIST(REASON)", NULL, 0, 0 },
    { not_applicable,   'X', "corespec",           "CORE_SPEC",        NULL, 0, 0 },
    { not_applicable,   0,   "tres-per-job",       "TRES_PER_JOB",     NULL, 0, 0 },
    { not_applicable,   0,   "tres-per-task",      "TRES_PER_TASK",    NULL, 0, 0 },
    { one,              'D', "numnodes",           "NODES",            "NNodes", 8, 0 },
    { one,              0,   "maxnodes",           "MAX_NODES",        "ReqNodes", 8, 0 },
    { partition,        'P', "partition",          "PARTITION",        "Partition", 10, 0 },
    { pending_time,     0,   "pendingtime",        "PENDING_TIME",     NULL, 0, WITH_TIMES },
    { priority,         'Q', "prioritylong",       "PRIORITY",         "Priority", 10, 0 },
    { priority,         'p', "priority",           "PRIORITY",         NULL, 0, 0 },
    { qos,              'q', "qos",                "QOS",              "QOS", 10, WITH_EXTRAS },
    { raw_id,           'A', "jobid",              "JOBID",            "JobIDRaw", -12, 0 },
    { reason,           'r', "reason",             "REASON",           "Reason", 22, 0 },
    { requested_memory, 0,   NULL,                 NULL,               "ReqMem", 10, 0 },
    { requested_tres,   0,   NULL,                 NULL,               "ReqTRES", 10, 0 },
    { requeue,          0,   "requeue",            "REQUEUE",          NULL, 0, WITH_EXTRAS },
    { restarts,         0,   "restartcnt",         "RESTART_COUNT",    "Restarts", 8, WITH_OUTCOME },
    { scratch,          'd', "mintmpdisk",         "MIN_TMP_DISK",     NULL, 0, 0 },
    { sharing,          'h', "oversubscribe",      "OVER_SUBSCRIBE",   NULL, 0, WITH_EXTRAS },
    { short_state,      't', "statecompact",       "ST",               NULL, 0, 0 },
    { standard_error,   0,   "stderr",             "STDERR",           "StdErr", 20, PATHS },
    { standard_input,   0,   "stdin",              "STDIN",            "StdIn", 20, PATHS },
    { standard_output,  0,   "stdout",             "STDOUT",           "StdOut", 20, PATHS },
    { start_time,       'S', "starttime",          "START_TIME",       "Start", 19, WITH_TIMES },
    { state,            'T', "state",              "STATE",            "State", 10, 0 },
    { submit_line,      0,   NULL,                 NULL,               "SubmitLine", 20, WITH_EXTRAS },
    { submit_time,      'V', "submittime",         "SUBMIT_TIME",      "Submit", 19, WITH_TIMES },
    { suspended,        0,   NULL,                 NULL,               "Suspended", 10, WITH_TIMES },
    { task_count,       0,   "numtasks",           "TASKS",            "NTasks", 8, WITH_EXTRAS },
    { task_id,          'K', "arraytaskid",        "ARRAY_TASK_ID",    NULL, 0, 0 },
    { throttle,         0,   "arraytaskthrottle",  "THROTTLE",         NULL, 0, 0 },
    { time_left,        'L', "timeleft",           "TIME_LEFT",        NULL, 0, 0 },
    { time_limit,       'l', "timelimit",          "TIME_LIMIT",       "Timelimit", 10, 0 },
    { total_cpu,        0,   NULL,                 NULL,               "TotalCPU", 10, WITH_OUTCOME },
    { uid,              'U', "userid",             "UID",              "UID", 6, WITH_OWNER },
    { booking,          'v', "reservation",        "RESERVATION",      "Reservation", 20, 0 },
    { unset,            'Y', "schednodes",         "SCHEDNODES",       NULL, 0, 0 },
    { unspecified,      'H', "sockets",            "SOCKETS_PER_NODE", NULL, 0, 0 },
    { unspecified,      'I', "cores",              "CORES_PER_SOCKET", NULL, 0, 0 },
    { unspecified,      'J', "threads",            "THREADS_PER_CORE", NULL, 0, 0 },
    { unspecified_shape, 'z', "sct",               "S:C:T",            NULL, 0, 0 },
    { user,             'u', "username",           "USER",             "User", 9, 0 },
    { waited,           0,   NULL,                 NULL,               "Reserved", 10, WITH_TIMES },
    { waited,           0,   NULL,                 NULL,               "Planned", 10, WITH_TIMES },
    { wckey,            'w', "wckey",              "WCKEY",            "WCKey", 10, WITH_EXTRAS },
    { work_dir,         'Z', "workdir",            "WORK_DIR",         "WorkDir", 20, WITH_PATHS },
    { zero,             'O', "contiguous",         "CONTIGUOUS",       NULL, 0, 0 },
    UNMEASURED("AveCPU", 10),        UNMEASURED("AveCPUFreq", 10),     UNMEASURED("AveDiskRead", 14),
    UNMEASURED("AveDiskWrite", 14),  UNMEASURED("AvePages", 10),       UNMEASURED("AveRSS", 10),
    UNMEASURED("AveVMSize", 10),     UNMEASURED("ConsumedEnergy", 14), UNMEASURED("MaxDiskRead", 12),
    UNMEASURED("MaxDiskWrite", 12),  UNMEASURED("MaxPages", 8),        UNMEASURED("MaxRSSTask", 10),
    UNMEASURED("MaxVMSize", 10),     UNMEASURED("MinCPU", 10),         UNMEASURED("SystemCPU", 10),
    UNMEASURED("UserCPU", 10),       UNMEASURED("DerivedExitCode", 15),
    UNMEASURED("AdminComment", 15),  UNMEASURED("TRESUsageInAve", 14), UNMEASURED("TRESUsageInMax", 14),
    UNMEASURED("TRESUsageInTot", 14),
    { 0 },
};
/* clang-format on */
