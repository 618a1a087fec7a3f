#include "gitlab/common/journal.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/os/process.h"
#include "base/text/units.h"

#define FILE_MAX_BYTES ((size_t)(256 * MIB))

int journal_load(struct journal *journal, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    lseek(journal->order_fd, 0, SEEK_SET);
    fd_read_all(journal->order_fd, FILE_MAX_BYTES, &text);
    journal->order = json_loadb(strbuf_text(&text), text.length, JSON_ALLOW_NUL, NULL);
    journal->payload = json_object_get(journal->order, "payload");
    journal->runner = json_object_get(journal->order, "runner");
    journal->notes = json_object();
    journal_refresh(journal);
    if (!json_get_string(journal->payload, "token") || journal->trace_fd < 0 ||
        journal->notes_fd < 0)
        return error_set(err, EIO, "the files of a CI job are damaged");
    return 0;
}

void journal_free(struct journal *journal)
{
    json_decref(journal->order);
    json_decref(journal->notes);
    drop_fd(&journal->trace_fd);
    drop_fd(&journal->notes_fd);
    drop_fd(&journal->order_fd);
}

void journal_refresh(struct journal *journal)
{
    struct stat info;
    AUTO_STRBUF struct strbuf text = { 0 };
    if (fstat(journal->notes_fd, &info) < 0 || info.st_size == journal->notes_size)
        return;
    lseek(journal->notes_fd, journal->notes_size, SEEK_SET);
    fd_read_all(journal->notes_fd, FILE_MAX_BYTES, &text);
    for (const char *line = strbuf_text(&text), *end; (end = strchr(line, '\n')); line = end + 1) {
        AUTO_JSON json_t *note = json_loadb(line, (size_t)(end - line), 0, NULL);
        json_object_update(journal->notes, note);
        journal->notes_size += end + 1 - line;
    }
}

bool journal_note(struct journal *journal, const char *key, json_t *value)
{
    AUTO_JSON json_t *note = json_pack("{so}", key, value);
    AUTO_STRBUF struct strbuf line = { 0 };
    strbuf_puts(&line, "\n"); /* after one that was cut short */
    lines_encode(&line, note);
    bool written = fd_write_all(journal->notes_fd, line.data, line.length) == 0;
    journal_refresh(journal);
    json_object_update(journal->notes, note);
    return written;
}

bool journal_note_sync(struct journal *journal, const char *key, json_t *value)
{
    return journal_note(journal, key, value) && fdatasync(journal->notes_fd) == 0;
}

const json_t *journal_get(const struct journal *journal, const char *key)
{
    const json_t *value = json_object_get(journal->notes, key);
    return json_is_null(value) ? NULL : value;
}

int64_t journal_timeout_ms(const struct journal *journal)
{
    int64_t seconds = json_get_int(json_object_get(journal->payload, "runner_info"), "timeout");
    return seconds > 0 ? MIN(seconds, SPAN_LIMIT_MS / SECOND_MS) * SECOND_MS : 2 * HOUR_MS;
}

int64_t journal_deadline(const struct journal *journal)
{
    const json_t *order = journal->order;
    bool same_boot = json_member_is(order, "boot", process_boot_id() ?: "");
    int64_t step = same_boot ? clock_boot_wall_ms() - json_get_int(order, "booted_at") : 0;
    return json_get_int(order, "accepted_at") + step + journal_timeout_ms(journal);
}

json_t *journal_result(const char *failure, int exit_code, const char *text)
{
    return json_pack("{ss? so so}", "failure", failure, "exit_code", json_from_figure(exit_code),
                     "text", json_from_text(text));
}
