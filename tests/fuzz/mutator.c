/* Changing bytes at random seldom leaves JSON valid, and so would test jansson and little else.
 * Where a line of the input is JSON, this mostly changes one of its values instead. */
#include "base/random.h"
#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

enum { GROWTH_BYTES = 64 };

/* A member of an object, or with no key an entry of an array. */
struct place {
    json_t *parent;
    const char *key;
    size_t index;
};

struct places {
    struct place *items;
    size_t count;
};

static void list_places(json_t *json, struct places *out)
{
    const char *key;
    size_t index;
    json_t *child;
    json_object_foreach(json, key, child) {
        APPEND(out->items, out->count) = (struct place){ json, key, 0 };
        list_places(child, out);
    }
    json_array_foreach(json, index, child) {
        APPEND(out->items, out->count) = (struct place){ json, NULL, index };
        list_places(child, out);
    }
}

static json_t *value_at(struct place place)
{
    return place.key ? json_object_get(place.parent, place.key)
                     : json_array_get(place.parent, place.index);
}

static json_t *awkward_value(uint64_t *state)
{
    static const char *const texts[] = {
        "null",       "true",       "false",       "0",
        "1",          "-1",         "0.5",         "1e-9",
        "1e300",      "-1e300",     "1024",        "1000000",
        "2147483647", "4294967296", "-2147483648", "9223372036854775807",
        "\"\"",       "[]",         "{}",          "{\"base64\": \"/w==\"}",
    };
    return json_loads(texts[random_below(state, COUNT_OF(texts))], JSON_DECODE_ANY, NULL);
}

static json_t *changed_value(const json_t *old, uint64_t *state)
{
    if (json_is_integer(old))
        return json_integer((json_int_t)(random_next(state) >> random_below(state, 64)));
    if (!json_is_string(old))
        return awkward_value(state);
    size_t length = json_string_length(old);
    AUTO_FREE uint8_t *bytes = xcalloc(length + GROWTH_BYTES, 1);
    memcpy(bytes, json_string_value(old), length);
    length = LLVMFuzzerMutate(bytes, MAX(length, 1), length + GROWTH_BYTES);
    return json_from_bytes((const char *)bytes, length);
}

static void change_place(struct place place, const json_t *other, uint64_t *state)
{
    uint64_t way = random_below(state, 8);
    json_t *value = way == 0   ? NULL
                    : way == 1 ? awkward_value(state)
                    : way == 2 ? json_deep_copy(other)
                               : changed_value(value_at(place), state);
    if (place.key && value)
        json_object_set_new(place.parent, place.key, value);
    else if (place.key)
        json_object_del(place.parent, place.key);
    else if (!value)
        json_array_remove(place.parent, place.index);
    else if (random_below(state, 4))
        json_array_set_new(place.parent, place.index, value);
    else
        json_array_append_new(place.parent, value);
}

/* Appends the line with one change, unless it is not JSON or holds no value. */
static bool change_line(const char *line, size_t length, uint64_t *state, struct strbuf *out)
{
    AUTO_JSON json_t *json = json_loadb(line, length, 0, NULL);
    struct places places = { 0 };
    list_places(json, &places);
    if (!places.count)
        return false;
    const json_t *other = value_at(places.items[random_below(state, places.count)]);
    change_place(places.items[random_below(state, places.count)], other, state);
    free(places.items);
    json_write(out, json, JSON_COMPACT);
    return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    uint64_t state = seed;
    if (!size || !random_below(&state, 8))
        return LLVMFuzzerMutate(data, size, max_size);
    const char *text = (const char *)data;
    size_t start = random_below(&state, size), end = start;
    while (start && text[start - 1] != '\n')
        start--;
    while (end < size && text[end] != '\n')
        end++;
    AUTO_STRBUF struct strbuf out = { 0 };
    strbuf_add(&out, text, start);
    if (!change_line(text + start, end - start, &state, &out) || out.length + size - end > max_size)
        return LLVMFuzzerMutate(data, size, max_size);
    strbuf_add(&out, text + end, size - end);
    memcpy(data, out.data, out.length);
    return out.length;
}
