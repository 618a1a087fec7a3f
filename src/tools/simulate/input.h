/* input.h - a trace file as text in memory, and errors that name a place in it. */
#pragma once

#include <stdbool.h>

#include "base/text/text.h"
#include "base/text/units.h"

struct input {
    const char *path;
    char *text;  /* as text_read() gives it */
    char *next;  /* what is still to be read */
    size_t line; /* of what was read last */
};

/* Keeps `path`. *ret is set only on success. */
int input_open(const char *path, struct input *ret, struct error *err);
void input_close(struct input *input);

/* The next line without its end, for the caller to cut up; NULL after the last. */
char *input_line(struct input *input);

/* Like error_set(), for a fault in the line that was read last. */
#define input_error(input, err, fmt, ...)                                                          \
    error_set((err), EBADMSG, "%s:%zu: " fmt, (input)->path, (input)->line, ##__VA_ARGS__)

/* Reads the field that messages call `name` as a whole number. */
int input_integer(const struct input *input, const char *name, const char *text, int64_t min,
                  int64_t max, int64_t *ret, struct error *err);

/* Rows of a CSV file, by the names of their columns.
 *
 * Quoting is that of RFC 4180. The header shows whether commas, semicolons or tabs separate; its
 * names match in any order and letter case, with or without their underscores. Columns that were
 * not asked for, empty rows and blanks around a field are ignored. */

enum { CSV_COLUMNS_MAX = 256 };

struct csv_column {
    const char *name;
    int64_t max; /* for csv_integer() */
    bool optional;
};

struct csv {
    struct input input; /* its line is that on which the row starts */
    size_t lines_read;
    char separator;
    const struct csv_column *columns;
    ssize_t positions[CSV_COLUMNS_MAX]; /* of each of `columns` among the fields, or -1 */
    size_t width;                       /* of the header */
    char *fields[CSV_COLUMNS_MAX];
    size_t n_fields;
};

/* Reads the header. Keeps `path` and `columns`, which ends with an entry that has no name. *csv
 * starts as { 0 }, and is the caller's to close even on failure. */
int csv_open(struct csv *csv, const char *path, const struct csv_column *columns,
             struct error *err);
void csv_close(struct csv *csv);

/* Moves to the next row and returns 1, or 0 if there is none. */
int csv_next(struct csv *csv, struct error *err);

/* `column` is a position in `columns`. The text is the caller's to cut up, and is empty for an
 * optional column that the file lacks. */
char *csv_text(const struct csv *csv, size_t column);
int csv_integer(const struct csv *csv, size_t column, int64_t *ret, struct error *err);
