/* From a document to storage, with every check that the rows ask for. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/text/suggest.h"
#include "config/document.h"
#include "config/setting.h"
#include "config/tree.h"

/* The way from the root to a row. */
struct trail {
    const struct setting *setting;
    const struct trail *up;
};

static bool trail_passes(const struct trail *trail, const struct setting *setting)
{
    return trail && (trail->setting == setting || trail_passes(trail->up, setting));
}

static void trail_write(const struct trail *trail, struct strbuf *out)
{
    if (!trail->up)
        return;
    trail_write(trail->up, out);
    bool named = trail->up->setting->shape == SHAPE_NAMED;
    if (trail->setting->key || named) {
        strbuf_separate(out, ".");
        strbuf_puts(out, named ? "NAME" : trail->setting->key);
    }
}

static void add_home(const struct trail *trail, struct strbuf *homes)
{
    enum { ENOUGH_BYTES = 100 };
    if (homes->length > ENOUGH_BYTES)
        return;
    AUTO_STRBUF struct strbuf section = { 0 };
    trail_write(trail, &section);
    strbuf_separate(homes, " or ");
    strbuf_printf(homes, "%s%s", section.length ? "under " : "at the top level",
                  strbuf_text(&section));
}

static void find_homes(const struct setting *setting, const struct trail *up, const char *key,
                       struct strbuf *homes)
{
    if (trail_passes(up, setting))
        return; /* a section that nests within itself */
    const struct trail here = { setting, up };
    for (const struct setting *member = setting->members; member && member->key; member++) {
        if (strcasecmp(member->key, key) == 0)
            add_home(&here, homes);
        find_homes(member, &here, key, homes);
    }
    if (setting->item)
        find_homes(setting->item, &here, key, homes);
}

struct reader {
    const struct setting *root;
    const char *path;
    const char *place; /* the keys that lead here, as in "machine.reserve"; empty at the top */
    struct error *err;
};

/* Adds the file, the line and the place to an error already set. */
static int blame(const struct reader *reader, const struct doc_value *value)
{
    return mistake_at(reader->err, reader->path, value->line, "%s%s%s", reader->place,
                      *reader->place ? ": " : "", reader->err->text);
}

#define refuse(reader, value, ...)                                                                 \
    (error_format((reader)->err, EINVAL, __VA_ARGS__), blame((reader), (value)))

static int read_value(const struct reader *reader, const struct setting *setting,
                      const struct doc_value *value, void *owner);

static int read_under_key(const struct reader *reader, const char *key,
                          const struct setting *setting, const struct doc_value *value, void *owner)
{
    AUTO_FREE char *place = xasprintf("%s%s%s", reader->place, *reader->place ? "." : "", key);
    struct reader inner = *reader;
    inner.place = place;
    return read_value(&inner, setting, value, owner);
}

static int refuse_repeated_key(const struct reader *reader, const struct doc_value *mapping,
                               size_t position)
{
    const struct doc_value *key = &mapping->items[position];
    for (size_t i = 0; i < position; i += 2)
        if (strcasecmp(mapping->items[i].text, key->text) == 0)
            return refuse(reader, key, "'%s' is repeated from line %d; merge the two or remove one",
                          key->text, mapping->items[i].line);
    return 0;
}

static const struct setting *find_member(const struct setting *mapping, const char *key)
{
    for (const struct setting *member = mapping->members; member->key; member++)
        if (strcasecmp(member->key, key) == 0)
            return member;
    return NULL;
}

