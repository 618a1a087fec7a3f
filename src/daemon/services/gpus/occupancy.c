#include "daemon/services/gpus/occupancy.h"

#include <string.h>
#include <sys/stat.h>

#include "daemon/core/accounts.h"

enum { OUTSIDERS_NAMED = 3 };

/* Display servers may open a compute context too, as for sharing a screen, and the clients of MPS
 * are listed apart from it. Names are cut to 15 bytes. */
static bool is_server(const char *name)
{
    static const char *const names[] = {
        "X",        "Xorg",         "Xwayland", "Xvnc", "gnome-shell", "gnome-remote-de",
        "kwin_x11", "kwin_wayland", "mutter",   "sway", "weston",      "nvidia-cuda-mps",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* The driver gives the host's pids, which mean nothing in a container. */
static bool sees_every_process(void)
{
    const ino_t first_pid_namespace = 0xEFFFFFFC;
    struct stat info;
    return stat("/proc/self/ns/pid", &info) < 0 || info.st_ino == first_pid_namespace;
}

static bool was_visible(const struct occupancy *before, pid_t pid)
{
    for (size_t i = 0; i < before->count; i++)
        if (before->items[i].on_card.pid == pid)
            return before->items[i].visible;
    return false;
}

static struct occupant identify(struct daemon *daemon, const struct occupancy *before,
                                struct card_process on_card, const struct ids *holders)
{
    struct occupant occupant = { on_card, OCCUPANT_NOBODY, .uid = -1 };
    struct process process;
    if (!process_read(on_card.pid, &process)) {
        occupant.visible = was_visible(before, on_card.pid); /* then it has just exited */
        if (!occupant.visible && on_card.computes && (!holders->count || sees_every_process()))
            occupant.job = OCCUPANT_OUTSIDE;
        return occupant;
    }
    occupant.visible = true;
    memcpy(occupant.name, process.name, sizeof occupant.name);
    occupant.uid = process_user(on_card.pid);
    int64_t job = daemon_backend(daemon)->ops->enclosing_job(daemon_backend(daemon), on_card.pid);
    if (ids_have(holders, job))
        occupant.job = job;
    else if (on_card.computes && process_exists(process.id) && !is_server(process.name))
        occupant.job = OCCUPANT_OUTSIDE;
    return occupant;
}

void occupancy_update(struct occupancy *occupancy, struct daemon *daemon,
                      const struct reading *reading, const struct ids *holders)
{
    struct occupancy now = { .complete = reading && reading->has_processes };
    for (size_t i = 0; reading && i < reading->n_processes; i++) {
        struct occupant occupant = identify(daemon, occupancy, reading->processes[i], holders);
        now.complete &=
            occupant.visible || !occupant.on_card.computes || occupant.job == OCCUPANT_OUTSIDE;
        APPEND(now.items, now.count) = occupant;
    }
    occupancy_free(occupancy);
    *occupancy = now;
}

static int64_t sum_for(const struct occupancy *occupancy, int64_t job, bool percent)
{
    int64_t sum = occupancy->complete ? 0 : -1;
    for (const struct occupant *it = occupancy->items;
         sum >= 0 && it != occupancy->items + occupancy->count; it++) {
        int64_t figure = percent ? it->on_card.percent : it->on_card.mem;
        if (it->job == job)
            sum = figure < 0 ? -1 : sum + MIN(figure, SIZE_LIMIT);
    }
    return sum;
}

int64_t occupancy_mem(const struct occupancy *occupancy, int64_t job)
{
    return sum_for(occupancy, job, false);
}

int64_t occupancy_percent(const struct occupancy *occupancy, int64_t job)
{
    return MIN(sum_for(occupancy, job, true), 100);
}

void occupancy_describe_outsiders(const struct occupancy *occupancy, struct daemon *daemon,
                                  struct strbuf *out)
{
    size_t count = 0;
    for (const struct occupant *it = occupancy->items; it != occupancy->items + occupancy->count;
         it++) {
        if (it->job != OCCUPANT_OUTSIDE || ++count > OUTSIDERS_NAMED)
            continue;
        AUTO_FREE char *user = account_name(daemon, it->uid);
        strbuf_separate(out, ", ");
        if (it->visible)
            strbuf_printf(out, "%s (pid %d, user %s)", it->name, it->on_card.pid,
                          user ?: "unknown");
        else
            strbuf_printf(out, "a process that the daemon cannot see (pid %d)", it->on_card.pid);
    }
    if (count > OUTSIDERS_NAMED)
        strbuf_printf(out, " and %zu more", count - OUTSIDERS_NAMED);
}

json_t *occupancy_outsiders_json(const struct occupancy *occupancy, struct daemon *daemon)
{
    json_t *list = json_array();
    for (const struct occupant *it = occupancy->items; it != occupancy->items + occupancy->count;
         it++) {
        if (it->job != OCCUPANT_OUTSIDE)
            continue;
        AUTO_FREE char *user = account_name(daemon, it->uid);
        json_array_append_new(list, json_pack("{si so so so}", "pid", it->on_card.pid, "name",
                                              json_from_text(it->visible ? it->name : NULL), "user",
                                              json_from_text(user), "mem",
                                              json_from_figure(it->on_card.mem)));
    }
    return list;
}

void occupancy_free(struct occupancy *occupancy)
{
    free(occupancy->items);
    *occupancy = (struct occupancy){ 0 };
}
