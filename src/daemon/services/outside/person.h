/* person.h - on whose behalf a process runs. */
#pragma once

#include "base/os/identity.h"

/* That of the process, or else of its nearest ancestor, that runs under a person's account and in
 * no container. So `sudo` and rootless podman lead to whoever typed them, and a system service or
 * Docker to nobody. False for nobody; otherwise *ret is the caller's to free. */
bool person_behind(pid_t pid, struct identity *ret);
