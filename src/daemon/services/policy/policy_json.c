/* What the policy script is asked, and what it answers; docs/policy.md is the reference. */
#include <strings.h>

#include "base/clock.h"
#include "base/text/text.h"
#include "base/text/utf8.h"
#include "daemon/core/accounts.h"
#include "daemon/services/offers.h"
#include "daemon/services/policy/policy.h"

enum { WINDOW = 1000, QUOTED_BYTES = 60 };

struct listing {
    struct daemon *daemon;
    json_t *jobs;
    const char *seconds_key;
    int64_t now;
    json_t *ids;
};

static void add_job(void *argument, int64_t id, const struct needs *needs, int64_t since)
{
    const struct listing *listing = argument;
    struct daemon *daemon = listing->daemon;
    AUTO(job_record_free) struct job_record record = { 0 };
    const struct spec *spec = offers_spec(daemon, id);
    if (!spec && store_load_job(daemon_store(daemon), id, JOB_FULL, &record))
        spec = &record.spec;
    if (!spec)
        return;
    AUTO_STRBUF struct strbuf tag = { 0 };
    for (size_t i = 0; i < spec->tags.count; i++)
        strbuf_printf(&tag, "%s%s", i ? "," : "", spec->tags.items[i]);
    json_t *job = json_pack(
        "{sI so so so so so si sI}", "job_id", (json_int_t)id, "name", json_from_text(spec->name),
        "tag", json_from_text(strbuf_text(&tag)), "tags", json_from_strv(&spec->tags), "needs",
        needs_to_json(needs), "user",
        json_from_text(record.submitter.user ?: account_of(daemon, offers_owner(daemon, id))->name),
        "priority", spec->priority, listing->seconds_key,
        (json_int_t)(MAX(0, listing->now - since) / SECOND_MS));
    json_object_set_new(job, "project", json_from_text(needs->project ?: DEFAULT_PROJECT));
    if (spec->gitlab)
        json_object_set(job, "gitlab_id", json_object_get(spec->gitlab, "id"));
    else
        json_object_set_new(listing->ids, format_integer(id).text, json_integer(id));
    if (record.next)
        json_object_set_new(job, "next", json_true());
    if (id >= FIRST_OFFER_ID)
        json_object_set_new(job, "offer", json_true());
    json_array_append_new(listing->jobs, job);
}

static int compare_jobs(const void *left, const void *right)
{
    int64_t a = json_get_int(*(json_t *const *)left, "job_id"),
            b = json_get_int(*(json_t *const *)right, "job_id");
    return (a > b) - (a < b);
}

/* Consumes `jobs`. */
static json_t *sorted_by_id(json_t *jobs)
{
    size_t count = json_array_size(jobs);
    AUTO_FREE json_t **items = xcalloc(count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(jobs, i);
    qsort(items, count, sizeof *items, compare_jobs);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, items[i]);
    json_decref(jobs);
    return sorted;
}

static void note_held(void *held, int64_t id, int64_t fraction)
{
    (void)id, (void)fraction;
    *(bool *)held = true;
}

static json_t *amounts_json(const struct sched *sched, bool only_free)
{
    const struct machine *machine = sched_machine(sched);
    json_t *json = json_object();
    for (size_t i = 0; i < machine_n_resources(machine); i++) {
        int64_t amount =
            machine_total(machine, i) - (only_free ? sched_allocated(sched, -1, i) : 0);
        json_object_set_new(json, dimension_name(machine, i),
                            json_from_scaled(MAX(amount, 0), resource_scale(i)));
    }
    json_int_t cards = 0;
    for (size_t i = 0; i < machine->n_cards; i++) {
        bool held = false;
        if (only_free)
            sched_card_holders(sched, i, note_held, &held);
        cards += !held;
    }
    json_object_set_new(json, "gpus", json_integer(cards));
    return json;
}

/* CI jobs go by GitLab's ids, but where two jobs would have the same, by a number far above all. */
static void rename_ci_jobs(json_t *jobs, json_t *ids)
{
    JSON_FOREACH(job, jobs) {
        int64_t own = json_get_int(job, "job_id"), shown = json_get_int(job, "gitlab_id");
        if (!shown)
            continue;
        if (shown >= FIRST_OFFER_ID || json_object_get(ids, format_integer(shown).text))
            shown = own + 2 * FIRST_OFFER_ID;
        json_object_set_new(ids, format_integer(shown).text, json_integer(own));
        json_object_set_new(job, "job_id", json_integer(shown));
    }
}

json_t *policy_question(struct daemon *daemon, json_t *ids)
{
    struct listing waiting = { daemon, json_array(), "waited_seconds", clock_wall_ms(), ids };
    struct listing running = { daemon, json_array(), "ran_seconds", waiting.now, ids };
    sched_each_candidate(daemon_sched(daemon), WINDOW, add_job, &waiting);
    sched_each_running(daemon_sched(daemon), add_job, &running);
    rename_ci_jobs(waiting.jobs, ids);
    rename_ci_jobs(running.jobs, ids);
    return json_pack("{so so so so}", "jobs", sorted_by_id(waiting.jobs), "running_jobs",
                     sorted_by_id(running.jobs), "free", amounts_json(daemon_sched(daemon), true),
                     "total", amounts_json(daemon_sched(daemon), false));
}

static int read_pick(const json_t *entry, struct pick *ret, struct error *err)
{
    const char *action = json_get_string(entry, "action") ?: "";
    *ret = (struct pick){ json_get_int(entry, "job_id"), strcasecmp(action, "pick") == 0,
                          json_get_string(entry, "reason") };
    if (ret->id <= 0)
        return error_set(err, EINVAL, "gave an entry whose \"job_id\" is not a job's number");
    if (!ret->picked && strcasecmp(action, "none") != 0)
        return error_set(err, EINVAL, "gave the action \"%.40s\"; it must be \"pick\" or \"none\"",
                         action);
    return 0;
}

int policy_read_answer(const struct strbuf *output, const json_t *ids, struct answer *ret,
                       struct error *err)
{
    AUTO_STRBUF struct strbuf copy = { 0 };
    strbuf_add(&copy, strbuf_text(output), output->length);
    if (text_decode("stdout", &copy, err) < 0)
        return error_prefix(err, "printed no text");
    const char *text = copy.data;
    json_error_t syntax;
    ret->json = json_loads(text, 0, &syntax);
    if (!ret->json)
        return error_set(err, EINVAL, "printed \"%.*s\", which is not JSON: %s",
                         (int)utf8_cut(text, strnlen(text, QUOTED_BYTES)), text, syntax.text);
    const json_t *jobs = json_object_get(ret->json, "jobs");
    if (!json_is_array(jobs))
        return error_set(err, EINVAL, "printed no {\"jobs\": [...]}");
    ret->count = json_array_size(jobs);
    ret->picks = xcalloc(ret->count, sizeof *ret->picks);
    for (size_t i = 0; i < ret->count; i++) {
        if (read_pick(json_array_get(jobs, i), &ret->picks[i], err) < 0)
            return error_result(err);
        ret->picks[i].id =
            json_get_int(ids, format_integer(ret->picks[i].id).text) ?: ret->picks[i].id;
    }
    return 0;
}

void answer_free(struct answer *answer)
{
    json_decref(answer->json);
    free(answer->picks);
}
