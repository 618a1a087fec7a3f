#include "ui/slurm/control/scontrol.h"

#include "ui/slurm/commands.h"

static const struct usage_option options[] = {
    { "all", 'a', NULL, "all partitions; none is hidden", NULL },
    { "clusters", 'M', "NAME", "this cluster", "cluster" },
    { "details", 'd', NULL, "also which cards are in use", NULL },
    { "hide", 0, NULL, "no hidden partitions; there are none", NULL },
    { "local", 0, NULL, "only this cluster; there is no other", NULL },
    { "oneliner", 'o', NULL, "each record on one line", NULL },
    { "quiet", 'Q', NULL, "no remark if there is nothing to show", NULL },
    { "federation", 0, NULL, NULL, NULL },
    { "future", 'F', NULL, NULL, NULL },
    { "json", 0, NULL, NULL, NULL },
    { "sibling", 0, NULL, NULL, NULL },
    { "uid", 'u', "USER", NULL, NULL },
    { "verbose", 'v', NULL, NULL, NULL },
    { "yaml", 0, NULL, NULL, NULL },
    { 0 },
};

static const struct usage usage = {
    "scontrol",
    "COMMAND",
    "Shows and changes jobs. The commands are:\n\n"
    "  show job [ID] | node | partition [NAME] | config | licenses | reservation\n"
    "  show hostnames [LIST] | hostlist NAMES | hostlistsorted NAMES\n"
    "  hold | uhold | release | requeue | requeuehold ID...\n"
    "  update JobId=ID KEY=VALUE...\n"
    "      Account, ArrayTaskThrottle, Dependency, Gres, JobName, MinMemoryNode, Nice, NumCPUs,\n"
    "      Partition, ReservationName, StartTime, TimeLimit\n"
    "  write batch_script ID [FILE | -]\n"
    "  ping | version",
    options,
};

static int scontrol_version(struct call call, struct error *err)
{
    (void)call, (void)err;
    print_version();
    return 0;
}

static const struct {
    const char *name;
    size_t least_letters, least_words;
    int (*run)(struct call call, struct error *err);
    const char *instead; /* for one that is refused */
} subcommands[] = {
    { "show", 3, 1, scontrol_show, NULL },
    { "hold", 4, 1, scontrol_hold, NULL },
    { "uhold", 5, 1, scontrol_hold, NULL },
    { "release", 3, 1, scontrol_hold, NULL },
    { "requeue", 3, 1, scontrol_requeue, NULL },
    { "requeuehold", 8, 1, scontrol_requeue, NULL },
    { "update", 1, 1, scontrol_update, NULL },
    { "write", 2, 1, scontrol_write, NULL },
    { "ping", 3, 0, scontrol_ping, NULL },
    { "version", 4, 0, scontrol_version, NULL },
    { "create", 2, .instead = "use `tessel book`, or edit tessel's configuration" },
    { "delete", 3, .instead = "use `tessel book NAME --cancel`, or edit tessel's configuration" },
    { "reconfigure", 3, .instead = "use `tessel config reload`" },
    { "resume", 3, .instead = "use `scancel --full --signal=CONT`" },
    { "shutdown", 8, .instead = "use `tessel daemon stop`" },
    { "suspend", 2, .instead = "use `scancel --full --signal=STOP`" },
    { "top", 3, .instead = "use `tessel edit --priority`" },
};

int cmd_scontrol(int argc, char **argv, struct error *err)
{
    AUTO_GIVEN struct given given = { 0 };
    if (!usage_read(&usage, argc, argv, &given, err))
        return given.status;
    if (given_check_clusters(&given, err) < 0)
        return error_result(err);
    if (!given.operands.count)
        return error_set(err, EINVAL, "there is no prompt; give a command from `scontrol --help`");
    const char *word = given.operands.items[0];
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        struct call call = { &given, subcommands[i].name, given.operands.items + 1,
                             given.operands.count - 1 };
        if (!abbreviates(word, call.name, subcommands[i].least_letters))
            continue;
        if (!subcommands[i].run)
            return error_set(err, EINVAL, "%s is not supported; %s", call.name,
                             subcommands[i].instead);
        if (call.count < subcommands[i].least_words)
            return complain("too few arguments for keyword:%s", word);
        return subcommands[i].run(call, err);
    }
    return complain("invalid keyword: %s", word);
}
