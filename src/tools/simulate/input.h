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
