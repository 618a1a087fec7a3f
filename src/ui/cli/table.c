/* Every command, and the options that do not describe a job. */
#include "ui/cli/cli.h"

const struct option options[OPTION_COUNT] = {
    [OPT_RUNNER_PROJECT] = { "project", 'P', "NAME",
                             .help = "the project whose quota the CI jobs count against",
                             .completes = "PROJECT" },
    [OPT_DRY_RUN] = { "dry-run", 0, NULL, .help = "only say where and when it would start" },
    [OPT_KEY] = { "key", 0, "TEXT", .help = "if you have used this key, give that job again" },
    [OPT_NEXT] = { "next", 0, NULL, .help = "put it before every other job (administrators)" },
    [OPT_DRAIN_PARTITION] = { "partition", 0, "NAME", .help = "only this partition",
                              .completes = "PARTITION" },
    [OPT_DRAIN_GPU] = { "gpu", 0, "N", .help = "only this card" },
    [OPT_FROM] = { "from", 0, "WHEN", .help = "when it begins: 'tue 9:00', +2h (default now)" },
    [OPT_FOR] = { "for", 0, "SPAN", .help = "how long it lasts: 3h" },
    [OPT_BOOK_UNTIL] = { "until", 0, "WHEN",
                         .help = "when it ends, in place of --for: 'fri 17:00'" },
    [OPT_EVERY] = { "every", 0, "day|week", .help = "repeat it, at the same local time",
                    .choices = "day week" },
    [OPT_USERS] = { "users", 0, "LIST", .help = "who may use it: u1,@students (default you)",
                    .repeats = true },
    [OPT_REASON] = { "reason", 0, "TEXT", .help = "why, for everybody to see" },
    [OPT_CANCEL] = { "cancel", 0, NULL, .help = "remove the booking, or the planned maintenance" },
    [OPT_WAIT] = { "wait", 0, NULL, .help = "return once it has begun and nothing runs there" },
    [OPT_WAIT_FOR_JOBS] = { "wait", 0, NULL, .help = "then wait, and exit as `tessel wait` does" },
    [OPT_ANY] = { "any", 0, NULL, .help = "only until one has ended, and print its id" },
    [OPT_TIMEOUT] = { "timeout", 0, "SPAN", .help = "give up after this long, and exit with 75" },
    [OPT_NEW_BEGIN] = { "begin", 0, "WHEN", .help = "start no sooner: +2h, 22:00, or now",
                        .choices = "now" },
    [OPT_THEN_HOLD] = { "hold", 0, NULL, .help = "do not start again until `tessel release`" },
    [OPT_COLUMNS] = { "columns", 0, "LIST", .help = "what to show: id,name,state,exit,ended",
                      .completes = "COLUMN" },
    [OPT_TRY_GPU] = { "gpu", 0, NULL,
                      .help = "try an idle card with real work, and print a report" },
    [OPT_SWF] = { "swf", 0, "FILE", .help = "replay this Standard Workload Format log" },
    [OPT_NODES] = { "nodes", 0, "FILE", .help = "the nodes of a GPU trace" },
    [OPT_PODS] = { "pods", 0, "FILE", .help = "the tasks to pack onto those nodes" },
    [OPT_SEED] = { "seed", 0, "N", .help = "for shuffling those tasks (default 42)" },
    [OPT_POLICY] = { "policy", 0, "NAME", .help = "schedule by a baseline policy instead",
                     .choices = "greedy fcfs easy first-fit best-fit fgd" },
    [OPT_NO_LIMITS] = { "no-limits", 0, NULL, .help = "ignore the log's time limits" },
    [OPT_AS] = { "as", 0, "cpus|gpus", .help = "what the log's processors are (default cpus)",
                 .choices = "cpus gpus" },
    [OPT_HISTORY] = { "history", 0, NULL, .help = "replay this machine's own past jobs" },
    [OPT_CONFIG] = { "config", 0, "FILE", .help = "with --history, the configuration to try" },
    [OPT_SINCE] = { "since", 0, "WHEN", .help = "how far back: 7d, 2026-03-01 or all (default 30d)",
                    .choices = "1d 7d 30d all" },
    [OPT_UNTIL] = { "until", 0, "WHEN",
                    .help = "up to, but not including: 2026-04-01 (default now)" },
    [OPT_IN] = { "in", 0, "PERIOD",
                 .help = "one period: nov, 2026-11, 2026-Q4, 2026, 'last month'" },
    [OPT_BY] = { "by", 0, "LIST", .help = "what a row stands for: month,project (default job)",
                 .choices = "job user project department model day week month quarter year" },
    [OPT_LIMIT] = { "limit", 'n', "N",
                    .help = "at most N rows (by job: 20, or 1000 in JSON and CSV)" },
    [OPT_CSV] = { "csv", 0, NULL, .help = "print CSV" },
    [OPT_WITH_PROJECT] = { "project", 'P', "NAME", .help = "this project's jobs",
                           .completes = "PROJECT" },
    [OPT_SERIES] = { "series", 0, NULL, .help = "with --json, add its use over time" },
    [OPT_WITH_NAME] = { "name", 0, "TEXT", .help = "jobs with this name" },
    [OPT_WITH_TAG] = { "tag", 0, "TEXT", .help = "jobs with this tag; may repeat",
                       .repeats = true },
    [OPT_WITH_STATE] = { "state", 0, "STATE",
                         .help = "jobs in this state, such as failed; may repeat",
                         .repeats = true },
    [OPT_CLASS] = { "class", 0, "TAGS",
                    .help = "a size class, by its tags: cpu=4,mem=16G; may repeat",
                    .repeats = true },
    [OPT_CREATE] = { "create", 0, "WHERE",
                     .help = "make the runners: instance, group:ID or project:ID",
                     .choices = "instance" },
    [OPT_CA_FILE] = { "ca-file", 0, "FILE", .help = "the certificate of GitLab's private CA" },
    [OPT_PROXY] = { "proxy", 0, "URL", .help = "reach GitLab through this proxy" },
    [OPT_LISTEN] = { "listen", 0, "ADDRESS",
                     .help = "where: 127.0.0.1:7878 (default: any free port)" },
    [OPT_WITH_USER] = { "user", 'u', "NAME", .help = "this user's jobs" },
    [OPT_WITH_SINCE] = { "since", 0, "WHEN",
                         .help = "jobs that had not ended by then: 2h, yesterday",
                         .choices = "1h 1d 7d today yesterday" },
    [OPT_ALL] = { "all", 'a', NULL, .help = "all of your jobs, or all of --user's" },
    [OPT_FOLLOW] = { "follow", 'f', NULL, .help = "keep printing until the job ends" },
    [OPT_TAIL] = { "tail", 'n', "N", .help = "only the last N lines" },
    [OPT_ATTEMPT] = { "attempt", 0, "N",
                      .help = "that of attempt N, if the job ran more than once" },
    [OPT_FORCE] = { "force", 0, NULL, .help = "kill at once, with no grace period" },
    [OPT_HOST] = { "host", 'H', "HOST", .help = "do it on that machine, through ssh" },
    [OPT_JSON] = { "json", 0, NULL, .help = "print JSON" },
    [OPT_HELP] = { "help", 'h', NULL, .help = "print this help" },
};

