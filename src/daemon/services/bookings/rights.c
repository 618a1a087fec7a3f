/* What somebody who is no administrator may book. Booked room is kept from everybody else,
 * used or not, so the booking itself must keep within all quotas and limits. */
#include "config/max_time.h"
#include "daemon/core/projects.h"
#include "daemon/services/bookings/private.h"
#include "sched/budgets.h"

enum { BOOKINGS_OF_A_MEMBER_MAX = 100 };

int rights_check_caller(const struct request *request, struct error *err)
{
    if (request->caller.admin)
        return 0;
    if (daemon_config(request->daemon)->bookers != BOOKERS_MEMBERS)
        return error_set(err, EPERM,
                         "only an administrator may book; ask one to, or to let projects' members "
                         "with `bookings: {by: members}`");
    size_t own = 0;
    MAP_FOREACH(struct entry, entry, &bookings_of(request->daemon)->entries)
        own += entry->stored.booking.made_by == request->caller.uid;
    if (own >= BOOKINGS_OF_A_MEMBER_MAX)
        return error_set(err, ERANGE,
                         "you have %zu bookings, which is the most; cancel some, or use --every",
                         own);
    return 0;
}

int rights_settle_project(const struct request *request, struct needs *needs, struct error *err)
{
    if (request->caller.admin && !needs->project)
        return 0;
    if (projects_resolve(request, &needs->project, err) < 0)
        return error_result(err);
    needs->project = needs->project ?: xstrdup(DEFAULT_PROJECT);
    return 0;
}

/* A period's beginning or end. */
struct edge {
    int64_t at;
    int sign;
    const int64_t *amounts; /* in each dimension; NULL for the new booking's own */
};

/* The bookings that share a cap with a new one. */
struct load {
    const struct machine *machine;
    const struct booking *booking;
    ssize_t branch; /* those of the projects beneath it, or with -1 those of the same maker */
    struct edge *edges;
    size_t n_edges;
    int64_t **vectors;
    size_t n_vectors;
};

static void load_free(struct load *load)
{
    for (size_t i = 0; i < load->n_vectors; i++)
        free(load->vectors[i]);
    free(load->vectors);
    free(load->edges);
}

static int64_t *measure(const struct machine *machine, const struct booking_view *view)
{
    const struct needs *needs = &view->booking->needs;
    int64_t *amounts = xcalloc(DIMENSIONS_MAX, sizeof *amounts);
    for (size_t i = 0; i < RESOURCE_FIRST_COUNTED; i++)
        amounts[i] = needs_amount(needs, i);
    for (size_t i = 0; i < needs->n_uses; i++) {
        ssize_t counted = machine_find_counted(machine, needs->uses[i].name);
        if (counted >= 0)
            amounts[RESOURCE_FIRST_COUNTED + counted] = needs->uses[i].amount;
    }
    for (const struct card_hold *it = view->cards; it != view->cards + view->n_cards; it++) {
        int64_t fraction =
            needs->share_fraction ?: card_amount_fraction(&machine->cards[it->card], it->amount);
        amounts[dimension_of_cards(machine)] += fraction;
        if (dimension_of_card(machine, it->card))
            amounts[dimension_of_card(machine, it->card)] += fraction;
    }
    return amounts;
}

static bool is_beneath(const struct quotas *quotas, const char *project, size_t branch)
{
    size_t node = project ? quotas_charge_to(quotas, project) : 0;
    while (node && node != branch)
        node = quotas->nodes[node].parent;
    return node == branch;
}

static void add_edges(void *argument, const struct booking_view *view)
{
    struct load *load = argument;
    const struct booking *it = view->booking;
    if (it->maintenance ||
        (load->branch < 0
             ? it->made_by != load->booking->made_by
             : !is_beneath(&load->machine->quotas, it->needs.project, (size_t)load->branch)))
        return;
    int64_t *amounts = it == load->booking ? NULL : measure(load->machine, view);
    APPEND(load->vectors, load->n_vectors) = amounts;
    for (size_t i = 0; i < it->n_periods; i++) {
        APPEND(load->edges, load->n_edges) = (struct edge){ it->periods[i].from, 1, amounts };
        APPEND(load->edges, load->n_edges) = (struct edge){ it->periods[i].until, -1, amounts };
    }
}

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->at != b->at ? (a->at > b->at ? 1 : -1) : a->sign - b->sign;
}

/* The most that the others have at any moment of the new booking, in each dimension. */
static void find_peaks(const struct sched *sched, const struct booking *booking, ssize_t branch,
                       int64_t *peaks)
{
    AUTO(load_free) struct load load = { sched_machine(sched), booking, .branch = branch };
    sched_each_booking(sched, add_edges, &load);
    if (load.n_edges)
        qsort(load.edges, load.n_edges, sizeof *load.edges, compare_edges);
    int64_t held[DIMENSIONS_MAX] = { 0 };
    int under_way = 0;
    for (const struct edge *it = load.edges; it != load.edges + load.n_edges; it++) {
        under_way += it->amounts ? 0 : it->sign;
        for (size_t i = 0; i < dimension_count(load.machine); i++) {
            held[i] += it->amounts ? it->sign * it->amounts[i] : 0;
            peaks[i] = under_way ? MAX(peaks[i], held[i]) : peaks[i];
        }
    }
}

