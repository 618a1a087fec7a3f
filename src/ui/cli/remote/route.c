#include "ui/cli/remote/route.h"

#include <ctype.h>
#include <string.h>

#include "base/text/signame.h"
#include "ui/cli/machine/handover.h"
#include "ui/cli/remote/far.h"
#include "ui/cli/remote/lab.h"
#include "ui/cli/remote/near.h"
#include "ui/cli/remote/request.h"
#include "ui/cli/remote/several.h"
#include "ui/term/term.h"

enum { PARTIES_MAX = 100 };

/* On the far side. They last as long as the process. */
static json_t *received;
static struct strv received_words;

char **route_receive(char **words)
{
    if (!*words || strcmp(*words, LINK_ARGUMENT) != 0)
        return words;
    received = far_serve();
    json_to_strv(json_object_get(received, "argv"), &received_words);
    term_set_host(json_get_string(received, "host") ?: "");
    return received_words.items ?: words;
}

static int run_received(const struct args *args, struct error *err)
{
    const json_t *web = json_object_get(received, "web");
    if (request_adopt(received, args, err) < 0)
        return error_result(err);
    if (!web || args->n_words)
        return args->command->run(args, err);
    return hand_over(ARGV("tessel-web", "here", json_string_value(json_array_get(web, 0)),
                          args_has(args, OPT_JSON) ? "json" : "text",
                          json_string_value(json_array_get(web, 1))),
                     err);
}

/* NULL stands for this machine. */
static bool is_same_host(const char *a, const char *b)
{
    if (!a || !b)
        return (!a || host_is_here(a)) && (!b || host_is_here(b));
    return strcmp(a, b) == 0 || (host_is_here(a) && host_is_here(b));
}

static bool is_whole_lab(const char *host)
{
    return host && (strcmp(host, "all") == 0 || strcmp(host, "any") == 0);
}

static struct party *party_for(struct parties *parties, const char *host)
{
    for (struct party *it = parties->items; it != parties->items + parties->count; it++) {
        if (is_same_host(it->host, host)) {
            it->host = it->host ?: xstrdup(host);
            return it;
        }
    }
    APPEND(parties->items, parties->count) = (struct party){ .host = xstrdup(host) };
    return &parties->items[parties->count - 1];
}

static void parties_free(struct parties *parties)
{
    for (size_t i = 0; i < parties->count; i++) {
        free(parties->items[i].host);
        strv_free(&parties->items[i].words);
    }
    free(parties->items);
}

/* In "gpu1:4,5,gpu2:6", a host holds until the next. Ids before any are `usual`'s. */
static int share_out(const char *word, const char *usual, struct parties *parties,
                     struct error *err)
{
    AUTO_FREE char *copy = xstrdup(word);
    const char *host = usual;
    char **last = NULL;
    for (char *rest = copy, *piece; (piece = strsep(&rest, ","));) {
        char *colon = strrchr(piece, ':');
        if (last && !colon) {
            AUTO_FREE char *before = *last;
            *last = xasprintf("%s,%s", before, piece);
            continue;
        }
        if (colon) {
            *colon = '\0';
            host = piece;
            if (host_check(host, err) < 0)
                return error_result(err);
        }
        if (is_whole_lab(host))
            return error_set(err, EINVAL,
                             "each machine numbers its own jobs, so '%.60s' needs a host, as in "
                             "gpu2:42",
                             word);
        struct strv *words = &party_for(parties, host)->words;
        strv_add(words, colon ? colon + 1 : piece);
        last = &words->items[words->count - 1];
        if (parties->count > PARTIES_MAX)
            return error_set(err, EINVAL, "those ids are on over %d hosts; name fewer",
                             PARTIES_MAX);
    }
    return 0;
}

static bool is_signal_name(const char *word)
{
    struct error ignored;
    return isalpha((unsigned char)*word) && parse_signal(word, &(int){ 0 }, &ignored) == 0;
}

