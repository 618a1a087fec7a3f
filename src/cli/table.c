/* Every command and option. */
#include "cli/cli.h"

const struct option options[OPTION_COUNT] = {
    [OPT_CPUS] = { "cpus", 'c', "N", "CPUs to reserve: 4, 0.5 or 500m (default 1)" },
    [OPT_MEM] = { "mem", 'm', "SIZE", "memory to reserve, and its cap: 4800M, 16G" },
    [OPT_MEM_LIMIT] = { "mem-limit", 0, "SIZE", "a cap above what is reserved" },
    [OPT_GPUS] = { "gpus", 'g', "N", "whole cards, or a fraction of one: 2, 0.25" },
    [OPT_GPU_SHARE] = { "gpu-share", 0, "AMOUNT", "part of one card, beside other jobs: 6G, 0.25" },
    [OPT_GPU_MEM] = { "gpu-mem", 0, "SIZE", "only cards with at least this memory" },
    [OPT_GPU_MODEL] = { "gpu-model", 0, "TEXT", "only cards so named: 3090, 'a100,h100'" },
    [OPT_GPU_WHERE] = { "gpu-where", 0, "EXPR", "only cards that pass: 'capability >= 8.0'" },
    [OPT_GPU_MIX] = { "gpu-mix", 0, NULL, "the cards may be of different models" },
    [OPT_USE] = { "use", 0, "NAME=N", "a counted resource, such as a licence; may repeat" },
    [OPT_TIME] = { "time", 't', "SPAN", "a time limit: 90s, 1h30m, 2d, 1:30:00" },
    [OPT_PRIORITY] = { "priority", 0, "N", "its rank among your jobs, higher first (default 0)" },
    [OPT_NAME] = { "name", 0, "TEXT", "what to call it (default: the program or script)" },
    [OPT_TAG] = { "tag", 0, "TEXT", "a tag to find it by; may repeat" },
    [OPT_HOLD] = { "hold", 0, NULL, "do not start until `tessel release`" },
    [OPT_SHELL] = { "shell", 0, NULL, "run COMMAND as a line of your $SHELL" },
    [OPT_OUTPUT] = { "output", 'o', "FILE", "write its output here; {id} is the job's id" },
    [OPT_WITH_NAME] = { "name", 0, "TEXT", "jobs with this name" },
    [OPT_WITH_TAG] = { "tag", 0, "TEXT", "jobs with this tag; may repeat" },
    [OPT_WITH_STATE] = { "state", 0, "STATE", "pending, held, running, done, failed or cancelled" },
    [OPT_ALL] = { "all", 'a', NULL, "all of your jobs" },
    [OPT_FOLLOW] = { "follow", 'f', NULL, "keep printing until the job ends" },
    [OPT_TAIL] = { "tail", 'n', "N", "only the last N lines" },
    [OPT_ATTEMPT] = { "attempt", 0, "N", "an earlier attempt of a job that was retried" },
    [OPT_FORCE] = { "force", 0, NULL, "kill at once, with no grace period" },
    [OPT_JSON] = { "json", 0, NULL, "print JSON" },
    [OPT_HELP] = { "help", 'h', NULL, "print this help" },
};

#define OPTIONS(...) ((const enum option_id[]){ __VA_ARGS__, OPT_END })
#define JOB_OPTIONS                                                                                \
    OPT_CPUS, OPT_MEM, OPT_MEM_LIMIT, OPT_GPUS, OPT_GPU_SHARE, OPT_GPU_MEM, OPT_GPU_MODEL,         \
        OPT_GPU_WHERE, OPT_GPU_MIX, OPT_USE, OPT_TIME, OPT_PRIORITY, OPT_NAME, OPT_TAG, OPT_HOLD,  \
        OPT_SHELL
#define FILTERS OPT_WITH_NAME, OPT_WITH_TAG, OPT_WITH_STATE, OPT_ALL

