#include "sched/queue/outside.h"

#include "sched/queue/private.h"
#include "sched/quota/outside.h"

void outside_charge(struct sched *sched, int sign)
{
    for (size_t i = 0; i < sched->outside.count; i++) {
        const struct outside_stretch *use = &sched->outside.items[i];
        user_find(sched, use->uid)->card_fractions += sign * use->fraction;
        quota_charge_outside(sched, use, sign);
    }
}

void outside_replace(struct sched *sched, const struct outside_stretches *uses)
{
    outside_charge(sched, -1);
    sched->outside.count = 0;
    for (size_t i = 0; i < uses->count; i++) {
        const struct outside_stretch *use = &uses->items[i];
        if (use->fraction && use->going_on) {
            APPEND(sched->outside.items, sched->outside.count) = *use;
        } else if (use->fraction) {
            history_note_outside(sched, use);
            recent_note_outside(sched, use);
        }
    }
    outside_charge(sched, +1);
}
