#include "model/selector.h"

#include <string.h>
#include <strings.h>

#include "base/text/units.h"

static int add_range(struct selector *selector, int64_t first, int64_t last, struct error *err)
{
    if (first < 1 || last > JOB_ID_MAX || first > last)
        return error_set(err, EINVAL,
                         "%lld-%lld is not a range of ids; put the lower first, from 1",
                         (long long)first, (long long)last);
    if (selector->n_ranges == SELECTOR_RANGES_MAX)
        return error_set(err, EINVAL, "over %d ids are named; use ranges or filters",
                         SELECTOR_RANGES_MAX);
    APPEND(selector->ranges, selector->n_ranges) = (struct id_range){ first, last };
    return 0;
}

static int add_id(struct selector *selector, const char *word, struct error *err)
{
    if (strcasecmp(word, "last") == 0) {
        selector->last = true;
        return 0;
    }
    const char *dash = strchrnul(word, '-');
    AUTO_FREE char *head = xstrndup(word, (size_t)(dash - word));
    int64_t first, last;
    if (parse_integer(head, 1, JOB_ID_MAX, &first, err) < 0 ||
        parse_integer(*dash ? dash + 1 : head, 1, JOB_ID_MAX, &last, err) < 0)
        return error_set(err, EINVAL,
                         "'%.60s' is not a job id; give one like 12, 12-20 or last, "
                         "or choose by name with --name",
                         word);
    return add_range(selector, first, last, err);
}

static int add_state(struct selector *selector, const char *word, struct error *err)
{
    enum job_state state;
    if (job_state_parse(word, &state, err) < 0)
        return error_result(err);
    selector->states[state] = true;
    return 0;
}

static int add_each(struct selector *selector, const char *list,
                    int (*add)(struct selector *, const char *, struct error *), struct error *err)
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy; rest;)
        if (add(selector, strsep(&rest, ","), err) < 0)
            return error_result(err);
    return 0;
}

int selector_add_ids(struct selector *selector, const char *word, struct error *err)
{
    return add_each(selector, word, add_id, err);
}

int selector_add_states(struct selector *selector, const char *word, struct error *err)
{
    return add_each(selector, word, add_state, err);
}

bool selector_has_ids(const struct selector *selector)
{
    return selector->n_ranges || selector->last;
}

bool selector_has_states(const struct selector *selector)
{
    return memchr(selector->states, true, sizeof selector->states) != NULL;
}

bool selector_is_empty(const struct selector *selector)
{
    return !selector->all && !selector_has_ids(selector) && !selector_has_states(selector) &&
           !selector->name && !selector->user && !selector->tags.count;
}

static int compare_ranges(const void *a, const void *b)
{
    const struct id_range *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

void selector_merge_ranges(struct selector *selector)
{
    if (selector->n_ranges < 2)
        return;
    struct id_range *ranges = selector->ranges, *kept = ranges;
    qsort(ranges, selector->n_ranges, sizeof *ranges, compare_ranges);
    for (size_t i = 1; i < selector->n_ranges; i++) {
        if (ranges[i].first <= kept->last)
            kept->last = MAX(kept->last, ranges[i].last);
        else
            *++kept = ranges[i];
    }
    selector->n_ranges = (size_t)(kept - ranges) + 1;
}

json_t *selector_to_json(const struct selector *selector)
{
    json_t *ids = json_array(), *states = json_array();
    for (size_t i = 0; i < selector->n_ranges; i++)
        json_array_append_new(ids, json_pack("[II]", (json_int_t)selector->ranges[i].first,
                                             (json_int_t)selector->ranges[i].last));
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        if (selector->states[state])
            json_array_append_new(states, json_string(job_state_name(state)));
    return json_pack("{so* so* so sb sb so so so}", "user",
                     selector->user ? json_from_text(selector->user) : NULL, "own",
                     selector->own ? json_true() : NULL, "ids", ids, "last", selector->last, "all",
                     selector->all, "name", json_from_text(selector->name), "tags",
                     json_from_strv(&selector->tags), "states", states);
}

static int read_ids(const json_t *ids, struct selector *ret, struct error *err)
{
    if (ids && !json_is_null(ids) && !json_is_array(ids))
        return error_set(err, EINVAL, "\"ids\" must be an array");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        json_t *entry = json_array_get(ids, i);
        json_int_t first = json_integer_value(entry), last = first;
        if (!json_is_integer(entry) && json_unpack(entry, "[II!]", &first, &last) < 0)
            return error_set(err, EINVAL, "\"ids\" must hold ids and [first, last] pairs");
        if (add_range(ret, first, last, err) < 0)
            return error_result(err);
    }
    return 0;
}

int selector_from_json(const json_t *json, struct selector *ret, struct error *err)
{
    static const char *const keys[] = { "ids",    "last", "all", "name", "tags",
                                        "states", "user", "own", NULL };
    AUTO_STRV struct strv states = { 0 };
    if (json_check_keys(json, keys, err) < 0 ||
        read_ids(json_object_get(json, "ids"), ret, err) < 0 ||
        json_read_bool(json, "last", &ret->last, err) < 0 ||
        json_read_bool(json, "all", &ret->all, err) < 0 ||
        json_read_bool(json, "own", &ret->own, err) < 0 ||
        json_read_text(json, "user", NAME_MAX_BYTES, &ret->user, err) < 0 ||
        json_read_text(json, "name", NAME_MAX_BYTES, &ret->name, err) < 0 ||
        json_read_strv(json, "tags", TAGS_MAX, TAG_MAX_BYTES, &ret->tags, err) < 0 ||
        json_read_strv(json, "states", JOB_STATE_COUNT, NAME_MAX_BYTES, &states, err) < 0)
        return error_prefix(err, "select");
    for (size_t i = 0; i < states.count; i++)
        if (add_state(ret, states.items[i], err) < 0)
            return error_result(err);
    return 0;
}

void selector_free(struct selector *selector)
{
    free(selector->ranges);
    free(selector->name);
    free(selector->user);
    strv_free(&selector->tags);
    *selector = (struct selector){ 0 };
}
