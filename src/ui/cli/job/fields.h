/* fields.h - the columns that `ls --columns` offers, each made of a full job. */
#pragma once

#include "ui/cli/jobs.h"
#include "ui/term/table.h"

/* Those that were chosen, and the table that they go to. Starts as { 0 }. */
struct fields {
    const struct field **chosen;
    struct column *columns;
    size_t count;
    struct table *table;
};

/* From names joined by commas. */
int fields_choose(const char *list, struct fields *ret, struct error *err);
/* From --columns; none if that is not given. */
int fields_choose_by_args(const struct args *args, struct fields *ret, struct error *err);
void fields_free(struct fields *fields);

/* Its context is a struct fields. */
job_fn fields_add_row;

void fields_list_names(struct strv *out);
