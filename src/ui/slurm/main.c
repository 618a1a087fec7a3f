/* tessel-slurm, which is each of Slurm's commands, by the name that it is run under. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/paths.h"
#include "ui/slurm/commands.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv, struct error *err);
} commands[] = {
    { "sacct", cmd_sacct },   { "sacctmgr", cmd_sacctmgr }, { "salloc", cmd_salloc },
    { "sbatch", cmd_sbatch }, { "scancel", cmd_scancel },   { "scontrol", cmd_scontrol },
    { "sinfo", cmd_sinfo },   { "squeue", cmd_squeue },     { "srun", cmd_srun },
    { "sshare", cmd_sshare },
};

static int dispatch(const char *name, int argc, char **argv, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return commands[i].run(argc, argv, err);
    return error_set(err, EINVAL,
                     "tessel has no such command of Slurm's; see `tessel slurm --help`");
}

/* As `tessel slurm`, which takes the variable out of the environment. */
static int send_to_host(const char *name, char **argv, struct error *err)
{
    AUTO_FREE char *program = NULL;
    AUTO_STRV struct strv words = { 0 };
    if (program_find("tessel-cli", &program, err) < 0)
        return error_result(err);
    strv_add_all(&words, (const char *[]){ "tessel", "slurm", name, NULL });
    strv_add_all(&words, (const char *const *)argv + 1);
    execv(program, words.items);
    return error_set(err, EIO, "cannot run %s: %m", program);
}

int main(int argc, char **argv)
{
    reserve_standard_fds();
    const char *name = argc ? basename(argv[0]) : "";
    struct error err;
    int status = getenv("TESSEL_HOST") && argc ? send_to_host(name, argv, &err)
                                               : dispatch(name, argc, argv, &err);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_set(&err, EIO, "cannot write the output: %m");
    if (status >= 0)
        return status;
    slurm_print_error(name, &err);
    return EXIT_FAILURE;
}
