#include "daemon/services/gpus/idleness.h"

#include "base/clock.h"
#include "daemon/core/projects.h"

static const struct quota_node *project_of(const struct daemon *daemon, int64_t job)
{
    return projects_find(daemon, sched_needs(daemon_sched(daemon), job)->project);
}

void idleness_explain(const struct daemon *daemon, int64_t job, const struct idleness *idleness,
                      struct reason *ret)
{
    const struct quota_node *project = project_of(daemon, job);
    AUTO_FREE char *threat = xasprintf("; the project %s stops such jobs after %s", project->name,
                                       format_span(project->idle.stop_ms).text);
    reason_set(ret, REASON_IDLE_GPU, "has left its GPU%s idle for %s%s",
               plural(sched_needs(daemon_sched(daemon), job)->gpus),
               format_span(idleness->idle_ms).text, project->idle.stop_ms ? threat : "");
}

static void warn(struct daemon *daemon, int64_t job, struct idleness *idleness)
{
    struct reason reason;
    idleness_explain(daemon, job, idleness, &reason);
    AUTO_FREE char *line = xasprintf("this job %s", reason.text);
    daemon_backend(daemon)->ops->say(daemon_backend(daemon), job, line);
    idleness->warned = true;
}

static void stop(struct daemon *daemon, int64_t job, struct idleness *idleness)
{
    struct reason reason;
    reason_set(&reason, REASON_IDLE_GPU,
               "left its GPU%s idle for %s, which the project %s does not allow (idle_gpu.stop)",
               plural(sched_needs(daemon_sched(daemon), job)->gpus),
               format_span(idleness->idle_ms).text, project_of(daemon, job)->name);
    daemon_backend(daemon)->ops->fail(daemon_backend(daemon), job, &reason,
                                      daemon_config(daemon)->grace_ms);
    idleness->stopped = true;
}

void idleness_note(struct daemon *daemon, int64_t job, struct idleness *idleness, bool busy)
{
    struct idle_rule rule = project_of(daemon, job)->idle;
    struct reason interruption;
    if (busy || !rule.warn_ms) {
        *idleness = (struct idleness){ .stopped = idleness->stopped };
        return;
    }
    sched_explain(daemon_sched(daemon), job, clock_wall_ms(), &interruption);
    if (interruption.code || idleness->stopped) /* it is paused, or on its way out */
        return;
    idleness->idle_ms += SECOND_MS;
    if (!idleness->warned && idleness->idle_ms >= rule.warn_ms) {
        warn(daemon, job, idleness);
        idleness->idle_ms = rule.warn_ms; /* after a reload too, the warning comes in good time */
    } else if (rule.stop_ms && idleness->idle_ms >= rule.stop_ms) {
        stop(daemon, job, idleness);
    }
}
