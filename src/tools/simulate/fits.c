#include "tools/simulate/fits.h"

#include <math.h>

#include "tools/simulate/cluster.h"

/* The published score measures what is left against twice the trace's largest node. */
#define CPU_MILLI_SCALE INT64_C(256000)
#define GPU_MILLI_SCALE INT64_C(16000)

static void choose_tightest(const struct needs *needs, const struct node_view *view,
                            size_t *ret_card)
{
    if (!needs->share_fraction)
        return;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < view->node->n_cards; i++) {
        if (view->card_free[i] >= needs->share_fraction && view->card_free[i] < least) {
            least = view->card_free[i];
            *ret_card = i;
        }
    }
}

int64_t place_first_fit(void *context, const struct needs *needs, const struct node_view *view,
                        size_t *ret_card)
{
    (void)context;
    choose_tightest(needs, view, ret_card);
    return 0;
}

int64_t place_best_fit(void *context, const struct needs *needs, const struct node_view *view,
                       size_t *ret_card)
{
    (void)context;
    choose_tightest(needs, view, ret_card);
    int64_t cpu_left = view->cpu_milli_free - needs->cpu_milli;
    int64_t gpu_left = -(needs->share_fraction ?: needs->gpus * WHOLE_CARD);
    for (size_t i = 0; i < view->node->n_cards; i++)
        gpu_left += view->card_free[i];
    /* One division, so that a score that is a whole number is not rounded below it. */
    int64_t left = cpu_left + gpu_left / FRACTION_PER_MILLI * (CPU_MILLI_SCALE / GPU_MILLI_SCALE);
    return (int64_t)floor((double)(100 * (CPU_MILLI_SCALE - left)) / CPU_MILLI_SCALE);
}
