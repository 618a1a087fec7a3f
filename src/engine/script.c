#include "engine/script.h"

#include <inttypes.h>
#include <string.h>

#include "base/escape.h"
#include "base/units.h"

/* The engine sets these where the job runs, or the shell does. */
static bool stays_behind(const char *name)
{
    return name_matches_any(
        name, WORDS_OF("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES",
                       "TESSEL_GPUS", "TESSEL_JOB_*", "TESSEL_TASK", "TESSEL_ATTEMPT",
                       "TESSEL_CPUS", "TMPDIR", "HOSTNAME", "XDG_RUNTIME_DIR", "SLURM_[!C]*",
                       "SLURM_CPU*", "LSB_JOB*", "_CONDOR_*", "PWD", "OLDPWD", "IFS", "OPTIND", "_",
                       "UID", "EUID", "PPID", "SHELLOPTS", "BASHOPTS"));
}

void script_list_variables(const struct launch *launch, bool (*can_carry)(const char *name),
                           struct strv *out)
{
    const struct strv *submitted = &launch->spec->context.env;
    AUTO_STRV struct strv forced = { 0 };
    /* What a local job with a log would get; the engine chooses the cards. */
    struct launch local = *launch;
    local.grant = &(struct grant){ 0 };
    local.log = REMOTE_LOG_FILE;
    launch_environment(&local, &forced, out);
    for (size_t i = 0; i < submitted->count; i++) {
        AUTO_FREE char *name = xstrndup(submitted->items[i], strcspn(submitted->items[i], "="));
        if (strchr(submitted->items[i], '=') && can_carry(name) && !stays_behind(name))
            strv_add(out, submitted->items[i]);
    }
    for (size_t i = 0; i < forced.count; i++)
        if (!name_matches_any(forced.items[i], WORDS_OF("TESSEL_GPUS=*", "*_VISIBLE_DEVICES=*")))
            strv_add(out, forced.items[i]);
}

static void add_line(struct strbuf *out, const char *before, const char *word, const char *after)
{
    strbuf_puts(out, before);
    shell_quote(out, word);
    strbuf_printf(out, "%s\n", after);
}

void script_write_environment(const struct launch *launch, struct strbuf *out)
{
    AUTO_STRV struct strv variables = { 0 };
    script_list_variables(launch, shell_is_name, &variables);
    for (size_t i = 0; i < variables.count; i++)
        add_line(out, "export ", variables.items[i], "");
}

/* Those that an engine or its user may send. The job is to get them, and the script to survive. */
#define SIGNALS "HUP INT QUIT TERM USR1 USR2 ALRM XCPU"

/* A copy with the claimant's own id is the engine's second run of it. */
static const char claim[] =
    "tessel_id=${LSB_JOBID:-${SLURM_JOB_ID:-${TESSEL_ENGINE_ID:-unknown}}}\n"
    "unset TESSEL_ENGINE_ID\n"
    "tessel_how=itself tessel_got= tessel_dog= tessel_tmp= tessel_told= tessel_again=\n"
    "for tessel_signal in " SIGNALS "; do\n"
    "  trap \"tessel_how=signalled; tessel_got=\\\"\\$tessel_got $tessel_signal\\\"\" "
    "$tessel_signal\n"
    "done\n"
    "ln -sn \"$tessel_id $(date +%s.%N)\" \"$tessel_dir/claim\" 2>/dev/null || {\n"
    "  case $(readlink \"$tessel_dir/claim\") in\n"
    "  unknown*) ;;\n"
    "  \"$tessel_id \"*) ln -sn \"$tessel_id\" \"$tessel_dir/again\" 2>/dev/null\n"
    "  esac\n"
    "  exit 199\n"
    "}\n"
    "umask 027\n"
    "exec >>\"$tessel_dir/" REMOTE_LOG_FILE "\" 2>&1 </dev/null\n";

static const char take_environment[] =
    "tessel_env=$(cat \"$tessel_dir/" ENVIRONMENT_FILE "\") || exit 125\n"
    "rm -f \"$tessel_dir/" ENVIRONMENT_FILE "\"\n";

/* If the command wrote to the file itself, `echo x >/dev/stderr` would empty that. The copier is
 * none of the job's processes, and ends when they all have. It outlasts a disk that is full. */
