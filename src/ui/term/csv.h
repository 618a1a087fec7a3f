/* csv.h - text in CSV, for spreadsheets and programs alike. */
#pragma once

#include "base/text/strbuf.h"

/* Appends one field. Text that a spreadsheet could take for a number, a date, a truth or a
 * formula is written as ="007", since quotes alone do not prevent that. */
void csv_write_text(struct strbuf *out, const char *text);