/* `whose` completes "... may book". */
static int check_caps(const struct sched *sched, const struct booking_view *view, ssize_t branch,
                      const int64_t *caps, const char *whose, struct error *err)
{
    const struct machine *machine = sched_machine(sched);
    AUTO_FREE int64_t *amounts = measure(machine, view);
    int64_t others[DIMENSIONS_MAX] = { 0 };
    find_peaks(sched, view->booking, branch, others);
    for (size_t i = dimension_count(machine); i-- > 0;)
        if (amounts[i] && others[i] + amounts[i] > caps[i])
            return error_set(err, ERANGE,
                             "it takes %s, but %s may book %s at a time%s%s; book less%s, or ask "
                             "an administrator",
                             dimension_format(machine, i, amounts[i]).text, whose,
                             dimension_format(machine, i, caps[i]).text,
                             others[i] ? ", and then already has " : "",
                             others[i] ? dimension_format(machine, i, others[i]).text : "",
                             others[i] ? ", choose another time" : "");
    return 0;
}

/* The largest part of anything that its quota gives it; 0 if that gives nothing. */
static double part_of_machine(const struct machine *machine, const struct quota_node *node)
{
    double part = 0;
    for (size_t i = 0; i < dimension_count(machine); i++) {
        int64_t total = dimension_total(machine, MIN(i, dimension_of_cards(machine)));
        if (node->quota[i] < UNBOUNDED && total)
            part = MAX(part, (double)node->quota[i] / (double)total);
    }
    return MIN(part, 1);
}

/* What no quota names is free for all, but to book all of it would stop the machine. */
static int64_t most_to_book(const struct machine *machine, const struct quota_node *node,
                            double part, size_t dimension)
{
    int64_t most = node->quota[dimension];
    if (most == UNBOUNDED && part > 0 && dimension <= dimension_of_cards(machine))
        most = (int64_t)(part * (double)dimension_total(machine, dimension) + 0.5);
    return MIN(most, node->limit[dimension]);
}

static int check_quotas(const struct sched *sched, const struct booking_view *view,
                        struct error *err)
{
    const struct machine *machine = sched_machine(sched);
    const char *project = view->booking->needs.project;
    AUTO_FREE char *spent = sched_explain_budget(sched, project);
    if (spent)
        return error_set(err, EPERM, "%s; until then, ask an administrator to book it", spent);
    bool has_quota = false;
    for (size_t at = quotas_charge_to(&machine->quotas, project); at;
         at = machine->quotas.nodes[at].parent) {
        const struct quota_node *node = &machine->quotas.nodes[at];
        int64_t caps[DIMENSIONS_MAX];
        double part = part_of_machine(machine, node);
        has_quota |= part > 0;
        for (size_t i = 0; i < dimension_count(machine); i++)
            caps[i] = most_to_book(machine, node, part, i);
        AUTO_FREE char *whose = xasprintf("by its quota the %s %s",
                                          node->is_project ? "project" : "department", node->name);
        if (check_caps(sched, view, (ssize_t)at, caps, whose, err) < 0)
            return error_result(err);
    }
    return has_quota ? 0
                     : error_set(err, EPERM,
                                 "the project %s has no quota to book from; choose another with "
                                 "-P, or ask an administrator",
                                 project);
}

static int check_user_limits(const struct request *request, const struct booking_view *view,
                             struct error *err)
{
    const struct sched *sched = daemon_sched(request->daemon);
    size_t cards = dimension_of_cards(sched_machine(sched));
    struct user_limits limits = account_limits(request->daemon, request->caller.uid);
    int64_t caps[DIMENSIONS_MAX];
    for (size_t i = 0; i < DIMENSIONS_MAX; i++)
        caps[i] = (i < cards    ? limits.resources[i]
                   : i == cards ? limits.gpus * WHOLE_CARD
                                : 0)
                      ?: UNBOUNDED;
    return check_caps(sched, view, -1, caps, "by your own limits you", err);
}

static int check_place_and_length(const struct request *request, const struct booking_view *view,
                                  struct error *err)
{
    const struct machine *machine = sched_machine(daemon_sched(request->daemon));
    const struct user_standing *user = account_standing(request->daemon, request->caller.uid);
    const struct node *node = &machine->nodes[MAX(view->node, 0)];
    const struct booking *booking = view->booking;
    if (!node_admits(node, user, true))
        return error_set(err, EPERM,
                         "its room would be in the partition %s, of which you are not a member; "
                         "choose another with --partition",
                         node->name);
    struct max_time most = max_time_find(daemon_config(request->daemon), machine, user,
                                         booking->needs.project, node->name);
    int64_t length = booking->first.until - booking->first.from;
    if (most.ms && length > most.ms)
        return error_set(err, ERANGE, "it lasts %s, but %s; shorten it, or ask an administrator",
                         format_span_exact(length).text, most.text);
    return 0;
}

int rights_check_placed(const struct request *request, const char *name, struct error *err)
{
    const struct sched *sched = daemon_sched(request->daemon);
    struct booking_view view;
    if (request->caller.admin || !sched_booking(sched, name, &view))
        return 0;
    return check_place_and_length(request, &view, err)
               ?: check_quotas(sched, &view, err) ?: check_user_limits(request, &view, err);
}
