#include "submit/slurm/translate.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/compare.h"
#include "model/need_table.h"
#include "model/placeholders.h"
#include "submit/options.h"
#include "submit/slurm/pattern.h"
#include "submit/slurm/private.h"

static int read_name(struct translation *job, struct error *err)
{
    const struct slurm_value *value = slurm_find(job->options, "job-name");
    if (value && *value->text &&
        option_read_text(value->text, NAME_MAX_BYTES, &job->spec->name, err) < 0)
        return slurm_refuse(value, NULL, err, "%s", err->text);
    return 0;
}

static int read_folder(struct translation *job, const char *here, struct error *err)
{
    const struct slurm_value *value = slurm_find(job->options, "chdir");
    char **cwd = &job->spec->cwd;
    if (!value || !*value->text) {
        *cwd = *cwd ?: xstrdup(here);
        return 0;
    }
    free(TAKE(*cwd));
    if (submit_find_folder(value->text, cwd, err) == 0)
        return 0;
    /* An earlier job may yet make it. */
    if (!slurm_given(job->options, "dependency") && !slurm_given(job->options, "hold"))
        return slurm_refuse(value, NULL, err, "%s", err->text);
    *cwd = *value->text == '/' ? xstrdup(value->text) : xasprintf("%s/%s", here, value->text);
    return 0;
}

static void set_variable(struct translation *job, const char *name, const char *text)
{
    json_object_set_new(json_object_get(job->spec->slurm, "variables"), name, json_from_text(text));
}

static void set_number(struct translation *job, const char *name, int64_t number)
{
    set_variable(job, name, format_integer(number).text);
}

/* To Slurm, the tasks are a set: in order, and each once. */
static void sort_tasks(struct tasks *tasks, int64_t *numbers, size_t count)
{
    qsort(numbers, count, sizeof *numbers, compare_int64s);
    tasks_free(tasks);
    *tasks = (struct tasks){ 0 };
    for (size_t i = 0; i < count; i++) {
        struct task_run *run = tasks->n_runs ? &tasks->runs[tasks->n_runs - 1] : NULL;
        if (run && numbers[i] == run->last)
            continue;
        if (run && (run->first == run->last || numbers[i] == run->last + run->step))
            *run = (struct task_run){ run->first, numbers[i], numbers[i] - run->last };
        else
            APPEND(tasks->runs, tasks->n_runs) = (struct task_run){ numbers[i], numbers[i], 1 };
    }
}

static int parse_array(const char *text, struct spec *spec, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_FREE int64_t *numbers = NULL;
    char *limit = copy, *runs = strsep(&limit, "%");
    int64_t most = 0;
    size_t count = 0;
    if (limit && parse_integer(limit, 0, INT_MAX, &most, err) < 0)
        return error_prefix(err, "after %%");
    spec->rules.max_running = spec->rules.max_running ?: MIN(most, TASKS_MAX);
    if (*runs == '[' && runs[strlen(runs) - 1] == ']')
        runs[strlen(runs) - 1] = '\0', runs++;
    do {
        AUTO(tasks_free) struct tasks run = { 0 };
        if (tasks_parse_array(strsep(&runs, ","), &run, &most, err) < 0)
            return error_result(err);
        if (count + (size_t)tasks_count(&run) > TASKS_MAX)
            return error_set(err, EINVAL, "that is over %d tasks; submit it in parts", TASKS_MAX);
        struct task task;
        for (struct task_cursor cursor = { 0 }; tasks_next(&run, &cursor, &task);)
            APPEND(numbers, count) = task.number;
    } while (runs);
    if (count)
        sort_tasks(&spec->tasks, numbers, count);
    return 0;
}

static void describe_array(struct translation *job)
{
    const struct tasks *tasks = &job->spec->tasks;
    int64_t min = NEVER, max = 0;
    struct task task;
    for (struct task_cursor cursor = { 0 }; tasks_next(tasks, &cursor, &task);) {
        min = MIN(min, task.number);
        max = MAX(max, task.number);
    }
    const char *typed = slurm_given(job->options, "array");
    bool has_step = tasks->n_runs == 1 && (!typed || (strchr(typed, ':') && !strchr(typed, ',')));
    set_number(job, "SLURM_ARRAY_TASK_COUNT", tasks_count(tasks));
    set_number(job, "SLURM_ARRAY_TASK_MIN", min);
    set_number(job, "SLURM_ARRAY_TASK_MAX", max);
    set_number(job, "SLURM_ARRAY_TASK_STEP", has_step ? tasks->runs->step : 1);
}

static int read_array(struct translation *job, struct error *err)
{
    const struct slurm_value *value = slurm_find(job->options, "array");
    if (value && *value->text && parse_array(value->text, job->spec, err) < 0)
        return slurm_refuse(value, SUBMISSION_FAILED "Invalid job array specification", err, "%s",
                            err->text);
    if (tasks_are_many(&job->spec->tasks))
        describe_array(job);
    return 0;
}