/* Gives each host that is named the command's words, with only its own ids. */
static int find_parties(const struct args *args, const char *usual, struct parties *parties,
                        struct error *err)
{
    const struct command *command = args->command;
    size_t count = args->n_words, first = 0, end = count;
    if (!count || !strstr(command->usage, "ID"))
        return 0;
    if (command->run == cmd_signal && is_signal_name(args->words[count - 1]) &&
        !is_signal_name(args->words[0]))
        end--;
    else if (command->run == cmd_signal)
        first = 1;
    else if (!strstr(command->usage, "ID..."))
        end = 1;
    for (size_t i = first; i < end; i++)
        if (share_out(args->words[i], usual, parties, err) < 0)
            return error_result(err);
    for (struct party *it = parties->items; it != parties->items + parties->count; it++) {
        AUTO_STRV struct strv ids = it->words;
        it->words = (struct strv){ 0 };
        if (first)
            strv_add(&it->words, args->words[0]);
        strv_add_all(&it->words, (const char *const *)ids.items);
        for (size_t i = end; i < count; i++)
            strv_add(&it->words, args->words[i]);
    }
    return 0;
}

/* Takes the host off the ids of --after, which `kept` then owns. */
static int check_followed(struct args *args, const char *host, struct strv *kept, struct error *err)
{
    for (struct given_option *it = args->given; it != args->given + args->n_given; it++) {
        if (!args_is_dependency(it))
            continue;
        AUTO(parties_free) struct parties parties = { 0 };
        if (share_out(it->value, host, &parties, err) < 0)
            return error_prefix(err, "--%s", it->option->name);
        AUTO_STRBUF struct strbuf ids = { 0 };
        for (struct party *party = parties.items; party != parties.items + parties.count; party++) {
            if (!is_same_host(party->host, host))
                return error_set(err, EINVAL,
                                 "--%s: each machine has its own queue, so a job can follow only "
                                 "jobs of the same one; add `-H %s`, or `tessel wait %.60s` first",
                                 it->option->name, party->host, it->value);
            for (size_t i = 0; i < party->words.count; i++)
                strbuf_printf(&ids, "%s%s", i ? "," : "", party->words.items[i]);
        }
        strv_add_owned(kept, strbuf_take(&ids));
        it->value = kept->items[kept->count - 1];
    }
    return 0;
}

/* Some commands go through all their options, and would refuse this one. */
static int run_here(const struct args *args, struct error *err)
{
    AUTO_FREE struct given_option *given = xcalloc(args->n_given + 1, sizeof *given);
    struct args own = { args->command, given, 0, args->words, args->n_words };
    for (size_t i = 0; i < args->n_given; i++)
        if (args->given[i].option != &options[OPT_HOST])
            given[own.n_given++] = args->given[i];
    return own.command->run(&own, err);
}

static int run_on(const char *host, struct args *args, struct error *err)
{
    static char own_name[HOST_MAX_BYTES + 1];
    if (host && host_is_here(host))
        term_set_host(strncpy(own_name, host, HOST_MAX_BYTES));
    if (!host || host_is_here(host))
        return run_here(args, err);
    AUTO_JSON json_t *request = NULL;
    return request_make(args, &request, err) ?: near_run(host, args, request, err);
}

/* These are about this machine's shell. */
static bool ignores_variable(const struct args *args)
{
    return args->command->run == cmd_completion ||
           (args->command->run == cmd_slurm && args->n_words == 1 &&
            strcmp(args->words[0], "path") == 0);
}

int route_command(struct args *args, struct error *err)
{
    if (ignores_variable(args) && !args_has(args, OPT_HOST))
        return args->command->run(args, err);
    /* No job has it, or the job's own commands would go elsewhere. */
    const char *variable = getenv(HOST_VARIABLE);
    AUTO_FREE char *usual = variable && *variable ? xstrdup(variable) : NULL;
    unsetenv(HOST_VARIABLE);
    if (received)
        return run_received(args, err);

    const char *host = args_value(args, OPT_HOST) ?: usual;
    AUTO(parties_free) struct parties parties = { 0 };
    AUTO_STRV struct strv followed = { 0 };
    if (host && host_check(host, err) < 0)
        return error_prefix(err, "%s", host == usual ? HOST_VARIABLE : "-H");
    if (check_followed(args, host, &followed, err) < 0 ||
        find_parties(args, host, &parties, err) < 0)
        return error_result(err);
    if (parties.count > 1)
        return several_run(args, &parties, err);
    if (parties.count) {
        struct args own = party_args(parties.items, args);
        return run_on(parties.items->host, &own, err);
    }
    if (!is_whole_lab(host))
        return run_on(host, args, err);
    return strcmp(host, "all") == 0 ? lab_ask_all(args, err) : lab_submit_to_any(args, err);
}
