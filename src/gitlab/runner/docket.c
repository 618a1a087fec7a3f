#include "gitlab/runner/docket.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lines.h"
#include "exec/ci.h"

static const char *const files[] = CI_FILES;
enum { ORDER, TRACE, NOTES };

void docket_list(const char *runner, struct strv *out)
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

bool docket_take(const char *name, struct journal *ret)
{
    return open_all(name, 0, ret);
}

static bool sync_folder(const char *path)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fsync(folder) == 0;
}

int docket_create(const json_t *order, char **ret_name, struct journal *ret, struct error *err)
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
        docket_remove(draft);
        docket_remove(name);
        return error_result(err);
    }
    *ret_name = TAKE(name);
    return journal_load(ret, err);
}

json_t *docket_peek(const char *name)
{
    AUTO(journal_free) struct journal journal = NO_JOURNAL;
    journal.notes_fd = open_file(name, NOTES, 0);
    journal.notes = json_object();
    journal_refresh(&journal);
    return TAKE(journal.notes);
}

/* Out of sight first, so that a crash leaves no job with half of its files. */
void docket_remove(const char *name)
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

void docket_refuse(struct journal *journal, json_t *result)
{
    AUTO_JSON json_t *kept = result;
    if (flock(journal->trace_fd, LOCK_EX | LOCK_NB) < 0)
        return;
    journal_refresh(journal);
    if (!journal_get(journal, "started") && !journal_get(journal, "result"))
        journal_note_firmly(journal, "result", TAKE(kept));
    flock(journal->trace_fd, LOCK_UN);
}
