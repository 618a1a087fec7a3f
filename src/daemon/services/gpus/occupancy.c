#include "daemon/services/gpus/occupancy.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "daemon/core/accounts.h"

enum { OUTSIDERS_NAMED = 3, UNSEEN_PATIENCE_MS = 3000 };

/* Display servers may open a compute context too, as for sharing a screen, and be as large and
 * busy as they like. Names are cut to 15 bytes. */
static bool is_server(const char *name)
{
    static const char *const names[] = {
        "X",        "Xorg",         "Xwayland", "Xvnc", "gnome-shell", "gnome-remote-de",
        "kwin_x11", "kwin_wayland", "mutter",   "sway", "weston",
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

static struct occupant carry_over(const struct occupancy *before, struct card_process on_card)
{
    int64_t now = clock_steady_ms();
    for (size_t i = 0; i < before->count; i++) {
        struct occupant occupant = before->items[i];
        if (occupant.on_card.pid != on_card.pid)
            continue;
        occupant.on_card = on_card;
        effort_note(&occupant.effort, &on_card, now);
        return occupant;
    }
    return (struct occupant){ on_card, .came_at = now, .effort = effort_begin(&on_card, now),
                              .uid = -1 };
}

/* For one that is no job's. */
static int64_t kind_of(const struct occupant *occupant)
{
    return occupant->is_server || belongs_to_desktop(&occupant->on_card, &occupant->effort)
               ? OCCUPANT_DESKTOP
               : OCCUPANT_OUTSIDE;
}

static struct occupant identify(struct daemon *daemon, const struct occupancy *before,
                                struct card_process on_card, const struct ids *holders)
{
    struct occupant occupant = carry_over(before, on_card);
    struct process process;
    occupant.job = OCCUPANT_NOBODY;
    if (!process_read(on_card.pid, &process)) { /* if it was visible, it has just exited */
        if (!occupant.visible && (!holders->count || sees_every_process()))
            occupant.job = kind_of(&occupant);
        return occupant;
    }
    occupant.visible = true;
    memcpy(occupant.name, process.name, sizeof occupant.name);
    occupant.is_server = is_server(process.name);
    occupant.uid = process_user(on_card.pid);
    int64_t job = daemon_backend(daemon)->ops->enclosing_job(daemon_backend(daemon), on_card.pid);
    occupant.strays = job && !ids_have(holders, job);
    if (ids_have(holders, job))
        occupant.job = job;
    else if (strcmp(process.name, "nvidia-cuda-mps") == 0) /* its clients are listed apart */
        occupant.job = OCCUPANT_MPS;
    else if (process_exists(process.id))
        occupant.job = kind_of(&occupant);
    return occupant;
}

void occupancy_update(struct occupancy *occupancy, struct daemon *daemon,
                      const struct reading *reading, const struct ids *holders)
{
    struct occupancy now = { .complete = reading && reading->has_processes };
    for (size_t i = 0; reading && i < reading->n_processes; i++) {
        struct occupant occupant = identify(daemon, occupancy, reading->processes[i], holders);
        now.complete &=
            occupant.visible || !occupant.on_card.computes || occupant.job != OCCUPANT_NOBODY;
        APPEND(now.items, now.count) = occupant;
    }
    occupancy_free(occupancy);
    *occupancy = now;
}

bool occupancy_review(struct occupancy *occupancy)
{
    bool may_change = false;
    for (struct occupant *it = occupancy->items; it != occupancy->items + occupancy->count; it++) {
        if (it->job != OCCUPANT_OUTSIDE && it->job != OCCUPANT_DESKTOP)
            continue;
        effort_note(&it->effort, &it->on_card, clock_steady_ms());
        it->job = kind_of(it);
        may_change |= !effort_is_settled(&it->effort);
    }
    return may_change;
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

static bool has(const struct occupancy *occupancy, int64_t kind, int64_t least_percent)
{
    for (size_t i = 0; i < occupancy->count; i++)
        if (occupancy->items[i].job == kind && occupancy->items[i].on_card.percent >= least_percent)
            return true;
    return false;
}

int64_t occupancy_percent(const struct occupancy *occupancy, int64_t job)
{
    int64_t percent = MIN(sum_for(occupancy, job, true), 100);
    return percent == 0 && has(occupancy, OCCUPANT_MPS, 1) ? -1 : percent;
}

/* The card's figure is the more exact, and the only one that every driver has. */
int64_t occupancy_whole_percent(const struct occupancy *occupancy, int64_t job, int64_t of_card)
{
    bool alone = !has(occupancy, OCCUPANT_OUTSIDE, -1) && !has(occupancy, OCCUPANT_DESKTOP, 1);
    return alone ? of_card : occupancy_percent(occupancy, job);
}

bool occupant_is_surely_outside(const struct occupant *occupant)
{
    return occupant->job == OCCUPANT_OUTSIDE &&
           (occupant->visible || clock_steady_ms() - occupant->came_at >= UNSEEN_PATIENCE_MS);
}

void occupant_describe(const struct occupant *occupant, struct daemon *daemon, struct strbuf *out)
{
    AUTO_FREE char *user = account_name(daemon, occupant->uid);
    if (occupant->visible)
        strbuf_printf(out, "%s (pid %d, user %s)", occupant->name, occupant->on_card.pid,
                      user ?: "unknown");
    else
        strbuf_printf(out, "a process that the daemon cannot see (pid %d)", occupant->on_card.pid);
}

json_t *occupant_to_json(const struct occupant *occupant, struct daemon *daemon)
{
    AUTO_FREE char *user = account_name(daemon, occupant->uid);
    return json_pack("{si so so so}", "pid", occupant->on_card.pid, "name",
                     json_from_text(occupant->visible ? occupant->name : NULL), "user",
                     json_from_text(user), "mem", json_from_figure(occupant->on_card.mem));
}

void occupancy_describe_outsiders(const struct occupancy *occupancy, struct daemon *daemon,
                                  struct strbuf *out)
{
    size_t count = 0;
    for (const struct occupant *it = occupancy->items; it != occupancy->items + occupancy->count;
         it++) {
        if (it->job != OCCUPANT_OUTSIDE || ++count > OUTSIDERS_NAMED)
            continue;
        strbuf_separate(out, ", ");
        occupant_describe(it, daemon, out);
    }
    if (count > OUTSIDERS_NAMED)
        strbuf_printf(out, " and %zu more", count - OUTSIDERS_NAMED);
}

json_t *occupancy_outsiders_json(const struct occupancy *occupancy, struct daemon *daemon)
{
    json_t *list = json_array();
    for (size_t i = 0; i < occupancy->count; i++)
        if (occupancy->items[i].job == OCCUPANT_OUTSIDE)
            json_array_append_new(list, occupant_to_json(&occupancy->items[i], daemon));
    return list;
}

void occupancy_free(struct occupancy *occupancy)
{
    free(occupancy->items);
    *occupancy = (struct occupancy){ 0 };
}
