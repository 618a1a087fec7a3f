/* quoted.h - JSON written with ' for ", which reads better in a C string. */
#pragma once

#include <assert.h>
#include <string.h>

#include "base/json/json.h"

/* The caller frees it. */
static inline char *requote(const char *text)
{
    char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

/* An object of these members; an empty one for NULL. */
static inline json_t *object_of(const char *members)
{
    AUTO_FREE char *inner = requote(members ?: "");
    AUTO_FREE char *text = xasprintf("{%s}", inner);
    json_t *json = json_loads(text, 0, NULL);
    assert(json);
    return json;
}

static inline json_t *engine_of(const char *kind, const char *settings)
{
    json_t *engine = object_of(settings);
    json_object_update_new(engine, json_pack("{ss ss*}", "name", "far", "kind", kind));
    return engine;
}
