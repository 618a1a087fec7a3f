/* value.h - the values of expressions, and slices of their text.
 *
 * A value owns nothing: its text points into the expression or the card, and a list is the node
 * that spells it, whose items are evaluated when they are asked for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ast_node;

/* Bytes that need not end in a NUL. */
struct slice {
    const char *data;
    size_t length;
};

enum value_type {
    VALUE_UNDEFINED,
    VALUE_ERROR,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_STRING,
    VALUE_LIST,
};

/* An error carries its cause along, so that a hint can name the one that reached the top. */
struct fault {
    const char *cause;   /* static; continues a sentence whose subject is `source` */
    struct slice source; /* empty until the evaluator fills it in */
    int pattern_code;    /* for pattern_explain(), or 0 */
};

struct value {
    enum value_type type;
    union {
        struct fault fault;
        int64_t integer; /* also a boolean, as 0 or 1 */
        double real;     /* always finite */
        struct slice string;
        const struct ast_node *list;
    };
};

struct slice slice_of(const char *text);
bool slice_equal(struct slice a, struct slice b);
/* Orders like strcasecmp(). */
int slice_compare_folded(struct slice a, struct slice b);
/* Whether it spells `word`, in any case. */
bool slice_is(struct slice slice, const char *word);
/* From the start of `first` to the end of `last`, which lie in one text. */
struct slice slice_span(struct slice first, struct slice last);

struct value value_undefined(void);
struct value value_error(const char *cause);
struct value value_boolean(bool truth);
struct value value_integer(int64_t integer);
/* An error unless `real` is finite. */
struct value value_real(double real);
struct value value_string(struct slice string);

/* Booleans count as numbers. */
bool value_is_number(struct value value);
bool value_is_true(struct value value);
bool value_is_false(struct value value);

/* The value as a condition: a boolean, undefined or an error. */
struct value value_truth(struct value value);

/* "a number", "text". */
const char *value_type_name(enum value_type type);

/* The length of the unsigned decimal number that `text` starts with; 0 if there is none. */
size_t number_length(const char *text);

/* Reads a number of that form, signed or not, in any locale. An error if it is out of range. */
struct value number_read(struct slice number);
