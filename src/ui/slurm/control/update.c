/* What scontrol changes. */
#include <string.h>

#include "base/clock.h"
#include "host/exec/inherit.h"
#include "submit/slurm/translate.h"
#include "submit/slurm/values.h"
#include "ui/slurm/control/scontrol.h"

/* The jobs that one id names. */
struct target {
    const char *id;
    struct selector selector;
    struct listing listing;
    unsigned states; /* that they are in */
};

static void target_free(struct target *target)
{
    selector_free(&target->selector);
    listing_free(&target->listing);
}

static int refuse(const struct target *target, const char *cause)
{
    return complain("%s for job %s", cause, target->id);
}

/* An array goes by the id of its first task. To that task, `$SLURM_JOB_ID` is itself alone. */
static int target_find(struct target *target, struct error *err)
{
    const char *own = getenv("SLURM_JOB_ID");
    bool is_self = own && strcmp(own, target->id) == 0;
    if ((is_self ? selector_add_ids : select_slurm_id)(&target->selector, target->id, err) < 0)
        return refuse(target, "Invalid job id specified");
    if (listing_add(&target->listing, &target->selector, FOLD_WAITING, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < target->listing.count; i++)
        target->states |= STATE_BIT(target->listing.jobs[i].state);
    return target->states ? 0 : refuse(target, "Invalid job id specified");
}

/* Consumes `params`. It is not asked again after a broken connection. */
static int target_change(struct target *target, const char *op, json_t *params, struct error *err)
{
    AUTO_JSON json_t *result = NULL;
    target->selector.missing_ok = true;
    json_object_set_new(params, "select", selector_to_json(&target->selector));
    if (client_call(target->listing.client, op, params, &result, err) < 0)
        return err->code == EPERM ? refuse(target, "Access/permission denied") : error_result(err);
    JSON_FOREACH(warning, json_object_get(result, "warnings"))
        complain("scontrol: warning: %s", json_string_value(warning));
    const json_t *skipped = json_array_get(json_object_get(result, "skipped"), 0);
    if (!skipped)
        return 0;
    return complain("Requested operation is presently disabled for job %s: %s", target->id,
                    json_show(skipped, "text").text);
}

typedef int target_fn(struct target *target, const void *context, struct error *err);

/* One that is refused does not stop the rest. */
static int each_target(char *const *words, size_t count, target_fn *change, const void *context,
                       struct error *err)
{
    AUTO_STRV struct strv ids = { 0 };
    for (size_t i = 0; i < count; i++)
        split_list(words[i] + (strncasecmp(words[i], "jobid=", 6) == 0 ? 6 : 0), &ids);
    int status = ids.count ? 0 : complain("Invalid job id specified");
    for (size_t i = 0; i < ids.count && status >= 0; i++) {
        AUTO(target_free) struct target target = { .id = ids.items[i] };
        status = target_find(&target, err) ?: change(&target, context, err) ?: status;
    }
    return status;
}

static int hold(struct target *target, const void *name, struct error *err)
{
    bool releases = strcmp(name, "release") == 0;
    if (!(target->states & UNFINISHED_STATES))
        return refuse(target, "Job has already finished");
    if (!releases && !(target->states & STATE_BIT(STATE_PENDING)))
        return refuse(target, "Job is no longer pending execution");
    target->selector.states[releases ? JOB_HELD : JOB_PENDING] = true;
    return target_change(target, releases ? "release" : "hold", json_object(), err);
}

int scontrol_hold(struct call call, struct error *err)
{
    return each_target(call.words, call.count, hold, call.name, err);
}

static int requeue(struct target *target, const void *name, struct error *err)
{
    if (target->states == STATE_BIT(STATE_PENDING))
        return refuse(target, "Job is pending execution");
    AUTO(context_free) struct context context = { 0 };
    inherit_capture(&context);
    select_states(&target->selector, ALL_STATES & ~STATE_BIT(STATE_PENDING));
    return target_change(target, "requeue",
                         json_pack("{sb so}", "hold", strcmp(name, "requeuehold") == 0, "env",
                                   json_from_strv(&context.env)),
                         err);
}

int scontrol_requeue(struct call call, struct error *err)
{
    return each_target(call.words, call.count, requeue, call.name, err);
}

struct update {
    char *ids;
    json_t *params, *needs;
    bool only_pending;
    bool sets_limit;
    int sign; /* 1 to add `limit_ms` to each job's limit, -1 to take it off, 0 to replace it */
    int64_t limit_ms;
};

static void update_free(struct update *update)
{
    json_decref(update->params);
    json_decref(update->needs);
}

static int read_limit(const char *text, struct update *update, struct error *err)
{
    update->sets_limit = true;
    if (!update->sign && (*text == '+' || (*text == '-' && strcmp(text, "-1") != 0)))
        update->sign = *text++ == '+' ? 1 : -1;
    return slurm_parse_time(text, &update->limit_ms, err);
}

static int read_number(json_t *object, const char *key, const char *text, int64_t min, int64_t max,
                       int sign, struct error *err)
{
    int64_t number;
    if (parse_integer(text, min, max, &number, err) < 0)
        return error_result(err);
    return json_object_set_new(object, key, json_integer(sign * number));
}

static int read_nice(const char *text, struct update *update, struct error *err)
{
    return read_number(update->params, "priority", text, -PRIORITY_LIMIT, PRIORITY_LIMIT, -1, err);
}

static int read_throttle(const char *text, struct update *update, struct error *err)
{
    return read_number(update->params, "max_running", text, 0, TASKS_MAX, 1, err);
}

static int read_cpus(const char *text, struct update *update, struct error *err)
{
    json_object_set_new(update->needs, "cpus_given", json_true());
    return read_number(update->needs, "cpus", text, 1, CPU_LIMIT_MILLI / 1000, 1, err);
}

static int read_memory(const char *text, struct update *update, struct error *err)
{
    int64_t bytes;
    if (slurm_parse_size(text, &bytes, err) < 0)
        return error_result(err);
    return bytes ? json_object_set_new(update->needs, "mem", json_integer(bytes))
                 : error_set(err, EINVAL, "give an amount above 0");
}

static int read_gres(const char *text, struct update *update, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(text + (strncmp(text, "gres:", 5) == 0 ? 5 : 0));
    char *rest = copy;
    const char *name = strsep(&rest, ":"), *type = strsep(&rest, ":");
    const char *count = rest ?: type ?: "1";
    if (strcasecmp(name, "gpu") != 0 || strchr(text, ','))
        return error_set(err, EINVAL, "write it like gpu:2 or gpu:a100:2");
    if (strcmp(count, "0") == 0)
        return json_object_set_new(update->params, "no_gpus", json_true());
    if (rest)
        json_object_set_new(update->needs, "gpu_model", json_from_text(type));
    return read_number(update->needs, "gpus", count, 1, INT32_MAX, 1, err);
}

static int read_start(const char *text, struct update *update, struct error *err)
{
    int64_t ms;
    return slurm_parse_date(text, clock_wall_ms(), false, &ms, err)
               ?: json_object_set_new(update->params, "begin_at", json_from_time(MAX(ms, 1)));
}

static int read_dependency(const char *text, struct update *update, struct error *err)
{
    AUTO(rules_free) struct rules rules = { 0 };
    return slurm_parse_dependencies(text, &rules, err)
               ?: json_object_set_new(update->params, "dependencies",
                                      rules_dependencies_to_json(&rules));
}

static const struct key {
    const char *name;
    size_t least_letters;
    bool only_pending;
    int (*read)(const char *text, struct update *update, struct error *err);
    const char *need; /* without `read`, the member of its needs; or else it is the name */
} keys[] = {
    { "Account", 1, true, .need = "project" },
    { "ArrayTaskThrottle", 10, .read = read_throttle },
    { "Dependency", 1, true, .read = read_dependency },
    { "EligibleTime", 2, true, .read = read_start },
    { "Gres", 2, true, .read = read_gres },
    { "JobName", 4, .read = NULL },
    { "MinMemoryNode", 10, true, .read = read_memory },
    { "Name", 2, .read = NULL },
    { "Nice", 2, .read = read_nice },
    { "NumCPUs", 6, true, .read = read_cpus },
    { "Partition", 2, true, .need = "partition" },
    { "ReservationName", 3, true, .need = "booking" },
    { "StartTime", 8, true, .read = read_start },
    { "TimeLimit", 5, .read = read_limit },
    { "TresPerNode", 11, true, .read = read_gres },
};

static int read_key(const struct key *key, const char *value, struct update *update,
                    struct error *err)
{
    update->only_pending |= key->only_pending;
    if (key->read)
        return key->read(value, update, err) < 0 ? error_prefix(err, "Invalid %s value", key->name)
                                                 : 0;
    if (!*value)
        return error_set(err, EINVAL, "Invalid %s value: it is empty", key->name);
    return json_object_set_new(key->need ? update->needs : update->params, key->need ?: "name",
                               json_from_text(value));
}

static int read_setting(const char *word, struct update *update, struct error *err)
{
    const char *value = strchr(word, '=');
    AUTO_FREE char *name = xstrndup(word, strcspn(word, "+-="));
    if (value && abbreviates(name, "JobId", 3)) {
        update->ids = (char *)value + 1;
        return 0;
    }
    if (abbreviates(name, "NodeName", 5) || abbreviates(name, "PartitionName", 10))
        return error_set(err, EINVAL,
                         "only jobs can be updated; use `tessel drain` or `tessel resume`, or edit "
                         "tessel's configuration");
    char sign = word[strlen(name)];
    for (size_t i = 0; value && i < COUNT_OF(keys); i++) {
        if (!abbreviates(name, keys[i].name, keys[i].least_letters) ||
            (sign != '=' && keys[i].read != read_limit))
            continue;
        if (keys[i].read == read_limit)
            update->sign = sign == '=' ? 0 : sign == '+' ? 1 : -1;
        return read_key(&keys[i], value + 1, update, err);
    }
    complain("Update of this parameter is not supported: %s", word);
    return complain("Request aborted");
}

/* A limit cannot be taken away, so none means the longest that there can be. */
static int find_limit(struct target *target, const struct update *update, int64_t *ret,
                      struct error *err)
{
    int64_t old = -1;
    for (size_t i = 0; update->sign && i < target->listing.count; i++) {
        const struct job *job = &target->listing.jobs[i];
        if (job_has_ended(job))
            continue;
        if (!job_limit_ms(job) || (old >= 0 && old != job_limit_ms(job)))
            return refuse(target, "There is no one time limit to add to or take from");
        old = job_limit_ms(job);
    }
    *ret = update->sign ? old + update->sign * update->limit_ms : update->limit_ms ?: SPAN_LIMIT_MS;
    return *ret > 0 ? 0 : error_set(err, EINVAL, "Job time limit decrement is over its time limit");
}

static int update_target(struct target *target, const void *context, struct error *err)
{
    const struct update *update = context;
    if (!(target->states & UNFINISHED_STATES))
        return refuse(target, "Job has already finished");
    if (update->only_pending && !(target->states & STATE_BIT(STATE_PENDING)))
        return refuse(target, "Job is no longer pending execution");
    int64_t limit = 0;
    int status = update->sets_limit ? find_limit(target, update, &limit, err) : 0;
    if (status)
        return status;
    json_t *params = json_deep_copy(update->params), *needs = json_deep_copy(update->needs);
    if (limit)
        json_object_set_new(needs, "time_seconds", json_from_scaled(limit, SECOND_MS));
    if (strcmp(target->listing.partitions, SLURM_PARTITION) == 0 &&
        json_member_is(needs, "partition", SLURM_PARTITION))
        json_object_del(needs, "partition");
    json_object_set_new(params, "needs", needs);
    if (update->only_pending && !json_object_get(params, "dependencies"))
        select_states(&target->selector, STATE_BIT(STATE_PENDING));
    return target_change(target, "edit", params, err);
}

int scontrol_update(struct call call, struct error *err)
{
    AUTO(update_free) struct update update = { .params = json_object(), .needs = json_object() };
    int status = 0;
    for (size_t i = 0; !status && i < call.count; i++) {
        if (abbreviates(call.words[i], "JobId", 3) && i + 1 < call.count)
            update.ids = call.words[++i];
        else
            status = read_setting(call.words[i], &update, err);
    }
    if (status)
        return status;
    if (!update.ids)
        return error_set(err, EINVAL,
                         "say which job, as in `scontrol update JobId=42 TimeLimit=60`");
    if (!update.sets_limit && !json_object_size(update.params) && !json_object_size(update.needs))
        return complain("No changes specified");
    return each_target(&update.ids, 1, update_target, &update, err);
}
