/* A runner is a size class: what its jobs need unless their variables say otherwise. */
#include "gitlab/runner/plan.h"
#include "model/needs.h"

static bool has_tag(const json_t *tags, const json_t *tag)
{
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (json_equal(json_array_get(tags, i), tag))
            return true;
    return false;
}

bool plan_class_takes(const json_t *runner, const json_t *tags)
{
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (!has_tag(json_object_get(runner, "tags"), json_array_get(tags, i)))
            return false;
    return json_array_size(tags) || json_get_bool(runner, "run_untagged");
}

/* For each need that the tags set, gives the {"tag", "value"} of the largest or the smallest. */
static json_t *read_tags(const json_t *tags, bool most)
{
    json_t *found = json_object();
    JSON_FOREACH(tag, tags) {
        const char *key;
        AUTO_JSON json_t *value = NULL;
        struct error ignored;
        if (tag_needs_parse(json_string_value(tag) ?: "", &key, &value, &ignored) < 0 || !key)
            continue;
        const json_t *old = json_object_get(json_object_get(found, key), "value");
        if (!old || (json_number_value(value) > json_number_value(old)) == most)
            json_object_set_new(found, key, json_pack("{sO sO}", "tag", tag, "value", value));
    }
    return found;
}

json_t *plan_class_needs(const json_t *runner, const json_t *tags)
{
    AUTO_JSON json_t *found = read_tags(json_object_get(runner, "tags"), !tags);
    json_object_update_new(found, read_tags(tags, true));
    json_t *needs = json_pack("{sb}", "preemptible", json_get_bool(runner, "preemptible"));
    JSON_FOREACH_MEMBER(key, entry, found)
        json_object_set(needs, key, json_object_get(entry, "value"));
    json_object_update(needs, json_object_get(runner, "needs"));
    json_object_set(needs, "time_seconds", json_object_get(needs, "time"));
    json_object_del(needs, "time");
    json_object_set(needs, "project", json_object_get(runner, "project"));
    return needs;
}

json_t *plan_class_tags(const json_t *runner, const json_t *tags)
{
    AUTO_JSON json_t *own = read_tags(tags, true);
    AUTO_JSON json_t *least = read_tags(json_object_get(runner, "tags"), false);
    json_t *all = json_deep_copy(tags) ?: json_array();
    JSON_FOREACH_MEMBER(key, entry, least)
        if (!json_object_get(own, key))
            json_array_append(all, json_object_get(entry, "tag"));
    return all;
}
