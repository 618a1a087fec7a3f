/* What only `tessel web` serves, which runs as its user. Even an administrator's keeps to their own
 * jobs, so that a token that gets out gives away no more than those. */
#include "ui/web/web.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/escape.h"
#include "base/text/units.h"

enum { LOG_SHOWN_BYTES = 65536 };

static json_t *user_json(void)
{
    const struct passwd *entry = getpwuid(geteuid());
    return json_pack("{sI so}", "uid", (json_int_t)geteuid(), "user",
                     json_from_text(entry ? entry->pw_name : format_integer(geteuid()).text));
}

/* Its last bytes. Merely opening a pipe would let the job write to it. */
static json_t *log_json(const json_t *attempt, const char *key)
{
    AUTO_FREE char *path = json_get_text(attempt, key);
    if (!path)
        return json_null();
    struct stat info;
    bool is_special = stat(path, &info) == 0 && !S_ISREG(info.st_mode);
    AUTO_CLOSE int fd = is_special ? -1 : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_FREE char *bytes = xmalloc(LOG_SHOWN_BYTES);
    off_t from = fd >= 0 && fstat(fd, &info) == 0 ? MAX(0, info.st_size - LOG_SHOWN_BYTES) : 0;
    ssize_t got = fd < 0 ? -1 : pread(fd, bytes, LOG_SHOWN_BYTES, from);
    bool is_to_come = got < 0 && errno == ENOENT && !json_get_string(attempt, "ended_at");
    const char *problem = is_special               ? "It is not a file"
                          : got < 0 && !is_to_come ? strerror(errno)
                                                   : NULL;
    return json_pack("{ss? so so sI}", "problem", problem, "path", json_from_text(path), "text",
                     json_from_bytes(bytes, (size_t)MAX(got, 0)), "omitted", (json_int_t)from);
}

/* With the logs of the attempt that `wanted` numbers, or if that is NULL, of the latest. */
static int describe(struct source *source, int64_t id, const char *wanted, json_t **ret,
                    struct error *err)
{
    AUTO_JSON json_t *listed = NULL;
    if (source_call(source, "list",
                    json_pack("{s{s[I] sb}}", "select", "ids", (json_int_t)id, "own", true),
                    &listed, err) < 0)
        return error_result(err);
    const json_t *job = json_array_get(json_object_get(listed, "jobs"), 0);
    if (!job)
        return error_set(err, EPERM, "job %" PRId64 " is not yours", id);
    const json_t *attempts = json_object_get(job, "attempts");
    int64_t number = (int64_t)json_array_size(attempts);
    if (wanted && parse_integer(wanted, 1, number, &number, err) < 0)
        return error_set(err, ENOENT, "job %" PRId64 " has had no such attempt", id);
    const json_t *attempt = json_array_get(attempts, (size_t)number - 1);
    bool apart =
        !json_equal(json_object_get(attempt, "log"), json_object_get(attempt, "error_log"));
    AUTO_STRV struct strv command = { 0 };
    json_to_strv(json_object_get(job, "command"), &command);
    AUTO_FREE char *line = escape_command(&command);
    *ret = json_pack("{sI so sO? so so}", "attempt", (json_int_t)number, "command",
                     json_from_text(line), "cwd", json_object_get(job, "cwd"), "log",
                     log_json(attempt, "log"), "error_log",
                     apart ? log_json(attempt, "error_log") : json_null());
    return 0;
}

/* Of a sweep, `retry` takes those that did not succeed, as it does on the command line. */
static int act(struct source *source, const char *action, int64_t id, bool sweep, json_t **ret,
               struct error *err)
{
    static const char *const actions[] = { "cancel", "hold", "release", "retry" };
    size_t at = 0;
    while (at < COUNT_OF(actions) && strcmp(action, actions[at]) != 0)
        at++;
    if (at == COUNT_OF(actions))
        return error_set(err, ENOENT, "the actions are cancel, hold, release and retry");
    AUTO_JSON json_t *job = NULL;
    if (source_call(source, "job", json_pack("{sI}", "id", (json_int_t)id), &job, err) < 0)
        return error_result(err);
    if (json_get_int(job, "uid") != geteuid())
        return error_set(err, EPERM, "job %" PRId64 " is not yours", id);
    json_t *select = sweep ? json_pack("{s[{sI}]}", "arrays", "id", (json_int_t)id)
                           : json_pack("{s[I]}", "ids", (json_int_t)id);
    source_expire(source);
    return source_call(source, action, json_pack("{so}", "select", select), ret, err);
}

/* The path is empty, or /42; or for an action, /42/cancel or, of a sweep, /42_/cancel. */
static int answer(struct source *source, bool acts, const char *path, const struct evkeyvalq *query,
                  json_t **ret, struct error *err)
{
    if (!*path && !acts) {
        *ret = user_json();
        return 0;
    }
    AUTO_FREE char *number = xstrndup(path + (*path != 0), strcspn(path + (*path != 0), "_/"));
    int64_t id;
    if (*path != '/' || parse_integer(number, 1, INT64_MAX, &id, err) < 0)
        return error_set(err, ENOENT, "a job's id is a number, such as 42");
    const char *rest = path + 1 + strlen(number);
    bool sweep = *rest == '_';
    if (acts ? rest[sweep] != '/' : *rest != 0)
        return error_set(err, EINVAL,
                         "GET shows a job, and POST acts on it, as to /api/own/42/hold");
    return acts ? act(source, rest + sweep + 1, id, sweep, ret, err)
                : describe(source, id, evhttp_find_header(query, "attempt"), ret, err);
}

void own_answer(struct source *source, struct evhttp_request *request, const char *path,
                const struct evkeyvalq *query)
{
    AUTO_JSON json_t *result = NULL;
    struct error err;
    if (answer(source, evhttp_request_get_command(request) == EVHTTP_REQ_POST, path, query, &result,
               &err) < 0)
        reply_failure(request, &err);
    else
        reply_json(request, result);
}
