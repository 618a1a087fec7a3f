/* From storage to JSON and YAML. */
#include <string.h>
#include <yaml.h>

#include "config/schema.h"
#include "config/setting.h"
#include "config/tree.h"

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
    if (setting_is_lifted(setting, storage))
        return json_string(setting->lifted);
    if (setting->shape == SHAPE_SCALAR)
        return scalar_to_json(setting, storage);
    if (setting->shape == SHAPE_MAPPING)
        return members_to_json(setting, storage);
    if (setting->shape == SHAPE_TEXTS)
        return json_from_strv(storage);
    if (setting->shape == SHAPE_TREE)
        return json_deep_copy(*(json_t *const *)storage);
    return items_to_json(setting, storage);
}

/* These return the number of the node that they add. */
static int add_text(yaml_document_t *document, const char *text)
{
    yaml_scalar_style_t style =
        text_spells_null(text) ? YAML_SINGLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE;
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, -1, style);
}

/* `key` is NULL for a list. */
static void attach(yaml_document_t *document, int parent, const char *key, int value)
{
    if (key)
        yaml_document_append_mapping_pair(document, parent, add_text(document, key), value);
    else
        yaml_document_append_sequence_item(document, parent, value);
}

static int add_collection(yaml_document_t *document, const struct setting *setting)
{
    bool flows = setting->one_line || setting->shape == SHAPE_TEXTS;
    if (setting->shape == SHAPE_LIST || setting->shape == SHAPE_TEXTS)
        return yaml_document_add_sequence(
            document, NULL, flows ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
    return yaml_document_add_mapping(document, NULL,
                                     flows ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
}

static int add_value(yaml_document_t *document, const struct setting *setting, const void *owner)
{
    const void *storage = setting_storage(setting, owner);
    if (setting_is_lifted(setting, storage))
        return add_text(document, setting->lifted);
    if (setting->shape == SHAPE_SCALAR) {
        AUTO_FREE char *text = scalar_to_text(setting, storage);
        return add_text(document, text);
    }
    if (setting->shape == SHAPE_TREE)
        return tree_add_to_yaml(document, *(json_t *const *)storage);
    int node = add_collection(document, setting);
    const struct strv *texts = storage;
    const struct config_list *list = storage;
    for (const struct setting *member = setting->members; member && member->key; member++)
        if (setting_has_value(member, storage))
            attach(document, node, member->key, add_value(document, member, storage));
    for (size_t i = 0; setting->shape == SHAPE_TEXTS && i < texts->count; i++)
        attach(document, node, NULL, add_text(document, texts->items[i]));
    for (size_t i = 0; setting->item && i < list->count; i++) {
        const void *element = setting_element(setting, list, i);
        attach(document, node, setting->shape == SHAPE_NAMED ? *element_name(element) : NULL,
               add_value(document, setting->item, element));
    }
    return node;
}

/* A failed write stays in the stream's error flag, for the caller. */
void setting_write_yaml(const struct setting *root, const void *owner, FILE *out)
{
    AUTO(yaml_emitter_delete) yaml_emitter_t emitter;
    yaml_document_t document;
    if (!yaml_emitter_initialize(&emitter) ||
        !yaml_document_initialize(&document, NULL, NULL, NULL, true, true))
        abort();
    yaml_emitter_set_output_file(&emitter, out);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    add_value(&document, root, owner);
    if (yaml_emitter_dump(&emitter, &document))
        yaml_emitter_close(&emitter);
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
