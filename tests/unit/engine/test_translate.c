/* From an engine's settings and a job's needs to the command that submits it. */
#include "backend/engine/engine.h"
#include "quoted.h"
#include "unit.h"

#define SIZED "'cpus': 2.5, 'mem': 1073741825, 'time_seconds': 61"
#define CARDS                                                                                      \
    "'gpus': [{'name': 'T4', 'type': 't4', 'mem': 17179869184},"                                   \
    "{'name': 'A100', 'type': 'a100', 'mem': 85899345920}]"

/* `part` is in the command and its input, or in the error. */
struct translation {
    const char *name, *kind, *settings, *needs, *part;
};

static const struct translation accepted[] = {
    { "lsf rounds up", "lsf", NULL, SIZED,
      "-n 3 -R span[hosts=1] -R rusage[mem=1025MB] -M 1025MB -W 2 " },
    { "lsf adds the overhead", "lsf", "'MaxRunTimeOverhead': 300", SIZED, " -W 7 " },
    { "lsf through sudo", "lsf", "'BsubSudoUser': 'crunch'", "", "sudo -E -u crunch bsub " },
    { "lsf is always named", "lsf", "'arguments': ['-q', 'a']", "", "-q a -J t1-7-abcdefgh " },
    { "lsf drops an empty limit", "lsf", "'arguments': ['-We', '%W', '-x']", "", "bsub -x " },
    { "lsf's card model", "lsf", NULL, "'gpus': 2, 'gpu_model': 'A100'",
      "-gpu num=2:j_exclusive=yes:gmodel=A100 " },
    { "slurm rounds up", "slurm", NULL, SIZED, "--cpus-per-task=3 --mem=1025M --time=2 " },
    { "slurm drops an empty limit", "slurm", "'arguments': ['-x', '--time=%W', '-t', '%W']", "",
      " -x --no-requeue " },
    { "slurm's listed cards", "slurm", CARDS, "'gpus': 2, 'gpu_mem': 42949672960",
      "--gres=gpu:a100:2 " },
    { "slurm's licences", "slurm", NULL, "'use': {'matlab': 2}", "--licenses=matlab:2 " },
    { "htcondor rounds up", "htcondor", NULL, SIZED, "request_cpus=3 request_memory=1025MB " },
    { "htcondor's folder is literal", "htcondor", NULL, "", "initialdir=/spool/$(DOLLAR)(a) " },
    { "kubernetes keeps fractions", "kubernetes", "'image': 'debian'", SIZED, "\"cpu\":\"2500m\"" },
    { "kubernetes's namespace", "kubernetes", "'image': 'debian', 'namespace': 'lab'", "",
      " --namespace=lab " },
};

static const struct translation refused[] = {
    { "a share of a card", "slurm", NULL, "'gpu_share': 0.5", "--gpu-share" },
    { "a CPU limit", "lsf", NULL, "'cpu_limit': 2", "--cpu-limit" },
    { "CPUs with no %C", "lsf", "'arguments': ['-x']", "'cpus': 2", "have no %C" },
    { "cards with no %G", "slurm", "'gpu_arguments': ['-p', 'gpu']", "'gpus': 2", "have no %G" },
    { "syntax in a model", "lsf", NULL, "'gpus': 1, 'gpu_model': 'a:mode=b'", "--gpu-model" },
    { "no card matches", "slurm", CARDS, "'gpus': 1, 'gpu_model': 'H100'", "it has: T4, A100" },
    { "another Slurm", "slurm", "'extra_arguments': ['-Mother']", "", "could not follow" },
    { "another HTCondor", "htcondor", "'extra_arguments': ['-pool', 'b']", "", "could not follow" },
    { "no image", "kubernetes", NULL, "", "add --image" },
};

static int translate(const struct translation *row, struct strbuf *out, struct error *err)
{
    AUTO_JSON json_t *engine = engine_of(row->kind, row->settings);
    AUTO_JSON json_t *json =
        object_of("'command': ['true'], 'cwd': '/', 'context': {'env': ['KEY=hunter2']}");
    AUTO(spec_free) struct spec spec = { 0 };
    AUTO(submission_free) struct submission submission = { 0 };
    json_object_set_new(json, "needs", object_of(row->needs));
    if (spec_from_json(json, &spec, err) < 0 ||
        needs_complete(&spec.needs, &(struct needs_defaults){ 0 }, err) < 0)
        fail_msg("%s", err->text);
    struct launch launch = { .id = 7, .attempt = 1, .spec = &spec, .task = NO_TASK };
    struct engine_job job = { engine, &launch, "t1-7-abcdefgh", "t1-", "/spool/$(a)" };
    int result = engine_translate(&job, &submission, err);
    for (size_t i = 0; i < submission.argv.count; i++)
        strbuf_printf(out, "%s ", submission.argv.items[i]);
    strbuf_puts(out, strbuf_text(&submission.input));
    return result;
}

static void test_accepted(void **state)
{
    const struct translation *row = *state;
    AUTO_STRBUF struct strbuf text = { 0 };
    struct error err;
    if (translate(row, &text, &err) < 0)
        fail_msg("%s", err.text);
    assert_contains(text.data, row->part);
    assert_contains(text.data, "t1-7-abcdefgh");
    assert_null(strstr(text.data, "hunter2"));
}

static void test_refused(void **state)
{
    const struct translation *row = *state;
    AUTO_STRBUF struct strbuf text = { 0 };
    struct error err;
    assert_int_equal(translate(row, &text, &err), -ERANGE);
    assert_contains(err.text, row->part);
}

int main(void)
{
    int failures = 0;
    RUN_TABLE(failures, test_accepted, accepted);
    RUN_TABLE(failures, test_refused, refused);
    return failures;
}
