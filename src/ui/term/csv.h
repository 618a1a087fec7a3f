/* csv.h - text in CSV, for spreadsheets and programs alike. */
#pragma once

/* Prints one field on stdout. Text that a spreadsheet could take for a number, a date, a truth or a
 * formula is written as ="007", since quotes alone do not prevent that. */
void csv_print_text(const char *text);
