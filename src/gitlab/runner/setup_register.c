#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/os/paths.h"
#include "base/text/units.h"
#include "gitlab/runner/secrets.h"
#include "gitlab/runner/setup.h"
#include "model/needs.h"
#include "ui/term/term.h"

/* Reads a token from the next line that has one; *ret stays NULL if none has. It reads no further,
 * since the next may not be typed yet, and gives up on a long stream with no token. */
static int read_token_line(char **ret, struct error *err)
{
    static size_t lines_read;
    AUTO_STRBUF struct strbuf line = { 0 };
    for (int count = 0, byte = 0; !*ret && byte != EOF && count < TOKEN_MAX_BYTES; count++) {
        byte = getchar();
        if (byte != EOF && byte != '\n' && byte != '\r') {
            strbuf_put(&line, (char)byte);
            continue;
        }
        if (text_decode("stdin", &line, err) < 0)
            return error_result(err);
        struct text_lines lines = { line.data, lines_read };
        if (token_find("stdin", &lines, ret, err) == -EINVAL)
            return -EINVAL;
        lines_read += byte == '\n';
        strbuf_free(&line);
    }
    return 0;
}

/* Tokens come from stdin, so that they are in no shell history and no list of processes. */
static int next_token(const char *what, char **ret, struct error *err)
{
    struct termios usual, silent;
    bool asks = tcgetattr(STDIN_FILENO, &usual) == 0;
    if (asks) {
        silent = usual;
        silent.c_lflag = (silent.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
        tcsetattr(STDIN_FILENO, TCSANOW, &silent);
        fprintf(stderr, "%s: ", what);
    }
    int result = read_token_line(ret, err);
    if (asks)
        tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    return result;
}

static int read_class(const char *text, json_t **ret, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_JSON json_t *tags = json_array();
    for (char *rest = copy, *tag; (tag = strsep(&rest, ", "));) {
        const char *key;
        AUTO_JSON json_t *value = NULL;
        if (tag_needs_parse(tag, &key, &value, err) < 0)
            return error_result(err);
        if (*tag)
            json_array_append_new(tags, json_from_text(tag));
    }
    *ret = json_pack("{so sO}", "name", json_from_text(text), "tags", tags);
    return 0;
}

/* What POST user/runners takes for --create. */
static int read_scope(const char *text, json_t **ret, struct error *err)
{
    AUTO_FREE char *kind = xstrndup(text, strcspn(text, ":"));
    AUTO_FREE char *key = xasprintf("%s_id", kind);
    int64_t id = 0;
    bool numbered = strcmp(kind, "group") == 0 || strcmp(kind, "project") == 0;
    if (numbered
            ? !strchr(text, ':') || parse_integer(strchr(text, ':') + 1, 1, INT64_MAX, &id, err) < 0
            : strcmp(text, "instance") != 0)
        return error_set(
            err, EINVAL,
            "--create takes instance, group:ID or project:ID, with the number that GitLab shows");
    *ret = json_pack("{ss+ so*}", "runner_type", kind, "_type", key, id ? json_integer(id) : NULL);
    return 0;
}

static int create(struct http_client *http, const json_t *scope, const char *access_token,
                  json_t *runner, struct error *err)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    AUTO_JSON json_t *body = json_pack(
        "{so sO sb}", "description",
        json_sprintf("tessel on %s: %s", host, json_get_string(runner, "name") ?: ""), "tag_list",
        json_object_get(runner, "tags"), "run_untagged", json_get_bool(runner, "run_untagged"));
    AUTO_REPLY struct reply reply = { 0 };
    json_object_update(body, (json_t *)scope);
    http_call(http,
              (struct call){ "POST", "user/runners", .private_token = access_token, .json = body },
              &reply);
    AUTO_JSON json_t *made = reply_json(&reply);
    if (reply.status != 201 || !json_get_string(made, "token"))
        return error_set(err, EIO, "GitLab made no runner: %s%s", reply.trouble,
                         reply.status == 401 || reply.status == 403
                             ? "; the access token needs the scope create_runner, and the right to "
                               "make one there"
                             : "");
    return json_object_set(runner, "token", json_object_get(made, "token"));
}

static int take_token(struct http_client *http, json_t *runner, struct error *err)
{
    const char *name = json_get_string(runner, "name") ?: "";
    AUTO_FREE char *prompt = xasprintf("Runner token (glrt-...)%s%s", *name ? " for " : "", name);
    AUTO_FREE char *token = NULL;
    AUTO(paths_free) struct paths paths = { 0 };
    if (next_token(prompt, &token, err) < 0 || paths_find(&paths, err) < 0)
        return error_result(err);
    AUTO_FREE char *system_id = runner_system_id(paths.state);
    if (!token)
        return error_set(
            err, EINVAL,
            "give a runner token on stdin, as plain ASCII, a line for each --class; or "
            "an access token, with --create");
    if (setup_has_token(token))
        return error_set(err, EEXIST,
                         "that token is registered here already; see `tessel gitlab status`");
    AUTO_JSON json_t *body = runner_introduce(runner, token, system_id);
    AUTO_REPLY struct reply reply = { 0 };
    if (http_call(http, (struct call){ "POST", "runners/verify", .json = body }, &reply) == 403)
        return error_set(err, EPERM,
                         "GitLab does not know that runner token; copy it from the runner's page, "
                         "or for an access token add --create");
    if (reply.status != 200)
        return error_set(err, EIO, "cannot reach GitLab at %s: %s",
                         json_get_string(http->runner, "url"), reply.trouble);
    return json_object_set_new(runner, "token", json_string(token));
}

