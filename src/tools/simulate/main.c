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

/* The results of a simulation on stdout, as text or as JSON. */

static json_t *replay_to_json(const struct request *request, const struct swf_log *log,
                              const struct replay_result *result)
{
    json_t *json = json_object();
    json_object_set_new(json, "policy", json_string(policy_name(request->policy)));
    json_object_set_new(json, "jobs", json_integer((json_int_t)log->n_jobs));
    json_object_set_new(json, "dropped", json_integer((json_int_t)log->dropped));
    json_object_set_new(json, "mean_bounded_slowdown", json_real(result->mean_bounded_slowdown));
    json_object_set_new(json, "mean_wait_seconds", json_real(result->mean_wait_ms / SECOND_MS));
    json_object_set_new(json, "max_wait_seconds", json_from_scaled(result->max_wait_ms, SECOND_MS));
    json_object_set_new(json, "utilisation", json_real(result->utilisation));
    return json;
}

static void print_replay(const struct request *request, const struct swf_log *log,
                         const struct replay_result *result)
{
    if (request->json) {
        json_print(replay_to_json(request, log, result));
        return;
    }
    printf("policy                 %s\n", policy_name(request->policy));
    printf("processors             %" PRId64 "\n", log->processors);
    printf("jobs                   %zu replayed, %zu dropped\n", log->n_jobs, log->dropped);
    printf("mean bounded slowdown  %.2f\n", result->mean_bounded_slowdown);
    printf("mean wait              %s\n", format_span(llround(result->mean_wait_ms)).text);
    printf("longest wait           %s\n", format_span(result->max_wait_ms).text);
    printf("utilisation            %.1f%%\n", 100 * result->utilisation);
}

static json_t *allocation_to_json(double percent)
{
    return isnan(percent) ? json_null() : json_real(percent);
}

static json_t *packing_to_json(const struct request *request, const struct pack_result *result)
{
    json_t *json = json_object();
    json_object_set_new(json, "policy", json_string(policy_name(request->policy)));
    json_object_set_new(json, "seed", json_integer(request->seed));
    json_object_set_new(json, "tasks", json_integer((json_int_t)result->tasks));
    json_object_set_new(json, "placed", json_integer((json_int_t)result->placed));
    json_object_set_new(json, "allocated_at_100", allocation_to_json(result->allocated_at_100));
    json_object_set_new(json, "allocated_at_130", allocation_to_json(result->allocated_at_130));
    return json;
}

static void print_allocation(int demand, double percent)
{
    printf("at %d%% demand  ", demand);
    if (isnan(percent))
        printf("unknown: no arrival brings the demand to %d%%; use more nodes\n", demand);
    else
        printf("%.2f%% of the GPUs allocated\n", percent);
}

static void print_packing(const struct request *request, const struct cluster *cluster,
                          const struct pack_result *result)
{
    if (request->json) {
        json_print(packing_to_json(request, result));
        return;
    }
    printf("policy          %s\n", policy_name(request->policy));
    printf("seed            %" PRId64 "\n", request->seed);
    printf("cluster         %zu node%s, %zu GPU%s\n", cluster->n_nodes,
           plural((int64_t)cluster->n_nodes), cluster->n_gpus, plural((int64_t)cluster->n_gpus));
    printf("tasks           %zu placed of %zu\n", result->placed, result->tasks);
    print_allocation(100, result->allocated_at_100);
    print_allocation(130, result->allocated_at_130);
}

static int run_replay(const struct request *request, struct error *err)
{
    AUTO(swf_free) struct swf_log log = { 0 };
    struct replay_result result;
    if (swf_read(request->swf, &log, err) < 0 ||
        replay_log(&log, request->policy, &result, err) < 0)
        return error_result(err);
    print_replay(request, &log, &result);
    return 0;
}

static int run_packing(const struct request *request, struct error *err)
{
    AUTO(cluster_free) struct cluster cluster = { 0 };
    struct pack_result result;
    if (cluster_read(request->nodes, request->pods, &cluster, err) < 0 ||
        pack_cluster(&cluster, request->policy, (uint64_t)request->seed, &result, err) < 0)
        return error_result(err);
    print_packing(request, &cluster, &result);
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
