#include "gitlab/common/trace.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "base/text/utf8.h"

#define ERASE "\r\033[0K"

struct trace trace_open(struct journal *journal, const json_t *variables, int copy)
{
    struct trace trace = { journal, copy, .room = json_get_int(journal->runner, "output_limit") };
    char last = '\n';
    off_t size = lseek(journal->trace_fd, 0, SEEK_END);
    /* The marker that ends a section ends in 'K', and leaves the line empty. */
    trace.mid_line = size > 0 && pread(journal->trace_fd, &last, 1, size - 1) == 1 &&
                     last != '\n' && journal_get(journal, "section");
    mask_add_job(&trace.mask, journal->payload, variables);
    return trace;
}

static void put(struct trace *trace, const char *data, size_t size)
{
    if (!size)
        return;
    fd_write_all(trace->journal->trace_fd, data, size);
    if (trace->copy >= 0)
        fd_write_all(trace->copy, data, size);
    trace->mid_line = data[size - 1] != '\n';
}

static void put_output(struct trace *trace, const struct strbuf *masked)
{
    if (trace->room < 0)
        return;
    bool fits = (int64_t)masked->length <= trace->room;
    put(trace, masked->data, fits ? masked->length : utf8_cut(masked->data, (size_t)trace->room));
    trace->room -= (int64_t)masked->length;
    if (fits)
        return;
    AUTO_FREE char *notice =
        xasprintf("\n\033[0;33mThe job goes on, but its output is over the runner's output_limit "
                  "of %s, and no more is kept\033[0;m\n",
                  format_size(json_get_int(trace->journal->runner, "output_limit")).text);
    put(trace, notice, strlen(notice));
}

void trace_output(struct trace *trace, const char *data, size_t size)
{
    AUTO_STRBUF struct strbuf masked = { 0 };
    if (trace->room >= 0)
        mask_write(&trace->mask, data, size, &masked);
    put_output(trace, &masked);
}

static void end_output(struct trace *trace)
{
    AUTO_STRBUF struct strbuf masked = { 0 };
    mask_flush(&trace->mask, &masked);
    put_output(trace, &masked);
    if (trace->mid_line)
        put(trace, "\n", 1);
}

void trace_say(struct trace *trace, enum tone tone, const char *fmt, ...)
{
    static const char *const colours[] = { "", "\033[32;1m", "\033[36;1m", "\033[0;33m",
                                           "\033[31;1m" };
    va_list args;
    va_start(args, fmt);
    AUTO_FREE char *text = xvasprintf(fmt, args);
    va_end(args);
    end_output(trace);
    AUTO_FREE char *line = xasprintf("%s%s%s\n", colours[tone], text, tone ? "\033[0;m" : "");
    AUTO_STRBUF struct strbuf masked = { 0 };
    mask_write(&trace->mask, line, strlen(line), &masked);
    mask_flush(&trace->mask, &masked);
    put(trace, masked.data, masked.length);
}

static void mark(struct trace *trace, const char *edge, const char *name)
{
    if (!json_get_bool(json_object_get(trace->journal->payload, "features"), "trace_sections"))
        return;
    AUTO_FREE char *marker =
        xasprintf("section_%s:%" PRId64 ":%s" ERASE, edge, clock_wall_ms() / SECOND_MS, name);
    fd_write_all(trace->journal->trace_fd, marker, strlen(marker));
}

void trace_section(struct trace *trace, const char *name, const char *heading)
{
    const char *open = json_string_value(journal_get(trace->journal, "section"));
    end_output(trace);
    if (open)
        mark(trace, "end", open);
    if (name)
        mark(trace, "start", name);
    if (open || name)
        journal_note(trace->journal, "section", json_from_text(name));
    if (name)
        trace_say(trace, TONE_HEADING, "%s", heading);
}

void trace_close(struct trace *trace)
{
    end_output(trace);
    mask_free(&trace->mask);
}
