/* All that follows from the rows of need_table: for each type of need, how it is read from an
 * option, written to JSON and read back, copied, compared and freed. */
#include "model/need_table.h"

#include <assert.h>
#include <string.h>

static int parse_count(const char *text, int64_t *ret, struct error *err)
{
    return parse_integer(text, 0, COUNTED_AMOUNT_MAX, ret, err);
}

static const struct number_type {
    amount_parser *parse;
    int64_t scale; /* JSON has the stored value divided by this */
    int64_t min, max;
} number_types[] = {
    [NEED_COUNT] = { parse_count, 1, 0, COUNTED_AMOUNT_MAX },
    [NEED_MILLICORES] = { parse_cpus, 1000, 1, CPU_LIMIT_MILLI },
    [NEED_BYTES] = { parse_size, 1, 0, SIZE_LIMIT },
    [NEED_MILLISECONDS] = { parse_span, SECOND_MS, 1, SPAN_LIMIT_MS },
    [NEED_CARD_FRACTION] = { NULL, WHOLE_CARD, 1, WHOLE_CARD },
};

bool need_is_given(const struct need *need, const struct needs *needs)
{
    const void *field = need_field(need, needs);
    switch (need->type) {
    case NEED_FLAG:
        return *(const bool *)field;
    case NEED_TEXT:
        return *(char *const *)field != NULL;
    case NEED_PREEMPTION:
        return needs->preemption != PREEMPTION_UNSAID;
    case NEED_USES:
        return needs->n_uses > 0;
    default:
        return *(const int64_t *)field != 0;
    }
}

/* Other schedulers read 0 as "all of it" or "no limit", so it is not guessed at. */
int option_read_positive(amount_parser *parse, const char *text, int64_t *ret, struct error *err)
{
    if (parse(text, ret, err) < 0)
        return error_result(err);
    return *ret ? 0 : error_set(err, EINVAL, "must be more than 0; or leave the option out");
}

int option_read_text(const char *text, size_t max_bytes, char **ret, struct error *err)
{
    if (!*text)
        return error_set(err, EINVAL, "is empty; give a value, or leave the option out");
    if (strlen(text) > max_bytes)
        return error_set(err, EINVAL, "is over %zu bytes; shorten it", max_bytes);
    free(*ret);
    *ret = xstrdup(text);
    return 0;
}

int need_parse(const struct need *need, const char *text, struct needs *needs, struct error *err)
{
    void *field = need_field(need, needs);
    if (need->parse)
        return need->parse(text, needs, err);
    switch (need->type) {
    case NEED_FLAG:
        *(bool *)field = true;
        return 0;
    case NEED_TEXT:
        return option_read_text(text, (size_t)need->max, field, err);
    case NEED_PREEMPTION:
        needs->preemption = PREEMPTION_ALLOWED;
        return 0;
    default:
        assert(need->type < COUNT_OF(number_types) && number_types[need->type].parse);
        return option_read_positive(number_types[need->type].parse, text, field, err);
    }
}

static json_t *need_to_json(const struct need *need, const struct needs *needs)
{
    const void *field = need_field(need, needs);
    switch (need->type) {
    case NEED_FLAG:
        return json_boolean(*(const bool *)field);
    case NEED_TEXT:
        return json_from_text(*(char *const *)field);
    case NEED_PREEMPTION:
        return json_boolean(needs->preemption == PREEMPTION_ALLOWED);
    case NEED_USES: {
        json_t *uses = json_object();
        for (size_t i = 0; i < needs->n_uses; i++)
            json_object_set_new(uses, needs->uses[i].name, json_integer(needs->uses[i].amount));
        return uses;
    }
    default:
        return json_from_scaled(*(const int64_t *)field, number_types[need->type].scale);
    }
}

json_t *needs_to_json(const struct needs *needs)
{
    const struct need *shown[2 * NEEDS_MAX] = { 0 };
    for (const struct need *need = need_table; need->key; need++)
        if (need->shown_if_zero || need_is_given(need, needs))
            shown[need->place ?: NEEDS_MAX + (size_t)(need - need_table)] = need;
    json_t *json = json_object();
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        if (shown[i])
            json_object_set_new(json, shown[i]->key, need_to_json(shown[i], needs));
    return json;
}

static int read_uses(json_t *uses, struct needs *ret, struct error *err)
{
    if (!json_is_object(uses) || json_object_size(uses) > COUNTED_MAX)
        return error_set(err, EINVAL, "\"use\" must map at most %d names to amounts", COUNTED_MAX);
    JSON_FOREACH_MEMBER(name, value, uses) {
        int64_t amount = 0;
        if (strlen(name) > COUNTED_NAME_MAX)
            return error_set(err, EINVAL, "a resource's name is over %d bytes", COUNTED_NAME_MAX);
        if (json_read_int(uses, name, 0, COUNTED_AMOUNT_MAX, &amount, err) < 0)
            return error_result(err);
        if (amount)
            APPEND(ret->uses, ret->n_uses) = (struct counted){ xstrdup(name), amount };
    }
    return 0;
}

