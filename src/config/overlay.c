/* Settings that other programs get as JSON. */
#include <string.h>

#include "config/rows.h"

void settings_overlay(json_t *base, json_t *over)
{
    const char *key;
    json_t *value;
    json_object_foreach(over, key, value) {
        if (json_is_object(value) && !json_object_get(base, key))
            json_object_set_new(base, key, json_object());
        if (json_is_object(value))
            settings_overlay(json_object_get(base, key), json_incref(value));
        else if (json_is_array(value) ? json_array_size(value) > 0 : !json_is_null(value))
            json_object_set(base, key, value);
    }
    json_decref(over);
}

void settings_anchor_path(json_t *settings, const char *key, const char *config_path)
{
    const char *path = json_get_string(settings, key), *slash = strrchr(config_path, '/');
    if (!path || *path == '/' || !slash)
        return;
    AUTO_FREE char *whole = xasprintf("%.*s/%s", (int)(slash - config_path), config_path, path);
    json_object_set_new(settings, key, json_from_text(whole));
}
