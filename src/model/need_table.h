/* need_table.h - one row for each field of struct needs.
 *
 * A row gives the need its option, with help and completion, its member in JSON, and its part in
 * copying, editing and comparing needs. What a row leaves out has the safe meaning: jobs that
 * differ in the need are not alike, and other engines refuse it. */
#pragma once

#include "model/needs.h"

enum { NEEDS_MAX = 48 };

/* An option as people type it and read of it. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): rows read best in this order. */
struct option {
    const char *name;
    char letter;
    const char *value; /* what to call it in help; NULL for a flag */
    const char *help;
    bool repeats;          /* each value adds to the earlier ones */
    const char *choices;   /* values for a shell to offer, between spaces */
    const char *completes; /* the kind of value to offer, where `value` is too vague: PROJECT */
};

enum need_type {
    /* Stored as int64_t. */
    NEED_COUNT,
    NEED_MILLICORES,
    NEED_BYTES,
    NEED_MILLISECONDS,
    NEED_CARD_FRACTION,

    NEED_FLAG,       /* bool */
    NEED_TEXT,       /* an owned char * */
    NEED_PREEMPTION, /* enum preemption */
    NEED_USES,       /* `uses` and `n_uses` together */
};

struct need {
    const char *key; /* in JSON */
    size_t offset, size;
    enum need_type type;
    bool shown_if_zero;
    bool derived;       /* tessel sets it; users neither ask for it nor edit it */
    bool books_nothing; /* jobs that differ only in it fit in the same places */
    bool engines_know;  /* every driver passes it on, refuses it itself, or can do without it */
    int64_t min, max;   /* of a number, in place of its type's; or the most bytes of a text */

    struct option option; /* without help, it only names the other row's option that sets this */
    /* Reads the option's value, in place of the type's own way. */
    int (*parse)(const char *text, struct needs *needs, struct error *err);

    /* Stored needs are compared as text, so released members keep their order in JSON. A new row
     * gives no place, and follows them. */
    size_t place;
};

/* In the order of the options in help. Ends with a row that has no key. */
extern const struct need need_table[];

/* Like strchr(), it serves both readers and writers. */
static inline void *need_field(const struct need *need, const struct needs *needs)
{
    return (char *)needs + need->offset;
}

bool need_is_given(const struct need *need, const struct needs *needs);

/* Reads the value of the need's option; `text` is NULL for a flag. */
int need_parse(const struct need *need, const char *text, struct needs *needs, struct error *err);

/* For the values of other options too. The first refuses 0, and the second an empty text. */
typedef int amount_parser(const char *text, int64_t *ret, struct error *err);
int option_read_positive(amount_parser *parse, const char *text, int64_t *ret, struct error *err);
int option_read_text(const char *text, size_t max_bytes, char **ret, struct error *err);
