/* The jobs and the machines of several hosts, in one table or one piece of JSON. */
#include <inttypes.h>
#include <string.h>

#include "model/resources.h"
#include "ui/cli/job/fields.h"
#include "ui/cli/remote/lab.h"
#include "ui/term/card_words.h"

#define USUAL_COLUMNS "id,user,state,time,name,needs,gpu,command"

int lab_check_ls(const struct args *args, struct error *err)
{
    AUTO(fields_free) struct fields fields = { 0 };
    return fields_choose_by_args(args, &fields, err);
}

static void print_table(const char *names, const json_t *jobs)
{
    AUTO(fields_free) struct fields fields = { 0 };
    struct error ignored;
    fields_choose(names, &fields, &ignored);
    fields.table = table_new(fields.columns, fields.count);
    JSON_FOREACH(job, jobs)
        fields_add_row(&fields, job, &ignored);
    table_finish(fields.table);
}

static void label_jobs(const struct answer *answer, json_t *jobs, json_t *out)
{
    JSON_FOREACH(job, jobs)
        answer_label(answer, job, "id");
    json_array_extend(out, jobs);
}

void lab_print_jobs(const struct args *args, struct answers *answers)
{
    AUTO_JSON json_t *all = json_array();
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++) {
        AUTO_JSON json_t *jobs = answer_json(it);
        label_jobs(it, jobs, all);
    }
    if (args_has(args, OPT_JSON)) {
        struct json_list list = { 0 };
        JSON_FOREACH(job, all)
            json_list_add(&list, job, NULL);
        json_list_end(&list);
    } else {
        print_table(args_value(args, OPT_COLUMNS) ?: USUAL_COLUMNS, all);
    }
    answers_tell(answers);
}

static void add_free(struct table *table, const json_t *status, const char *key, size_t kind)
{
    const json_t *resource = json_object_get(status, key);
    int64_t scale = resource_scale(kind), total = json_get_scaled(resource, "total", scale);
    int64_t left =
        total - json_get_scaled(resource, "allocated", scale) - json_get_int(resource, "outside");
    table_cell(table, COLOUR_NONE, "%s of %s", resource_format(kind, MAX(left, 0)).text,
               resource_format(kind, total).text);
}

static void add_free_cards(struct table *table, const json_t *cards)
{
    AUTO_JSON json_t *counts = json_object();
    int64_t free = 0;
    JSON_FOREACH(json, cards) {
        if (!json_member_is(json, "state", "free"))
            continue;
        AUTO(card_free) struct card card;
        card_from_json(json, &card);
        AUTO_FREE char *model = card_model_text(&card);
        json_object_set_new_nocheck(counts, model, json_integer(json_get_int(counts, model) + 1));
        free++;
    }
    AUTO_STRBUF struct strbuf models = { 0 };
    JSON_FOREACH_MEMBER(model, count, counts)
        strbuf_printf(&models, "%s%lld %s", models.length ? ", " : ": ", json_integer_value(count),
                      model);
    if (json_array_size(cards))
        table_cell(table, free ? COLOUR_GREEN : COLOUR_YELLOW, "%" PRId64 " of %zu%s", free,
                   json_array_size(cards), strbuf_text(&models));
    else
        table_cell(table, COLOUR_NONE, "%s", "");
}

static void print_machines(const json_t *machines)
{
    static const struct column columns[] = {
        { "HOST", 0 },
        { "RUNNING", COLUMN_RIGHT },
        { "WAITING", COLUMN_RIGHT },
        { "FREE CPUS", COLUMN_RIGHT },
        { "FREE MEMORY", COLUMN_RIGHT },
        { "FREE GPUS", COLUMN_OPTIONAL | COLUMN_SHRINKS },
    };
    struct table *table = table_new(columns, COUNT_OF(columns));
    JSON_FOREACH(status, machines) {
        const json_t *counts = json_object_get(status, "counts");
        bool drained = json_get_bool(status, "drained");
        table_cell(table, drained ? COLOUR_YELLOW : COLOUR_NONE, "%s%s",
                   json_get_string(status, "host"), drained ? " (drained)" : "");
        table_cell(table, COLOUR_NONE, "%" PRId64,
                   json_get_int(counts, "running") + json_get_int(counts, "paused"));
        table_cell(table, COLOUR_NONE, "%" PRId64,
                   json_get_int(counts, "pending") + json_get_int(counts, "held"));
        add_free(table, status, "cpus", RESOURCE_CPU);
        add_free(table, status, "mem", RESOURCE_MEM);
        add_free_cards(table, json_object_get(status, "gpus"));
    }
    table_finish(table);
}

static void print_status(const json_t *machines, const json_t *jobs)
{
    print_machines(machines);
    if (json_array_size(jobs))
        putchar('\n');
    print_table("id,user,state,time,name,needs,gpu,reason", jobs);
    int64_t unlisted = -(int64_t)json_array_size(jobs);
    JSON_FOREACH(status, machines) {
        const json_t *counts = json_object_get(status, "counts");
        unlisted += json_get_int(counts, "running") + json_get_int(counts, "paused") +
                    json_get_int(counts, "pending") + json_get_int(counts, "held");
    }
    if (unlisted > 0)
        printf("and %" PRId64 " more\n", unlisted);
    JSON_FOREACH(status, machines) {
        JSON_FOREACH(note, json_object_get(status, "notes")) {
            AUTO_FREE char *text = json_to_text(note);
            term_line("Note on %s: %s.", json_get_string(status, "host"), text);
        }
    }
}

void lab_print_status(const struct args *args, struct answers *answers)
{
    AUTO_JSON json_t *machines = json_array();
    AUTO_JSON json_t *jobs = json_array();
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++) {
        json_t *status = answer_json(it);
        if (!status)
            continue;
        answer_label(it, status, "id");
        label_jobs(it, json_object_get(status, "running"), jobs);
        label_jobs(it, json_object_get(status, "waiting"), jobs);
        json_array_append_new(machines, status);
    }
    if (args_has(args, OPT_JSON))
        json_print(json_pack("{sO so}", "hosts", machines, "missing", answers_missing(answers)));
    else
        print_status(machines, jobs);
    answers_tell(answers);
}
