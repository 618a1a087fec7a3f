#include "host/exec/record.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/lines.h"
#include "host/exec/command.h"
#include "host/exec/port.h"
#include "host/exec/slurm_job.h"
#include "host/exec/socket_folder.h"
#include "model/mark.h"

enum { RECORD_VERSION = 1, RECORD_MAX_BYTES = 1 << 20 };

char *record_path(int64_t job, int attempt, const char *suffix)
{
    return xasprintf(ATTEMPTS_FOLDER "/%" PRId64 ".%d%s", job, attempt, suffix);
}

static json_t *id_to_json(struct process_id id)
{
    return json_pack("{si sI}", "pid", id.pid, "start", (json_int_t)id.start);
}

static struct process_id id_from_json(const json_t *json, const char *key)
{
    const json_t *id = json_object_get(json, key);
    return (struct process_id){ (pid_t)json_get_int(id, "pid"), json_get_int(id, "start") };
}

static void read_line(const json_t *line, struct record *ret)
{
    const json_t *mark = json_object_get(line, "mark"), *outcome = json_object_get(line, "outcome");
    if (json_object_get(line, "cgroup")) {
        cgroup_free(&ret->cgroup);
        ret->cgroup = cgroup_from_json(json_object_get(line, "cgroup"));
    }
    if (mark) {
        ret->marked = true;
        ret->shim = id_from_json(mark, "shim");
        ret->reaper = id_from_json(mark, "reaper");
        ret->first = id_from_json(mark, "first");
        json_copy_text(mark, "scratch", ret->scratch, sizeof ret->scratch);
        json_copy_text(mark, "script", ret->script, sizeof ret->script);
        json_copy_text(mark, "log", ret->log, sizeof ret->log);
        json_copy_text(mark, "sockets", ret->sockets, sizeof ret->sockets);
        ret->port = (int)json_get_int(mark, "port");
        ret->uid = (uid_t)json_get_int(mark, "uid");
        ret->gid = (gid_t)json_get_int(mark, "gid");
        ret->n_parts = (size_t)json_get_int(mark, "parts");
    }
    if (json_object_get(line, "excuse")) {
        ret->excused = true;
        json_copy_text(line, "excuse", ret->excuse, sizeof ret->excuse);
    }
    if (outcome) {
        ret->ended = true;
        outcome_from_json(outcome, &ret->outcome);
    }
}

int record_read(const char *path, struct record *ret)
{
    *ret = (struct record){ .outcome = OUTCOME_UNKNOWN };
    AUTO(lines_free) struct lines lines = { 0 };
    int result = file_read(path, RECORD_MAX_BYTES, &lines.buffer);
    for (json_t *line; lines_next(&lines, &line); json_decref(line))
        read_line(line, ret);
    return result;
}

void record_free(struct record *record)
{
    cgroup_free(&record->cgroup);
}

/* The leading newline ends whatever an earlier, failed write left. */
static int append(int fd, const char *key, json_t *value)
{
    AUTO_JSON json_t *line = json_pack("{si so}", "v", RECORD_VERSION, key, value);
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_puts(&text, "\n");
    lines_encode(&text, line);
    return fd_write_all(fd, text.data, text.length);
}

int record_write_cgroup(int fd, const struct cgroup *cgroup)
{
    return append(fd, "cgroup", cgroup_to_json(cgroup));
}

static json_t *mark_to_json(const struct record *record)
{
    return json_pack("{ss si so* sI sI sI so so so so so}", "sockets", record->sockets, "port",
                     record->port, "script",
                     *record->script ? json_from_text(record->script) : NULL, "uid",
                     (json_int_t)record->uid, "gid", (json_int_t)record->gid, "parts",
                     (json_int_t)record->n_parts, "scratch", json_from_text(record->scratch), "log",
                     json_from_text(record->log), "shim", id_to_json(record->shim), "reaper",
                     id_to_json(record->reaper), "first", id_to_json(record->first));
}

int record_write_mark(int fd, const struct record *record)
{
    return append(fd, "mark", mark_to_json(record));
}

int record_write_outcome(int fd, const struct outcome *outcome)
{
    return append(fd, "outcome", outcome_to_json(outcome));
}

int record_write_excuse(int fd, const char *excuse)
{
    return append(fd, "excuse", json_from_text(excuse));
}

char *record_container_name(const struct record *record, int64_t job)
{
    return xasprintf("tessel-%" PRId64 "-%d-%" PRId64, job, record->shim.pid, record->shim.start);
}

struct cgroup record_part_cgroup(const struct record *record, size_t part)
{
    AUTO_FREE char *name = xasprintf("part-%zu", part);
    return cgroup_child(&record->cgroup, name);
}

json_t *record_to_json(const struct record *record)
{
    return json_pack("{so so}", "mark", mark_to_json(record), "cgroup",
                     cgroup_to_json(&record->cgroup));
}

struct record record_from_json(const json_t *json)
{
    struct record record = { .outcome = OUTCOME_UNKNOWN };
    read_line(json, &record);
    return record;
}

struct gpu_place record_gpu_place(const struct record *record, const struct grant *grant)
{
    return (struct gpu_place){
        .openable = cgroup_has(&record->cgroup, CONTROL_DEVICES) ? grant : NULL,
        .caps_shares = geteuid() == 0 && cgroup_is_v2(&record->cgroup, CONTROL_MEMORY),
    };
}

void job_environment(const struct launch *launch, const struct record *record,
                     const char *state_dir, struct strv *forced, struct strv *defaults)
{
    job_environment_at(record_gpu_place(record, launch->grant), launch, record, state_dir, forced,
                       defaults);
    if (!launch->spec->gitlab)
        socket_folder_environment(record, forced);
}

void job_environment_at(struct gpu_place place, const struct launch *launch,
                        const struct record *record, const char *state_dir, struct strv *forced,
                        struct strv *defaults)
{
    launch_environment(launch, forced, defaults);
    gpu_environment(launch, place, forced, defaults);
    if (launch->spec->slurm)
        slurm_job_environment(launch, record, forced, defaults);
    strv_add_owned(forced, mark_format(launch->id, record->shim, state_dir));
    if (record->port)
        strv_add_owned(forced, xasprintf(PORT_VARIABLE "%d", record->port));
    if (!*record->scratch)
        return;
    strv_add_owned(forced, xasprintf("TMPDIR=%s", record->scratch));
    strv_add_owned(forced, xasprintf(SCRATCH_VARIABLE "%s", record->scratch));
}