static const char pipe_output[] =
    "if mkfifo -m 600 \"$tessel_dir/pipe\" 2>/dev/null; then\n"
    "  exec 7<>\"$tessel_dir/pipe\" 8<\"$tessel_dir/pipe\" 9>\"$tessel_dir/pipe\" 7>&-\n"
    "  (trap '' " SIGNALS "; exec 9>&-\n"
    "    { until cat; do sleep 1; done; rm -f \"$tessel_dir/pipe\"; } <&8 &)\n"
    "  exec >&9 2>&1 8<&- 9>&-\n"
    "fi\n";

/* After `&`, SIGINT and SIGQUIT are ignored. Some shells can undo that, and a recent env can. */
static const char find_reset[] = "tessel_reset='/usr/bin/env --default-signal=INT,QUIT'\n"
                                 "$tessel_reset /bin/sh -c : 2>/dev/null || tessel_reset=\n";

/* The job stays in the script's process group, by which an engine may kill it. Its processes are
 * the command, those of the group that have its TESSEL_JOB_ID, and all that descend from these.
 * A process's name may hold a line break, so not every line starts with a pid. */
static const char list_family[] =
    "tessel_family() {\n"
    "  echo $tessel_job\n"
    "  { grep -lszx \"$tessel_mark\" /proc/[0-9]*/environ; cat /proc/[0-9]*/stat; } |\n"
    "  awk -v me=$$ -v top=\"$tessel_job\" '\n"
    "    /^.proc/ { split($0, part, \"/\"); marked[part[3]] = 1; next }\n"
    "    { p = $1; sub(/.*\\) /, \"\"); if ($1 != \"Z\") { parent[p] = $2; group[p] = $3 } }\n"
    "    END { for (p in parent) if (p != top && p ~ /^[0-9]+$/ && p + 0 > 1)\n"
    "      for (q = p; q in parent && steps[p]++ < 999; q = parent[q])\n"
    "        if (q == top || (q in marked && group[q] == group[me])) { print p; break } }'\n"
    "}\n";

/* An engine signals either the script alone or all its processes. An idle witness tells which: if
 * that has died of it, the job has had it too, unless it has left the group. */
static const char relay[] =
    "tessel_watch() {\n"
    "  (trap - INT QUIT; ulimit -c 0; exec $tessel_reset sleep 2000000000) >/dev/null 2>&1 &\n"
    "  tessel_witness=$!\n"
    "}\n"
    "tessel_group() { sed 's/.*) . [0-9]* //; s/ .*//' /proc/$1/stat; }\n"
    "tessel_relay() {\n"
    "  (trap '' " SIGNALS "; exec sleep 0.2)\n"
    "  kill -KILL $tessel_witness\n"
    "  while wait $tessel_witness; tessel_death=$?; kill -0 $tessel_witness; do :; done\n"
    "  set -- $tessel_got; tessel_got= tessel_had=\n"
    "  tessel_watch\n"
    "  [ $tessel_death = 137 ] || [ \"$(tessel_group $tessel_job)\" != \"$(tessel_group $$)\" ] "
    "||\n"
    "    tessel_had=yes\n"
    "  for tessel_signal; do\n"
    "    case $tessel_had$tessel_signal in\n"
    "    yesTERM) tessel_told=yes ;;\n"
    "    yes*) ;;\n"
    "    TERM) tessel_told=yes; kill $(tessel_family) ;;\n"
    "    *) kill -s $tessel_signal $tessel_job\n"
    "    esac\n"
    "  done\n"
    "}\n";

/* A signal ends a wait, though the command may go on. A cancel may be repeated faster than it is
 * relayed. In `wait`, bash loses a child that ends as a trapped signal arrives, and then waits for
 * it for ever; so bash polls. */
static const char await_command[] =
    "tessel_watch\n"
    "while :; do\n"
    "  while [ -n \"$tessel_got\" ] && kill -0 $tessel_job; do tessel_relay; done\n"
    "  if [ -n \"$BASH_VERSION\" ] && kill -0 $tessel_job; then\n"
    "    (trap '' " SIGNALS "; exec sleep 0.5); continue\n"
    "  fi\n"
    "  wait $tessel_job; tessel_status=$?\n"
    "  kill -0 $tessel_job || break\n"
    "done\n"
    "trap '' " SIGNALS "\n"
    "[ $tessel_how = itself ] || { wait $tessel_job; tessel_again=$?; }\n"
    "[ \"${tessel_again:-127}\" = 127 ] || tessel_status=$tessel_again\n"
    "tessel_job=\n"
    "kill -KILL $tessel_witness\n"
    "[ -z \"$tessel_dog\" ] || kill -s VTALRM $tessel_dog\n"
    "[ ! -e \"$tessel_dir/late\" ] || tessel_how=late tessel_told=yes\n";

