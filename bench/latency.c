/* bench-latency ROUNDS COMMAND... [, COMMAND...]...
 *
 * Runs the commands in turn, round after round, so that a change of load touches all alike, and
 * prints each one's median time from start to exit in milliseconds. In C, because an interpreter's
 * own cost of spawning would flatter the ratios. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double time_once(char **command, const posix_spawn_file_actions_t *quiet)
{
    pid_t pid;
    int status;
    double began = now_ms();
    if (posix_spawn(&pid, command[0], quiet, NULL, command, environ) != 0 ||
        waitpid(pid, &status, 0) < 0 || status != 0) {
        fprintf(stderr, "bench-latency: %s failed\n", command[0]);
        exit(EXIT_FAILURE);
    }
    return now_ms() - began;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    size_t rounds = argc > 2 ? strtoul(argv[1], NULL, 10) : 0, count = 0;
    AUTO_FREE char ***commands = NULL;
    for (int i = 1; i < argc - 1; i++) {
        if (i == 1 || strcmp(argv[i], ",") == 0) {
            argv[i] = NULL;
            APPEND(commands, count) = &argv[i + 1];
        }
    }
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);

    AUTO_FREE double *times = xcalloc(count * rounds, sizeof *times);
    for (size_t round = 0; round < rounds; round++)
        for (size_t i = 0; i < count; i++)
            times[i * rounds + round] = time_once(commands[i], &quiet);
    for (size_t i = 0; i < count && rounds; i++) {
        qsort(times + i * rounds, rounds, sizeof *times, compare_times);
        printf("%.3f\n", times[i * rounds + rounds / 2]);
    }
    posix_spawn_file_actions_destroy(&quiet);
    return rounds ? EXIT_SUCCESS : EXIT_FAILURE;
}
