/* The simulator's files, and a run of those that are small: a log, or a list of nodes, a line with
 * "===", and a list of tasks. */
#include "fuzz.h"
#include "tools/simulate/cluster.h"
#include "tools/simulate/pack.h"
#include "tools/simulate/replay.h"

#define DIVIDER "===\n"
/* A few bytes can describe a run of minutes, which is no fault. */
enum { SMALL_GPUS = 16, SMALL_ARRIVALS = 100 };

static void try_log(const char *text, size_t size)
{
    AUTO(swf_free) struct swf_log log = { 0 };
    AUTO(replay_result_free) struct replay_result result = { 0 };
    const struct request request = { .policy = (enum policy)(size % (POLICY_GREEDY + 1)) };
    struct error err;
    if (swf_read(fuzz_file(text, size), size % 3 == 0, &log, &err) < 0)
        return;
    int failure = replay_log(&log, &request, &result, &err);
    assert(!failure && result.utilisation <= 1.000001);
}

static void try_cluster(const char *nodes, const char *tasks, enum policy policy)
{
    AUTO(cluster_free) struct cluster cluster = { 0 };
    AUTO(workload_free) struct workload workload = { 0 };
    struct pack_result result;
    struct error err;
    if (cluster_read(nodes, tasks, &cluster, &err) < 0 || cluster.n_gpus > SMALL_GPUS ||
        workload_make(&cluster, 1, &workload, &err) < 0 || workload.arrivals.count > SMALL_ARRIVALS)
        return;
    int failure = pack_cluster(&cluster, policy, 1, &result, &err);
    assert(!failure);
}

void fuzz(const char *input, size_t size)
{
    static const enum policy packers[] = { POLICY_DEFAULT, POLICY_FIRST_FIT, POLICY_BEST_FIT,
                                           POLICY_FGD };
    const char *divider = strstr(input, DIVIDER);
    if (!divider) {
        try_log(input, size);
        return;
    }
    const char *tasks = divider + strlen(DIVIDER);
    try_cluster(fuzz_file(input, (size_t)(divider - input)),
                fuzz_file(tasks, size - (size_t)(tasks - input)),
                packers[size % COUNT_OF(packers)]);
}
