#include "ui/cli/remote/gather.h"

#include <inttypes.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/clock.h"
#include "ui/cli/parent.h"
#include "ui/term/term.h"

enum { PATIENCE_MS = 5000 };
#define ANSWER_MAX_BYTES ((size_t)(256 * MIB))

void answers_add(struct answers *answers, const char *host, json_t *request)
{
    APPEND(answers->items, answers->count) =
        (struct answer){ .session = { host, request, .unattended = true }, .exit_status = -1 };
}

void answers_free(struct answers *answers)
{
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++) {
        json_decref(it->session.request);
        strbuf_free(&it->output);
        strbuf_free(&it->errors);
    }
    free(answers->items);
}

/* Returns whether it has made progress. */
static bool attend(struct answer *answer, const struct pollfd *fds)
{
    struct session *session = &answer->session;
    bool was_greeted = session->greeted;
    session_move(session, fds);
    bool progress = session->greeted && !was_greeted;
    if (progress)
        link_send(&session->link, FRAME_STDIN, "", 0);
    for (struct frame frame;;) {
        AUTO_JSON json_t *control = NULL;
        if (!session_next(session, &frame, &control))
            break;
        progress |= frame.kind == FRAME_STDOUT;
        if (!control)
            strbuf_add(frame.kind == FRAME_STDOUT ? &answer->output : &answer->errors, frame.data,
                       frame.size);
    }
    int status = session->status;
    if (status >= 0)
        answer->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    else if (session->link.ended)
        session_explain(session, &answer->failure);
    else if (answer->output.length + answer->errors.length > ANSWER_MAX_BYTES)
        error_format(&answer->failure, EUNREACHED, "%s has printed over %s; ask it alone, with -H",
                     session->host, format_size(ANSWER_MAX_BYTES).text);
    answer->is_over = status >= 0 || answer->failure.code;
    return progress;
}

/* Returns one that should end this process, or 0. */
static int read_signal(int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) < 0 || info.ssi_signo == SIGWINCH)
        return 0;
    return info.ssi_signo == SIGTSTP ? raise(SIGSTOP) : (int)info.ssi_signo;
}

static bool is_timed(const struct answer *answer, enum gather_mode mode)
{
    return !answer->is_over && (mode == GATHER_PROMPT || !answer->session.greeted);
}

/* Time counts from the last progress of any host, since many handshakes at once are slow together.
 * Returns a signal, or 0. */
static int await_answers(struct answers *answers, enum gather_mode mode, int signals,
                         int64_t patience)
{
    size_t n_fds = answers->count * SESSION_FDS + 1;
    AUTO_FREE struct pollfd *fds = xcalloc(n_fds, sizeof *fds);
    for (int64_t deadline = clock_steady_ms() + patience;;) {
        size_t left = 0, timed = 0;
        for (size_t i = 0; i < answers->count; i++) {
            const struct answer *it = &answers->items[i];
            session_watch(&it->session, fds + i * SESSION_FDS);
            for (size_t fd = 0; it->is_over && fd < SESSION_FDS; fd++)
                fds[i * SESSION_FDS + fd].fd = -1;
            left += !it->is_over;
            timed += is_timed(it, mode);
        }
        if (!left || (mode == GATHER_FIRST && left < answers->count))
            return 0;
        fds[n_fds - 1] = (struct pollfd){ signals, POLLIN, 0 };
        poll(fds, n_fds, timed ? clock_timeout_until(deadline) : -1);
        int signal = read_signal(signals);
        if (signal)
            return signal;
        for (size_t i = 0; i < answers->count; i++)
            if (!answers->items[i].is_over && attend(&answers->items[i], fds + i * SESSION_FDS))
                deadline = clock_steady_ms() + patience;
        for (struct answer *it = answers->items; it != answers->items + answers->count; it++) {
            if (!is_timed(it, mode) || clock_steady_ms() < deadline)
                continue;
            it->is_over = true;
            error_format(&it->failure, EUNREACHED,
                         "%s has not answered for %s; if it is only slow, raise "
                         "TESSEL_HOST_TIMEOUT",
                         it->session.host, format_span(patience).text);
        }
    }
}

int gather(struct answers *answers, enum gather_mode mode, struct error *err)
{
    int64_t patience;
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    AUTO_CLOSE int signals = session_take_signals(err);
    if (signals < 0 || host_patience(PATIENCE_MS, &patience, err) < 0)
        return error_result(err);
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++)
        it->is_over = session_start(&it->session, &it->failure) < 0;
    int signal = await_answers(answers, mode, signals, patience);
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++)
        session_end(&it->session);
    if (signal)
        _exit(parent_mirror(signal));
    session_return_signals(&mask);
    return 0;
}

json_t *answer_json(struct answer *answer)
{
    if (answer->exit_status < 0)
        return NULL;
    json_t *printed = json_parse(strbuf_text(&answer->output), answer->output.length);
    if (printed)
        return printed;
    struct error *failure = &answer->failure;
    char *line = answer->errors.data ? strstr(answer->errors.data, "{\"error\"") : NULL;
    AUTO_JSON json_t *said = line ? json_parse(line, strlen(line)) : NULL;
    if (said) {
        wire_error_from_json(json_object_get(said, "error"), failure);
        *line = '\0';
    } else {
        error_format(failure, EIO, "it ended with status %d and no answer", answer->exit_status);
    }
    error_format(failure, failure->code, "%s: %s", answer->session.host, failure->text);
    return NULL;
}

void answer_tell(const struct answer *answer)
{
    static const char name[] = "tessel: ";
    AUTO_FREE char *errors = xstrdup(strbuf_text(&answer->errors));
    for (char *rest = errors, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            term_say("%s: %s", answer->session.host,
                     strstr(line, name) == line ? line + strlen(name) : line);
    if (answer->failure.code)
        term_say("%s", answer->failure.text);
}

void answers_tell(const struct answers *answers)
{
    for (size_t i = 0; i < answers->count; i++)
        answer_tell(&answers->items[i]);
}

json_t *answers_missing(const struct answers *answers)
{
    json_t *missing = json_array();
    for (const struct answer *it = answers->items; it != answers->items + answers->count; it++)
        if (it->failure.code)
            json_array_append_new(missing, json_pack("{ss so}", "host", it->session.host, "text",
                                                     json_from_text(it->failure.text)));
    return missing;
}

void answer_label(const struct answer *answer, json_t *object, const char *key)
{
    const char *host = answer->session.host;
    json_object_set_new(object, "host", json_string(host));
    if (json_is_integer(json_object_get(object, key)))
        json_object_set_new(object, "ref",
                            json_sprintf("%s:%" PRId64, host, json_get_int(object, key)));
}
