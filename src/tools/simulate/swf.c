#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "tools/simulate/input.h"
#include "tools/simulate/replay.h"

#define PROCESSORS_MAX (CPU_LIMIT_MILLI / 1000)
#define FIELD_MAX INT64_C(100000000000) /* leaves room for times counted from 1970 */

enum { SWF_FIELDS = 18 };
enum { SUBMIT, RUN, GIVEN, ASKED, ESTIMATE, USER, FIELDS_USED };

static const struct {
    size_t number; /* from 1, as the format counts */
    const char *name;
    bool is_time;
} used_fields[FIELDS_USED] = {
    [SUBMIT] = { 2, "field 2 (submit time)", true },
    [RUN] = { 4, "field 4 (run time)", true },
    [GIVEN] = { 5, "field 5 (processors given)", false },
    [ASKED] = { 8, "field 8 (processors asked for)", false },
    [ESTIMATE] = { 9, "field 9 (time asked for)", true },
    [USER] = { 12, "field 12 (user)", false },
};

const struct drop_words drop_words[DROP_COUNT] = {
    [DROP_SUBMIT] = { "no_submit_time", "no submit time (field 2)" },
    [DROP_RUN] = { "no_run_time", "no run time (field 4)" },
    [DROP_SIZE] = { "no_processors", "no processors (field 8 or 5)" },
    [DROP_LIMIT] = { "no_time_limit", "no time limit (field 9), which --no-limits does without" },
    [DROP_WIDTH] = { "too_many_processors", "more processors than MaxProcs" },
};

struct reader {
    struct input input;
    struct swf_log *log;
    bool no_limits;
    int64_t max_procs, max_nodes; /* not positive if unknown */
    int64_t *widths;              /* for each job, the larger of its two counts of processors */
    size_t n_widths;
};

static void reader_close(struct reader *reader)
{
    input_close(&reader->input);
    free(reader->widths);
}

static int read_comment(struct reader *reader, char *comment, struct error *err)
{
    comment += strspn(comment, "; \t");
    const char *key = text_trim(strsep(&comment, ":"));
    int64_t *count = strcasecmp(key, "MaxProcs") == 0   ? &reader->max_procs
                     : strcasecmp(key, "MaxNodes") == 0 ? &reader->max_nodes
                                                        : NULL;
    if (!count || !comment)
        return 0;
    /* The format lets the sizes of partitions follow, in brackets. */
    const char *value = text_trim(strsep(&comment, "(;"));
    return *value ? input_integer(&reader->input, key, value, -1, PROCESSORS_MAX, count, err) : 0;
}

/* Gives milliseconds. Only 0 is rounded to 0. */
static int read_seconds(const struct input *input, const char *name, const char *text, int64_t *ret,
                        struct error *err)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || text[strspn(text, "0123456789+-.eE")] || fabs(seconds) > (double)FIELD_MAX)
        return input_error(input, err,
                           "%s: '%.40s' is not a number of seconds, like 90 or 1.5, up to %" PRId64
                           "; correct it or remove the line",
                           name, text, FIELD_MAX);
    *ret = llround(seconds * SECOND_MS) ?: (seconds > 0) - (seconds < 0);
    return 0;
}

static void drop(struct swf_log *log, enum drop why)
{
    log->dropped++;
    log->dropped_for[why]++;
}