/* The status says that all of the job is over, so what the command has left goes first, and its
 * output is written. A process that has escaped may keep the pipe open for ever. */
static const char finish[] =
    "tessel_left=$(tessel_family) tessel_end=$(($(date +%s) + tessel_grace))\n"
    "[ -z \"$tessel_left\" ] || [ -n \"$tessel_told\" ] || kill $tessel_left\n"
    "while [ -n \"$tessel_left\" ] && [ $(date +%s) -le $((tessel_end + 5)) ]; do\n"
    "  [ $(date +%s) -le $tessel_end ] || kill -KILL $tessel_left\n"
    "  sleep 0.2; tessel_left=$(tessel_family)\n"
    "done\n"
    "tessel_end=$(($(date +%s) + 5))\n"
    "while [ -p \"$tessel_dir/pipe\" ] && [ $(date +%s) -le $tessel_end ]; do sleep 0.05; done\n"
    "[ -z \"$tessel_tmp\" ] || rm -rf \"$tessel_tmp\"\n"
    "} 2>/dev/null\n"
    "times >\"$tessel_dir/times\"\n"
    "ln -sn \"$tessel_status $(date +%s.%N) $tessel_how\" \"$tessel_dir/status\"\n"
    "exit $tessel_status\n";

static void add_command(const struct launch *launch, struct strbuf *out)
{
    const struct spec *spec = launch->spec;
    if (spec->needs.scratch)
        strbuf_puts(out, "tessel_tmp=$(mktemp -d)\n");
    /* By way of sh, since env would take a program with = in its name for a variable. */
    strbuf_printf(out,
                  "(\ntrap - INT QUIT\n"
                  "set -- ${tessel_reset:+$tessel_reset /bin/sh -c 'exec \"$@\"' sh}\n"
                  "%sumask %03o\n",
                  take_environment, spec->context.umask);
    if (spec->needs.scratch)
        strbuf_puts(out, "[ -n \"$tessel_tmp\" ] || exit 125; export TMPDIR=\"$tessel_tmp\"\n");
    if (spec->output) {
        AUTO_FREE char *path = spec_output_path(spec, launch->id, &launch->task);
        add_line(out, "tessel_out=", path, "; mkdir -p \"${tessel_out%/*}/\"");
        strbuf_printf(out, "command exec %s\"$tessel_out\" || exit 125; exec 2>&1\n",
                      launch->attempt == 1 ? ">" : ">>");
    }
    strbuf_puts(out, pipe_output);
    add_line(out, "cd ", spec->cwd, " || exit 125");
    strbuf_puts(out, "eval \"$tessel_env\"\nexec \"$@\"");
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
                  "(\ntrap '' " SIGNALS "\ntrap 'kill -KILL $!; exit' VTALRM\n"
                  "sleep %" PRId64 " & wait $!\n"
                  ": >\"$tessel_dir/late\"; kill $(tessel_family)\n"
                  "sleep $tessel_grace & wait $!\n"
                  "kill -KILL $(tessel_family)\n) >/dev/null 2>&1 &\ntessel_dog=$!\n",
                  howmany(engine_time_ms(parcel), SECOND_MS));
}

void script_write(const struct parcel *parcel, struct strbuf *out)
{
    add_line(out, "tessel_dir=", parcel->folder, "");
    strbuf_printf(out, "tessel_mark=TESSEL_JOB_ID=%" PRId64 " tessel_grace=%" PRId64 "\n%s%s%s%s",
                  parcel->launch->id, howmany(parcel->launch->kill_after_ms, SECOND_MS),
                  list_family, relay, find_reset, claim);
    add_command(parcel->launch, out);
    add_watchdog(parcel, out);
    strbuf_printf(out, "{\n%s%s", await_command, finish);
}
