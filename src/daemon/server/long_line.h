/* long_line.h - parses one long request in a thread, since megabytes of JSON would hold up the
 * loop. */
#pragma once

#include "base/os/lines.h"

struct event_base;
struct long_line;

/* Called in the loop. Takes `value`, which is as lines_next() gave it. */
typedef void long_line_fn(void *context, json_t *value);

/* Returns NULL unless the next line is long and whole, and a thread has taken it. Then nobody may
 * touch `lines` until `done` is called or the result is freed. */
struct long_line *long_line_parse(struct event_base *loop, struct lines *lines, long_line_fn *done,
                                  void *context);
/* Waits for the thread, if need be. Takes NULL. */
void long_line_free(struct long_line *line);
