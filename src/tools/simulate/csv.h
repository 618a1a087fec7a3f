/* csv.h - rows of a CSV file, by the names of their columns.
 *
 * Quoting is that of RFC 4180. The header shows whether commas, semicolons or tabs separate; its
 * names match in any order and letter case, with or without their underscores. Columns that were
 * not asked for, empty rows and blanks around a field are ignored. */
#pragma once

#include "tools/simulate/input.h"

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
