#include "daemon/services/outside/login_gpus.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "daemon/services/gpus/gpus.h"
#include "host/cgroup/files.h"
#include "host/cgroup/logins.h"
#include "host/cgroup/systemd.h"

struct login_gpus_state {
    struct daemon *daemon;
    struct error failure; /* of the last change; its code is 0 if there was none */
    bool denies_any;
};

struct obstacle {
    const char *cause, *fix;
};

/* No other daemon may touch the machine's filter, either way. */
static bool is_system_service(const struct daemon *daemon)
{
    AUTO_FREE char *membership = cgroup_read("/proc/self", "cgroup");
    return geteuid() == 0 && paths_are_system(daemon_paths(daemon)) && systemd_is_running() &&
           strstr(membership, "/tessel.service");
}

static bool is_wanted(const struct daemon *daemon)
{
    return daemon_config(daemon)->login_gpus == LOGIN_GPUS_DENY;
}

static struct obstacle find_obstacle(const struct daemon *daemon)
{
    if (!systemd_is_running())
        return (struct obstacle){ "it needs systemd", "remove that setting" };
    if (!is_system_service(daemon))
        return (struct obstacle){ "only the system service can do that", SYSTEMD_SERVICE_FIX };
    if (!cgroup_file_exists("/sys/fs/cgroup", "cgroup.controllers"))
        return (struct obstacle){ "it needs cgroup v2",
                                  "boot with systemd.unified_cgroup_hierarchy=1" };
    if (access("/dev/dxg", F_OK) == 0)
        return (struct obstacle){ "under WSL2 no card has a node", "remove that setting" };
    /* The command of `tessel run` would stay in the login, and be denied its own cards. */
    if (!cgroup_has(enforcer_tree(daemon_enforcer(daemon)), CONTROL_DEVICES))
        return (struct obstacle){ "jobs have no device filter",
                                  "mend GPU isolation, as `tessel doctor` says" };
    return (struct obstacle){ 0 };
}

/* As if logins were a job that holds the cards which the configuration leaves out. */
static struct devices list_denied(const struct daemon *daemon)
{
    const struct hardware *hardware = daemon_hardware(daemon);
    struct devices before = logins_listed();
    if (hardware->gpu_problem && !hardware->n_cards && before.count)
        return before; /* with the driver down, there is no telling which those are */
    free(before.items);
    struct grant open = { 0 };
    for (size_t i = 0; i < hardware->n_cards; i++)
        if (machine_find_card(sched_machine(daemon_sched(daemon)), hardware->cards[i].uuid) < 0)
            APPEND(open.cards, open.n_cards) = card_grant_of(&hardware->cards[i]);
    struct devices denied = card_nodes_forbidden(&daemon_enforcer(daemon)->nodes, &open);
    free(open.cards);
    return denied;
}

static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct login_gpus_state *state = context;
    if (!is_system_service(state->daemon))
        return;
    struct devices denied = { 0 };
    if (is_wanted(state->daemon) && !find_obstacle(state->daemon).cause)
        denied = list_denied(state->daemon);
    state->denies_any = denied.count;
    if (logins_deny(&denied, &state->failure) == 0)
        state->failure.code = 0;
    else
        log_line("machine.login_gpus: %s", state->failure.text);
    free(denied.items);
}

static struct obstacle find_trouble(const struct login_gpus_state *state)
{
    static const char again[] = "sudo tessel config reload";
    if (state->failure.code)
        return (struct obstacle){ state->failure.text, again };
    if (state->denies_any && !logins_have_filter())
        return (struct obstacle){ "user.slice has lost its device filter", again };
    return is_wanted(state->daemon) ? find_obstacle(state->daemon) : (struct obstacle){ 0 };
}

static bool has_desktop(const struct occupancy *occupancy)
{
    for (size_t i = 0; i < occupancy->count; i++)
        if (occupancy->items[i].is_server)
            return true;
    return false;
}

static void add_notes(const void *context, json_t *notes)
{
    const struct login_gpus_state *state = context;
    struct obstacle trouble = find_trouble(state);
    if (trouble.cause)
        json_array_append_new(notes, json_sprintf("machine.login_gpus is not in force: %s; %s",
                                                  trouble.cause, trouble.fix));
    const struct gpus *gpus = gpus_of(state->daemon);
    for (size_t i = 0; state->denies_any && i < gpus->n_cards; i++)
        if (has_desktop(&gpus->cards[i].occupancy))
            json_array_append_new(
                notes,
                json_sprintf(
                    "GPU %s drives a desktop, which machine.login_gpus keeps from it at "
                    "the next login; leave that card out of machine.gpus",
                    card_number(&sched_machine(daemon_sched(state->daemon))->cards[i]).text));
}

json_t *login_gpus_facts(const struct daemon *daemon)
{
    struct obstacle trouble = find_trouble(daemon_service(daemon, &login_gpus_service));
    return is_wanted(daemon) ? json_pack("{ss? ss?}", "cause", trouble.cause, "fix", trouble.fix)
                             : json_null();
}

static void *create(struct daemon *daemon)
{
    return xmemdup(&(struct login_gpus_state){ .daemon = daemon }, sizeof(struct login_gpus_state));
}

const struct service login_gpus_service = {
    .name = "login_gpus",
    .create = create,
    .destroy = free,
    .configure = configure,
    .add_notes = add_notes,
    .add_warnings = add_notes,
};