static int read_fields(const struct reader *reader, char *line, int64_t *ret, struct error *err)
{
    const struct input *input = &reader->input;
    char *words[SWF_FIELDS], *rest = NULL;
    size_t count = 0;
    for (char *word = strtok_r(line, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        if (count++ < SWF_FIELDS)
            words[count - 1] = word;
    if (count != SWF_FIELDS)
        return input_error(input, err,
                           "the line has %zu field%s, but a job has %d, with spaces between them; "
                           "write -1 for an unknown one, or start a comment with ';'",
                           count, plural((int64_t)count), SWF_FIELDS);
    for (size_t i = 0; i < FIELDS_USED; i++) {
        const char *name = used_fields[i].name, *word = words[used_fields[i].number - 1];
        if (i == ESTIMATE && reader->no_limits)
            continue;
        if ((used_fields[i].is_time
                 ? read_seconds(input, name, word, &ret[i], err)
                 : input_integer(input, name, word, -FIELD_MAX, FIELD_MAX, &ret[i], err)) < 0)
            return error_result(err);
    }
    return 0;
}

static int read_job(struct reader *reader, char *line, struct error *err)
{
    struct swf_log *log = reader->log;
    int64_t field[FIELDS_USED] = { 0 };
    if (log->n_jobs + log->dropped == SWF_JOBS_MAX)
        return input_error(&reader->input, err, "there are over %d jobs; use a part of the log",
                           SWF_JOBS_MAX);
    if (read_fields(reader, line, field, err) < 0)
        return error_result(err);

    struct swf_job job = {
        .line = reader->input.line,
        .user = field[USER],
        .processors = field[ASKED] > 0 ? field[ASKED] : field[GIVEN],
        .submit_ms = field[SUBMIT],
        .limit_ms = MIN(field[ESTIMATE], SPAN_LIMIT_MS),
    };
    job.run_ms = MIN(field[RUN], job.limit_ms > 0 ? job.limit_ms : SPAN_LIMIT_MS);
    const bool lacks[] = { [DROP_SUBMIT] = job.submit_ms < 0,
                           [DROP_RUN] = job.run_ms <= 0,
                           [DROP_SIZE] = job.processors <= 0,
                           [DROP_LIMIT] = job.limit_ms <= 0 && !reader->no_limits };
    for (enum drop why = 0; why < COUNT_OF(lacks); why++) {
        if (lacks[why]) {
            drop(log, why);
            return 0;
        }
    }
    APPEND(log->jobs, log->n_jobs) = job;
    APPEND(reader->widths, reader->n_widths) = MAX(field[GIVEN], field[ASKED]);
    return 0;
}

static int read_lines(struct reader *reader, struct error *err)
{
    for (char *line; (line = input_line(&reader->input));) {
        char *job = text_trim(strsep(&line, ";"));
        if (*job && read_job(reader, job, err) < 0)
            return error_result(err);
        if (!*job && line && read_comment(reader, line, err) < 0)
            return error_result(err);
    }
    return 0;
}

/* Apart from the other cleaning, since the machine's size may be given after the jobs. */
static void drop_wide_jobs(struct swf_log *log, const int64_t *widths, size_t count)
{
    log->n_jobs = 0;
    for (size_t i = 0; i < count; i++) {
        if (widths[i] <= log->processors)
            log->jobs[log->n_jobs++] = log->jobs[i];
        else
            drop(log, DROP_WIDTH);
    }
}

static int compare_submissions(const void *left, const void *right)
{
    const struct swf_job *a = left, *b = right;
    if (a->submit_ms != b->submit_ms)
        return a->submit_ms < b->submit_ms ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}

int swf_read(const char *path, bool no_limits, struct swf_log *log, struct error *err)
{
    AUTO(reader_close) struct reader reader = { .log = log, .no_limits = no_limits };
    if (input_open(path, &reader.input, err) < 0 || read_lines(&reader, err) < 0)
        return error_result(err);
    if (!log->n_jobs && !log->dropped)
        return error_set(err, EBADMSG, "%s has no jobs; give each a line of %d fields", path,
                         SWF_FIELDS);

    log->processors = reader.max_procs > 0 ? reader.max_procs : reader.max_nodes;
    if (log->processors <= 0)
        return error_set(err, EBADMSG,
                         "%s does not say how many processors there are; "
                         "add a line like '; MaxProcs: 128' at its top",
                         path);
    drop_wide_jobs(log, reader.widths, reader.n_widths);
    enum drop commonest = 0;
    for (enum drop why = 0; why < DROP_COUNT; why++)
        commonest = log->dropped_for[why] > log->dropped_for[commonest] ? why : commonest;
    if (!log->n_jobs)
        return error_set(err, EBADMSG, "%s has no usable job: %zu of its %zu have %s; correct that",
                         path, log->dropped_for[commonest], log->dropped,
                         drop_words[commonest].text);
    qsort(log->jobs, log->n_jobs, sizeof *log->jobs, compare_submissions);
    return 0;
}

void swf_free(struct swf_log *log)
{
    free(log->jobs);
    *log = (struct swf_log){ 0 };
}