/* With the nearest key of `mapping`, and the other sections where the key is valid, if any. */
static int refuse_unknown_key(const struct reader *reader, const struct setting *mapping,
                              const struct doc_value *key)
{
    AUTO_STRBUF struct strbuf keys = { 0 };
    AUTO_STRBUF struct strbuf homes = { 0 };
    struct suggestion near = { .typed = key->text };
    for (const struct setting *member = mapping->members; member->key; member++) {
        suggestion_consider(&near, member->key);
        strbuf_separate(&keys, ", ");
        strbuf_puts(&keys, member->key);
    }
    find_homes(reader->root, NULL, key->text, &homes);

    /* "cpu" beside `cpus` is a slip, though it is a key elsewhere. */
    AUTO_FREE char *with_s = xasprintf("%ss", key->text);
    AUTO_STRBUF struct strbuf fix = { 0 };
    if (strpbrk(key->text, ":="))
        strbuf_puts(&fix, "write `key: value`, with a space after the colon");
    else if (homes.length && !find_member(mapping, with_s))
        strbuf_printf(&fix, "it belongs %s, and the nearest key here is '%s'", homes.data,
                      near.best);
    else if (suggestion_is_close(&near))
        strbuf_printf(&fix, "did you mean '%s'?", near.best);
    else
        strbuf_printf(&fix, "the nearest is '%s', out of %s", near.best, strbuf_text(&keys));
    return refuse(reader, key, "unknown key '%.60s'; %s", key->text, fix.data);
}

static int read_members(const struct reader *reader, const struct setting *setting,
                        const struct doc_value *mapping, void *storage)
{
    for (size_t i = 0; i < mapping->n_items; i += 2) {
        const struct doc_value *key = &mapping->items[i], *value = &mapping->items[i + 1];
        const struct setting *member = find_member(setting, key->text);
        if (!member)
            return refuse_unknown_key(reader, setting, key);
        if (refuse_repeated_key(reader, mapping, i) < 0)
            return -EINVAL;
        if (value->kind != DOC_NONE &&
            read_under_key(reader, member->key, member, value, storage) < 0)
            return -EINVAL;
    }
    return 0;
}

static int refuse_excess(const struct reader *reader, const struct setting *setting,
                         const struct doc_value *value, size_t count)
{
    if (count > (size_t)setting->max)
        return refuse(reader, value, "there are %zu entries; give at most %" PRId64, count,
                      setting->max);
    return 0;
}

static int make_elements(const struct reader *reader, const struct setting *setting,
                         const struct doc_value *value, struct config_list *list)
{
    size_t count = value->kind == DOC_MAPPING ? value->n_items / 2 : value->n_items;
    if (refuse_excess(reader, setting, value, count) < 0)
        return -EINVAL;
    *list = (struct config_list){ xcalloc(count, setting->item_size), count, .given = true };
    for (size_t i = 0; i < count; i++)
        setting_set_defaults(setting->item, setting_element(setting, list, i));
    return 0;
}

static int read_list(const struct reader *reader, const struct setting *setting,
                     const struct doc_value *value, struct config_list *list)
{
    int result = make_elements(reader, setting, value, list);
    for (size_t i = 0; i < list->count && result == 0; i++)
        result =
            read_value(reader, setting->item, &value->items[i], setting_element(setting, list, i));
    return result;
}

static int read_named(const struct reader *reader, const struct setting *setting,
                      const struct doc_value *mapping, struct config_list *list)
{
    if (make_elements(reader, setting, mapping, list) < 0)
        return -EINVAL;
    for (size_t i = 0; i < list->count; i++) {
        const struct doc_value *key = &mapping->items[2 * i], *value = &mapping->items[2 * i + 1];
        if (setting->check_name(key->text, reader->err) < 0)
            return blame(reader, key);
        if (refuse_repeated_key(reader, mapping, 2 * i) < 0)
            return -EINVAL;
        void *element = setting_element(setting, list, i);
        *element_name(element) = xstrdup(key->text);
        if (read_under_key(reader, key->text, setting->item, value, element) < 0)
            return -EINVAL;
    }
    return 0;
}

