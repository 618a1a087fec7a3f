/* Does for past jobs what the daemon does for a submission, before the scheduler sees it. */
#include "tools/simulate/scenario.h"

#include "base/map.h"
#include "base/os/user_database.h"
#include "config/max_time.h"
#include "config/roster.h"
#include "ui/term/term.h"

/* With the groups that they have today. */
struct owner {
    struct map_entry entry;
    int64_t uid;
    struct user_entry user;
    bool admin;
    struct user_standing standing;
};

struct gate {
    const struct scenario *scenario;
    const struct machine *machine;
    struct roster roster;
    int64_t daemon_uid, admin_gid;
    struct map owners;
};

static void gate_free(struct gate *gate)
{
    MAP_FOREACH(struct owner, owner, &gate->owners) {
        map_remove(&gate->owners, owner);
        user_entry_free(&owner->user);
        standing_free(&owner->standing);
        free(owner);
    }
    roster_free(&gate->roster);
}

static struct person person_of(const struct owner *owner)
{
    return (struct person){ owner->user.name ?: "", &owner->user.identity };
}

static const struct owner *find_owner(struct gate *gate, const struct past_kind *kind)
{
    struct owner *owner = map_find_id(&gate->owners, kind->uid);
    if (owner)
        return owner;
    owner = xcalloc(1, sizeof *owner);
    owner->uid = kind->uid;
    map_add(&gate->owners, owner, &owner->uid, sizeof owner->uid);
    struct error ignored;
    struct user_entry *user = &owner->user;
    user_entry_look_up((uid_t)kind->uid, &gate->scenario->config->login_groups, user, &ignored);
    if (!user->name)
        *user = (struct user_entry){ xstrdup(kind->user),
                                     .identity = { (uid_t)kind->uid, .gid = (gid_t)-1 } };
    owner->admin =
        kind->uid == gate->daemon_uid ||
        (gate->admin_gid >= 0 && identity_has_group(&user->identity, (gid_t)gate->admin_gid));
    owner->standing = roster_standing(&gate->roster, gate->machine, person_of(owner), owner->admin);
    sched_apply(gate->scenario->sched,
                &(struct sched_event){ EVENT_STANDING, kind->uid, .standing = &owner->standing }, 0,
                &(struct actions){ 0 }, &ignored);
    return owner;
}

/* A job keeps its project if that exists, and otherwise goes where it would with no -P. */
static size_t choose_project(const struct gate *gate, const struct owner *owner, const char *name)
{
    const struct quotas *quotas = &gate->machine->quotas;
    ssize_t named = name ? quotas_find_project(quotas, name) : -1;
    if (named >= 0)
        return (size_t)named;
    AUTO_STRV struct strv own = { 0 };
    roster_list_projects(&gate->roster, quotas, person_of(owner), &own);
    return quotas_charge_to(quotas, own.count == 1 ? own.items[0] : NULL);
}

/* For a limit that was not asked for. 0 stands for none. */
static int64_t cap_time(int64_t ms, int64_t most, int64_t longest)
{
    int64_t capped = MIN(MIN(ms ?: NEVER, most ?: NEVER), longest ?: NEVER);
    return capped == NEVER ? 0 : capped;
}

static struct admission admit(struct gate *gate, const struct past_kind *kind,
                              const struct admission *present)
{
    const struct config *config = gate->scenario->config;
    const struct machine *machine = gate->machine;
    const struct owner *owner = find_owner(gate, kind);
    struct admission it = { .needs = kind->needs,
                            .project = choose_project(gate, owner, kind->needs.project) };
    const struct quota_node *project = &machine->quotas.nodes[it.project];
    it.needs.project = strcasecmp(project->name, DEFAULT_PROJECT) == 0 ? NULL : project->name;
    if (kind->attached && !it.needs.preemption)
        it.needs.preemption = PREEMPTION_FORBIDDEN;
    it.queued_jobs =
        machine_user_limits(machine, &owner->standing, config_usual_limits(config, machine))
            .queued_jobs;

    int64_t most =
        max_time_find(config, machine, &owner->standing, it.needs.project, it.needs.partition).ms;
    int64_t longest = sched_longest_limit(gate->scenario->sched, kind->uid, &it.needs);
    it.usual_ms = cap_time(config->defaults.time_ms, most, longest);
    if (kind->of_runner)
        it.needs.time_ms = cap_time(it.needs.time_ms, most, longest);
    else if (!it.needs.time_ms || it.needs.time_ms == (present ?: &it)->usual_ms)
        it.needs.time_ms = it.usual_ms;

    bool member = !project->members.count || owner->admin || kind->of_runner ||
                  roster_lists(&gate->roster, &machine->quotas, it.project, person_of(owner));
    it.refused = !member || (most && it.needs.time_ms > most);
    return it;
}

int scenario_open(const char *path, const struct hardware *hardware, const struct past *past,
                  const struct scenario *present, struct scenario *ret, struct error *err)
{
    struct machine *machine;
    if (config_load(path, &ret->config, err) < 0 ||
        config_build_machine(ret->config, hardware, &machine, err) < 0)
        return error_result(err);
    roster_check_rules(machine, &machine->quotas.warnings);
    for (size_t i = 0; i < machine->quotas.warnings.count; i++)
        term_say("%s: %s", path, machine->quotas.warnings.items[i]);
    machine->totals[RESOURCE_SCRATCH] = machine->totals[RESOURCE_SCRATCH] ?: SIZE_LIMIT;
    struct sched_settings settings = config_sched_settings(ret->config, machine);
    settings.picks_needed = false;
    ret->sched = sched_new(machine, &settings);

    const char *admins = ret->config->admin_group;
    AUTO(gate_free)
    struct gate gate = { ret, machine, roster_build(machine), past->daemon_uid,
                         .admin_gid = admins ? roster_find_group(admins) : -1 };
    ret->admissions = xcalloc(past->n_kinds, sizeof *ret->admissions);
    for (size_t i = 0; i < past->n_kinds; i++)
        ret->admissions[i] =
            admit(&gate, &past->kinds[i], present ? &present->admissions[i] : NULL);
    ret->results = xcalloc(past->n_jobs, sizeof *ret->results);
    return 0;
}

void scenario_free(struct scenario *scenario)
{
    config_free(scenario->config);
    sched_free(scenario->sched);
    free(scenario->admissions);
    free(scenario->results);
}
