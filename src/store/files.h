/* files.h - SQLite's usual file layer, with three changes; private to this folder.
 *
 * - A relative path stays so. SQLite refuses paths over 512 bytes, counted after it has made them
 *   absolute and resolved their links.
 * - A commit's many small writes to the log go out as one.
 * - A sync of the log is owed, so that jobs can be readied meanwhile. It is paid by
 *   files_pay_sync(), or before the next write to any file, so the disk sees all in the order
 *   that SQLite meant. */
#pragma once

/* Its name, for sqlite3_open_v2(). */
const char *files_layer(void);

/* Returns an SQLite result code. A failure stands until the log is closed. */
int files_pay_sync(void);
