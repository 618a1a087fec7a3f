/* A job's result so far, and what follows from it and from its variables. */
#include "gitlab/executor/job.h"

#include "gitlab/common/variables.h"

enum { ATTEMPTS_MAX = 10 };

bool job_fail(struct job *job, const char *failure, int exit_code, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    AUTO_FREE char *text = xvasprintf(fmt, args);
    va_end(args);
    if (!job->result && !watch_must_stop(job))
        job->result = journal_result(failure, exit_code, text);
    return false;
}

int job_attempts(struct job *job, const char *variable)
{
    AUTO_FREE char *text = variables_setting(job->variables, variable);
    int64_t count = 1;
    struct error err;
    if (text && parse_integer(text, 1, ATTEMPTS_MAX, &count, &err) < 0)
        trace_say(&job->trace, TONE_WARNING, "%s is ignored: %s", variable, err.text);
    return (int)count;
}

bool job_matches_when(const struct job *job, const json_t *entry)
{
    return json_member_is(entry, "when", "always") ||
           json_member_is(entry, "when", "on_failure") == (job->result != NULL);
}