const struct command commands[] = {
    {
        .name = "run",
        .run = cmd_run,
        .summary = "wait for room, then run a command as if typed directly",
        .usage = "[OPTIONS] [--] COMMAND...",
        .examples = "tessel run -g 1 python train.py\n"
                    "tessel run -c 8 -m 32G make -j8\n"
                    "tessel run --gpu-model 3090 bash\n",
        .details =
            "The terminal, pipes, Ctrl-C, Ctrl-Z and the exit status are the command's own.\n"
            "Exits with 124 at the time limit, and 125 if tessel refused or failed.\n"
            "With --json, the finished job is printed on stderr.\n",
        .options = OPTIONS(JOB_OPTIONS),
        .wraps_command = true,
        .synonyms = " srun ",
    },
    {
        .name = "submit",
        .run = cmd_submit,
        .summary = "queue a command and print its job's id",
        .usage = "[OPTIONS] [--] COMMAND...",
        .examples = "tessel submit -c 8 -m 32G -t 4h make -j8\n"
                    "tessel submit -g 2 --gpu-where 'capability >= 8.0' python big.py\n"
                    "tessel submit --gpu-share 6G python eval.py\n"
                    "tessel submit --shell 'sort data.txt | uniq -c > counts.txt'\n",
        .details = "The job gets this shell's folder, environment, umask and limits.\n"
                   "`tessel logs` prints its output.\n",
        .options = OPTIONS(JOB_OPTIONS, OPT_OUTPUT),
        .wraps_command = true,
        .synonyms = " add enqueue sbatch qsub bsub ",
    },
    {
        .name = "status",
        .run = cmd_status,
        .summary = "show the machine: what is free, and who holds the rest",
        .usage = "[OPTIONS]",
        .examples = "tessel status\n"
                    "watch tessel status\n",
        .synonyms = " sinfo gpus ",
    },
    {
        .name = "ls",
        .run = cmd_ls,
        .summary = "list unfinished and recent jobs",
        .usage = "[OPTIONS] [ID...]",
        .examples = "tessel ls\n"
                    "tessel ls --state failed --tag sweep\n"
                    "tessel ls --all --json\n",
        .details = "Lists a screenful; with ids, filters or --all, every job that matches.\n",
        .options = OPTIONS(FILTERS),
        .synonyms = " list ps jobs queue squeue qstat ",
    },
    {
        .name = "show",
        .run = cmd_show,
        .summary = "show all about a job",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel show 42\n"
                    "tessel show last --json\n",
        .options = OPTIONS(FILTERS),
        .synonyms = " info describe inspect ",
    },
    {
        .name = "why",
        .run = cmd_why,
        .summary = "say what a job waits for, or why it ended as it did",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel why 42\n"
                    "tessel why --state pending\n",
        .options = OPTIONS(FILTERS),
        .synonyms = " explain ",
    },
    {
        .name = "logs",
        .run = cmd_logs,
        .summary = "print a job's output",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel logs 42\n"
                    "tessel logs -f last\n"
                    "tessel logs -n 5 --state failed\n",
        .options = OPTIONS(OPT_FOLLOW, OPT_TAIL, OPT_ATTEMPT, FILTERS),
        .synonyms = " cat tail output follow ",
    },
    {
        .name = "wait",
        .run = cmd_wait,
        .summary = "wait for jobs to end",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel wait 42 && echo it worked\n"
                    "tessel wait 12-111\n"
                    "tessel wait --all\n",
        .details = "Exits with the job's status, or for several with 1 if any did not succeed.\n"
                   "Jobs that have already ended count too.\n",
        .options = OPTIONS(FILTERS),
        .synonyms = " join ",
    },
    {
        .name = "cancel",
        .run = cmd_cancel,
        .summary = "stop jobs and all that they started",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel cancel 42\n"
                    "tessel cancel --tag sweep --state pending\n"
                    "tessel cancel --force --all\n",
        .details = "A running job gets SIGTERM, then SIGKILL after scheduling.kill_after (10s).\n"
                   "`tessel wait` returns once it is gone.\n",
        .options = OPTIONS(OPT_FORCE, FILTERS),
        .synonyms = " kill stop rm remove delete scancel qdel ",
    },
    {
        .name = "hold",
        .run = cmd_hold,
        .summary = "keep waiting jobs from starting",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel hold 42\n"
                    "tessel hold --all\n",
        .options = OPTIONS(FILTERS),
        .synonyms = " pause stash ",
    },
    {
        .name = "release",
        .run = cmd_release,
        .summary = "let held jobs start, in their old places",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel release 42\n"
                    "tessel release --all\n",
        .options = OPTIONS(FILTERS),
        .synonyms = " unhold ",
    },
    {
        .name = "retry",
        .run = cmd_retry,
        .summary = "queue finished jobs again, under the same ids",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel retry 42\n"
                    "tessel retry --state failed\n",
        .details = "A job that succeeded runs again only if named alone, or with --state done.\n",
        .options = OPTIONS(FILTERS),
        .synonyms = " rerun requeue restart ",
    },
    {
        .name = "signal",
        .run = cmd_signal,
        .summary = "send a signal to every process of running jobs",
        .usage = "[OPTIONS] SIGNAL ID...",
        .examples = "tessel signal USR1 42\n"
                    "tessel signal STOP --name train.py\n",
        .options = OPTIONS(FILTERS),
    },
    {
        .name = "daemon",
        .run = cmd_daemon,
        .summary = "start, stop or ask after the daemon",
        .usage = "[OPTIONS] start|stop|status|run",
        .examples = "tessel daemon status\n"
                    "tessel daemon stop\n"
                    "tessel daemon run\n",
        .details = "Other commands start the daemon when they need it. `stop` leaves running jobs\n"
                   "running. `status` starts nothing, and exits with 1 if there is no daemon.\n"
                   "`run` stays in the foreground.\n",
        .synonyms = " server start ",
    },
    {
        .name = "config",
        .run = cmd_config,
        .summary = "check, show or apply the configuration",
        .usage = "[OPTIONS] check [FILE] | show [FILE] | reload",
        .examples = "tessel config show\n"
                    "tessel config check new.yaml\n"
                    "tessel config reload\n",
        .details = "`show` includes defaults and what was discovered. `reload` stops no job.\n",
        .synonyms = " reload settings ",
    },
    { 0 },
};
