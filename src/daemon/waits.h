/* waits.h - `tessel wait` inside jobs, and telling one that it would never end. */
#pragma once

struct connection;
struct daemon;
struct waits;

struct waits *waits_new(struct daemon *daemon);
/* Takes NULL. */
void waits_free(struct waits *waits);
void waits_drop(struct waits *waits, const struct connection *connection);