/* The options go into the configuration, so they must be UTF-8. Other bytes arrive as an object. */
static int check_options(const json_t *asked, struct error *err)
{
    JSON_FOREACH_MEMBER(key, value, (json_t *)asked) {
        bool is_text = !json_is_object(value);
        for (size_t i = 0; strcmp(key, "class") == 0 && i < json_array_size(value); i++)
            is_text &= json_is_string(json_array_get(value, i));
        if (!is_text)
            return error_set(err, EINVAL, "--%s is not UTF-8; type it in a UTF-8 terminal", key);
    }
    return 0;
}

static int describe_server(const json_t *asked, json_t **ret, struct error *err)
{
    const json_t *words = json_object_get(asked, "words");
    const char *url = json_string_value(json_array_get(words, 0)),
               *ca = json_get_string(asked, "ca-file");
    if (json_array_size(words) != 1 || !url ||
        (strncmp(url, "https://", 8) != 0 && strncmp(url, "http://", 7) != 0) ||
        strpbrk(url, "@?# "))
        return error_set(err, EINVAL,
                         "give GitLab's address, as in `tessel gitlab register "
                         "https://gitlab.example.com --class cpu=4`");
    AUTO_FREE char *ca_file = ca ? realpath(ca, NULL) : NULL;
    if (ca && !ca_file)
        return error_set(err, EIO, "cannot read %s: %m", ca);
    *ret = json_pack("{ss ss* ss* ss*}", "url", url, "ca_file", ca_file, "proxy",
                     json_get_string(asked, "proxy"), "project", json_get_string(asked, "project"));
    return 0;
}

static int list_classes(const json_t *asked, json_t *out, struct error *err)
{
    const json_t *classes = json_object_get(asked, "class");
    for (size_t i = 0; i < MAX(json_array_size(classes), 1); i++) {
        json_t *runner = NULL;
        if (read_class(json_string_value(json_array_get(classes, i)) ?: "", &runner, err) < 0)
            return error_result(err);
        if (!i)
            json_object_set_new(runner, "run_untagged", json_true());
        json_array_append_new(out, runner);
    }
    return 0;
}

/* Runners that got a token are saved even if a later one fails, as GitLab shows no token twice. */
static int obtain_tokens(const json_t *server, const json_t *scope, json_t *runners,
                         struct error *err)
{
    AUTO_JSON json_t *route = json_deep_copy(server);
    AUTO(http_client_free) struct http_client http = { .runner = route };
    int result = runner_load_ca(route, err);
    AUTO_FREE char *access_token = NULL;
    if (result == 0 && scope)
        result = next_token("Access token (glpat-...)", &access_token, err);
    if (result == 0 && scope && !access_token)
        result =
            error_set(err, EINVAL, "give an access token with the scope create_runner on stdin");
    size_t done = 0;
    while (result == 0 && done < json_array_size(runners)) {
        json_t *runner = json_array_get(runners, done);
        result = scope ? create(&http, scope, access_token, runner, err)
                       : take_token(&http, runner, err);
        done += result == 0;
    }
    while (json_array_size(runners) > done)
        json_array_remove(runners, done);
    return result;
}

int setup_register(const json_t *asked, struct error *err)
{
    AUTO_JSON json_t *server = NULL;
    AUTO_JSON json_t *scope = NULL;
    AUTO_JSON json_t *runners = json_array();
    const char *create_in = json_get_string(asked, "create");
    if (check_options(asked, err) < 0 || describe_server(asked, &server, err) < 0 ||
        list_classes(asked, runners, err) < 0 ||
        (create_in && read_scope(create_in, &scope, err) < 0) || setup_check_writable(err) < 0)
        return error_result(err);
    struct error late = { 0 };
    int result = obtain_tokens(server, scope, runners, &late);
    json_object_set(server, "runners", runners);
    AUTO_JSON json_t *servers = json_pack("[O]", server);
    if (json_array_size(runners) && setup_save(servers, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < json_array_size(runners); i++)
        term_say("the runner %s has started; see `tessel gitlab status`",
                 json_get_string(json_array_get(runners, i), "name"));
    if (json_object_get(asked, "json"))
        json_print(json_pack("{sO}", "added", servers));
    *err = late;
    return result;
}
