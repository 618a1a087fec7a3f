/* print.h - the results of a simulation on stdout, as text or as JSON. */
#pragma once

#include "tools/simulate/pack.h"
#include "tools/simulate/replay.h"
#include "tools/simulate/request.h"

void print_replay(const struct request *request, const struct swf_log *log,
                  const struct replay_result *result);
void print_packing(const struct request *request, const struct cluster *cluster,
                   const struct pack_result *result);
