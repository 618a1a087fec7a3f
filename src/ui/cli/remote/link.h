/* link.h - what the two ends of -H say to each other, over ssh's stdin and stdout.
 *
 * ssh alone would put arguments through a login shell, and either mix stdout with stderr or pass on
 * no Ctrl-C. So the far end greets, the near end sends one request, and all else goes in frames:
 * a kind, four bytes of length, and the data. Both ends only ever write what poll() allows. */
#pragma once

#include <poll.h>

#include "base/json/json.h"
#include "base/text/units.h"

/* The far end's only argument. */
#define LINK_ARGUMENT "--far-end"

/* A line of its own, after whatever a login prints. LINK_VERSION, a space and the release follow.
 */
#define LINK_GREETING "tessel-far-end "
enum { LINK_VERSION = 1 };

enum frame_kind {
    FRAME_REQUEST,  /* JSON; see request.h */
    FRAME_STDOUT,   /* these three are from the far end */
    FRAME_STDERR,   /* (and the first two have their descriptors' numbers) */
    FRAME_TERMINAL, /* what the command wrote to its terminal */
    FRAME_STDIN,    /* empty at its end */
    /* JSON. To the far end: {"signal", "typed"}, {"size"} or {"closed"}. From it: {"taken"}, which
     * answers each frame; {"status", "unread"} when the command stops or ends; and {"errno"} if it
     * cannot start. */
    FRAME_CONTROL,
};

enum {
    LINK_CHUNK_BYTES = 64 * KIB,
    LINK_WINDOW_BYTES = 2 * MIB, /* of stdin under way, so that a signal never waits behind it */
    LINK_FRAME_MAX_BYTES = 128 * MIB,
};

struct link {
    int in, out; /* which do not block */
    struct strbuf received, unsent;
    size_t taken; /* of `received` */
    bool ended;   /* nothing more will come */
};

struct frame {
    enum frame_kind kind;
    const char *data; /* until the next link_move() */
    size_t size;
};

/* Takes the descriptors. */
struct link link_over(int in, int out);
void link_free(struct link *link);

void link_send(struct link *link, enum frame_kind kind, const void *data, size_t size);
/* Consumes `value`. */
void link_send_json(struct link *link, enum frame_kind kind, json_t *value);

/* What to wait for, and then the reading and writing. SIGPIPE must be blocked. */
void link_watch(const struct link *link, struct pollfd fds[2]);
void link_move(struct link *link, const struct pollfd fds[2]);

/* False if no whole frame has come. */
bool link_next(struct link *link, struct frame *ret);
