/* tail.h - the end of a job's log, as `tessel logs -f` gives it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text/strbuf.h"
#include "base/text/strv.h"

struct tail {
    pid_t reader; /* 0 once the log has ended */
    int fd;       /* for poll(); then -1 */
    struct strv lines;
    struct strbuf unfinished;
    bool returned; /* a carriage return came last, so more text replaces `unfinished` */
};

#define TAIL_CLOSED ((struct tail){ .fd = -1 })

int tail_open(struct tail *tail, int64_t id, struct error *err);
/* Never waits. */
void tail_read(struct tail *tail);
/* Appends its lines, which are not escaped. */
void tail_lines(const struct tail *tail, struct strv *out);
void tail_close(struct tail *tail);
