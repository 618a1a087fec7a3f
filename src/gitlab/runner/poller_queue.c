/* GitLab's pending jobs. A server's runners take turns to list them, and share the list through a
 * file. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "base/os/lines.h"
#include "gitlab/runner/plan.h"
#include "gitlab/runner/poller.h"
#include "gitlab/runner/secrets.h"

enum { PAGES_MAX = 100, LIST_PATIENCE_MS = 15000 };

static int list_project(struct poller *poller, const char *project, json_t *out,
                        struct reply *reply)
{
    AUTO_FREE char *token = token_read(poller->api_token);
    AUTO_FREE char *escaped = url_escape(project);
    for (int64_t page = 1; page > 0 && page <= PAGES_MAX;
         page = reply->next_page > page ? reply->next_page : 0) {
        AUTO_FREE char *path = xasprintf(
            "projects/%s/jobs?scope%%5B%%5D=pending&per_page=100&page=%" PRId64, escaped, page);
        if (http_call(&poller->http,
                      (struct call){ "GET", path, .private_token = token,
                                     .timeout_ms = LIST_PATIENCE_MS },
                      reply) != 200)
            return -EIO;
        AUTO_JSON json_t *jobs = reply_json(reply);
        JSON_FOREACH(job, jobs)
            json_array_append_new(out, json_pack("{sI sO* sO*}", "id",
                                                 (json_int_t)json_get_int(job, "id"), "name",
                                                 json_object_get(job, "name"), "tag_list",
                                                 json_object_get(job, "tag_list")));
    }
    return 0;
}

/* Returns an object with `until`, and `jobs` or `trouble`. */
static json_t *list_all(struct poller *poller)
{
    AUTO_JSON json_t *jobs = json_array();
    AUTO_REPLY struct reply reply = { 0 };
    JSON_FOREACH(project, json_object_get(poller->runner, "projects")) {
        if (list_project(poller, json_string_value(project) ?: "", jobs, &reply) == 0)
            continue;
        AUTO_FREE char *trouble =
            xasprintf("cannot list the jobs of %s, so it works as without api_token_file: %s",
                      json_string_value(project), reply.trouble);
        int64_t until =
            clock_wall_ms() +
            MAX(reply.retry_after_ms, (reply_is_transient(&reply) ? 1 : 10) * poller->interval_ms);
        return json_pack("{sI so}", "until", (json_int_t)until, "trouble", json_from_text(trouble));
    }
    return json_pack("{sI sO}", "until", (json_int_t)clock_wall_ms() + poller->interval_ms / 2,
                     "jobs", jobs);
}

static json_t *shared_list(struct poller *poller)
{
    AUTO_FREE char *path = xasprintf("queue-%" PRId64, json_get_int(poller->runner, "server"));
    AUTO_CLOSE int file = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    AUTO_STRBUF struct strbuf text = { 0 };
    flock(file, LOCK_EX);
    fd_read_all(file, (size_t)GIB, &text);
    AUTO_JSON json_t *list = json_loadb(strbuf_text(&text), text.length, 0, NULL);
    if (json_get_int(list, "by") == getppid() && clock_wall_ms() < json_get_int(list, "until"))
        return TAKE(list);
    json_t *fresh = list_all(poller);
    json_object_set_new(fresh, "by", json_integer(getppid())); /* a reload starts a new parent */
    if (ftruncate(file, 0) == 0)
        lines_write(file, json_incref(fresh));
    return fresh;
}

/* If several of a server's runners could take a job, only the first makes an offer for it. */
static bool is_ours(const struct poller *poller, const json_t *tags)
{
    JSON_FOREACH(runner, poller->all)
        if (json_get_int(runner, "server") == json_get_int(poller->runner, "server") &&
            plan_class_takes(runner, tags))
            return runner == poller->runner;
    return false;
}

static int compare_ids(const void *left, const void *right)
{
    int64_t a = json_get_int(*(json_t *const *)left, "id"),
            b = json_get_int(*(json_t *const *)right, "id");
    return (a > b) - (a < b);
}

json_t *queue_read(struct poller *poller)
{
    if (poller->api_token < 0)
        return NULL;
    AUTO_JSON json_t *list = shared_list(poller);
    AUTO_FREE json_t **own = NULL;
    size_t i, count = 0;
    json_t *job;
    if (json_object_get(list, "trouble")) {
        json_copy_text(list, "trouble", poller->note, sizeof poller->note);
        return NULL;
    }
    json_array_foreach(json_object_get(list, "jobs"), i, job)
        if (json_get_int(job, "id") > 0 && is_ours(poller, json_object_get(job, "tag_list")))
            APPEND(own, count) = job;
    if (count > 1)
        qsort(own, count, sizeof *own, compare_ids);
    json_t *jobs = json_array();
    for (i = 0; i < count; i++)
        json_array_append(jobs, own[i]);
    return jobs;
}