static int need_from_json(const struct need *need, const json_t *json, struct needs *ret,
                          struct error *err)
{
    void *field = need_field(need, ret);
    json_t *value = json_object_get(json, need->key);
    bool allowed = false;
    if (!value || json_is_null(value))
        return 0;
    switch (need->type) {
    case NEED_FLAG:
        return json_read_bool(json, need->key, field, err);
    case NEED_TEXT:
        return json_read_text(json, need->key, (size_t)need->max, field, err);
    case NEED_PREEMPTION:
        if (json_read_bool(json, need->key, &allowed, err) < 0)
            return error_result(err);
        ret->preemption = allowed ? PREEMPTION_ALLOWED : PREEMPTION_FORBIDDEN;
        return 0;
    case NEED_USES:
        return read_uses(value, ret, err);
    default: {
        const struct number_type *type = &number_types[need->type];
        int64_t min = need->min ?: type->min, max = need->max ?: type->max;
        return type->scale == 1
                   ? json_read_int(json, need->key, min, max, field, err)
                   : json_read_scaled(json, need->key, type->scale, min, max, field, err);
    }
    }
}

int needs_from_json(const json_t *json, struct needs *ret, struct error *err)
{
    const char *keys[NEEDS_MAX] = { 0 };
    for (const struct need *need = need_table; need->key; need++)
        keys[need - need_table] = need->key;
    int result = json_check_keys(json, keys, err);
    for (const struct need *need = need_table; need->key && result == 0; need++)
        result = need_from_json(need, json, ret, err);
    return result < 0 ? error_prefix(err, "needs") : 0;
}

static void need_release(const struct need *need, struct needs *needs)
{
    if (need->type == NEED_TEXT)
        free(*(char **)need_field(need, needs));
    else if (need->type == NEED_USES)
        counted_free(needs->uses, needs->n_uses);
}

/* Overwrites the field, without releasing what it held. */
static void need_copy(const struct need *need, struct needs *to, const struct needs *from)
{
    void *field = memcpy(need_field(need, to), need_field(need, from), need->size);
    if (need->type == NEED_TEXT) {
        *(char **)field = xstrdup(*(char **)field);
    } else if (need->type == NEED_USES) {
        to->uses = NULL;
        to->n_uses = 0;
        for (size_t i = 0; i < from->n_uses; i++)
            APPEND(to->uses, to->n_uses) =
                (struct counted){ xstrdup(from->uses[i].name), from->uses[i].amount };
    }
}

void needs_copy(struct needs *to, const struct needs *from)
{
    assert(to != from);
    for (const struct need *need = need_table; need->key; need++)
        need_copy(need, to, from);
}

void needs_overlay(struct needs *needs, const struct needs *change)
{
    for (const struct need *need = need_table; need->key; need++) {
        if (!need->derived && need_is_given(need, change)) {
            need_release(need, needs);
            need_copy(need, needs, change);
        }
    }
}

void needs_free(struct needs *needs)
{
    for (const struct need *need = need_table; need->key; need++)
        need_release(need, needs);
    *needs = (struct needs){ 0 };
}

bool needs_ask_for_room(const struct needs *needs)
{
    for (const struct need *need = need_table; need->key; need++)
        if (!need->derived && !need->books_nothing && need_is_given(need, needs))
            return true;
    return false;
}

const char *needs_option_unknown_to_engines(const struct needs *needs)
{
    for (const struct need *need = need_table; need->key; need++)
        if (!need->engines_know && need_is_given(need, needs))
            return need->option.name ?: need->key;
    return NULL;
}

static void add_to_key(const struct need *need, const struct needs *needs, struct strbuf *key)
{
    const void *field = need_field(need, needs);
    if (need->type == NEED_TEXT) {
        const char *text = *(char *const *)field ?: "";
        strbuf_add(key, text, strlen(text) + 1);
    } else if (need->type == NEED_USES) {
        strbuf_add(key, &needs->n_uses, sizeof needs->n_uses);
        for (size_t i = 0; i < needs->n_uses; i++) {
            strbuf_add(key, &needs->uses[i].amount, sizeof needs->uses[i].amount);
            strbuf_add(key, needs->uses[i].name, strlen(needs->uses[i].name) + 1);
        }
    } else {
        strbuf_add(key, field, need->size);
    }
}

void needs_room_key(const struct needs *needs, struct strbuf *key)
{
    for (const struct need *need = need_table; need->key; need++)
        if (!need->books_nothing)
            add_to_key(need, needs, key);
}