#define OPTIONS(...) ((const enum option_id[]){ __VA_ARGS__, OPT_END })
#define JOB_OPTIONS OPTS_NEEDS, OPTS_JOB, OPT_DRY_RUN
#define UNFINISHED "pending held running paused"
#define FILTERS OPT_WITH_NAME, OPT_WITH_TAG, OPT_WITH_STATE, OPT_WITH_USER, OPT_ALL

#define OWN_HELP(...) ((const struct own_help[]){ __VA_ARGS__, { 0 } })
/* clang-format off */
#define UNLISTED(option) { option, NULL }
#define HOST_OR_ALL { "host", "ask that machine, through ssh; `all` asks every host" }
#define HOST_OR_ANY { "host", "on that machine; `any` picks where it starts first" }
#define NO_PREEMPT_BY_DEFAULT { "no-preempt", "within its quota, and not preempted (the default)" }
/* What is not given stays, so these have no defaults. */
#define CHANGED_NEEDS \
    { "cpus", "CPUs to reserve: 4, 0.5 or 500m" }, \
    { "partition", "only in this partition" }, \
    { "priority", "its rank among its owner's jobs, higher first" }
/* clang-format on */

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
            "Exits with 124 at the time limit, and 125 if tessel refused or failed.\n",
        .options = OPTIONS(JOB_OPTIONS),
        .own_help = OWN_HELP(HOST_OR_ANY, NO_PREEMPT_BY_DEFAULT,
                             { "json", "print the finished job as JSON, on stderr" }),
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
                    "tessel submit --each runs.csv --split csv python train.py --lr {1} --bs {2}\n"
                    "tessel submit --after last --retries 2 ./upload.sh\n"
                    "tessel submit --shell 'sort data.txt | uniq -c > counts.txt'\n",
        .details = "The job gets this shell's folder, environment, umask and limits.\n"
                   "`tessel logs` prints its output.\n",
        .options = OPTIONS(JOB_OPTIONS, OPTS_BATCH, OPT_KEY, OPT_WAIT_FOR_JOBS),
        .own_help = OWN_HELP(HOST_OR_ANY,
                             { "preemptible", "it may borrow, and be preempted (the default)" }),
        .wraps_command = true,
        .synonyms = " add enqueue sbatch qsub bsub ",
    },
    {
        .name = "shell",
        .run = cmd_shell,
        .summary = "wait for room, then open a shell that outlasts your connection",
        .usage = "[OPTIONS] [--] [COMMAND...]",
        .examples = "tessel shell -g 1 -t 8h\n"
                    "tessel shell -g 1 ipython\n"
                    "tessel shell -g 1 --port jupyter lab --port {port}\n",
        .details = "Ctrl-] d, or a dropped connection, only detaches; `tessel attach` comes back.\n"
                   "With no command, it is your $SHELL. Needs tmux. Exits as `run` does.\n",
        .options = OPTIONS(JOB_OPTIONS, OPT_KEY),
        .own_help =
            OWN_HELP(HOST_OR_ANY, NO_PREEMPT_BY_DEFAULT, { "json", "with --dry-run, print JSON" },
                     UNLISTED("image"), UNLISTED("service"), UNLISTED("cards"), UNLISTED("on")),
        .wraps_command = true,
        .synonyms = " interactive salloc tmux ",
    },
    {
        .name = "attach",
        .run = cmd_attach,
        .summary = "come back to a job of `tessel shell`",
        .usage = "[OPTIONS] ID",
        .examples = "tessel attach 42\n",
        .details =
            "Only its owner can. Ctrl-] d detaches, and Page Up or the wheel scrolls back.\n",
        .own_help = OWN_HELP(UNLISTED("json")),
        .synonyms = " reattach sattach ",
        .suits = UNFINISHED,
    },
    {
        .name = "status",
        .run = cmd_status,
        .summary = "show the machine: what is free, and who holds the rest",
        .usage = "[OPTIONS]",
        .examples = "tessel status\n"
                    "tessel status --json\n",
        .own_help = OWN_HELP(HOST_OR_ALL),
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
            "it, ? lists every key and q quits.\n",
        .own_help = OWN_HELP({ "json", "print what it would draw, once, as JSON" }),
        .synonyms = " htop nvtop monitor sview ",
    },
    {
        .name = "web",
        .run = cmd_web,
        .summary = "serve the dashboard, and print its address",
        .usage = "[OPTIONS]",
        .examples = "tessel web\n"
                    "tessel web --listen 127.0.0.1:7878\n",
        .details = "It runs until interrupted, on a free loopback port unless --listen is given.\n"
                   "Whoever has the whole address can read your jobs' logs and act on your jobs.\n",
        .options = OPTIONS(OPT_LISTEN),
        .own_help = OWN_HELP({ "host", "serve that machine's, and forward its port to here" },
                             { "json", "print the address as JSON" }),
        .synonyms = " dashboard ui serve ",
    },
    {
        .name = "ls",
        .run = cmd_ls,
        .summary = "list everybody's unfinished and recent jobs",
        .usage = "[OPTIONS] [ID...]",
        .examples = "tessel ls\n"
                    "tessel ls --state failed --tag sweep\n"
                    "tessel ls --since yesterday --columns id,name,state,exit,mem-peak\n"
                    "tessel ls --all --json\n",
        .details = "It shows a screenful; with ids, filters or --all, every job that matches.\n"
                   "A STATE is pending, held, running, paused, done, failed or cancelled.\n",
        .options = OPTIONS(FILTERS, OPT_WITH_PROJECT, OPT_WITH_SINCE, OPT_COLUMNS),
        .own_help =
            OWN_HELP(HOST_OR_ALL, { "all", "everybody's jobs, however long ago they ended" }),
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
        .details = "What a job wrote to a file of its own with -e is printed on stderr.\n",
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
                    "tessel wait --any --timeout 1h 42_\n"
                    "tessel wait --all\n",
        .details = "Exits with the job's status, or for several with 1 if any did not succeed.\n"
                   "Jobs that have already ended count too.\n",
        .options = OPTIONS(OPT_ANY, OPT_TIMEOUT, FILTERS),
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
        .options = OPTIONS(OPTS_NEEDS, FILTERS),
        .own_help = OWN_HELP(CHANGED_NEEDS),
        .synonyms = " rerun ",
        .suits = "done failed cancelled",
    },
    {
        .name = "requeue",
        .run = cmd_requeue,
        .summary = "stop running jobs, and queue them again under the same ids",
        .usage = "[OPTIONS] ID...",
        .examples = "tessel requeue 42\n"
                    "tessel requeue --hold 42\n",
        .details =
            "It is stopped as by `cancel`, and starts from the beginning, or its checkpoint.\n",
        .options = OPTIONS(OPT_THEN_HOLD, FILTERS),
        .synonyms = " restart ",
        .suits = "running paused",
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
        .options = OPTIONS(OPTS_NEEDS, OPT_NEW_BEGIN, OPT_NEXT, FILTERS),
        .own_help = OWN_HELP(CHANGED_NEEDS),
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
        .own_help = OWN_HELP({ "json", "print tessel's own errors as JSON" }),
        .wraps_command = true,
        .synonyms = " enter ssh ",
        .suits = "running",
    },
    {
        .name = "book",
        .run = cmd_book,
        .summary = "keep room for some people at a set time, or list the bookings",
        .usage = "[OPTIONS] [BOOKING]",
        .examples = "tessel book class -g 4 --from 'tue 9:00' --for 3h --users u1,@students\n"
                    "tessel book\n"
                    "tessel book class --cancel\n",
        .details = "Jobs enter a booking with --booking NAME. It never stops a running job.\n"
                   "With a name and no options, it shows that booking.\n"
                   "With --every and --for, --until ends the repeats.\n",
        .options = OPTIONS(OPTS_NEEDS, OPT_FROM, OPT_FOR, OPT_BOOK_UNTIL, OPT_EVERY, OPT_USERS,
                           OPT_REASON, OPT_CANCEL),
        .own_help = OWN_HELP(
            { "cpus", "CPUs to book: 16 (default: a job's, for each card)" },
            { "mem", "memory to book: 64G (default: a job's, for each card)" },
            { "gpu-share", "part of one card: 6G, 0.25" }, { "scratch", "scratch disk to book" },
            { "project", "the project whose quota a member's booking uses" }, UNLISTED("cpu-limit"),
            UNLISTED("exclusive-cores"), UNLISTED("mem-limit"), UNLISTED("booking"), UNLISTED("on"),
            UNLISTED("time"), UNLISTED("priority"), UNLISTED("preemptible"),
            UNLISTED("no-preempt")),
        .synonyms = " reserve reservation bookings calendar ",
    },
    {
        .name = "drain",
        .run = cmd_drain,
        .summary = "stop starting jobs on the machine, a partition or a card",
        .usage = "[OPTIONS] [PARTITION]",
        .examples = "tessel drain --wait && sudo reboot\n"
                    "tessel drain --gpu 3\n"
                    "tessel drain --from 'fri 9:00' --for 2h --reason 'new driver'\n",
        .details = "Running jobs go on. With --from, a job still starts if its time limit ends\n"
                   "before then. Without --for or --until, the drain lasts until `tessel resume`,\n"
                   "even through a reboot.\n",
        .options = OPTIONS(OPT_DRAIN_PARTITION, OPT_DRAIN_GPU, OPT_FROM, OPT_FOR, OPT_BOOK_UNTIL,
                           OPT_REASON, OPT_WAIT),
        .synonyms = " cordon ",
    },
    {
        .name = "resume",
        .run = cmd_resume,
        .summary = "start jobs again on what was drained",
        .usage = "[OPTIONS] [PARTITION]",
        .examples = "tessel resume\n"
                    "tessel resume --gpu 3\n",
        .details = "With no partition or card, it ends every drain that has begun.\n"
                   "Maintenance that is still to come stays; see `tessel book`.\n",
        .options = OPTIONS(OPT_DRAIN_PARTITION, OPT_DRAIN_GPU),
        .synonyms = " uncordon undrain ",
    },
    {
        .name = "quota",
        .run = cmd_quota,
        .summary = "show each project's quota, use, borrowing, fair share and budget",
        .usage = "[OPTIONS]",
        .examples = "tessel quota\n"
                    "tessel quota --json\n",
        .synonyms = " projects sshare fairshare ",
    },
    {
        .name = "report",
        .run = cmd_report,
        .summary = "show what jobs were allocated, what they used, and what it cost",
        .usage = "[OPTIONS]",
        .examples = "tessel report\n"
                    "tessel report --by project --in nov\n"
                    "tessel report --by month,user --since 2026-01-01 --csv\n",
        .details =
            "It covers everybody's jobs. One that ran for part of the period counts in part.\n"
            "--by takes any of job, user, project, department and model, and one of day,\n"
            "week, month, quarter and year. Costs need `prices` in the configuration.\n",
        .options = OPTIONS(OPT_BY, OPT_IN, OPT_SINCE, OPT_UNTIL, OPT_WITH_USER, OPT_WITH_PROJECT,
                           OPT_LIMIT, OPT_CSV),
        .own_help = OWN_HELP(HOST_OR_ALL),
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
        .own_help = OWN_HELP({ "all", "everybody's jobs (the default)" },
                             { "json", "print errors as JSON too" }),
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
                    "tessel simulate --swf lab.swf --no-limits --as gpus --policy greedy\n"
                    "tessel simulate --nodes nodes.csv --pods pods.csv --seed 42\n",
        .details = "--history needs --config. A --policy is greedy, fcfs or easy with --swf, and\n"
                   "first-fit, best-fit or fgd with --nodes.\n",
        .options = OPTIONS(OPT_HISTORY, OPT_CONFIG, OPT_SINCE, OPT_SWF, OPT_NODES, OPT_PODS,
                           OPT_SEED, OPT_POLICY, OPT_NO_LIMITS, OPT_AS),
        .own_help = OWN_HELP({ "since", "with --history, how far back: 7d or all (default 30d)" }),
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
            "gitlab-runner's settings. Runners start with the daemon. The options from\n"
            "--class to --project are for `register` alone.\n",
        .options = OPTIONS(OPT_CLASS, OPT_CREATE, OPT_CA_FILE, OPT_PROXY, OPT_RUNNER_PROJECT),
        .synonyms = " runner ci register ",
    },
    {
        .name = "slurm",
        .run = cmd_slurm,
        .summary = "run sbatch, squeue or another of Slurm's commands on tessel",
        .usage = "[OPTIONS] path | PROGRAM [ARGUMENT...]",
        .examples = "tessel slurm sbatch job.sh\n"
                    "tessel slurm squeue --me\n"
                    "export PATH=$(tessel slurm path):$PATH\n",
        .details = "PROGRAM is sbatch, srun, salloc, squeue, sacct, scancel, sinfo, scontrol,\n"
                   "sacctmgr or sshare, and what follows is its own. `path` prints their folder.\n",
        .own_help = OWN_HELP({ "json", "with `path`, print JSON" }),
        .wraps_command = true,
    },
    {
        .name = "daemon",
        .run = cmd_daemon,
        .summary = "start or stop the daemon, or say whether it runs",
        .usage = "[OPTIONS] start|stop|status|run",
        .examples = "tessel daemon status\n"
                    "tessel daemon stop\n"
                    "tessel daemon run\n",
        .details =
            "Other commands start the daemon when they need it. `stop` leaves running jobs\n"
            "running. `status` starts nothing, and exits with 1 if there is no daemon.\n"
            "`run` stays in the foreground. (`anchor` and `logins` are for systemd's units.)\n",
        .synonyms = " server start ",
    },
    {
        .name = "doctor",
        .run = cmd_doctor,
        .summary = "try each means of enforcement, and say how to fix what fails",
        .usage = "[OPTIONS]",
        .examples = "tessel doctor\n"
                    "tessel doctor --json\n"
                    "sudo tessel doctor --gpu\n",
        .details = "It takes a second or two, and disturbs no job. With cards, it also checks the\n"
                   "driver, podman and the CDI files. --gpu borrows an idle card for about half a\n"
                   "minute, and exits with 1 if a check fails or no card is free.\n",
        .options = OPTIONS(OPT_TRY_GPU),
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
        .details = "Installing tessel puts these scripts where the shells look. They call\n"
                   "`tessel completion words`, which you need not.\n",
        .synonyms = " completions complete autocomplete ",
    },
    { 0 },
};
