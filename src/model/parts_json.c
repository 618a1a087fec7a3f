#include "model/parts.h"

enum { WORDS_MAX = 4096, WORD_MAX_BYTES = 65536 };

static json_t *part_to_json(const struct part *part)
{
    json_t *json = json_pack("{so}", "image", json_from_text(part->image)), *cards = json_array();
    for (size_t i = 0; i < part->n_cards; i++)
        json_array_append_new(cards, json_integer(part->cards[i]));
    if (part->n_cards)
        json_object_set(json, "cards", cards);
    json_decref(cards);
    return json;
}

static json_t *service_to_json(const struct part *part)
{
    json_t *json = part_to_json(part);
    json_object_update_new(
        json, json_pack("{so so so* so sI sb}", "alias", json_from_text(part->alias), "command",
                        json_from_strv(&part->command), "env",
                        part->env.count ? json_from_strv(&part->env) : NULL, "cpus",
                        json_from_scaled(part->cpu_milli, 1000), "mem", (json_int_t)part->mem,
                        "exclusive_cores", part->exclusive_cores));
    return json;
}

json_t *parts_to_json(const struct parts *parts)
{
    json_t *json = parts->count ? part_to_json(parts->items) : json_object();
    if (parts->count > 1)
        json_object_set_new(json, "services", json_array());
    for (size_t i = 1; i < parts->count; i++)
        json_array_append_new(json_object_get(json, "services"), service_to_json(&parts->items[i]));
    return json;
}

static int read_list(const json_t *json, const char *key, size_t most, const json_t **ret,
                     struct error *err)
{
    *ret = json_object_get(json, key);
    if (*ret && !json_is_null(*ret) && (!json_is_array(*ret) || json_array_size(*ret) > most))
        return error_set(err, EINVAL, "\"%s\" must be an array of at most %zu", key, most);
    return 0;
}

static int read_part(const json_t *json, struct part *ret, struct error *err)
{
    const json_t *cards, *card;
    if (json_read_text(json, "image", WORD_MAX_BYTES, &ret->image, err) < 0 ||
        read_list(json, "cards", CARDS_MAX, &cards, err) < 0)
        return error_result(err);
    size_t i;
    json_array_foreach(cards, i, card) {
        if (!json_is_integer(card) || json_integer_value(card) < 0 ||
            json_integer_value(card) >= CARDS_MAX)
            return error_set(err, EINVAL, "\"cards\" must hold positions among the job's, from 0");
        APPEND(ret->cards, ret->n_cards) = (int)json_integer_value(card);
    }
    return 0;
}

static int read_service(const json_t *json, struct part *ret, struct error *err)
{
    static const char *const keys[] = { "image", "cards", "alias",           "command", "env",
                                        "cpus",  "mem",   "exclusive_cores", NULL };
    if (json_check_keys(json, keys, err) < 0 || read_part(json, ret, err) < 0 ||
        json_read_text(json, "alias", WORD_MAX_BYTES, &ret->alias, err) < 0 ||
        json_read_strv(json, "command", WORDS_MAX, WORD_MAX_BYTES, &ret->command, err) < 0 ||
        json_read_strv(json, "env", WORDS_MAX, WORD_MAX_BYTES, &ret->env, err) < 0 ||
        json_read_scaled(json, "cpus", 1000, 0, CPU_LIMIT_MILLI, &ret->cpu_milli, err) < 0 ||
        json_read_int(json, "mem", 0, SIZE_LIMIT, &ret->mem, err) < 0 ||
        json_read_bool(json, "exclusive_cores", &ret->exclusive_cores, err) < 0)
        return error_prefix(err, "services");
    return 0;
}

int parts_from_json(const json_t *json, struct parts *ret, struct error *err)
{
    AUTO(part_free) struct part first = { 0 };
    const json_t *services, *service;
    if (read_part(json, &first, err) < 0 ||
        read_list(json, "services", SERVICES_MAX, &services, err) < 0)
        return error_result(err);
    if (!first.image && !first.n_cards && !json_array_size(services))
        return 0;
    APPEND(ret->items, ret->count) = first;
    first = (struct part){ 0 };
    size_t i;
    json_array_foreach(services, i, service) {
        APPEND(ret->items, ret->count) = (struct part){ 0 };
        if (read_service(service, &ret->items[i + 1], err) < 0)
            return error_result(err);
    }
    return parts_validate(ret, err);
}
