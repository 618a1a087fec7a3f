#include "daemon/core/projects.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text/suggest.h"
#include "sched/budgets.h"

static const struct quotas *quotas_of(const struct daemon *daemon)
{
    return &sched_machine(daemon_sched(daemon))->quotas;
}

static bool admits(const struct daemon *daemon, size_t node, struct person person)
{
    const struct quotas *quotas = quotas_of(daemon);
    return account_is_admin(daemon, person.identity) || !quotas->nodes[node].members.count ||
           roster_lists(daemon_roster(daemon), quotas, node, person);
}

static bool may_use(const struct request *request, size_t node)
{
    return connection_role(request->connection) ||
           admits(request->daemon, node, request_person(request));
}

int projects_check_start(const struct daemon *daemon, const struct job_record *job,
                         struct error *err)
{
    size_t node =
        quotas_charge_to(quotas_of(daemon), sched_needs(daemon_sched(daemon), job->id)->project);
    if (job->spec.gitlab ||
        admits(daemon, node, (struct person){ job->submitter.user, job->submitter.identity }))
        return 0;
    return error_set(err, EPERM,
                     "its owner is no longer a member of the project %s; `tessel retry %" PRId64
                     " -P NAME` runs it in another",
                     quotas_of(daemon)->nodes[node].name, job->id);
}

static int refuse(const struct request *request, const char *name, bool exists, struct error *err)
{
    const struct quotas *quotas = quotas_of(request->daemon);
    struct suggestion near = { .typed = name };
    AUTO_STRBUF struct strbuf open = { 0 };
    for (size_t i = 0; i < quotas->n_nodes; i++) {
        if (quotas->nodes[i].is_project && may_use(request, i)) {
            suggestion_consider(&near, quotas->nodes[i].name);
            strbuf_separate(&open, ", ");
            strbuf_puts(&open, quotas->nodes[i].name);
        }
    }
    if (exists)
        return error_set(err, EPERM,
                         "you are not a member of the project %s; ask an administrator%s%s", name,
                         open.length ? ", or use -P with one of: " : "", strbuf_text(&open));
    if (suggestion_is_close(&near))
        return error_set(err, ERANGE, "there is no project '%s'; did you mean '%s'?", name,
                         near.best);
    if (!quotas->declared)
        return error_set(err, ERANGE,
                         "there is no project '%s', nor any other; leave out -P, or declare it "
                         "under `projects` in the configuration",
                         name);
    return error_set(err, ERANGE, "there is no project '%s'; you may use: %s", name,
                     open.length ? open.data : "none");
}

int projects_resolve(const struct request *request, char **project, struct error *err)
{
    const struct quotas *quotas = quotas_of(request->daemon);
    AUTO_STRV struct strv own = { 0 };
    if (!*project)
        roster_list_projects(daemon_roster(request->daemon), quotas, request_person(request), &own);
    const char *name = own.count == 1 ? own.items[0] : *project ?: DEFAULT_PROJECT;
    ssize_t node = quotas_find_project(quotas, name);
    if (node < 0 || !may_use(request, (size_t)node))
        return refuse(request, name, node >= 0, err);
    bool is_default = strcasecmp(name, DEFAULT_PROJECT) == 0;
    free(*project);
    *project = is_default ? NULL : xstrdup(quotas->nodes[node].name);
    return 0;
}

void projects_warn(const struct request *request, bool project_given, int64_t last_id,
                   struct strv *out)
{
    const struct daemon *daemon = request->daemon;
    if (!sched_may_borrow(daemon_sched(daemon), last_id))
        return;
    const char *project = sched_needs(daemon_sched(daemon), last_id)->project;
    AUTO_FREE char *spent = sched_explain_budget(daemon_sched(daemon), project);
    if (spent) {
        strv_add_owned(out,
                       xasprintf("%s, so this borrows what is idle and may be preempted", spent));
        return;
    }
    AUTO_STRV struct strv own = { 0 };
    if (!project_given && !project)
        roster_list_projects(daemon_roster(daemon), quotas_of(daemon), request_person(request),
                             &own);
    strv_add_owned(out, xasprintf("this goes over the quota of the project %s, so it borrows what "
                                  "is idle and may be preempted%s",
                                  project ?: DEFAULT_PROJECT,
                                  own.count > 1 ? "; choose one of your projects with -P" : ""));
}

const struct quota_node *projects_find(const struct daemon *daemon, const char *name)
{
    return &quotas_of(daemon)->nodes[quotas_charge_to(quotas_of(daemon), name)];
}
