/* Every command and option. */
#include "cli/cli.h"

const struct option options[OPTION_COUNT] = {
    [OPT_CPUS] = { "cpus", 'c', "N", .help = "CPUs to reserve: 4, 0.5 or 500m (default 1)" },
    [OPT_CPU_LIMIT] = { "cpu-limit", 0, "N",
                        .help = "the most CPUs that it may use when others are idle" },
    [OPT_EXCLUSIVE_CORES] = { "exclusive-cores", 0, NULL,
                              .help = "no other job runs on its CPUs; needs --mem" },
    [OPT_MEM] = { "mem", 'm', "SIZE", .help = "memory to reserve, and its cap: 4800M, 16G" },
    [OPT_MEM_LIMIT] = { "mem-limit", 0, "SIZE", .help = "a cap above what is reserved" },
    [OPT_GPUS] = { "gpus", 'g', "N", .help = "whole cards, or a fraction of one: 2, 0.25" },
    [OPT_GPU_SHARE] = { "gpu-share", 0, "AMOUNT",
                        .help = "part of one card, beside other jobs: 6G, 0.25" },
    [OPT_GPU_MEM] = { "gpu-mem", 0, "SIZE", .help = "only cards with at least this memory" },
    [OPT_GPU_MODEL] = { "gpu-model", 0, "TEXT", .help = "only cards so named: 3090, 'a100,h100'" },
    [OPT_GPU_WHERE] = { "gpu-where", 0, "EXPR",
                        .help = "only cards that pass: 'capability >= 8.0'; may repeat",
                        .repeats = true },
    [OPT_GPU_MIX] = { "gpu-mix", 0, NULL, .help = "the cards may be of different models" },
    [OPT_USE] = { "use", 0, "NAME=N", .help = "a counted resource, such as a licence; may repeat",
                  .repeats = true },
    [OPT_TIME] = { "time", 't', "SPAN", .help = "a time limit: 90s, 1h30m, 2d, 1:30:00" },
    [OPT_PRIORITY] = { "priority", 0, "N",
                       .help = "its rank among your jobs, higher first (default 0)" },
    [OPT_PROJECT] = { "project", 'P', "NAME", .help = "whose quota it counts against" },
    [OPT_PREEMPTIBLE] = { "preemptible", 0, NULL,
                          .help = "may borrow, and be preempted (default for submit)" },
    [OPT_NO_PREEMPT] = { "no-preempt", 0, NULL, .help = "within quota only (default for run)" },
    [OPT_AUTO] = { "auto", 0, NULL, .help = "take CPUs and memory from past runs of the command" },
    [OPT_NAME] = { "name", 0, "TEXT", .help = "what to call it (default: the program or script)" },
    [OPT_TAG] = { "tag", 0, "TEXT", .help = "a tag to find it by; may repeat", .repeats = true },
    [OPT_HOLD] = { "hold", 0, NULL, .help = "do not start until `tessel release`" },
    [OPT_SHELL] = { "shell", 0, NULL, .help = "run COMMAND as a line of your $SHELL" },
    [OPT_OUTPUT] = { "output", 'o', "FILE",
                     .help = "write its output here; {id} and {task} are replaced" },
    [OPT_SCRATCH] = { "scratch", 0, "SIZE",
                      .help = "disk in a private TMPDIR, removed afterwards" },
    [OPT_PARTITION] = { "partition", 0, "NAME", .help = "only there (default: any that fits)" },
    [OPT_ON] = { "on", 0, "ENGINE", .help = "send it there; `local` keeps it from overflowing" },
    [OPT_IMAGE] = { "image", 0, "IMAGE",
                    .help = "run it in this container, with this folder mounted" },
    [OPT_SERVICE] = { "service", 0, "IMAGE,...",
                      .help = "a container beside it: redis,alias=db,mem=1G; may repeat",
                      .repeats = true },
    [OPT_CARDS] = { "cards", 0, "LIST", .help = "which of the job's cards --image sees: 0,1" },
    [OPT_WARN] = { "warn", 0, "SIGNAL@SPAN", .help = "a signal before the time limit: USR1@5m" },
    [OPT_PREEMPT_SIGNAL] = { "preempt-signal", 0, "SIGNAL",
                             .help = "what preemption sends (default TERM)" },
    [OPT_SIGNAL_FIRST] = { "signal-first", 0, NULL,
                           .help = "only its first process is warned or asked to stop" },
    [OPT_AFTER] = { "after", 0, "ID", .help = "start once these jobs have succeeded; may repeat",
                    .repeats = true },
    [OPT_AFTER_ANY] = { "after-any", 0, "ID",
                        .help = "start once these jobs have ended; may repeat", .repeats = true },
    [OPT_DRY_RUN] = { "dry-run", 0, NULL, .help = "only say where and when it would start" },
    [OPT_ARRAY] = { "array", 0, "RANGE",
                    .help = "a job for each number, as {}: 1-100%4 runs 4 at once" },
    [OPT_EACH] = { "each", 0, "FILE", .help = "a job for each line, as {}; - is stdin" },
    [OPT_COMMANDS] = { "commands", 0, "FILE", .help = "a job for each line of shell; - is stdin" },
    [OPT_RETRIES] = { "retries", 0, "N", .help = "run it again up to N times if it fails" },
    [OPT_NOTIFY] = { "notify", 0, "COMMAND", .help = "a line of shell to run when it ends" },
    [OPT_NEXT] = { "next", 0, NULL, .help = "put it before every other job (administrators)" },
    [OPT_DRAIN_PARTITION] = { "partition", 0, "NAME", .help = "only this partition" },
    [OPT_DRAIN_GPU] = { "gpu", 0, "N", .help = "only this card" },
    [OPT_WAIT] = { "wait", 0, NULL, .help = "return once nothing runs there" },
    [OPT_SWF] = { "swf", 0, "FILE", .help = "replay this Standard Workload Format log" },
    [OPT_NODES] = { "nodes", 0, "FILE", .help = "the nodes of a GPU trace" },
    [OPT_PODS] = { "pods", 0, "FILE", .help = "the tasks to pack onto them" },
    [OPT_SEED] = { "seed", 0, "N", .help = "for shuffling those (default 42)" },
    [OPT_POLICY] = { "policy", 0, "NAME",
                     .help = "a baseline: fcfs, easy; first-fit, best-fit, fgd" },
    [OPT_HISTORY] = { "history", 0, NULL, .help = "replay this machine's own past jobs" },
    [OPT_CONFIG] = { "config", 0, "FILE", .help = "the configuration to try them under" },
    [OPT_SINCE] = { "since", 0, "WHEN",
                    .help = "how far back: 7d, 2026-03-01 or all (default 30d)" },
    [OPT_BY] = { "by", 0, "WHAT", .help = "job (the default), user, project, department or model" },
    [OPT_LIMIT] = { "limit", 'n', "N",
                    .help = "at most N rows (default 20; 1000 for JSON and CSV)" },
    [OPT_CSV] = { "csv", 0, NULL, .help = "print CSV" },
    [OPT_WITH_PROJECT] = { "project", 'P', "NAME", .help = "this project's jobs" },
    [OPT_SERIES] = { "series", 0, NULL, .help = "with --json, add its use over time" },
    [OPT_WITH_NAME] = { "name", 0, "TEXT", .help = "jobs with this name" },
    [OPT_WITH_TAG] = { "tag", 0, "TEXT", .help = "jobs with this tag; may repeat",
                       .repeats = true },
    [OPT_WITH_STATE] = { "state", 0, "STATE",
                         .help = "pending, held, running, paused, done, failed, cancelled",
                         .repeats = true },
    [OPT_CLASS] = { "class", 0, "TAGS",
                    .help = "a size class, by its tags: cpu=4,mem=16G; may repeat",
                    .repeats = true },
    [OPT_CREATE] = { "create", 0, "WHERE",
                     .help = "make the runners: instance, group:ID or project:ID" },
    [OPT_CA_FILE] = { "ca-file", 0, "FILE", .help = "the certificate of GitLab's private CA" },
    [OPT_PROXY] = { "proxy", 0, "URL", .help = "reach GitLab through this" },
    [OPT_LISTEN] = { "listen", 0, "ADDRESS",
                     .help = "where: 127.0.0.1:7878 (default: any free port)" },
    [OPT_WITH_USER] = { "user", 'u', "NAME", .help = "this user's jobs" },
    [OPT_ALL] = { "all", 'a', NULL, .help = "all of your jobs" },
    [OPT_FOLLOW] = { "follow", 'f', NULL, .help = "keep printing until the job ends" },
    [OPT_TAIL] = { "tail", 'n', "N", .help = "only the last N lines" },
    [OPT_ATTEMPT] = { "attempt", 0, "N", .help = "an earlier attempt of a job that was retried" },
    [OPT_FORCE] = { "force", 0, NULL, .help = "kill at once, with no grace period" },
    [OPT_JSON] = { "json", 0, NULL, .help = "print JSON" },
    [OPT_HELP] = { "help", 'h', NULL, .help = "print this help" },
};

