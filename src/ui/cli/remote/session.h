/* session.h - one request to one host: an ssh, and the far end that it starts. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "api/failure.h"
#include "ui/cli/remote/link.h"

enum { SESSION_FDS = 3, HOST_MAX_BYTES = 255 };

/* The caller fills in what comes before `link`. */
struct session {
    const char *host;
    json_t *request;     /* sent once the far end has greeted; the session frees it */
    bool unattended;     /* ssh may ask nothing, and what it says is only kept for errors */
    bool rides_outages;  /* since the end of the connection would end a job */
    const char *forward; /* for ssh -L; may be NULL */

    struct link link;
    pid_t pid;
    int remarks_fd;
    struct strbuf remarks;  /* ssh's stderr, and the login's */
    bool greeted;           /* until then, nothing has been done there */
    char other_release[40]; /* of a tessel there that this one cannot use */
    int status;             /* the command's, as from wait(); -1 until it ends */
    int start_errno;
};

/* Whether it is this machine's own name, which needs no ssh. */
bool host_is_here(const char *host);
/* Refuses what ssh, or a ProxyCommand's shell, could take for anything but a name. */
int host_check(const char *host, struct error *err);

/* How long a host may be silent where nobody can be asked to wait: TESSEL_HOST_TIMEOUT. */
int host_patience(int64_t usual_ms, int64_t *ret_ms, struct error *err);

/* Blocks SIGPIPE and the signals that a user may send, unless those are ignored, and returns a
 * descriptor for them. Sessions need that. */
int session_take_signals(struct error *err);
/* Goes back to that mask, without the SIGPIPE that an ssh may have caused by ending. */
void session_return_signals(const sigset_t *mask);

/* The caller must session_end() it, even on failure. */
int session_start(struct session *session, struct error *err);

void session_watch(const struct session *session, struct pollfd fds[SESSION_FDS]);
void session_move(struct session *session, const struct pollfd fds[SESSION_FDS]);

/* As link_next(). For a control frame, *ret_control is the caller's to free. */
bool session_next(struct session *session, struct frame *ret, json_t **ret_control);

/* Once the link has ended before the command: fails with why. */
int session_explain(struct session *session, struct error *err);

/* Ends ssh, if need be by force. */
void session_end(struct session *session);
