#include <inttypes.h>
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
} used_fields[FIELDS_USED] = {
    [SUBMIT] = { 2, "field 2 (submit time)" },
    [RUN] = { 4, "field 4 (run time)" },
    [GIVEN] = { 5, "field 5 (processors given)" },
    [ASKED] = { 8, "field 8 (processors asked for)" },
    [ESTIMATE] = { 9, "field 9 (time asked for)" },
    [USER] = { 12, "field 12 (user)" },
};

struct reader {
    struct input input;
    struct swf_log *log;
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

static int read_fields(const struct input *input, char *line, int64_t *ret, struct error *err)
{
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
    for (size_t i = 0; i < FIELDS_USED; i++)
        if (input_integer(input, used_fields[i].name, words[used_fields[i].number - 1], -FIELD_MAX,
                          FIELD_MAX, &ret[i], err) < 0)
            return error_result(err);
    return 0;
}

static int read_job(struct reader *reader, char *line, struct error *err)
{
    struct swf_log *log = reader->log;
    int64_t field[FIELDS_USED] = { 0 };
    if (log->n_jobs + log->dropped == SWF_JOBS_MAX)
        return input_error(&reader->input, err, "there are over %d jobs; use a part of the log",
                           SWF_JOBS_MAX);
    if (read_fields(&reader->input, line, field, err) < 0)
        return error_result(err);

    struct swf_job job = {
        .line = reader->input.line,
        .user = field[USER],
        .processors = field[ASKED] > 0 ? field[ASKED] : field[GIVEN],
        .submit_ms = field[SUBMIT] * SECOND_MS,
        .limit_ms = MIN(field[ESTIMATE] * SECOND_MS, SPAN_LIMIT_MS),
    };
    job.run_ms = MIN(field[RUN] * SECOND_MS, job.limit_ms);
    if (job.run_ms <= 0 || job.processors <= 0 || job.submit_ms < 0) {
        log->dropped++;
        return 0;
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
            log->dropped++;
    }
}

static int compare_submissions(const void *left, const void *right)
{
    const struct swf_job *a = left, *b = right;
    if (a->submit_ms != b->submit_ms)
        return a->submit_ms < b->submit_ms ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}

int swf_read(const char *path, struct swf_log *log, struct error *err)
{
    AUTO(reader_close) struct reader reader = { .log = log };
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
    if (!log->n_jobs)
        return error_set(err, EBADMSG,
                         "%s has no usable job; each needs a submit time (field 2), a run time "
                         "(4), from 1 to %" PRId64 " processors (8 or 5) and a time limit (9)",
                         path, log->processors);
    qsort(log->jobs, log->n_jobs, sizeof *log->jobs, compare_submissions);
    return 0;
}

void swf_free(struct swf_log *log)
{
    free(log->jobs);
    *log = (struct swf_log){ 0 };
}
