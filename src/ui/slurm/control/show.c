/* What scontrol shows. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "submit/slurm/translate.h"
#include "submit/slurm/values.h"
#include "ui/slurm/control/node.h"
#include "ui/slurm/control/reservation.h"
#include "ui/slurm/control/scontrol.h"
#include "ui/slurm/query/fields.h"
#include "ui/term/term.h"

/* clang-format off */
static const char *const job_lines[] = {
    "JobId={jobid} JobName={name}",
    "UserId={username}({userid}) GroupId={groupname}({groupid}) MCS_label=N/A",
    "Priority={prioritylong} Nice={nice} Account={account} QOS={qos}",
    "JobState={state} Reason={reason} Dependency={dependency}",
    "Requeue={requeue} Restarts={restartcnt} BatchFlag={batchflag} Reboot=0 ExitCode={exit_code}",
    "RunTime={timeused} TimeLimit={timelimit} TimeMin={mintime}",
    "SubmitTime={submittime} EligibleTime={eligibletime}",
    "StartTime={starttime} EndTime={endtime} Deadline={deadline}",
    "Partition={partition}",
    "ReqNodeList=(null) ExcNodeList=(null)",
    "NodeList={nodelist}",
    "?BatchHost={batchhost}",
    "NumNodes=1 NumCPUs={numcpus} NumTasks={numtasks} CPUs/Task={cpus-per-task} ReqB:S:C:T=0:0:*:*",
    "TRES={tres-alloc}",
    "MinCPUsNode={mincpus} MinMemory{memoryper}={minmemory} MinTmpDiskNode={mintmpdisk}",
    "Features={feature} DelayBoot=00:00:00",
    "?Reservation={reservation}",
    "OverSubscribe={oversubscribe} Contiguous=0 Licenses={licenses} Network=(null)",
    "Command={command}",
    "WorkDir={workdir}",
    "?Comment={comment} ",
    "?StdErr={stderr}",
    "?StdIn={stdin}",
    "?StdOut={stdout}",
    "?TresPerNode={tres-per-node}",
    NULL, /* room for details */
    NULL,
};

static const char *const node_lines[] = {
    "NodeName={nodelist} Arch={arch} CoresPerSocket=1 ",
    "CPUAlloc={alloccpus} CPUEfctv={cpus} CPUTot={cpus} CPULoad={cpusload}",
    "AvailableFeatures=(null)",
    "ActiveFeatures=(null)",
    "Gres={gres}",
    "?GresDrain={gresdrain}",
    "?GresUsed={gresused}",
    "NodeAddr={nodeaddr} NodeHostName={nodehost} Version={version}",
    "OS={os} ",
    "RealMemory={memory} AllocMem={allocmem} FreeMem={freemem} Sockets={sockets} Boards=1",
    "State={statecomplete} ThreadsPerCore=1 TmpDisk={disk} Weight=1 Owner=N/A MCS_label=N/A",
    "Partitions={partitions} ",
    "BootTime={boottime}",
    "CfgTRES={cfgtres}",
    "AllocTRES={alloctres}",
    "?Reason={reason}",
    NULL,
};

static const char *const partition_lines[] = {
    "PartitionName={partitionname}",
    "AllowGroups={groups} AllowAccounts=ALL AllowQos=ALL",
    "AllocNodes=ALL Default={default} QoS=N/A",
    "DefaultTime={defaulttime} DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO",
    "MaxNodes=UNLIMITED MaxTime={time} MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED",
    "Nodes={nodelist}",
    "PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO",
    "State=UP TotalCPUs={cpus} TotalNodes=1 SelectTypeParameters=NONE",
    "TRES={cfgtres}",
    NULL,
};

static const char *const reservation_lines[] = {
    "ReservationName={name} StartTime={start} EndTime={end} Duration={duration}",
    "Nodes={node} NodeCnt=1 Features=(null) PartitionName={partition} Flags={flags}",
    "?TRES={tres}",
    "Users={users} Groups={groups} Accounts=(null) Licenses=(null) State={state}",
    NULL,
};
/* clang-format on */

static const char *first_word(struct call call)
{
    return call.count ? call.words[0] : NULL;
}

static int remark(struct call call, const char *text)
{
    if (!given_has(call.given, "quiet"))
        puts(text);
    return 0;
}

static void print_job(struct call call, const struct job *job)
{
    const char *lines[COUNT_OF(job_lines)];
    memcpy(lines, job_lines, sizeof lines);
    if (job->array)
        lines[0] = job->max_running > 0
                       ? "JobId={jobid} ArrayJobId={arrayjobid} ArrayTaskId={arraytaskid} "
                         "ArrayTaskThrottle={arraytaskthrottle} JobName={name}"
                       : "JobId={jobid} ArrayJobId={arrayjobid} ArrayTaskId={arraytaskid} "
                         "JobName={name}";
    if (given_has(call.given, "details") && json_array_size(json_object_get(job->granted, "gpus")))
        lines[COUNT_OF(lines) - 2] = "Nodes={nodelist} GRES=gpu(IDX:{gpuindexes})";
    print_record(job_fields, lines, job, given_has(call.given, "oneliner"));
}

