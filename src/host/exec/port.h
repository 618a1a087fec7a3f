/* port.h - the TCP port that --port gives a job.
 *
 * A claim on a port is a name in the abstract namespace of Unix sockets. So it holds against every
 * daemon of the machine, whether or not the job has bound the port yet, and ends with its holder.
 */
#pragma once

#include "base/error.h"
#include "base/json/json.h"
#include "base/text/strv.h"

#define PORT_NAME "TESSEL_PORT"
#define PORT_VARIABLE PORT_NAME "="

/* Returns the descriptor that is the claim. The search starts from `seed`, so that a job's attempts
 * mostly get the same port, and a tunnel stays good. */
int port_claim(const char *seed, int *ret_port, struct error *err);

/* Replaces each {port}, but for a shell's ${port}. */
void port_fill(struct strv *command, int port);

/* {"port", "address", "ssh"}. `user` and `host` are for ssh; NULL leaves out the one, and means
 * this machine's name for the other. */
json_t *port_describe(int port, const char *user, const char *host);

/* The same as a sentence. The caller frees it. */
char *port_remark(int port, const char *user, const char *host);
