#include "host/exec/hook_notes.h"

#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/text/units.h"

struct hook_note hook_note_read(const char *record, enum hook_kind kind)
{
    struct hook_note note = { 0 };
    AUTO(lines_free) struct lines lines = { 0 };
    file_read(record, (size_t)MIB, &lines.buffer);
    for (json_t *line; lines_next(&lines, &line); json_decref(line)) {
        const json_t *json = json_object_get(line, hook_name(kind));
        if (!json)
            continue;
        note =
            (struct hook_note){ true, json_get_bool(json, "ended"), json_get_int(json, "passed_at"),
                                .process = { (pid_t)json_get_int(json, "pid"),
                                             json_get_int(json, "start") } };
        json_copy_text(json, "failure", note.failure, sizeof note.failure);
    }
    return note;
}

int hook_note_write(int record_fd, enum hook_kind kind, const struct hook_note *note)
{
    AUTO_JSON json_t *line =
        json_pack("{si s{sb sI si sI so}}", "v", 1, hook_name(kind), "ended", note->ended,
                  "passed_at", (json_int_t)note->passed_at, "pid", note->process.pid, "start",
                  (json_int_t)note->process.start, "failure", json_from_text(note->failure));
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_puts(&text, "\n"); /* ends whatever a failed write has left */
    lines_encode(&text, line);
    return fd_write_all(record_fd, text.data, text.length);
}
