/* setting.h - what a row of the schema says, and the walks that the rows drive.
 *
 * A row describes one value and where it is stored: `offset` bytes into its owner. The owner of a
 * mapping's members is the mapping's own storage, so a section with offset 0 may spread its members
 * over its owner's struct. The owner of an item is its element of the config_list. */
#pragma once

#include "config/config.h"
#include "config/document.h"

enum shape {
    SHAPE_SCALAR,
    SHAPE_MAPPING, /* fixed keys */
    SHAPE_LIST,    /* stored as a config_list */
    SHAPE_TEXTS,   /* a list of texts, or one text alone; stored as a strv */
    SHAPE_NAMED, /* the user's own names as keys; a config_list whose elements start with a name */
    SHAPE_TREE,  /* any mapping, for another program to read; stored as a json_t * */
};

struct setting {
    const char *key; /* NULL for an item, and to end a mapping's members */
    size_t offset;
    enum shape shape;
    bool positive; /* a number that may not be 0 */
    bool one_line; /* a collection that is written in braces or brackets */
    bool optional; /* a mapping that has no value unless its first member has */
    /* A word that may stand for the whole value, such as "unlimited". It is stored as UNBOUNDED in
     * the int64_t with which the storage begins. */
    const char *lifted;
    /* The most that a count may be, the most bytes of a text, or the most items. */
    int64_t max;
    /* Runs on the value's storage once it has been read. The reader adds the line and the key. */
    int (*check)(const void *storage, struct error *err);

    const struct scalar_type *type;
    const char *fallback; /* the default, as it would be written; with none, 0 is "not given" */
    /* In place of that, the default of a number that another module defines; or NOT_GIVEN, where 0
     * is a value like any other. */
    int64_t preset;
    const char *const *words; /* in the order of their enum, then NULL */

    const struct setting *members;
    size_t line_offset; /* of an int in the storage that gets the value's line; 0 for none */

    const struct setting *item;
    size_t item_size;
    int (*check_name)(const char *name, struct error *err);

    const char *example; /* of a mapping, list or map of names, for messages */
};

/* The storage of a value. Like strchr(), these serve both readers and writers. */
static inline void *setting_storage(const struct setting *setting, const void *owner)
{
    return (char *)owner + setting->offset;
}

static inline void *setting_element(const struct setting *setting, const struct config_list *list,
                                    size_t position)
{
    return (char *)list->items + position * setting->item_size;
}

static inline char **element_name(const void *element)
{
    return (char **)element;
}

/* Starts from zeroed storage. */
void setting_set_defaults(const struct setting *setting, void *owner);
void setting_free(const struct setting *setting, void *owner);

/* After a failure, what was read so far is still for setting_free() to release. */
int setting_read(const struct setting *root, const struct doc_value *document, const char *path,
                 void *owner, struct error *err);

/* Whether the value was given or has a default. */
bool setting_has_value(const struct setting *setting, const void *owner);

static inline bool setting_is_lifted(const struct setting *setting, const void *storage)
{
    return setting->lifted && *(const int64_t *)storage == UNBOUNDED;
}

/* A value that is not given is null in JSON, and left out of YAML. */
json_t *setting_to_json(const struct setting *setting, const void *owner);
void setting_write_yaml(const struct setting *root, const void *owner, FILE *out);

/* The types of single values: how each is read, stored and shown. */

struct scalar_type {
    enum { SCALAR_NUMBER, SCALAR_WORD, SCALAR_TRUTH, SCALAR_MAYBE, SCALAR_TEXT } kind;
    const char *description; /* "a size, such as 8G"; NULL where the row's words say it */
    /* Of a number. A count has no `parse`, since its row gives its range. */
    int (*parse)(const char *text, int64_t *ret, struct error *err);
    struct short_text (*format)(int64_t value);
    int64_t json_scale;
};

/* Stored as int64_t: millicores, bytes, milliseconds, a count, and tenths. */
extern const struct scalar_type scalar_cpus, scalar_size, scalar_span, scalar_count,
    scalar_capability;

/* Likewise: fractions of WHOLE_CARD, and thousandths. */
extern const struct scalar_type scalar_cards, scalar_weight;

/* Stored as an enum. */
extern const struct scalar_type scalar_word, scalar_truth, scalar_maybe;

/* Stored as an owned char *. Only scalar_text may hold tabs and line breaks. */
extern const struct scalar_type scalar_line, scalar_text;

int scalar_parse(const struct setting *setting, const char *text, void *storage, struct error *err);
bool scalar_is_set(const struct setting *setting, const void *storage);
/* Text that parses back to the same; the caller frees it. */
char *scalar_to_text(const struct setting *setting, const void *storage);
json_t *scalar_to_json(const struct setting *setting, const void *storage);
/* Appends what the row takes, as in "auto or advisory". */
void scalar_describe(const struct setting *setting, struct strbuf *out);
