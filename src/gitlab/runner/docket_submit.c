/* From an accepted job to one in the daemon's queue. */
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "base/utf8.h"
#include "gitlab/common/http.h"
#include "gitlab/common/variables.h"
#include "gitlab/runner/docket.h"
#include "gitlab/runner/plan.h"
#include "model/spec.h"

enum { TAGS_PATIENCE_MS = 10000 };

/* A pipeline can override the variable, so that is only for when GitLab does not say. */
static json_t *find_tags(const struct journal *journal)
{
    AUTO(site_free) struct site site = { .runner = journal->runner };
    AUTO_REPLY struct reply reply = { 0 };
    http_call(&site,
              (struct call){ "GET", "job", .job_token = json_get_string(journal->payload, "token"),
                             .patience_ms = TAGS_PATIENCE_MS },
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

void docket_plan(struct journal *journal)
{
    if (journal_get(journal, "plan") || journal_get(journal, "result"))
        return;
    AUTO_JSON json_t *tags = find_tags(journal);
    json_t *plan = NULL;
    struct error err;
    int64_t time_ms =
        MIN(journal_timeout_ms(journal), json_get_int(journal->runner, "max_time_ms") ?: NEVER);
    if (plan_make(journal->payload, journal->runner, tags, time_ms, &plan, &err) < 0)
        docket_refuse(journal, journal_result(FAILURE_CONFIGURATION, 1, err.text));
    else if (!journal_note_firmly(journal, "plan", plan))
        docket_refuse(journal,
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

int docket_submit(struct journal *journal, struct client *client, int64_t offer, struct error *err)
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
        docket_refuse(journal, journal_result(FAILURE_CONFIGURATION, 1, err->text));
    return 0;
}
