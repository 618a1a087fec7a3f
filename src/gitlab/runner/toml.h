/* toml.h - a TOML file as JSON, by Python's tomllib. */
#pragma once

#include "base/json.h"

/* Dates become text. No message quotes a value, which may be a token. */
int toml_read(const char *path, json_t **ret, struct error *err);
