/* table.h - aligned columns on stdout, cut to the terminal's width. Every cell is escaped. */
#pragma once

#include "ui/term/term.h"

enum {
    COLUMN_RIGHT = 1,
    COLUMN_SHRINKS = 2,
    COLUMN_OPTIONAL = 4 /* left out if it is all empty */
};

struct column {
    const char *heading; /* NULL in the first column: the table has no headings */
    int flags;
};

struct table;

/* `columns` must outlive the table. */
struct table *table_new(const struct column *columns, size_t count);

/* Fills the next cell, row after row. */
PRINTF_LIKE(3, 4) void table_cell(struct table *table, enum colour colour, const char *fmt, ...);

/* Prints the rows, if there are any, and frees the table. */
void table_finish(struct table *table);
