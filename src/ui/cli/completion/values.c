#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "api/client.h"
#include "api/wire.h"
#include "base/text/escape.h"
#include "base/text/signame.h"
#include "model/job.h"
#include "ui/cli/completion/values.h"

enum { JOBS_OFFERED = 100, TIMEOUT_SECONDS = 2 };

void split_words(const char *text, const char *separators, struct strv *out)
{
    for (size_t length; *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        strv_add_owned(out, xstrndup(text, length));
    }
}

void offer(struct unfinished_word word, const char *value, const char *description)
{
    const char *typed = word.text + word.kept;
    if (strncmp(value, typed, strlen(typed)) != 0)
        return;
    AUTO_FREE char *safe = escape_text(description ?: "");
    printf("%.*s%s%s%s\n", (int)word.kept, word.text, value, *safe ? "\t" : "", safe);
}

static void give_up(int signal)
{
    (void)signal;
    _exit(EXIT_FAILURE);
}

/* NULL if there is no daemon. One that hangs must not hang the shell. */
static json_t *ask_daemon(const char *op, json_t *params)
{
    AUTO_JSON json_t *kept = params;
    AUTO_CLIENT struct client *client = NULL;
    json_t *result = NULL;
    struct error ignored;
    signal(SIGALRM, give_up);
    alarm(TIMEOUT_SECONDS);
    if (client_open(CLIENT_EXISTING_DAEMON, &client, &ignored) == 0)
        client_call(client, op, TAKE(kept), &result, &ignored);
    alarm(0);
    return result;
}

static void offer_jobs(struct unfinished_word word, const char *suits)
{
    AUTO_JSON json_t *overview =
        ask_daemon("overview", json_pack("{sb si}", "rows", true, "limit", JOBS_OFFERED));
    size_t i;
    const json_t *row;
    json_array_foreach(json_object_get(overview, "jobs"), i, row) {
        const char *state = json_string_value(json_array_get(row, ROW_STATE)) ?: "";
        AUTO_FREE char *name = json_to_text(json_array_get(row, ROW_NAME));
        AUTO_FREE char *description = xasprintf("%s, %s", name ?: "", state);
        AUTO_FREE char *id =
            xasprintf("%" PRId64, (int64_t)json_integer_value(json_array_get(row, ROW_ID)));
        if (!suits || strstr(suits, state))
            offer(word, id, description);
    }
    offer(word, "last", "your latest job");
}

/* Of the projects or partitions that the daemon lists. */
static void offer_names(struct unfinished_word word, const char *op, const char *list)
{
    AUTO_JSON json_t *result = ask_daemon(op, NULL);
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(result, list), i, item)
        if (!json_member_is(item, "kind", "department"))
            offer(word, json_get_string(item, "name") ?: "", NULL);
}

static void offer_signals(struct unfinished_word word)
{
    for (int number = 1; number < SIGRTMIN; number++) {
        struct short_text name = format_signal(number);
        if (strncmp(name.text, "SIG", 3) == 0)
            offer(word, name.text + 3, NULL);
    }
}

static struct unfinished_word after_last_comma(struct unfinished_word word)
{
    const char *comma = strrchr(word.text + word.kept, ',');
    return (struct unfinished_word){ word.text,
                                     comma ? (size_t)(comma + 1 - word.text) : word.kept };
}

void offer_values(struct unfinished_word word, const char *kind, const char *suits)
{
    if (strcmp(kind, "ID") == 0)
        offer_jobs(after_last_comma(word), suits);
    else if (strcmp(kind, "SIGNAL") == 0)
        offer_signals(word);
    else if (strcmp(kind, "PARTITION") == 0)
        offer_names(word, "status", "partitions");
    else if (strcmp(kind, "PROJECT") == 0)
        offer_names(word, "quota", "tree");
    else if (strcmp(kind, "STATE") == 0)
        for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
            offer(after_last_comma(word), job_state_name(state), NULL);
}

void offer_option_values(struct unfinished_word word, const struct option *option)
{
    AUTO_STRV struct strv choices = { 0 };
    split_words(option->choices ?: "", " ", &choices);
    for (size_t i = 0; i < choices.count; i++)
        offer(word, choices.items[i], NULL);
    offer_values(word, option->completes ?: option->value, NULL);
}