static int read_file_name(struct translation *job, const char *option, const char *usual,
                          char **ret, struct error *err)
{
    const struct slurm_value *value = slurm_find(job->options, option);
    const char *pattern = value && *value->text ? value->text : usual;
    if (*ret || !pattern)
        return 0;
    *ret = slurm_pattern_to_placeholders(strcasecmp(pattern, "none") == 0 ? "/dev/null" : pattern,
                                         job->spec->name, tasks_are_many(&job->spec->tasks));
    if (!value)
        return 0;
    if (!**ret || strlen(*ret) > PATH_MAX || (*ret)[strlen(*ret) - 1] == '/')
        return slurm_refuse(value, NULL, err, "'%.60s' names no file; write it like logs/%%j.out",
                            pattern);
    if (ret != &job->spec->input && tasks_count(&job->spec->tasks) > 1 && !job->spec->append &&
        strcmp(*ret, "/dev/null") != 0 && !placeholder_is_in(*ret, PLACEHOLDER_ID) &&
        !placeholder_is_in(*ret, PLACEHOLDER_TASK))
        slurm_warn(value,
                   "each task overwrites this file, as in Slurm; put %a in its name, or add "
                   "--open-mode=append",
                   job->warnings);
    return 0;
}

static int read_files(struct translation *job, struct error *err)
{
    struct spec *spec = job->spec;
    const struct slurm_value *mode = slurm_find(job->options, "open-mode");
    if (mode && (!*mode->text || !strchr("aAtT", *mode->text)))
        return slurm_refuse(mode, "Invalid --open-mode specification", err,
                            "write append or truncate");
    if (mode) {
        spec->append |= strchr("aA", *mode->text) != NULL;
        set_variable(job, "SLURM_OPEN_MODE", spec->append ? "a" : "t");
    }
    const char *usual = tasks_are_many(&spec->tasks) ? "slurm-%A_%a.out" : "slurm-%j.out";
    if (read_file_name(job, "output", usual, &spec->output, err) < 0 ||
        read_file_name(job, "error", NULL, &spec->error_output, err) < 0 ||
        read_file_name(job, "input", NULL, &spec->input, err) < 0)
        return error_result(err);
    if (spec->error_output && strcmp(spec->error_output, spec->output) == 0)
        free(TAKE(spec->error_output));
    return 0;
}

enum { LABEL_MAX_BYTES = 1024 };

/* What Slurm's commands print later, and the variables that only repeat an option. */
static int note_options(struct translation *job, struct error *err)
{
    static const struct {
        const char *option, *member, *variable;
    } notes[] = {
        { "account", "account", NULL },
        { "array", "array", NULL },
        { "comment", "comment", NULL },
        { "constraint", "features", NULL },
        { "cpus-per-gpu", NULL, "SLURM_CPUS_PER_GPU" },
        { "dependency", "dependency", "SLURM_JOB_DEPENDENCY" },
        { "distribution", NULL, "SLURM_DISTRIBUTION" },
        { "export", NULL, "SLURM_EXPORT_ENV" },
        { "gpu-bind", NULL, "SLURM_GPU_BIND" },
        { "gpus", NULL, "SLURM_GPUS" },
        { "gpus-per-node", NULL, "SLURM_GPUS_PER_NODE" },
        { "gpus-per-task", NULL, "SLURM_GPUS_PER_TASK" },
        { "licenses", "licenses", NULL },
        { "mail-type", "mail_type", NULL },
        { "mail-user", "mail_user", NULL },
        { "ntasks-per-gpu", NULL, "SLURM_NTASKS_PER_GPU" },
        { "ntasks-per-node", NULL, "SLURM_NTASKS_PER_NODE" },
        { "qos", "qos", NULL },
        { "wckey", "wckey", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(notes); i++) {
        const struct slurm_value *value = slurm_find(job->options, notes[i].option);
        const char *member = notes[i].member;
        if (!value || !*value->text)
            continue;
        bool is_list =
            member && (strcmp(member, "array") == 0 || strcmp(member, "dependency") == 0);
        if (member && strlen(value->text) <= LABEL_MAX_BYTES)
            json_object_set_new(job->spec->slurm, member, json_from_text(value->text));
        else if (member && !is_list)
            return slurm_refuse(value, NULL, err, "it is over %d bytes; shorten it",
                                LABEL_MAX_BYTES);
        if (notes[i].variable)
            set_variable(job, notes[i].variable, value->text);
    }
    return 0;
}

static void note_shape(struct translation *job)
{
    const struct slurm_options *options = job->options;
    const struct slurm_shape *shape = &job->shape;
    json_t *slurm = job->spec->slurm;
    json_object_set_new(slurm, "ntasks", json_integer(shape->ntasks));
    if (shape->ntasks_given) {
        set_number(job, "SLURM_NTASKS", shape->ntasks);
        set_number(job, "SLURM_NPROCS", shape->ntasks);
    }
    if (slurm_given(options, "cpus-per-task")) {
        json_object_set_new(slurm, "cpus_per_task", json_integer(shape->cpus_per_task));
        set_number(job, "SLURM_CPUS_PER_TASK", shape->cpus_per_task);
    }
    if (slurm_given(options, "overcommit"))
        set_variable(job, "SLURM_OVERCOMMIT", "1");
    if (slurm_given(options, "exclusive"))
        json_object_set_new(slurm, "exclusive", json_true());
    if (slurm_number(options, "mem-per-cpu"))
        json_object_set_new(slurm, "mem_per_cpu",
                            json_integer(slurm_number(options, "mem-per-cpu")));
    if (slurm_number(options, "mem-per-gpu")) {
        json_object_set_new(slurm, "mem_per_gpu",
                            json_integer(slurm_number(options, "mem-per-gpu")));
        set_number(job, "SLURM_MEM_PER_GPU", slurm_number(options, "mem-per-gpu") / MIB);
    }
    if (shape->gpus) {
        AUTO_FREE char *gres = xasprintf("gpu:%s%s%" PRId64, shape->gpu_type,
                                         *shape->gpu_type ? ":" : "", shape->gpus);
        json_object_set_new(slurm, "gres", json_from_text(gres));
    }
}

static void note_origin(struct translation *job, const char *here)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    const char *command = slurm_command_name(job->options->command);
    json_object_update_new(job->spec->slurm,
                           json_pack("{ss so so s{}}", "command", command, "submit_dir",
                                     json_from_text(here), "submit_host", json_from_text(host),
                                     "variables"));
    set_variable(job, "SLURM_SUBMIT_DIR", here);
    set_variable(job, "SLURM_SUBMIT_HOST", host);
}

