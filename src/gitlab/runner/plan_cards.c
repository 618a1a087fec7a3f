/* How many cards a job gets, and which of them each container sees. */
#include <inttypes.h>
#include <string.h>

#include "base/text/units.h"
#include "gitlab/common/variables.h"
#include "gitlab/runner/plan.h"
#include "model/machine.h"

#define VISIBLE "NVIDIA_VISIBLE_DEVICES"

static const char *const filters[] = { "gpu_model", "gpu_where", "gpu_mem" };

static int read_filters(const struct planning *planning, json_t *needs, struct error *err)
{
    AUTO_FREE char *model = variables_setting(planning->variables, "TESSEL_GPU_MODEL");
    AUTO_FREE char *where = variables_setting(planning->variables, "TESSEL_GPU_WHERE");
    AUTO_FREE char *size = variables_setting(planning->variables, "TESSEL_GPU_MEM");
    int64_t bytes;
    if (size && parse_size(size, &bytes, err) < 0)
        return error_prefix(err, "TESSEL_GPU_MEM");
    if (size)
        json_object_set_new(needs, "gpu_mem", json_integer(bytes));
    if (model)
        json_object_set_new(needs, "gpu_model", json_from_text(model));
    if (where)
        json_object_set_new(needs, "gpu_where", json_from_text(where));
    return 0;
}

static int count_cards(const struct planning *planning, int64_t *ret, struct error *err)
{
    json_t *needs = json_object_get(planning->plan, "needs");
    const json_t *most = json_object_get(json_object_get(planning->runner, "max"), "gpus");
    AUTO_FREE char *request = variables_setting(planning->variables, "KUBERNETES_GPU_REQUEST");
    if (read_filters(planning, needs, err) < 0)
        return error_result(err);
    *ret = json_get_int(needs, "gpus");
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        *ret = MAX(*ret, json_object_get(needs, filters[i]) != NULL);
    if (request && parse_integer(request, 0, CARDS_MAX, ret, err) < 0)
        return error_prefix(err, "KUBERNETES_GPU_REQUEST");
    if (most && *ret > json_integer_value(most))
        return error_set(err, ERANGE,
                         "it asks for more GPUs than this runner's `max` of %lld; ask for fewer, "
                         "or choose another runner by its tags",
                         json_integer_value(most));
    for (size_t i = 0; !*ret && i < COUNT_OF(filters); i++)
        json_object_del(needs, filters[i]);
    json_object_set_new(needs, "gpus", json_integer(*ret));
    return 0;
}

/* Marks the cards that it names. */
static int read_list(char *text, int64_t count, bool *ret, struct error *err)
{
    if (strcasecmp(text, "none") == 0 || strcasecmp(text, "void") == 0)
        return 0;
    for (char *word; (word = strsep(&text, ", \t\r\n"));) {
        int64_t number = 0;
        if (*word && parse_integer(word, 0, INT32_MAX, &number, err) < 0)
            return error_set(
                err, EINVAL,
                VISIBLE " holds '%.50s'; list the job's own GPUs by number, from 0, as in \"0,1\"",
                word);
        if (*word && number >= count)
            return error_set(err, EINVAL,
                             VISIBLE
                             " names GPU %" PRId64 ", but the job has %" PRId64
                             ", numbered from 0; lower that, or raise KUBERNETES_GPU_REQUEST",
                             number, count);
        ret[number] |= *word != '\0';
    }
    return 0;
}

int plan_cards(const struct planning *planning, struct error *err)
{
    int64_t count, listed = 0, unseen = 0;
    bool seen[CARDS_MAX] = { 0 };
    if (count_cards(planning, &count, err) < 0)
        return error_result(err);
    size_t part;
    json_t *entry;
    json_array_foreach(json_object_get(planning->plan, "parts"), part, entry) {
        bool is_own, chosen[CARDS_MAX] = { 0 };
        AUTO_FREE char *text = plan_variable(planning, part, VISIBLE, &is_own);
        bool all = !text || strcasecmp(text, "all") == 0;
        if (!all && read_list(text, count, chosen, err) < 0)
            return error_result(err);
        json_object_set_new(entry, "cards", json_array());
        for (int64_t i = 0; i < count; i++) {
            if (all || chosen[i])
                json_array_append_new(json_object_get(entry, "cards"), json_integer(i));
            seen[i] |= all || chosen[i];
            listed += chosen[i] && is_own;
        }
    }
    for (int64_t i = 0; i < count; i++)
        unseen += !seen[i];
    if (unseen || listed > count)
        plan_remark(planning,
                    "The lists in " VISIBLE " do not add up to the job's %" PRId64 " GPU%s: %s",
                    count, plural(count),
                    unseen ? "some are held and seen by nothing" : "some are in more than one");
    return 0;
}
