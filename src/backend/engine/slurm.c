#include <inttypes.h>
#include <string.h>

#include "backend/engine/script.h"
#include "backend/engine/template.h"

static const struct default_arguments defaults = {
    .always = WORDS_OF("--nodes=1", "--ntasks=1", "--cpus-per-task=%C"),
    .mem = WORDS_OF("--mem=%MM"),
    .scratch = WORDS_OF("--tmp=%TM"),
    .time = WORDS_OF("--time=%W"),
    .time_options = WORDS_OF("-t", "--time"),
    .gpus = WORDS_OF("--gres=gpu:%G"),
};

/* The type goes before the number, in gpu:N or --gpus=N. */
static int add_gpus(const struct engine_job *job, struct strv *argv, struct error *err)
{
    AUTO_FREE char *type = NULL;
    AUTO_FREE char *count = xasprintf("%" PRId64, job->launch->spec->needs.gpus);
    size_t at = argv->count;
    if (template_gpu_type(job, false, &type, err) < 0 ||
        template_add_gpus(job, &defaults, argv, err) < 0)
        return error_result(err);
    for (; type && at < argv->count; at++) {
        char *word = argv->items[at];
        int length = (int)strlen(word) - (int)strlen(count);
        AUTO_FREE char *head =
            length > 0 && strcmp(word + length, count) == 0 ? xstrndup(word, (size_t)length) : NULL;
        if (!head || !name_matches_any(head, WORDS_OF("*gpu:", "--gpus=", "--gpus-per-node=")))
            continue;
        argv->items[at] = xasprintf("%s%s:%s", head, type, count);
        free(word);
        return 0;
    }
    return type ? engine_refuse(job, "a choice of cards, as its GPU arguments have no gpu:%G", NULL,
                                err)
                : 0;
}

static int refuse_other_clusters(const struct engine_job *job, const struct strv *argv,
                                 struct error *err)
{
    const char *const *patterns = WORDS_OF("-M*", "--clusters*", "--cluster", "--cluster=*",
                                           "SLURM_CLUSTERS=*", "SBATCH_CLUSTERS=*");
    AUTO_STRV struct strv configured = { 0 };
    json_to_strv(json_object_get(job->engine, "environment"), &configured);
    return engine_refuse_other_cluster(job, argv, patterns, err)
               ?: engine_refuse_other_cluster(job, &configured, patterns, err)
               ?: engine_refuse_other_cluster(job, &job->launch->spec->context.env, patterns, err);
}

static int translate(const struct engine_job *job, struct submission *ret, struct error *err)
{
    const struct needs *needs = &job->launch->spec->needs;
    AUTO_STRBUF struct strbuf licences = { 0 };
    strv_add_all(&ret->argv, WORDS_OF("sbatch", "--parsable", "--output=" ENGINE_LOG_FILE));
    strv_add_owned(&ret->argv, xasprintf("--chdir=%s", job->folder));
    if (template_add(job, &defaults, &ret->argv, err) < 0)
        return error_result(err);
    strv_add(&ret->argv, "--no-requeue");
    strv_add_owned(&ret->argv, xasprintf("--job-name=%s", job->name));
    for (size_t i = 0; i < needs->n_uses; i++)
        strbuf_printf(&licences, "%s%s:%" PRId64, i ? "," : "--licenses=", needs->uses[i].name,
                      needs->uses[i].amount);
    if (licences.length)
        strv_add(&ret->argv, licences.data);
    template_write_starter(job, &ret->input);
    return add_gpus(job, &ret->argv, err) ?: refuse_other_clusters(job, &ret->argv, err);
}

static enum acceptance judge(const struct response *response, char **ret_id)
{
    for (const char *line = strbuf_text(&response->output); !response->status && *line;
         line = strchrnul(line, '\n'), line += *line == '\n') {
        size_t digits = strspn(line, "0123456789");
        if (digits && strchr(";\n", line[digits])) {
            *ret_id = xstrndup(line, digits);
            return ACCEPTED;
        }
    }
    bool transient = response_says(response, WORDS_OF("Unable to contact", "Socket timed out",
                                                      "Zero Bytes", "temporarily", "MaxSubmitJob",
                                                      "onnection", "Munge", "authentication"));
    return response->status > 0 && response_says(response, WORDS_OF("sbatch:")) && !transient
               ? REFUSED
               : UNCERTAIN;
}

static void read_state(const char *state, const char *reason, struct listed_job *ret)
{
    static const struct {
        const char *state;
        enum reason_code cause;
    } ends[] = {
        { "COMPLETED", REASON_NONE },      { "FAILED", REASON_NONE },
        { "CANCELLED", REASON_CANCELLED }, { "TIMEOUT", REASON_TIME_LIMIT },
        { "DEADLINE", REASON_TIME_LIMIT }, { "OUT_OF_MEMORY", REASON_OUT_OF_MEMORY },
        { "NODE_FAIL", REASON_LOST },      { "PREEMPTED", REASON_LOST },
        { "BOOT_FAIL", REASON_LOST },
    };
    ret->state = name_matches_any(
                     state, WORDS_OF("RUNNING", "COMPLETING", "SIGNALING", "RESIZING", "STAGE_OUT"))
                     ? LISTED_RUNNING
                 : name_matches_any(state, WORDS_OF("SUSPENDED", "STOPPED")) ? LISTED_SUSPENDED
                 : strncmp(reason, "JobHeld", strlen("JobHeld")) == 0        ? LISTED_HELD
                                                                             : LISTED_WAITING;
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        if (strcmp(state, ends[i].state) == 0) {
            ret->state = LISTED_ENDED;
            ret->cause = ends[i].cause;
            ret->exit_code = i ? -1 : 0;
        }
    }
    ret->text = xstrdup(ret->state == LISTED_ENDED    ? state
                        : strcmp(reason, "None") == 0 ? NULL
                                                      : reason);
}

static int poll_jobs(const struct session *session, struct listing *out, struct error *err)
{
    AUTO_RESPONSE struct response response = { 0 };
    if (!command_ask(session,
                     WORDS_OF("squeue", "--noheader", "--all", "--states=all", "--user",
                              session->user, "--format=%i|%T|%j|%r"),
                     &response))
        return error_set(err, EIO, "%s", response.trouble);
    for (char *rest = response.output.data, *line; (line = strsep(&rest, "\n"));) {
        const char *id = strsep(&line, "|"), *state = strsep(&line, "|"),
                   *name = strsep(&line, "|");
        struct listed_job *listed = line ? listing_add(out, session->prefix, name, id) : NULL;
        if (listed)
            read_state(state, line, listed);
    }
    return 0;
}

static void cancel(const struct session *session, struct strv *out)
{
    (void)session;
    strv_add(out, "scancel");
}

const struct driver slurm_driver = {
    .kind = "slurm",
    .programs = WORDS_OF("sbatch", "squeue"),
    .cluster_variables = WORDS_OF("SLURM_CONF", "SLURM_CONF_SERVER"),
    .harmful_variables =
        WORDS_OF("SQUEUE_*", "SCANCEL_*", "SBATCH_WAIT", "SBATCH_ARRAY_INX", "SLURM_JOB_ID"),
    .job_variables = WORDS_OF("SLURM_[!C]*", "SLURM_CPU*"),
    .id_variable = "SLURM_JOB_ID",
    .translate = translate,
    .judge = judge,
    .poll = poll_jobs,
    .cancel = cancel,
};
