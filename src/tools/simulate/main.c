/* tessel-simulate - drives the daemon's scheduler with a trace; `tessel simulate` executes it. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/json/json.h"
#include "base/os/file.h"
#include "tools/simulate/pack.h"
#include "tools/simulate/past.h"
#include "tools/simulate/replay.h"
#include "tools/simulate/request.h"
#include "ui/term/term.h"

static int run_replay(const struct request *request, struct error *err)
{
    AUTO(swf_free) struct swf_log log = { 0 };
    struct replay_result result;
    if (swf_read(request->swf, &log, err) < 0 ||
        replay_log(&log, request->policy, &result, err) < 0)
        return error_result(err);
    if (request->json) {
        json_print(json_pack("{ss sI sI sf sf so sf}", "policy", policy_name(request->policy),
                             "jobs", (json_int_t)log.n_jobs, "dropped", (json_int_t)log.dropped,
                             "mean_bounded_slowdown", result.mean_bounded_slowdown,
                             "mean_wait_seconds", result.mean_wait_ms / SECOND_MS,
                             "max_wait_seconds", json_from_scaled(result.max_wait_ms, SECOND_MS),
                             "utilisation", result.utilisation));
        return 0;
    }
    printf("policy                 %s\n", policy_name(request->policy));
    printf("processors             %" PRId64 "\n", log.processors);
    printf("jobs                   %zu replayed, %zu dropped\n", log.n_jobs, log.dropped);
    printf("mean bounded slowdown  %.2f\n", result.mean_bounded_slowdown);
    printf("mean wait              %s\n", format_span(llround(result.mean_wait_ms)).text);
    printf("longest wait           %s\n", format_span(result.max_wait_ms).text);
    printf("utilisation            %.1f%%\n", 100 * result.utilisation);
    return 0;
}

static void print_allocation(int demand, double percent)
{
    printf("at %d%% demand  ", demand);
    if (isnan(percent))
        printf("unknown: no arrival brings the demand to %d%%; use more nodes\n", demand);
    else
        printf("%.2f%% of the GPUs allocated\n", percent);
}

static int run_packing(const struct request *request, struct error *err)
{
    AUTO(cluster_free) struct cluster cluster = { 0 };
    struct pack_result result;
    if (cluster_read(request->nodes, request->pods, &cluster, err) < 0 ||
        pack_cluster(&cluster, request->policy, (uint64_t)request->seed, &result, err) < 0)
        return error_result(err);
    if (request->json) { /* json_real() gives NULL for NAN, which "o?" makes null */
        json_print(json_pack("{ss sI sI sI so? so?}", "policy", policy_name(request->policy),
                             "seed", (json_int_t)request->seed, "tasks", (json_int_t)result.tasks,
                             "placed", (json_int_t)result.placed, "allocated_at_100",
                             json_real(result.allocated_at_100), "allocated_at_130",
                             json_real(result.allocated_at_130)));
        return 0;
    }
    printf("policy          %s\n", policy_name(request->policy));
    printf("seed            %" PRId64 "\n", request->seed);
    printf("cluster         %zu node%s, %zu GPU%s\n", cluster.n_nodes,
           plural((int64_t)cluster.n_nodes), cluster.n_gpus, plural((int64_t)cluster.n_gpus));
    printf("tasks           %zu placed of %zu\n", result.placed, result.tasks);
    print_allocation(100, result.allocated_at_100);
    print_allocation(130, result.allocated_at_130);
    return 0;
}

static int run(const struct request *request, struct error *err)
{
    if ((request->config ? what_if : request->swf ? run_replay : run_packing)(request, err) < 0)
        return error_result(err);
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_set(err, EIO, "cannot write the output: %m");
    return 0;
}

static int fail(const struct error *err, int status)
{
    term_say("%s", err->text);
    return status;
}

int main(int argc, char **argv)
{
    reserve_standard_fds();
    struct request request;
    struct error err;
    if (request_parse(argv + (argc > 0), &request, &err) < 0)
        return fail(&err, EXIT_USAGE);
    return run(&request, &err) < 0 ? fail(&err, EXIT_FAILURE) : EXIT_SUCCESS;
}
