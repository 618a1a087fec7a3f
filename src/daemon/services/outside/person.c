#include "daemon/services/outside/person.h"

#include <string.h>

#include "host/cgroup/files.h"
#include "store/store.h"

enum { ANCESTORS_MAX = 64 };

/* systemd keeps the last few thousand below 65536 for services, `nobody` among them. */
static bool is_persons_account(int64_t uid)
{
    enum { FIRST_PERSON = 1000, FIRST_DYNAMIC = 61184, LAST_DYNAMIC = 65535 };
    return uid >= FIRST_PERSON && (uid < FIRST_DYNAMIC || uid > LAST_DYNAMIC);
}

/* Those on one line of /proc/PID/status. */
static struct ids read_numbers(const char *status, const char *label)
{
    struct ids numbers = { 0 };
    const char *at = strstr(status, label);
    for (at = at ? at + strlen(label) : ""; at += strspn(at, " \t"), *at >= '0' && *at <= '9';) {
        char *end;
        APPEND(numbers.items, numbers.count) = strtoll(at, &end, 10);
        at = end;
    }
    return numbers;
}

static int64_t read_number(const char *status, const char *label)
{
    AUTO(ids_free) struct ids numbers = read_numbers(status, label);
    return numbers.count ? numbers.items[0] : 0;
}

bool person_behind(pid_t pid, struct identity *ret)
{
    for (int depth = 0; pid > 0 && depth < ANCESTORS_MAX; depth++) {
        AUTO_FREE char *folder = xasprintf("/proc/%d", pid);
        AUTO_FREE char *status = cgroup_read(folder, "status");
        /* It has a pid in each namespace. A container's uids need not be the host's users. */
        AUTO(ids_free) struct ids pids = read_numbers(status, "\nNSpid:");
        pid = (pid_t)read_number(status, "\nPPid:");
        if (pids.count > 1 || !is_persons_account(read_number(status, "\nUid:")))
            continue;
        *ret = (struct identity){ .uid = (uid_t)read_number(status, "\nUid:"),
                                  .gid = (gid_t)read_number(status, "\nGid:") };
        AUTO(ids_free) struct ids groups = read_numbers(status, "\nGroups:");
        for (size_t i = 0; i < groups.count; i++)
            APPEND(ret->groups, ret->n_groups) = (gid_t)groups.items[i];
        return true;
    }
    return false;
}