static int show_jobs(struct call call, struct error *err)
{
    const char *id = first_word(call);
    AUTO_LISTING struct listing listing = { 0 };
    AUTO(selector_free) struct selector selector = { 0 };
    select_recent(&selector);
    if (id && select_slurm_id(&selector, id, err) < 0)
        return complain("scontrol_print_job error: Invalid job id specified");
    if (listing_add(&listing, &selector, WITH_ALL | FOLD_WAITING | FOLD_CANCELLED, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < listing.count; i++)
        print_job(call, &listing.jobs[i]);
    if (listing.count)
        return 0;
    return id ? complain("slurm_load_jobs error: Invalid job id specified")
              : remark(call, "No jobs in the system");
}

static int show_node(struct call call, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_JSON json_t *status = NULL;
    if (slurm_parse_hosts(first_word(call) ?: "localhost", &names, err) < 0 ||
        status_fetch(&status, err) < 0)
        return error_result(err);
    struct slice whole = slice_whole(status);
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], slurm_node_name()) != 0 &&
            strcmp(names.items[i], "localhost") != 0) {
            term_line("Node %s not found", names.items[i]);
            return EXIT_FAILURE;
        }
        print_record(node_fields, node_lines, &whole, given_has(call.given, "oneliner"));
    }
    return 0;
}

static int show_partitions(struct call call, struct error *err)
{
    AUTO_JSON json_t *status = NULL;
    if (status_fetch(&status, err) < 0)
        return error_result(err);
    bool found = false;
    for (size_t i = 0; i < slice_count(status); i++) {
        struct slice slice = slice_at(status, i);
        if (call.count && strcasecmp(slice.name, call.words[0]) != 0)
            continue;
        print_record(node_fields, partition_lines, &slice, given_has(call.given, "oneliner"));
        found = true;
    }
    if (!found)
        term_line("Partition %s not found", call.words[0]);
    return !found;
}

static void print_setting(const char *key, const char *value)
{
    term_line("%-23s = %s", key, value);
}

static int show_config(struct call call, struct error *err)
{
    AUTO_JSON json_t *status = NULL;
    AUTO_CELL struct cell now = { .dialect = AS_SCONTROL };
    if (status_fetch(&status, err) < 0)
        return error_result(err);
    cell_date(&now, clock_wall_ms());
    int64_t kill_after =
        json_get_scaled(json_object_get(status, "limits"), "kill_after_seconds", 1);
    term_line("Configuration data as of %s", strbuf_text(&now.text));
    print_setting("AccountingStorageType", "accounting_storage/slurmdbd"); /* "sacct works" */
    print_setting("ClusterName", SLURM_CLUSTER);
    print_setting("GresTypes", "gpu");
    print_setting("JobRequeue", "1");
    print_setting("KillWait", format_short("%" PRId64 " sec", kill_after).text);
    print_setting("MaxArraySize", format_integer(TASKS_MAX).text);
    print_setting("MaxNodeCount", "1");
    print_setting("MinJobAge", format_short("%d sec", MIN_JOB_AGE_SECONDS).text);
    print_setting("SelectType", "select/cons_tres");
    print_setting("SlurmctldHost[0]", slurm_node_name());
    print_setting("SLURM_VERSION", SLURM_VERSION);
    puts("");
    return scontrol_ping(call, err);
}

static int show_licenses(struct call call, struct error *err)
{
    AUTO_JSON json_t *status = NULL;
    if (status_fetch(&status, err) < 0)
        return error_result(err);
    json_t *resources = json_object_get(status, "resources");
    JSON_FOREACH_MEMBER(name, counts, resources) {
        int64_t total = json_get_int(counts, "total"), used = json_get_int(counts, "allocated");
        if (!call.count || strcasecmp(name, call.words[0]) == 0)
            printf("LicenseName=%s%sTotal=%" PRId64 " Used=%" PRId64 " Free=%" PRId64
                   " Reserved=0 Remote=no\n",
                   name, given_has(call.given, "oneliner") ? " " : "\n    ", total, used,
                   total - used);
    }
    return json_object_size(resources) ? 0 : remark(call, "No licenses configured in Slurm.");
}

static int show_reservations(struct call call, struct error *err)
{
    AUTO_JSON json_t *bookings = NULL;
    if (reservations_fetch(&bookings, err) < 0)
        return error_result(err);
    bool found = false;
    JSON_FOREACH(booking, bookings) {
        if (call.count && strcasecmp(json_get_string(booking, "name") ?: "", call.words[0]) != 0)
            continue;
        print_record(reservation_fields, reservation_lines, booking,
                     given_has(call.given, "oneliner"));
        found = true;
    }
    if (found)
        return 0;
    if (!call.count)
        return remark(call, NO_RESERVATIONS);
    term_line("Reservation %s not found", call.words[0]);
    return EXIT_FAILURE;
}

