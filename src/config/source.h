/* source.h - the text of the configuration file, fit to hand to libyaml's parser. */
#pragma once

#include "base/error.h"
#include "base/strbuf.h"

/* -ENOENT, with `err` untouched, if there is no such file. Never waits for a pipe or a device. */
int source_read(const char *path, struct strbuf *out, struct error *err);
