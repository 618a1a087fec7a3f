/* tessel-simulate - drives the daemon's scheduler with a trace; `tessel simulate` executes it. */
#include <stdio.h>

#include "base/os/file.h"
#include "tools/simulate/print.h"
#include "tools/simulate/what_if.h"
#include "ui/term/term.h"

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
