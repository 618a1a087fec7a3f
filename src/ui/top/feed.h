/* feed.h - keeps fetching the daemon's scene. It never waits for an answer, so keys work while the
 * daemon hangs, and it starts a daemon only when opened. */
#pragma once

#include "api/client.h"

struct feed {
    struct client *client; /* NULL while there is no daemon */
    json_t *scene;         /* NULL before the first */
    int64_t asked_at;      /* steady clock; 0 unless a scene is on its way */
    int64_t due_at, took_ms;
    char *refusal; /* why there is no newer scene */
    char *message; /* a message for the footer, such as the result of a cancel */
};

int feed_open(struct feed *feed, struct error *err);
void feed_close(struct feed *feed);

/* For poll(): what to wait for, which may be -1, and for how long. */
int feed_socket(const struct feed *feed);
int feed_timeout_ms(const struct feed *feed);
/* Takes in what has arrived, and asks for what is due. */
void feed_advance(struct feed *feed, int queue_length);
void feed_refresh(struct feed *feed);

/* Why the scene may be out of date, or NULL. */
const char *feed_error(const struct feed *feed);
/* Takes `message`, which may be NULL. */
void feed_set_message(struct feed *feed, char *message);

/* Needs a daemon. */
void feed_cancel(struct feed *feed, int64_t id);