const char *const option_choices[OPTION_COUNT] = {
    [OPT_BY] = "job user project department model",
    [OPT_POLICY] = "fcfs easy first-fit best-fit fgd",
    [OPT_SINCE] = "1d 7d 30d all",
    [OPT_ON] = "local",
    [OPT_CREATE] = "instance",
};

#define OPTIONS(...) ((const enum option_id[]){ __VA_ARGS__, OPT_END })
#define NEEDS                                                                                      \
    OPT_CPUS, OPT_CPU_LIMIT, OPT_EXCLUSIVE_CORES, OPT_MEM, OPT_MEM_LIMIT, OPT_GPUS, OPT_GPU_SHARE, \
        OPT_GPU_MEM, OPT_GPU_MODEL, OPT_GPU_WHERE, OPT_GPU_MIX, OPT_USE, OPT_SCRATCH,              \
        OPT_PARTITION, OPT_ON, OPT_TIME, OPT_PRIORITY, OPT_PROJECT, OPT_PREEMPTIBLE,               \
        OPT_NO_PREEMPT
#define JOB_OPTIONS                                                                                \
    NEEDS, OPT_AUTO, OPT_IMAGE, OPT_SERVICE, OPT_CARDS, OPT_WARN, OPT_PREEMPT_SIGNAL,              \
        OPT_SIGNAL_FIRST, OPT_AFTER, OPT_AFTER_ANY, OPT_NAME, OPT_TAG, OPT_HOLD, OPT_SHELL,        \
        OPT_DRY_RUN
