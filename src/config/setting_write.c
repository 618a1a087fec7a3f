/* From storage to JSON and YAML. */
#include <string.h>
#include <yaml.h>

#include "config/schema.h"
#include "config/setting.h"

static json_t *members_to_json(const struct setting *setting, const void *storage)
{
    json_t *object = json_object();
    for (const struct setting *member = setting->members; member->key; member++) {
        /* Scripts can loop over an empty collection without testing for null. */
        bool shown = member->item || setting_has_value(member, storage);
        json_object_set_new(object, member->key,
                            shown ? setting_to_json(member, storage) : json_null());
    }
    return object;
}

static json_t *items_to_json(const struct setting *setting, const struct config_list *list)
{
    json_t *json = setting->shape == SHAPE_NAMED ? json_object() : json_array();
    for (size_t i = 0; i < list->count; i++) {
        const void *element = setting_element(setting, list, i);
        json_t *item = setting_to_json(setting->item, element);
        if (setting->shape == SHAPE_NAMED)
            json_object_set_new(json, *element_name(element), item);
        else
            json_array_append_new(json, item);
    }
    return json;
}

json_t *setting_to_json(const struct setting *setting, const void *owner)
{
    const void *storage = setting_storage(setting, owner);
    if (setting->shape == SHAPE_SCALAR)
        return setting->type->to_json(setting, storage);
    if (setting->shape == SHAPE_MAPPING)
        return members_to_json(setting, storage);
    if (setting->shape == SHAPE_TEXTS)
        return json_from_strv(storage);
    return items_to_json(setting, storage);
}

/* A failed write stops the output, and stays in the stream's error flag for the caller. */
static void emit(yaml_emitter_t *emitter, yaml_event_t *event)
{
    if (emitter->error)
        yaml_event_delete(event);
    else
        (void)yaml_emitter_emit(emitter, event);
}

/* EMIT(emitter, mapping_end) makes that event, from any further arguments, and emits it. */
#define EMIT(emitter, kind, ...)                                                                   \
    do {                                                                                           \
        yaml_event_t event;                                                                        \
        if (!yaml_##kind##_event_initialize(&event, ##__VA_ARGS__))                                \
            abort();                                                                               \
        emit((emitter), &event);                                                                   \
    } while (0)

static void emit_text(yaml_emitter_t *emitter, const char *text)
{
    yaml_scalar_style_t style =
        text_spells_null(text) ? YAML_SINGLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE;
    EMIT(emitter, scalar, NULL, NULL, (yaml_char_t *)text, -1, true, true, style);
}

static void emit_value(yaml_emitter_t *emitter, const struct setting *setting, const void *owner);

static void emit_members(yaml_emitter_t *emitter, const struct setting *setting,
                         const void *storage)
{
    for (const struct setting *member = setting->members; member->key; member++) {
        if (!setting_has_value(member, storage))
            continue;
        emit_text(emitter, member->key);
        emit_value(emitter, member, storage);
    }
}

static void emit_items(yaml_emitter_t *emitter, const struct setting *setting,
                       const struct config_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const void *element = setting_element(setting, list, i);
        if (setting->shape == SHAPE_NAMED)
            emit_text(emitter, *element_name(element));
        emit_value(emitter, setting->item, element);
    }
}

static void emit_texts(yaml_emitter_t *emitter, const struct strv *argv)
{
    EMIT(emitter, sequence_start, NULL, NULL, true, YAML_FLOW_SEQUENCE_STYLE);
    for (size_t i = 0; i < argv->count; i++)
        emit_text(emitter, argv->items[i]);
    EMIT(emitter, sequence_end);
}

static void emit_value(yaml_emitter_t *emitter, const struct setting *setting, const void *owner)
{
    const void *storage = setting_storage(setting, owner);
    if (setting->shape == SHAPE_SCALAR) {
        AUTO_FREE char *text = setting->type->to_text(setting, storage);
        emit_text(emitter, text);
    } else if (setting->shape == SHAPE_TEXTS) {
        emit_texts(emitter, storage);
    } else if (setting->shape == SHAPE_LIST) {
        EMIT(emitter, sequence_start, NULL, NULL, true,
             setting->one_line ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
        emit_items(emitter, setting, storage);
        EMIT(emitter, sequence_end);
    } else {
        EMIT(emitter, mapping_start, NULL, NULL, true,
             setting->one_line ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
        if (setting->shape == SHAPE_MAPPING)
            emit_members(emitter, setting, storage);
        else
            emit_items(emitter, setting, storage);
        EMIT(emitter, mapping_end);
    }
}

void setting_write_yaml(const struct setting *root, const void *owner, FILE *out)
{
    AUTO(yaml_emitter_delete) yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter))
        abort();
    yaml_emitter_set_output_file(&emitter, out);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);

    EMIT(&emitter, stream_start, YAML_UTF8_ENCODING);
    EMIT(&emitter, document_start, NULL, NULL, NULL, true);
    emit_value(&emitter, root, owner);
    EMIT(&emitter, document_end, true);
    EMIT(&emitter, stream_end);
}

/* Settings that other programs get as JSON. */

void settings_overlay(json_t *base, json_t *over)
{
    JSON_FOREACH_MEMBER(key, value, over) {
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
