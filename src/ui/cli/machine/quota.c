#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text/moment.h"
#include "model/prices.h"
#include "ui/cli/jobs.h"
#include "ui/cli/submission.h"
#include "ui/term/table.h"

static const struct column columns[] = {
    { "NAME", 0 },
    { "RESOURCE", 0 },
    { "QUOTA", COLUMN_RIGHT },
    { "LIMIT", COLUMN_RIGHT | COLUMN_OPTIONAL },
    { "USED", COLUMN_RIGHT },
    { "BORROWED", COLUMN_RIGHT },
    { "WAITING", COLUMN_RIGHT },
    { "FAIR SHARE", COLUMN_RIGHT },
};

/* One resource: a member of a node, or of one of its sections. */
struct resource {
    const char *section, *name;
};

struct resources {
    struct resource *items;
    size_t count;
};

static const json_t *figures_of(const json_t *node, struct resource resource)
{
    return json_object_get(resource.section ? json_object_get(node, resource.section) : node,
                           resource.name);
}

static void add_if_bounded(const json_t *tree, struct resource resource, struct resources *out)
{
    bool bounded = false;
    JSON_FOREACH(node, tree)
        bounded |= json_is_number(json_object_get(figures_of(node, resource), "quota")) ||
                   json_is_number(json_object_get(figures_of(node, resource), "limit"));
    if (bounded)
        APPEND(out->items, out->count) = resource;
}

static void add_section(const json_t *tree, const char *section, struct resources *out)
{
    JSON_FOREACH_MEMBER(name, figures, json_object_get(json_array_get(tree, 0), section))
        add_if_bounded(tree, (struct resource){ section, name }, out);
}

/* Those that some quota or limit names; with none, CPUs, which every job has. */
static struct resources choose_resources(const json_t *tree)
{
    struct resources chosen = { 0 };
    add_if_bounded(tree, (struct resource){ NULL, "gpus" }, &chosen);
    add_section(tree, "gpu_models", &chosen);
    add_if_bounded(tree, (struct resource){ NULL, "cpus" }, &chosen);
    add_if_bounded(tree, (struct resource){ NULL, "mem" }, &chosen);
    add_section(tree, "resources", &chosen);
    if (!chosen.count)
        APPEND(chosen.items, chosen.count) = (struct resource){ NULL, "cpus" };
    return chosen;
}

static void add_figure(struct table *table, const json_t *figures, const char *key, bool is_size)
{
    double value = json_get_real(figures, key);
    enum colour colour = value <= 0                     ? COLOUR_DIM
                         : strcmp(key, "borrowed") == 0 ? COLOUR_YELLOW
                                                        : COLOUR_NONE;
    if (!json_is_number(json_object_get(figures, key)))
        table_cell(table, COLOUR_DIM, "%s", strcmp(key, "limit") == 0 ? "" : "-");
    else
        table_cell(table, colour, "%s",
                   is_size ? format_size((int64_t)value).text
                           : format_milli((int64_t)(value * 100 + 0.5) * 10).text);
}

static int depth_of(const json_t *node)
{
    int depth = 0;
    for (const char *at = json_get_string(node, "department"); at; at = strchr(at + 1, '/'))
        depth++;
    return depth;
}

static void add_node(struct table *table, const json_t *node, const struct resources *resources)
{
    static const char *const keys[] = { "quota",    "limit",   "used",
                                        "borrowed", "waiting", "fair_share" };
    bool is_project = json_member_is(node, "kind", "project");
    for (const struct resource *it = resources->items; it != resources->items + resources->count;
         it++) {
        bool first = it == resources->items,
             is_model = it->section && strcmp(it->section, "gpu_models") == 0;
        table_cell(table, is_project ? COLOUR_NONE : COLOUR_CYAN, "%*s%s%s", 2 * depth_of(node), "",
                   first ? json_get_string(node, "name") : "", first && !is_project ? "/" : "");
        table_cell(table, COLOUR_NONE, "%s%s", is_model ? "gpus: " : "", it->name);
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            add_figure(table, figures_of(node, *it), keys[i],
                       !it->section && strcmp(it->name, "mem") == 0);
    }
}

static void print_tree(const json_t *tree)
{
    struct resources resources = choose_resources(tree);
    struct table *table = table_new(columns, COUNT_OF(columns));
    JSON_FOREACH(node, tree)
        add_node(table, node, &resources);
    table_finish(table);
    free(resources.items);
}

static struct short_text money_of(const json_t *budget, const char *key)
{
    return format_money(json_get_scaled(budget, key, MONEY_SCALE));
}

static void print_budgets(const json_t *tree)
{
    static const struct column budget_columns[] = {
        { "PROJECT", 0 },          { "BUDGET", COLUMN_RIGHT },
        { "SPENT", COLUMN_RIGHT }, { "LEFT", COLUMN_RIGHT },
        { "RENEWS", 0 },           { "", COLUMN_OPTIONAL },
    };
    struct table *table = table_new(budget_columns, COUNT_OF(budget_columns));
    size_t count = 0;
    JSON_FOREACH(node, tree) {
        const json_t *budget = json_object_get(node, "budget");
        int64_t renews_at;
        if (!parse_timestamp(json_show(budget, "renews_at").text, &renews_at))
            continue;
        bool exhausted = json_get_bool(budget, "exhausted");
        enum colour colour = exhausted ? COLOUR_YELLOW : COLOUR_NONE;
        fputs(count++ ? "" : "\n", stdout);
        table_cell(table, COLOUR_NONE, "%s", json_get_string(node, "name"));
        table_cell(table, COLOUR_NONE, "%s%s%s a %s", money_of(budget, "amount").text,
                   *json_show(budget, "currency").text ? " " : "",
                   json_show(budget, "currency").text, json_get_string(budget, "per"));
        table_cell(table, COLOUR_NONE, "%s", money_of(budget, "spent").text);
        table_cell(table, colour, "%s", money_of(budget, "left").text);
        table_cell(table, COLOUR_NONE, "%s", format_moment(renews_at).text);
        table_cell(table, colour, "%s", exhausted ? "can only borrow" : "");
    }
    table_finish(table);
}

static void print_outside_use(const json_t *uses, bool has_projects)
{
    if (json_array_size(uses))
        putchar('\n');
    JSON_FOREACH(use, uses)
        term_line(
            "%s uses GPU %" PRId64 " outside tessel (%s%spid %" PRId64 "), which counts against %s",
            json_show(use, "user").text, json_get_int(use, "gpu"), json_show(use, "name").text,
            *json_show(use, "name").text ? ", " : "", json_get_int(use, "pid"),
            has_projects ? json_show(use, "project").text : "their share");
}

int cmd_quota(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *result = NULL;
    if (args->n_words)
        return error_set(
            err, EINVAL,
            "quota shows every project, and takes no '%.60s'; quotas are set in the configuration",
            args->words[0]);
    if (args_has(args, OPT_JSON))
        return daemon_print("quota", NULL, err);
    if (daemon_ask("quota", NULL, &result, err) < 0)
        return error_result(err);
    const json_t *tree = json_object_get(result, "tree");
    if (json_array_size(tree))
        print_tree(tree);
    else
        puts("There are no projects, so users share equally. To have quotas, declare `projects` in "
             "the configuration.");
    print_budgets(tree);
    print_outside_use(json_object_get(result, "outside"), json_array_size(tree));
    submission_warn(result);
    return 0;
}
