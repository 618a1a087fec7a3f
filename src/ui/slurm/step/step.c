#include "ui/slurm/step/step.h"

#include <inttypes.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/exec/inherit.h"
#include "ui/slurm/step/allocation.h"
#include "ui/slurm/step/binding.h"
#include "ui/slurm/step/mpi.h"
#include "ui/slurm/step/private.h"
#include "ui/slurm/step/programs.h"
#include "ui/slurm/step/say.h"

enum { FIRST_RETRY_MS = 4, LONGEST_RETRY_MS = 250 };

static void step_free(struct step *step)
{
    for (int task = 0; step->commands && task < step->plan.ntasks; task++) {
        strv_free(&step->commands[task]);
        units_free(&step->cards[task]);
    }
    free(step->commands);
    free(step->cards);
    context_free(&step->context);
    booking_free(&step->booking);
    step_plan_free(&step->plan);
    step_job_free(&step->job);
}

struct short_text step_name(const struct step *step)
{
    return format_short("%" PRId64 ".%" PRId64, step->job.id, step->booking.step);
}

static int check_folder(const char *path, struct error *err)
{
    AUTO_FREE char *inside = xasprintf("%s/.", path);
    return access(inside, X_OK) < 0 ? error_set(err, EINVAL, "couldn't chdir to `%s': %m", path)
                                    : 0;
}

static int check_options(const struct slurm_options *options, struct error *err)
{
    if (strcmp(slurm_given(options, "relative") ?: "0", "0") != 0)
        return error_set(err, EINVAL, "--relative can only be 0, since a job has one node");
    const char *mpi = slurm_given(options, "mpi"), *folder = slurm_given(options, "chdir");
    if (mpi && !name_matches_any(mpi, (const char *[]){ "none", "pmi2", "pmix", "pmix_v*", NULL }))
        return error_set(err, EINVAL, "Invalid MPI type '%s', --mpi=list for acceptable types",
                         mpi);
    const char *mode = slurm_given(options, "open-mode");
    if (mode && (!*mode || !strchr("aAtT", *mode)))
        return error_set(err, EINVAL,
                         "Invalid --open-mode specification: write append or truncate");
    if (folder && check_folder(folder, err) < 0)
        return error_result(err);
    return binding_wants_cpus(options, err);
}

/* Slurm passes over these in a step, and says nothing. */
static void note_options_of_jobs(const struct slurm_options *options, struct strv *warnings)
{
    static const char *const names[] = { "account",     "begin",     "constraint", "deadline",
                                         "dependency",  "hold",      "licenses",   "mail-type",
                                         "nice",        "partition", "priority",   "qos",
                                         "reservation", "signal",    "time-min",   "tmp" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct slurm_value *value = slurm_find(options, names[i]);
        if (value && value->source == FROM_ARGUMENT)
            strv_add_owned(
                warnings,
                xasprintf("--%s is for a job, and does nothing for a step of one", names[i]));
    }
}

static int read_commands(struct step *step, const struct strv *command, struct error *err)
{
    step->commands = xcalloc((size_t)step->plan.ntasks, sizeof *step->commands);
    step->cards = xcalloc((size_t)step->plan.ntasks, sizeof *step->cards);
    return programs_read(step->options, command, step->plan.ntasks, step->commands, err);
}

static int bind_cards(struct step *step, const struct units *held, struct error *err)
{
    for (int task = 0; task < step->plan.ntasks; task++) {
        units_free(&step->cards[task]);
        if (binding_cards(step->options, &step->plan, held, task, &step->cards[task], err) < 0)
            return error_result(err);
    }
    return 0;
}

static int check_binding(struct step *step, struct error *err)
{
    AUTO(units_free) struct units any = units_up_to(step->plan.claim.count[POOL_CARDS]);
    return bind_cards(step, &any, err);
}