static int read_hosts(const char *text, struct strv *out, struct error *err)
{
    if (!text || !*text)
        return error_set(err, EINVAL, "host list is empty");
    return slurm_parse_hosts(text, out, err);
}

static int show_hostnames(struct call call, struct error *err)
{
    AUTO_STRV struct strv hosts = { 0 };
    if (read_hosts(first_word(call) ?: getenv("SLURM_JOB_NODELIST") ?: getenv("SLURM_NODELIST"),
                   &hosts, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < hosts.count; i++)
        term_line("%s", hosts.items[i]);
    return 0;
}

static int compare_hosts(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static int show_hostlist(struct call call, struct error *err)
{
    AUTO_STRV struct strv hosts = { 0 };
    AUTO_STRBUF struct strbuf list = { 0 };
    if (call.count && strchr(call.words[0], '/'))
        return error_set(err, EINVAL, "a file of hosts is not supported; give their names");
    if (read_hosts(first_word(call), &hosts, err) < 0)
        return error_result(err);
    if (hosts.count && strcmp(call.name, "hostlistsorted") == 0)
        qsort(hosts.items, hosts.count, sizeof *hosts.items, compare_hosts);
    hostlist_write(&hosts, &list);
    term_line("%s", strbuf_text(&list));
    return 0;
}

/* The name and its value are two words, or one with a '='. */
int scontrol_show(struct call call, struct error *err)
{
    static const struct {
        const char *name;
        size_t least_letters;
        int (*show)(struct call call, struct error *err);
    } entities[] = {
        { "jobs", 1, show_jobs },
        { "jobid", 1, show_jobs },
        { "nodes", 1, show_node },
        { "nodename", 1, show_node },
        { "partitions", 1, show_partitions },
        { "partitionname", 1, show_partitions },
        { "config", 1, show_config },
        { "licenses", 1, show_licenses },
        { "reservations", 1, show_reservations },
        { "hostnames", 5, show_hostnames },
        { "hostlist", 5, show_hostlist },
        { "hostlistsorted", 9, show_hostlist },
    };
    char *value = call.words[0];
    const char *entity = strsep(&value, "=");
    if (call.count + (value != NULL) > 2)
        return complain("too many arguments for keyword:show");
    for (size_t i = 0; i < COUNT_OF(entities); i++)
        if (abbreviates(entity, entities[i].name, entities[i].least_letters))
            return entities[i].show((struct call){ call.given, entities[i].name,
                                                   value ? &value : call.words + 1,
                                                   value ? 1 : call.count - 1 },
                                    err);
    return complain("invalid entity:%s for keyword:show ", entity);
}

int scontrol_ping(struct call call, struct error *err)
{
    (void)call;
    AUTO_LISTING struct listing listing = { 0 };
    int status = listing_ask(&listing, "ping", NULL, NULL, err);
    term_line("Slurmctld(primary) at %s is %s", slurm_node_name(), status < 0 ? "DOWN" : "UP");
    return status;
}

static int fetch_script(const char *id, char **ret, struct error *err)
{
    AUTO_LISTING struct listing listing = { 0 };
    AUTO(selector_free) struct selector selector = { .missing_ok = true };
    AUTO_JSON json_t *page = NULL;
    if (select_slurm_id(&selector, id, err) < 0 ||
        listing_ask(&listing, "list",
                    json_pack("{so si sb}", "select", selector_to_json(&selector), "limit", 1,
                              "script", true),
                    &page, err) < 0)
        return error_result(err);
    const json_t *job = json_array_get(json_object_get(page, "jobs"), 0);
    if ((*ret = json_get_text(job, "script")))
        return 0;
    return complain("job script retrieval failed: %s",
                    !job                                              ? "Invalid job id specified"
                    : !json_is_array(json_object_get(job, "command")) ? "Access/permission denied"
                    : json_get_bool(job, "has_script") ? "it was erased with its environment"
                                                       : "Job script not specified");
}

/* An administrator may be looking at another user's. */
static void print_script(char *script)
{
    if (!isatty(STDOUT_FILENO)) {
        fputs(script, stdout);
        return;
    }
    while (script && *script)
        term_line("%s", strsep(&script, "\n"));
}

int scontrol_write(struct call call, struct error *err)
{
    if (!abbreviates(call.words[0], "batch_script", 5) || call.count < 2 || call.count > 3)
        return error_set(err, EINVAL, "only `write batch_script ID [FILE]` is supported");
    AUTO_FREE char *script = NULL;
    int status = fetch_script(call.words[1], &script, err);
    if (status)
        return status;
    AUTO_FREE char *path =
        call.count > 2 ? xstrdup(call.words[2]) : xasprintf("slurm-%s.sh", call.words[1]);
    if (strcmp(path, "-") == 0) {
        print_script(script);
        return 0;
    }
    FILE *file = fopen(path, "we");
    bool written = file && fputs(script, file) >= 0;
    if (!file || fclose(file) != 0 || !written)
        return error_set(err, errno, "cannot write %s: %m", path);
    term_line("batch script for job %s written to %s", call.words[1], path);
    return 0;
}
