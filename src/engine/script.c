#include "engine/script.h"

#include <inttypes.h>
#include <string.h>

#include "base/escape.h"
#include "base/units.h"

/* The engine sets these where the job runs, or the shell does. */
static bool stays_behind(const char *variable)
{
    AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));
    return !strchr(variable, '=') || !shell_is_name(name) ||
           name_matches_any(
               name, WORDS_OF("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES",
                              "TESSEL_GPUS", "TESSEL_JOB_*", "TESSEL_TASK", "TESSEL_ATTEMPT",
                              "TESSEL_CPUS", "TMPDIR", "HOSTNAME", "XDG_RUNTIME_DIR", "SLURM_[!C]*",
                              "SLURM_CPU*", "LSB_JOB*", "_CONDOR_*", "PWD", "OLDPWD", "IFS",
                              "OPTIND", "_", "UID", "EUID", "PPID", "SHELLOPTS", "BASHOPTS"));
}

void script_list_variables(const struct launch *launch, struct strv *out)
{
    const struct spec *spec = launch->spec;
    /* The last of a name stands. */
    strv_add(out, "PYTHONUNBUFFERED=1");
    if (spec->needs.cpus_given)
        strv_add_owned(out,
                       xasprintf("OMP_NUM_THREADS=%" PRId64,
                                 MAX(spec->needs.cpu_milli / 1000 / MAX(spec->needs.gpus, 1), 1)));
    for (size_t i = 0; i < spec->context.env.count; i++)
        if (!stays_behind(spec->context.env.items[i]))
            strv_add(out, spec->context.env.items[i]);
    strv_add_owned(out, xasprintf("TESSEL_JOB_ID=%" PRId64, launch->id));
    strv_add_owned(out, xasprintf("TESSEL_ATTEMPT=%d", launch->attempt));
    strv_add_owned(out, xasprintf("TESSEL_CPUS=%s", format_milli(spec->needs.cpu_milli).text));
    task_environment(&launch->task, out);
}

static void add_line(struct strbuf *out, const char *before, const char *word, const char *after)
{
    strbuf_puts(out, before);
    shell_quote(out, word);
    strbuf_printf(out, "%s\n", after);
}

static void add_command(const struct launch *launch, struct strbuf *out)
{
    const struct spec *spec = launch->spec;
    AUTO_STRV struct strv variables = { 0 };
    strbuf_printf(out, "(\numask %03o\n", spec->context.umask);
    if (spec->output) {
        AUTO_FREE char *path = spec_output_path(spec, launch->id, &launch->task);
        add_line(out, "tessel_out=", path, "; mkdir -p \"${tessel_out%/*}/\"");
        strbuf_printf(out, "command exec %s\"$tessel_out\" || exit 125; exec 2>&1\n",
                      launch->attempt == 1 ? ">" : ">>");
    }
    add_line(out, "cd ", spec->cwd, " || exit 125");
    script_list_variables(launch, &variables);
    for (size_t i = 0; i < variables.count; i++)
        add_line(out, "export ", variables.items[i], "");
    strbuf_puts(out, "exec");
    for (size_t i = 0; i < spec->command.count; i++) {
        strbuf_puts(out, " ");
        shell_quote(out, spec->command.items[i]);
    }
    strbuf_puts(out, "\n) &\ntessel_job=$!\n");
}

/* Engines count in minutes, and some sites only estimate by the limit. */
static void add_watchdog(const struct parcel *parcel, struct strbuf *out)
{
    if (!engine_time_ms(parcel))
        return;
    strbuf_printf(out,
                  "(\ntrap 'kill $!; exit' TERM\nsleep %" PRId64
                  " & wait\n: >\"$tessel_dir/late\"; kill $tessel_job\n"
                  "sleep %" PRId64
                  " & wait\nkill -KILL $tessel_job\n) >/dev/null 2>&1 &\ntessel_dog=$!\n",
                  howmany(engine_time_ms(parcel), SECOND_MS),
                  howmany(parcel->launch->kill_after_ms, SECOND_MS));
}

void script_write(const struct parcel *parcel, struct strbuf *out)
{
    add_line(out, "tessel_dir=", parcel->folder, "; tessel_how=itself; tessel_job=; tessel_dog=");
    strbuf_puts(
        out, "tessel_id=${LSB_JOBID:-${SLURM_JOB_ID:-${TESSEL_ENGINE_ID:-unknown}}}\n"
             "unset TESSEL_ENGINE_ID\n"
             "trap 'tessel_how=signalled; kill $tessel_job 2>/dev/null' HUP INT TERM USR2 XCPU\n"
             "ln -sn \"$tessel_id $(date +%s.%N)\" \"$tessel_dir/claim\" 2>/dev/null || exit 199\n"
             "umask 027\n"
             "exec >>\"$tessel_dir/" REMOTE_LOG_FILE "\" 2>&1 </dev/null\n");
    add_command(parcel->launch, out);
    add_watchdog(parcel, out);
    /* A signal ends a wait, though the command may go on. */
    strbuf_puts(out, "[ $tessel_how = itself ] || kill $tessel_job\n"
                     "{\n"
                     "while wait $tessel_job; tessel_status=$?; kill -0 $tessel_job; do :; done\n"
                     "[ $tessel_how = itself ] || { wait $tessel_job; tessel_again=$?; }\n"
                     "[ \"${tessel_again:-127}\" = 127 ] || tessel_status=$tessel_again\n"
                     "[ -z \"$tessel_dog\" ] || kill $tessel_dog\n"
                     "} 2>/dev/null\n"
                     "[ ! -e \"$tessel_dir/late\" ] || tessel_how=late\n"
                     "times >\"$tessel_dir/times\"\n"
                     "ln -sn \"$tessel_status $(date +%s.%N) $tessel_how\" \"$tessel_dir/status\"\n"
                     "exit $tessel_status\n");
}