int step_check(const struct slurm_options *options, const struct strv *command, struct error *err)
{
    AUTO(step_free) struct step step = { options, .booking.fd = -1 };
    struct slurm_shape shape;
    if (check_options(options, err) < 0 || slurm_read_shape(options, &shape, err) < 0)
        return error_result(err);
    if (step_plan_set_tasks(&step.plan, shape.ntasks, err) < 0)
        return error_result(err);
    step.plan.claim.count[POOL_CARDS] = (size_t)shape.gpus;
    return read_commands(&step, command, err) < 0 ? error_result(err) : check_binding(&step, err);
}

/* Signals have their usual effect meanwhile, since nothing is held. */
static int await_turn(struct step *step, struct error *err)
{
    int64_t patience, started = clock_steady_ms();
    if (allocation_patience(step->options, &patience, err) < 0)
        return error_result(err);
    for (int64_t pause = 0;; pause = MIN(MAX(pause * 2, FIRST_RETRY_MS), LONGEST_RETRY_MS)) {
        if (pause)
            clock_sleep_ms(pause);
        int got = booking_try(&step->booking, &step->job, &step->plan.claim, err);
        if (got > 0 && pause)
            say_progress("Step created for job %" PRId64, step->job.id);
        if (got)
            return got;
        if (clock_steady_ms() - started >= patience)
            return error_set(err, EBUSY,
                             "Requested nodes are busy: other steps hold what it needs; see "
                             "--exact and --overlap");
        if (!pause)
            say_progress("Job %" PRId64 " step creation temporarily disabled, retrying (Requested "
                         "nodes are busy)",
                         step->job.id);
        if (!pause && getenv("SLURM_STEP_ID"))
            say_progress("if it is the step around this one that is in the way, add --overlap");
    }
}

static int check_within_job(const struct step *step, struct error *err)
{
    AUTO_STRV struct strv warnings = { 0 };
    if (step->own_job)
        return 0;
    int result = slurm_check_options(step->options, &warnings, err);
    note_options_of_jobs(step->options, &warnings);
    say_warnings(&warnings);
    return result;
}

static void choose_ways(struct step *step)
{
    struct error ignored;
    cpu_set_t cpus;
    if (binding_wants_cpus(step->options, &ignored) > 0 &&
        !(step->binds_cpus =
              binding_cpus(&step->job, &step->plan, &step->booking.held[POOL_CPUS], 0, &cpus)))
        say_progress("--cpu-bind binds nothing, since the job has no cores of its own");
    if (slurm_given(step->options, "pty") && !(step->has_terminal = isatty(STDIN_FILENO)))
        say_error("Not using a pseudo-terminal, disregarding --pty option");
    const char *mpi = slurm_given(step->options, "mpi");
    if (mpi && strcmp(mpi, "none") != 0 && step->plan.ntasks > 1)
        say_progress("with --mpi=%s too, an MPI program will fail, since " MPI_ADVICE, mpi);
    if (slurm_given(step->options, "verbose"))
        say_progress("launching StepId=%s, %d tasks, on %zu CPUs and %zu GPUs",
                     step_name(step).text, step->plan.ntasks, step->booking.held[POOL_CPUS].count,
                     step->booking.held[POOL_CARDS].count);
}

int step_run(struct slurm_options *options, const struct strv *command, bool own_job,
             struct error *err)
{
    AUTO(step_free)
    struct step step = { options, step_job_find(), .booking.fd = -1, .own_job = own_job,
                         .mpi_fd = -1 };
    prctl(PR_SET_NAME, "srun"); /* by which the shim finds the steps' processes */
    inherit_capture(&step.context);
    if (check_options(options, err) < 0 || check_within_job(&step, err) < 0 ||
        slurm_shape_context(options, &step.context, err) < 0)
        return error_result(err);
    if (step_plan_make(options, &step.job, own_job, &step.plan, err) < 0)
        return error_prefix(err, "Unable to create step for job %" PRId64, step.job.id);
    if (read_commands(&step, command, err) < 0 || check_binding(&step, err) < 0)
        return error_result(err);
    if (await_turn(&step, err) < 0)
        return error_prefix(err, "Unable to create step for job %" PRId64, step.job.id);
    if (bind_cards(&step, &step.booking.held[POOL_CARDS], err) < 0)
        return error_result(err);
    choose_ways(&step);
    return step_supervise(&step, err);
}
