#include <stdio.h>
#include <string.h>

#include "submit/slurm/translate.h"
#include "submit/slurm/values.h"
#include "ui/slurm/commands.h"
#include "ui/slurm/control/node.h"
#include "ui/slurm/control/reservation.h"

static const struct usage_option options[] = {
    { "all", 'a', NULL, "all partitions; none is hidden", NULL },
    { "clusters", 'M', "LIST", "this cluster, or all", "cluster" },
    { "exact", 'e', NULL, "group no nodes that differ; there is one", NULL },
    { "format", 'o', "FORMAT", "columns by letter, as in '%P %G %C'", NULL },
    { "Format", 'O', "LIST", "columns by name, as in gres:50,gresused:80", NULL },
    { "hide", 0, NULL, "no hidden partitions; there are none", NULL },
    { "iterate", 'i', "SECONDS", "show it again and again", NULL },
    { "list-reasons", 'R', NULL, "what is drained, and why", NULL },
    { "local", 0, NULL, "only this cluster; there is no other", NULL },
    { "long", 'l', NULL, "more columns", NULL },
    { "noconvert", 0, NULL, "memory in megabytes, as always", NULL },
    { "Node", 'N', NULL, "the node first", NULL },
    { "nodes", 'n', "LIST", "only these nodes", NULL },
    { "noheader", 'h', NULL, "no header", NULL },
    { "partition", 'p', "LIST", "only these partitions", NULL },
    { "reservation", 'T', NULL, "the bookings and maintenance, in place of nodes", NULL },
    { "responding", 'r', NULL, "only nodes that respond, as this one does", NULL },
    { "sort", 'S', "KEYS", "by these letters of --format", NULL },
    { "states", 't', "LIST", "only nodes that are idle, mixed, allocated or drained", NULL },
    { "summarize", 's', NULL, "counts in place of the state", NULL },
    { "dead", 'd', NULL, NULL, NULL },
    { "federation", 0, NULL, NULL, NULL },
    { "json", 0, NULL, NULL, NULL },
    { "verbose", 'v', NULL, NULL, NULL },
    { "yaml", 0, NULL, NULL, NULL },
    { 0 },
};

static const struct usage usage = { "sinfo", "", "Shows the node and its partitions.", options };

/* Columns of names are as wide as the longest. */
static char *usual_format(const struct given *given, const json_t *status)
{
    int node = MAX(8, (int)strlen(slurm_node_name())) + 1, partition = 9;
    for (size_t i = 0; i < slice_count(status); i++)
        partition = MAX(partition, (int)strlen(slice_at(status, i).name));
    bool is_long = given_has(given, "long");
    if (given_has(given, "summarize"))
        return xasprintf("%%%dP %%.5a %%.10l %%.16F %%N", partition);
    if (given_has(given, "Node"))
        return xasprintf("%%%dN %%.5D %%.%dP %s", node, partition,
                         is_long ? "%.11T %4c %.8z %.6m %.8d %.6w %.8f %20E" : "%6t");
    if (given_has(given, "list-reasons"))
        return xstrdup(is_long ? "%20E %12U %19H %6t %N" : "%20E %9u %19H %N");
    return xasprintf("%%%dP %%.5a %%.10l %s %%N", partition,
                     is_long ? "%.10s %.4r %.8h %.10g %.6D %.11T" : "%.6D %.6t");
}

static int read_layout(const struct given *given, const json_t *status, struct layout *layout,
                       struct error *err)
{
    if (given_has(given, "Format") && !given_has(given, "format"))
        return layout_add_names(layout, node_fields, "node", given_value(given, "Format"), err);
    AUTO_FREE char *usual = usual_format(given, status);
    return layout_add_letters(layout, node_fields, "node", given_value(given, "format") ?: usual,
                              err);
}

static int passes(const struct given *given, const struct slice *slice, struct error *err)
{
    AUTO_STRV struct strv states = { 0 }, nodes = { 0 };
    given_list(given, "states", &states);
    int found = !states.count;
    for (size_t i = 0; i < states.count && found >= 0; i++)
        found = slice_is_in(slice, states.items[i], err) ?: found;
    const char *hosts = given_value(given, "nodes");
    if (found < 0 || (hosts && slurm_parse_hosts(hosts, &nodes, err) < 0))
        return error_result(err);
    return found && (!hosts || list_has(&nodes, slurm_node_name())) &&
           (!given_has(given, "list-reasons") || slice_has_drain(slice));
}

/* A partition has a share of the node, so rows that name no partition show all of it at once. */
static int choose_rows(const struct given *given, const json_t *status, bool names_partition,
                       struct slice *rows, struct error *err)
{
    AUTO_STRV struct strv partitions = { 0 };
    given_list(given, "partition", &partitions);
    bool whole = !names_partition && !partitions.count && !given_has(given, "states") &&
                 !given_has(given, "list-reasons");
    int count = 0;
    for (size_t i = 0; i < (whole ? 1 : slice_count(status)); i++) {
        struct slice slice = whole ? slice_whole(status) : slice_at(status, i);
        int present = passes(given, &slice, err);
        if (present < 0)
            return present;
        slice.absent = !present;
        if ((!partitions.count || list_has(&partitions, slice.name)) &&
            (present || (names_partition && !given_has(given, "Node"))))
            rows[count++] = slice;
    }
    return count;
}

static int show(void *context, struct error *err)
{
    const struct given *given = context;
    if (given_has(given, "reservation"))
        return reservations_print(!given_has(given, "noheader"), err);
    AUTO_JSON json_t *status = NULL;
    AUTO_LAYOUT struct layout layout = { 0 }, keys = { 0 };
    if (status_fetch(&status, err) < 0 || read_layout(given, status, &layout, err) < 0 ||
        layout_add_keys(&keys, node_fields, given_value(given, "sort") ?: "", err) < 0)
        return error_result(err);
    AUTO_FREE struct slice *rows = xcalloc(slice_count(status), sizeof *rows);
    int count = choose_rows(given, status, layout_flags(&layout) & NAMES_PARTITION, rows, err);
    if (count < 0)
        return count;
    if (count > 1)
        layout_sort(&keys, rows, (size_t)count, sizeof *rows);
    if (!given_has(given, "noheader")) {
        if (given_has(given, "long") || given_has(given, "iterate"))
            print_now();
        layout_print_header(&layout);
    }
    for (int i = 0; i < count; i++)
        layout_print(&layout, &rows[i]);
    return 0;
}

int cmd_sinfo(int argc, char **argv, struct error *err)
{
    AUTO_GIVEN struct given given = { 0 };
    if (!usage_read(&usage, argc, argv, &given, err))
        return given.status;
    given_default(&given, "partition", "SINFO_PARTITION");
    given_default(&given, "sort", "SINFO_SORT");
    if (!given_has(&given, "Format"))
        given_default(&given, "format", "SINFO_FORMAT");
    return given_check_no_operands(&given, err)
               ?: given_check_clusters(&given, err) ?: given_iterate(&given, show, &given, err);
}
