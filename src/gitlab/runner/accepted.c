#include "gitlab/runner/accepted.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/text/units.h"
#include "base/text/utf8.h"
#include "gitlab/common/http.h"
#include "gitlab/common/variables.h"
#include "gitlab/runner/plan.h"
#include "host/exec/ci.h"

static const char *const files[] = CI_FILES;
enum { ORDER, TRACE, NOTES };
enum { TAGS_TIMEOUT_MS = 10000 };

void accepted_list(const char *runner, struct strv *out)
{
    DIR *entries = opendir(CI_JOBS_FOLDER);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        size_t length = strcspn(entry->d_name, "@");
        if (*entry->d_name != '.' &&
            (!runner || (length == strlen(runner) && strncmp(entry->d_name, runner, length) == 0)))
            strv_add(out, entry->d_name);
    }
    if (entries)
        closedir(entries);
}

static int open_file(const char *name, int file, int flags)
{
    AUTO_FREE char *path = xasprintf(CI_JOBS_FOLDER "/%s/%s", name, files[file]);
    return open(path, flags | O_RDWR | O_APPEND | O_CLOEXEC, 0600);
}

static bool open_all(const char *name, int flags, struct journal *ret)
{
    struct stat info;
    ret->order_fd = open_file(name, ORDER, flags);
    if (flock(ret->order_fd, LOCK_EX | LOCK_NB) < 0 || fstat(ret->order_fd, &info) < 0 ||
        !info.st_nlink)
        return false;
    ret->trace_fd = open_file(name, TRACE, flags);
    ret->notes_fd = open_file(name, NOTES, flags);
    return true;
}

bool accepted_lock(const char *name, struct journal *ret)
{
    return open_all(name, 0, ret);
}

static bool sync_folder(const char *path)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fsync(folder) == 0;
}

int accepted_create(const json_t *order, char **ret_name, struct journal *ret, struct error *err)
{
    AUTO_FREE char *name =
        xasprintf("%s@%" PRId64, json_get_string(json_object_get(order, "runner"), "name"),
                  json_get_int(json_object_get(order, "payload"), "id"));
    AUTO_FREE char *draft = xasprintf(".%s", name);
    AUTO_FREE char *from = xasprintf(CI_JOBS_FOLDER "/%s", draft);
    AUTO_FREE char *to = xasprintf(CI_JOBS_FOLDER "/%s", name);
    AUTO_STRBUF struct strbuf text = { 0 };
    lines_encode(&text, order);
    if (access(to, F_OK) == 0)
        return error_set(err, EEXIST, "GitLab has sent it before");
    if (make_folders(from, 0700, err) < 0 || !open_all(draft, O_CREAT | O_TRUNC, ret) ||
        fd_write_all(ret->order_fd, text.data, text.length) < 0 || fsync(ret->order_fd) < 0 ||
        rename(from, to) < 0 || !sync_folder(CI_JOBS_FOLDER)) {
        error_format(err, EIO, "the runner cannot write to its disk: %m");
        accepted_remove(draft);
        accepted_remove(name);
        return error_result(err);
    }
    *ret_name = TAKE(name);
    return journal_load(ret, err);
}

json_t *accepted_read_notes(const char *name)
{
    AUTO(journal_free) struct journal journal = NO_JOURNAL;
    journal.notes_fd = open_file(name, NOTES, 0);
    journal.notes = json_object();
    journal_refresh(&journal);
    return TAKE(journal.notes);
}

/* Renames the folder first, so that a crash leaves no job with half of its files. */
void accepted_remove(const char *name)
{
    AUTO_FREE char *from = xasprintf(CI_JOBS_FOLDER "/%s", name);
    AUTO_FREE char *folder = xasprintf(CI_JOBS_FOLDER "/.%s.gone", name);
    if (rename(from, folder) < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, files[i]);
        unlink(path);
    }
    rmdir(folder);
}

void accepted_fail(struct journal *journal, json_t *result)
{
    AUTO_JSON json_t *kept = result;
    if (flock(journal->trace_fd, LOCK_EX | LOCK_NB) < 0)
        return;
    journal_refresh(journal);
    if (!journal_get(journal, "started") && !journal_get(journal, "result"))
        journal_note_sync(journal, "result", TAKE(kept));
    flock(journal->trace_fd, LOCK_UN);
}

