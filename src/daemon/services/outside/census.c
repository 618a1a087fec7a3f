#include "daemon/services/outside/census.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/core/accounts.h"
#include "daemon/services/gpus/gpus.h"
#include "daemon/services/outside/person.h"
#include "sched/digest.h"

#define SET_TEXT(field, text) (void)snprintf(field, sizeof(field), "%s", text)

/* These look after cards, whoever has started them. Names are cut to 15 bytes. */
static bool is_caretaker(const char *name)
{
    static const char *const names[] = {
        "tessel-doctor", "tessel-probe", "nvidia-persiste", "nvidia-smi", "nv-hostengine",
        "dcgm-exporter", "nvvs",         "nvtop",           "nvitop",     "gpustat",
        "amd-smi",       "rocm-smi",     "amdgpu_top",      "rdcd",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static bool is_outsider(const struct occupant *occupant)
{
    return occupant_is_surely_outside(occupant) && !is_caretaker(occupant->name);
}

static size_t count_cards(const struct daemon *daemon)
{
    return daemon_config(daemon)->outside_gpu_use == OUTSIDE_USE_AVOID ? gpus_of(daemon)->n_cards
                                                                       : 0;
}

uint64_t census_digest(const struct daemon *daemon, bool *unsure)
{
    uint64_t digest = 0;
    for (size_t card = 0; card < count_cards(daemon); card++) {
        const struct card_state *state = &gpus_of(daemon)->cards[card];
        for (size_t i = 0; i < state->occupancy.count; i++) {
            const struct occupant *occupant = &state->occupancy.items[i];
            *unsure |= occupant->job == OCCUPANT_OUTSIDE && !occupant_is_surely_outside(occupant);
            if (!is_outsider(occupant))
                continue;
            digest = digest_add(digest_add(digest, (int64_t)card), occupant->on_card.pid);
            for (size_t j = 0; j < state->holders.count; j++)
                digest = digest_add(digest, state->holders.items[j]);
        }
    }
    return digest;
}

/* The project is the one that a job from that process would get without -P. */
static void attribute(struct daemon *daemon, struct outside_stretch *use, bool *unsure)
{
    AUTO(identity_free) struct identity identity = { 0 };
    if (!person_behind(use->pid, &identity) ||
        (identity.uid != geteuid() && !daemon_is_shared(daemon)))
        return;
    AUTO_FREE char *name = account_name(daemon, identity.uid);
    AUTO_STRV struct strv projects = { 0 };
    roster_list_projects(daemon_roster(daemon), &sched_machine(daemon_sched(daemon))->quotas,
                         (struct person){ name, &identity }, &projects);
    *unsure |= account_of(daemon, identity.uid)->looking_up;
    use->uid = identity.uid;
    SET_TEXT(use->user, name);
    SET_TEXT(use->project, projects.count == 1 ? projects.items[0] : DEFAULT_PROJECT);
}

/* What the user's own jobs hold of the card, which counts against them already. */
static int64_t held_by_jobs(const struct daemon *daemon, const struct ids *holders,
                            const struct outside_stretch *use)
{
    int64_t held = 0;
    for (size_t i = 0; i < holders->count; i++) {
        const struct grant *grant = sched_grant(daemon_sched(daemon), holders->items[i]);
        AUTO(job_record_free) struct job_record job;
        if (!store_load_job(daemon_store(daemon), holders->items[i], JOB_BRIEF, &job) ||
            job.submitter.uid != use->uid)
            continue;
        for (size_t j = 0; grant && j < grant->n_cards; j++)
            held += strcmp(grant->cards[j].uuid, use->card) == 0 ? grant->cards[j].fraction : 0;
    }
    return held;
}

static void count_card(struct daemon *daemon, size_t position, struct outside_stretches *out,
                       bool *unsure)
{
    const struct card *card = &sched_machine(daemon_sched(daemon))->cards[position];
    const struct card_state *state = &gpus_of(daemon)->cards[position];
    size_t first = out->count;
    int64_t people = 0;
    for (size_t i = 0; i < state->occupancy.count; i++) {
        const struct occupant *occupant = &state->occupancy.items[i];
        if (!is_outsider(occupant))
            continue;
        struct outside_stretch use = { .uid = -1, .pid = occupant->on_card.pid };
        SET_TEXT(use.card, card->uuid);
        SET_TEXT(use.model, card->name);
        SET_TEXT(use.process, occupant->name);
        if (occupant->visible && !occupant->strays)
            attribute(daemon, &use, unsure);
        struct process process;
        bool skip = occupant->visible && !process_read(use.pid, &process); /* it has just exited */
        for (size_t j = first; j < out->count; j++)
            skip |= out->items[j].uid == use.uid;
        if (skip)
            continue;
        APPEND(out->items, out->count) = use;
        people += use.uid >= 0;
    }
    for (size_t i = first; people && i < out->count; i++) {
        struct outside_stretch *use = &out->items[i];
        int64_t part = WHOLE_CARD / people - held_by_jobs(daemon, &state->holders, use);
        use->fraction = use->uid < 0 ? 0 : MAX(part, 0);
    }
}

struct outside_stretches census_take(struct daemon *daemon, bool *unsure)
{
    struct outside_stretches uses = { 0 };
    for (size_t card = 0; card < count_cards(daemon); card++)
        count_card(daemon, card, &uses, unsure);
    return uses;
}
