#include "sched/turns.h"

/* This many starts that each leave more of the user's jobs waiting are no longer a burst. */
enum { BURST_STARTS = 8 };

static double part_of(int64_t held, int64_t total)
{
    return total ? (double)held / (double)total : 0;
}

double turns_share(const struct sched *sched, const struct user *user)
{
    double cpus = part_of(user->held[RESOURCE_CPU], sched->totals[RESOURCE_CPU]);
    double mem = part_of(user->held[RESOURCE_MEM], sched->totals[RESOURCE_MEM]);
    double cards = part_of(user->card_fractions, (int64_t)sched->machine->n_cards * WHOLE_CARD);
    return MAX(cpus, MAX(mem, cards));
}

static void count_rivals(struct sched *sched)
{
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        lane->party->counted = false;
        lane->party->key.branch->rivals = (struct rivals){ 0 };
    }
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        struct rivals *rivals = &lane->party->key.branch->rivals;
        if (lane->party->counted)
            continue;
        lane->party->counted = true;
        rivals->count++;
        rivals->shares += turns_share(sched, lane->user);
    }
}

void turns_plan(struct sched *sched)
{
    const double slack = 1e-9; /* for what division has lost */
    count_rivals(sched);
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        struct party *party = lane->party;
        const struct rivals *rivals = &party->key.branch->rivals;
        double if_all_held_as_much = turns_share(sched, lane->user) * rivals->count;
        party->ahead = if_all_held_as_much > rivals->shares + slack &&
                       (if_all_held_as_much >= 1 - slack || party->streak >= BURST_STARTS);
    }
}

void turns_note_start(const struct sched *sched, const struct job *job)
{
    struct party *party = job->group->lane->party;
    const struct lane *lane = sched->waiting_lanes;
    while (lane && lane->party != party)
        lane = lane->next;
    party->streak = lane ? party->streak + 1 : 0;
}