/* A pipeline can override CI_JOB_TAGS, so that is used only if GitLab does not list the tags. */
static json_t *find_tags(const struct journal *journal)
{
    AUTO(http_client_free) struct http_client http = { .runner = journal->runner };
    AUTO_REPLY struct reply reply = { 0 };
    http_call(&http,
              (struct call){ "GET", "job", .job_token = json_get_string(journal->payload, "token"),
                             .timeout_ms = TAGS_TIMEOUT_MS },
              &reply);
    AUTO_JSON json_t *job = reply_json(&reply);
    AUTO_JSON json_t *variables = variables_gather(journal->payload, NULL, NULL, "");
    AUTO_JSON json_t *claimed = json_loads(
        json_get_string(json_object_get(variables, "CI_JOB_TAGS"), "value") ?: "", 0, NULL);
    if (json_is_array(json_object_get(job, "tag_list")))
        return json_incref(json_object_get(job, "tag_list"));
    return json_is_array(claimed) && plan_class_takes(journal->runner, claimed) ? TAKE(claimed)
                                                                                : json_array();
}

void accepted_plan(struct journal *journal)
{
    if (journal_get(journal, "plan") || journal_get(journal, "result"))
        return;
    AUTO_JSON json_t *tags = find_tags(journal);
    json_t *plan = NULL;
    struct error err;
    if (plan_make(journal->payload, journal->runner, tags, journal_timeout_ms(journal), &plan,
                  &err) < 0)
        accepted_fail(journal, journal_result(FAILURE_CONFIGURATION, 1, err.text));
    else if (!journal_note_sync(journal, "plan", plan))
        accepted_fail(journal,
                      journal_result(FAILURE_SYSTEM, -1, "the runner cannot write to its disk"));
}

static void add_containers(json_t *params, const json_t *parts)
{
    json_t *services = json_array();
    for (size_t i = 1; i < json_array_size(parts); i++) {
        json_t *part = json_array_get(parts, i);
        const char *names = json_get_string(part, "names") ?: "";
        size_t length = strcspn(names, " ");
        json_t *service =
            json_pack("{sO so}", "image", json_object_get(part, "image"), "alias",
                      length && length <= ALIAS_MAX_BYTES ? json_stringn(names, length)
                                                          : json_sprintf("service-%zu", i));
        json_object_update(service, json_object_get(part, "share"));
        json_array_append_new(services, service);
    }
    json_object_update_new(params, json_pack("{sO so}", "image",
                                             json_object_get(json_array_get(parts, 0), "image"),
                                             "services", services));
}

static json_t *submission(const struct journal *journal, int64_t offer)
{
    const json_t *plan = journal_get(journal, "plan");
    const char *name = json_get_string(json_object_get(journal->payload, "job_info"), "name") ?: "";
    json_int_t id = json_get_int(journal->payload, "id");
    json_t *params = json_pack(
        "{so s[sOs] sO so sO sO s{sI sb} sI}", "key",
        json_sprintf("gitlab:%lld:%" PRId64, id, json_get_int(journal->order, "accepted_at")),
        "command", "tessel-ci", json_object_get(plan, "project"), name, "cwd",
        json_object_get(journal->runner, "builds_dir"), "name",
        *name ? json_stringn(name, utf8_cut(name, strnlen(name, NAME_MAX_BYTES))) : json_null(),
        "tags", json_object_get(plan, "tags"), "needs", json_object_get(plan, "needs"), "gitlab",
        "id", id, "uncapped", json_get_bool(plan, "uncapped"), "offer", (json_int_t)offer);
    if (json_get_bool(plan, "contained"))
        add_containers(params, json_object_get(plan, "parts"));
    return params;
}

int accepted_submit(struct journal *journal, struct client *client, int64_t offer,
                    struct error *err)
{
    AUTO_JSON json_t *result = NULL;
    if (journal_get(journal, "job") || journal_get(journal, "result"))
        return 0;
    if (client_call(client, "submit", submission(journal, offer), &result, err) == 0)
        journal_note(journal, "job", json_incref(json_object_get(result, "id")));
    else if (err->code == ECONNRESET || err->code == EIO ||
             err->code == ENOSPC) /* no fault of the job */
        return error_set(err, ECONNRESET, "%s", err->text);
    else
        accepted_fail(journal, journal_result(FAILURE_CONFIGURATION, 1, err->text));
    return 0;
}
