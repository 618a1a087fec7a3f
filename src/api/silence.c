#include "api/silence.h"

#include <poll.h>
#include <stdio.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/os/process.h"
#include "base/text/escape.h"

enum { LOOK_EVERY_MS = 1000, PATIENCE_MS = 5000, LOOKS_ON_DISK = PATIENCE_MS / LOOK_EVERY_MS };

static void look(struct silence *silence, int socket, bool asked)
{
    struct ucred peer = { 0 };
    struct process daemon = { 0 };
    if (wire_peer(socket, &peer) == 0)
        process_read(peer.pid, &daemon);
    silence->looks_on_disk = daemon.state == 'D' ? silence->looks_on_disk + 1 : 0;
    silence->said = true;
    if (daemon.state == 'T' || daemon.state == 't')
        fprintf(stderr, "tessel: the daemon is suspended; waiting for `kill -CONT %d`\n", peer.pid);
    else if (silence->looks_on_disk >= LOOKS_ON_DISK)
        fprintf(stderr,
                "tessel: the daemon (pid %d) is stuck on storage, as on a file server that hangs; "
                "still waiting\n",
                peer.pid);
    else if (asked && silence->looked_at - silence->since >= PATIENCE_MS + LOOK_EVERY_MS / 2)
        fprintf(stderr, "tessel: the daemon (pid %d) has not answered for %s; still waiting\n",
                peer.pid, format_span(PATIENCE_MS).text);
    else
        silence->said = false;
}

bool silence_await(struct silence *silence, int socket, short events, int64_t deadline, bool asked)
{
    if (!silence->since)
        silence->since = silence->looked_at = clock_steady_ms();
    for (;;) {
        int64_t look_at = silence->said ? NEVER : silence->looked_at + LOOK_EVERY_MS;
        int ready = poll(&(struct pollfd){ .fd = socket, .events = events }, 1,
                         clock_timeout_until(MIN(deadline, look_at)));
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return true;
        int64_t now = clock_steady_ms();
        if (now >= look_at) {
            silence->looked_at = now;
            look(silence, socket, asked);
        }
        if (now >= deadline || (ready < 0 && deadline != NEVER))
            return false;
    }
}

void silence_note_start(struct silence *silence, const char *state_dir)
{
    silence->since = silence->since ?: clock_steady_ms();
    if (silence->said || clock_steady_ms() - silence->since < PATIENCE_MS)
        return;
    AUTO_FREE char *folder = escape_text(state_dir);
    fprintf(stderr,
            "tessel: the daemon is slow to start, as with a GPU driver that wakes or storage that "
            "hangs; see %s/" DAEMON_LOG_FILE "; still waiting\n",
            folder);
    silence->said = true;
}