#define UNFINISHED "pending held running paused"
#define FILTERS OPT_WITH_NAME, OPT_WITH_TAG, OPT_WITH_STATE, OPT_WITH_USER, OPT_ALL

const struct command commands[] = {
    {
        .name = "run",
        .run = cmd_run,
        .summary = "wait for room, then run a command as if typed directly",
        .usage = "[OPTIONS] [--] COMMAND...",
        .examples = "tessel run -g 1 python train.py\n"
                    "tessel run -c 8 -m 32G make -j8\n"
                    "tessel run --gpu-model 3090 bash\n"
                    "tessel run -g 1 --image docker.io/pytorch/pytorch python train.py\n",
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
                    "tessel submit --gpu-share 6G --each seeds.txt python eval.py --seed {}\n"
                    "tessel submit --after last --retries 2 ./upload.sh\n"
                    "tessel submit --shell 'sort data.txt | uniq -c > counts.txt'\n",
        .details = "The job gets this shell's folder, environment, umask and limits.\n"
                   "`tessel logs` prints its output.\n",
        .options = OPTIONS(JOB_OPTIONS, OPT_OUTPUT, OPT_ARRAY, OPT_EACH, OPT_COMMANDS, OPT_RETRIES,
                           OPT_NOTIFY),
        .wraps_command = true,
        .synonyms = " add enqueue sbatch qsub bsub ",
    },
    {
        .name = "status",
        .run = cmd_status,
        .summary = "show the machine: what is free, and who holds the rest",
        .usage = "[OPTIONS]",
        .examples = "tessel status\n"
                    "tessel status --json\n",
        .synonyms = " sinfo gpus ",
    },
    {
        .name = "top",
        .run = cmd_top,
        .summary = "watch the machine and its queue, live",
        .usage = "[OPTIONS]",
        .examples = "tessel top\n"
                    "tessel top --json\n",
        .details =
            "The arrows select a job. Enter says why it waits, l follows its log, c cancels\n"
            "it, ? lists every key and q quits. --json prints what it would draw, once.\n",
        .synonyms = " htop nvtop monitor sview ",
    },
    {
        .name = "web",
        .run = cmd_web,
        .summary = "serve the dashboard, and print its address",
        .usage = "[OPTIONS]",
        .examples = "tessel web\n"
                    "tessel web --listen 127.0.0.1:7878\n",
        .details = "It takes a free port on loopback unless --listen is given, and stays in the\n"
                   "foreground. --json prints {\"url\"}.\n",
        .options = OPTIONS(OPT_LISTEN),
        .synonyms = " dashboard ui serve ",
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
        .options = OPTIONS(OPT_SERIES, FILTERS),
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
        .suits = UNFINISHED,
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
        .suits = "pending",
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
        .suits = "held",
    },
    {
        .name = "retry",
        .run = cmd_retry,
        .summary = "queue finished jobs again, under the same ids",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel retry 42\n"
                    "tessel retry 42 -m 16G\n"
                    "tessel retry --state failed\n",
        .details = "A job that succeeded runs again only if named alone, or with --state done.\n"
                   "Needs that are given replace the old ones, and the rest stay.\n",
        .options = OPTIONS(NEEDS, FILTERS),
        .synonyms = " rerun requeue restart ",
        .suits = "done failed cancelled",
    },
    {
        .name = "signal",
        .run = cmd_signal,
        .summary = "send a signal to every process of running jobs",
        .usage = "[OPTIONS] SIGNAL ID...",
        .examples = "tessel signal USR1 42\n"
                    "tessel signal STOP --name train.py\n",
        .options = OPTIONS(FILTERS),
        .suits = "running paused",
    },
    {
        .name = "edit",
        .run = cmd_edit,
        .summary = "change a waiting job's needs, or a running job's time limit",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel edit 42 -t 12h\n"
                    "tessel edit --tag sweep -m 32G --gpu-model 3090\n"
                    "tessel edit 42 --next\n",
        .details = "What is not given stays. A new choice of cards replaces the old one.\n",
        .options = OPTIONS(NEEDS, OPT_NEXT, FILTERS),
        .synonyms = " update modify alter ",
        .suits = UNFINISHED,
    },
    {
        .name = "exec",
        .run = cmd_exec,
        .summary = "run a command inside a running job's grant",
        .usage = "[OPTIONS] ID [--] [COMMAND...]",
        .examples = "tessel exec 42 nvidia-smi\n"
                    "tessel exec last\n",
        .details = "It shares the job's CPUs, memory and cards, and ends when the job does.\n"
                   "With no command, it is your $SHELL. Exits as `run` does.\n",
        .wraps_command = true,
        .synonyms = " attach enter shell ssh ",
        .suits = "running",
    },
    {
        .name = "drain",
        .run = cmd_drain,
        .summary = "stop starting jobs on the machine, a partition or a card",
        .usage = "[OPTIONS] [PARTITION]",
        .examples = "tessel drain --wait && sudo reboot\n"
                    "tessel drain --gpu 3\n",
        .details = "Running jobs go on. It lasts, through restarts too, until `tessel resume`.\n",
        .options = OPTIONS(OPT_DRAIN_PARTITION, OPT_DRAIN_GPU, OPT_WAIT),
        .synonyms = " cordon ",
    },
    {
        .name = "resume",
        .run = cmd_resume,
        .summary = "start jobs again on what was drained",
        .usage = "[OPTIONS] [PARTITION]",
        .examples = "tessel resume\n"
                    "tessel resume --gpu 3\n",
        .details = "With no partition or card, it ends every drain.\n",
        .options = OPTIONS(OPT_DRAIN_PARTITION, OPT_DRAIN_GPU),
        .synonyms = " uncordon undrain ",
    },
    {
        .name = "quota",
        .run = cmd_quota,
        .summary = "show each project's quota, use, borrowing and fair share",
        .usage = "[OPTIONS]",
        .examples = "tessel quota\n"
                    "tessel quota --json\n",
        .synonyms = " projects sshare fairshare ",
    },
    {
        .name = "report",
        .run = cmd_report,
        .summary = "show allocated beside used, the largest waste first",
        .usage = "[OPTIONS]",
        .examples = "tessel report\n"
                    "tessel report --by project --since 7d\n"
                    "tessel report --by user --since 2026-01-01 --csv\n",
        .details = "Running jobs count so far. A job that began earlier counts in part.\n",
        .options = OPTIONS(OPT_BY, OPT_SINCE, OPT_WITH_USER, OPT_WITH_PROJECT, OPT_LIMIT, OPT_CSV),
        .synonyms = " usage sacct sreport seff stats ",
    },
    {
        .name = "events",
        .run = cmd_events,
        .summary = "print each change of a job's state, as a line of JSON",
        .usage = "[OPTIONS] [ID...]",
        .examples = "tessel events\n"
                    "tessel events --state failed --tag sweep\n",
        .details = "It runs until interrupted. --state chooses by the new state.\n",
        .options = OPTIONS(FILTERS),
        .synonyms = " watch ",
    },
    {
        .name = "simulate",
        .run = cmd_simulate,
        .summary = "replay a trace, or past jobs, through the scheduler",
        .usage = "[OPTIONS]",
        .examples = "tessel simulate --history --config two-more-cards.yaml\n"
                    "tessel simulate --swf KTH-SP2.swf\n"
                    "tessel simulate --swf KTH-SP2.swf --policy easy --json\n"
                    "tessel simulate --nodes nodes.csv --pods pods.csv --seed 42\n",
        .options = OPTIONS(OPT_HISTORY, OPT_CONFIG, OPT_SINCE, OPT_SWF, OPT_NODES, OPT_PODS,
                           OPT_SEED, OPT_POLICY),
    },
    {
        .name = "gitlab",
        .run = cmd_gitlab,
        .summary = "take CI jobs from GitLab, as far as they fit",
        .usage = "[OPTIONS] register URL | import FILE | status",
        .examples = "tessel gitlab register https://gitlab.example.com --class cpu=4\n"
                    "tessel gitlab register URL --create group:7 --class cpu=1 --class cpu=20\n"
                    "tessel gitlab import /etc/gitlab-runner/config.toml\n"
                    "tessel gitlab status\n",
        .details =
            "`register` reads a runner token for each class from stdin, or with --create one\n"
            "access token. The first class also takes untagged jobs. `import` carries over\n"
            "gitlab-runner's settings. Runners start with the daemon.\n",
        .options = OPTIONS(OPT_CLASS, OPT_CREATE, OPT_CA_FILE, OPT_PROXY, OPT_PROJECT),
        .synonyms = " runner ci register ",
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
                   "`run` stays in the foreground. (`anchor` is for tessel-jobs.service alone.)\n",
        .synonyms = " server start ",
    },
    {
        .name = "doctor",
        .run = cmd_doctor,
        .summary = "try each means of enforcement, and say how to fix what fails",
        .usage = "[OPTIONS]",
        .examples = "tessel doctor\n"
                    "tessel doctor --json\n",
        .details = "It takes a second or two, and disturbs no job.\n",
        .synonyms = " check diagnose ",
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
    {
        .name = "completion",
        .run = cmd_completion,
        .summary = "print the script that makes a shell complete tessel's words",
        .usage = "[OPTIONS] bash|zsh|fish",
        .examples = "source <(tessel completion bash)\n"
                    "tessel completion fish | source\n",
        .details =
            "Installing tessel puts these where the shells look. (`words` is for them alone.)\n",
        .synonyms = " completions complete autocomplete ",
    },
    { 0 },
};
