/* scalar.h - the types of single values: how each is read, stored and shown. */
#pragma once

#include "config/setting.h"

struct scalar_type {
    const char *description; /* "a size, such as 8G"; NULL where the row's words say it */
    int (*parse)(const struct setting *setting, const char *text, void *storage, struct error *err);
    bool (*is_set)(const void *storage);
    /* Text that parses back to the same; the caller frees it. */
    char *(*to_text)(const struct setting *setting, const void *storage);
    json_t *(*to_json)(const struct setting *setting, const void *storage);
    void (*release)(void *storage); /* may be NULL */
    const struct number_unit *unit; /* of numbers */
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

/* Appends what the row takes, as in "auto or advisory". */
void scalar_describe(const struct setting *setting, struct strbuf *out);