int slurm_to_spec(struct slurm_options *options, struct spec *spec, struct strv *warnings,
                  struct error *err)
{
    struct translation job = { .options = options, .spec = spec, .warnings = warnings };
    AUTO_FREE char *here = getcwd(NULL, 0);
    if (!here)
        return error_set(err, EIO, "cannot find the current folder: %m; cd to one that exists");
    spec->slurm = spec->slurm ?: json_object();
    note_origin(&job, here);
    bool is_batch = options->command == SBATCH && !spec->attached;
    if (slurm_check_options(options, warnings, err) < 0 || read_name(&job, err) < 0 ||
        read_folder(&job, here, err) < 0 || translate_place(&job, err) < 0 ||
        translate_needs(&job, err) < 0 || translate_rules(&job, err) < 0 ||
        (is_batch && (read_array(&job, err) < 0 || read_files(&job, err) < 0)) ||
        translate_mail(&job, err) < 0 || note_options(&job, err) < 0)
        return error_result(err);
    note_shape(&job);
    return spec->key ? 0 : submit_make_key(&spec->key, err);
}

int slurm_word_refusal(struct error *err)
{
    static const char *const causes[][2] = {
        { "no partition '", "Invalid partition name specified" },
        { "no booking '", "Requested reservation is invalid" },
        { "is not for you", "Access denied to requested reservation" },
        { ".members)", "User's group not permitted to use this partition" },
        { "no project '", "Invalid account or account/partition combination specified" },
        { "not a member", "Invalid account or account/partition combination specified" },
        { "no resource '", "Invalid license or generic resource (gres) specification" },
        { "no job ", "Job dependency problem" },
        { "no task ", "Job dependency problem" },
        { "max_time", "Requested time limit is invalid (missing or exceeds some limit)" },
        { "limits.", "Job violates accounting/QOS policy (job submit limit, user's size and/or "
                     "time limits)" },
        { "job needs", "Requested node configuration is not available" },
    };
    /* The daemon's advice names tessel's options, and these letters mean others to Slurm. */
    static const char *const renames[][2] = {
        { "with -m", "with --mem" },
        { "use -P", "use -A" },
        { "lower --use", "ask for fewer" },
    };
    for (size_t i = 0; i < COUNT_OF(renames); i++) {
        const char *at = strstr(err->text, renames[i][0]);
        if (at)
            error_format(err, err->code, "%.*s%s%s", (int)(at - err->text), err->text,
                         renames[i][1], at + strlen(renames[i][0]));
    }
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (strstr(err->text, causes[i][0]))
            return error_set(err, err->code, "%s\n%s", causes[i][1], err->text);
    return error_result(err);
}
