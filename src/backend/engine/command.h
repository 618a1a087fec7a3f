/* command.h - running an engine's command, with a time limit. */
#pragma once

#include "base/json/json.h"

struct session;

/* Starts as { 0 }. */
struct response {
    enum { ANSWERED, SILENT, MISSING } kind; /* it exited; was stopped, or died; could not be run */
    int status;
    struct strbuf output, errors;
    char trouble[400]; /* the message for a failure */
};

#define AUTO_RESPONSE AUTO(response_release)

/* Runs the command, found by the session's PATH. Returns whether it exited with 0. `input` may be
 * NULL. */
bool command_run(const struct session *session, const struct strv *argv, const struct strbuf *input,
                 struct response *ret);
/* The same, for words that end with NULL. */
bool command_ask(const struct session *session, const char *const *words, struct response *ret);
/* Appends the path of what would be run. */
int command_locate(const struct session *session, const char *program, json_t *out,
                   struct error *err);
/* Whether its stderr holds any of these, up to a NULL. */
bool response_says(const struct response *response, const char *const *phrases);
/* Parses the output from the first line that starts a JSON value, past any banner. */
json_t *response_json(const struct response *response);
void response_release(struct response *response);

#define WORDS_OF(...) ((const char *const[]){ __VA_ARGS__, NULL })
