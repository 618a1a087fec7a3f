/* pages.h - screens of plain text: help, and all about one job. */
#pragma once

#include "base/json/json.h"

/* Each appends lines that are not escaped. */
void page_of_help(struct strv *out);
void page_of_job(const json_t *scene, int64_t id, struct strv *out);

/* Draws the lines wrapped, from wrapped line `*first` on, which it brings within bounds. Returns
 * whether the last one shows. */
bool page_draw(const struct strv *lines, int *first, int row, int rows);