static int read_texts(const struct reader *reader, const struct setting *setting,
                      const struct doc_value *value, struct strv *argv)
{
    if (value->kind == DOC_TEXT) {
        strv_add(argv, value->text);
        return 0;
    }
    if (refuse_excess(reader, setting, value, value->n_items) < 0)
        return -EINVAL;
    for (size_t i = 0; i < value->n_items; i++) {
        const struct doc_value *item = &value->items[i];
        if (item->kind != DOC_TEXT)
            return refuse(reader, item,
                          "entry %zu is empty or is not text; remove it, or write text in quotes",
                          i + 1);
        strv_add(argv, item->text);
    }
    return 0;
}

static bool has_shape(const struct doc_value *value, enum shape shape)
{
    if (shape == SHAPE_SCALAR)
        return value->kind == DOC_TEXT;
    if (shape == SHAPE_LIST)
        return value->kind == DOC_LIST;
    if (shape == SHAPE_TEXTS)
        return value->kind == DOC_LIST || value->kind == DOC_TEXT;
    return value->kind == DOC_MAPPING || value->kind == DOC_NONE;
}

static int refuse_shape(const struct reader *reader, const struct setting *setting,
                        const struct doc_value *value)
{
    static const char *const found[] = {
        [DOC_NONE] = "no value",
        [DOC_LIST] = "a list",
        [DOC_MAPPING] = "keys and values",
    };
    AUTO_STRBUF struct strbuf wanted = { 0 };
    if (setting->shape == SHAPE_SCALAR)
        scalar_describe(setting, &wanted);
    else
        strbuf_printf(&wanted, "%s, such as %s",
                      setting->shape == SHAPE_LIST || setting->shape == SHAPE_TEXTS
                          ? "a list"
                          : "`key: value` pairs",
                      setting->example);
    if (setting->lifted)
        strbuf_printf(&wanted, ", or `%s`", setting->lifted);
    if (value->kind == DOC_TEXT)
        return refuse(reader, value, "found '%.60s'; write %s", value->text, wanted.data);
    return refuse(reader, value, "found %s; write %s", found[value->kind], wanted.data);
}

static int read_by_shape(const struct reader *reader, const struct setting *setting,
                         const struct doc_value *value, void *storage)
{
    switch (setting->shape) {
    case SHAPE_MAPPING:
        return read_members(reader, setting, value, storage);
    case SHAPE_LIST:
        return read_list(reader, setting, value, storage);
    case SHAPE_TEXTS:
        return read_texts(reader, setting, value, storage);
    case SHAPE_NAMED:
        return read_named(reader, setting, value, storage);
    case SHAPE_TREE:
        return tree_read(value, reader->path, storage, reader->err);
    case SHAPE_SCALAR:
        break;
    }
    if (scalar_parse(setting, value->text, storage, reader->err) == 0)
        return 0;
    if (setting->lifted)
        return refuse(reader, value, "%s; for no limit, write `%s`", reader->err->text,
                      setting->lifted);
    return blame(reader, value);
}

static int read_value(const struct reader *reader, const struct setting *setting,
                      const struct doc_value *value, void *owner)
{
    char *storage = setting_storage(setting, owner);
    if (setting->lifted && value->kind == DOC_TEXT &&
        strcasecmp(value->text, setting->lifted) == 0) {
        memcpy(storage, &(int64_t){ UNBOUNDED }, sizeof(int64_t));
        return 0;
    }
    if (!has_shape(value, setting->shape))
        return refuse_shape(reader, setting, value);
    if (setting->line_offset)
        memcpy(storage + setting->line_offset, &value->line, sizeof value->line);
    if (read_by_shape(reader, setting, value, storage) < 0)
        return -EINVAL;
    if (setting->check && setting->check(storage, reader->err) < 0)
        return blame(reader, value);
    return 0;
}

int setting_read(const struct setting *root, const struct doc_value *document, const char *path,
                 void *owner, struct error *err)
{
    const struct reader reader = { .root = root, .path = path, .place = "", .err = err };
    return read_value(&reader, root, document, owner);
}
