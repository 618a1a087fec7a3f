#include "host/shim/recipients.h"

#include <signal.h>
#include <string.h>

#include "base/text/strv.h"

/* What a process's ancestors mean for it. */
enum cover {
    COVER_UNKNOWN,
    COVER_NONE,
    COVER_SHIELDED, /* it works for a program that deals with the signal */
    COVER_IN_WAY,   /* a trap or a handler cannot act before it has ended */
};

struct node {
    const struct process *process;
    struct node *parent;
    char *program;
    bool catches, ignores, is_shell;
    bool keeps_children_near; /* one is in its own session */
    bool has_ranks, is_launcher, above_handler, above_asked, above_ignorer;
    enum cover cover;
};

struct tree {
    struct node *nodes, *end;
};

static void tree_free(struct tree *tree)
{
    for (struct node *node = tree->nodes; node != tree->end; node++)
        free(node->program);
    free(tree->nodes);
}

bool recipients_is_shell(const char *program)
{
    static const char *const shells[] = { "sh",    "ash",  "dash", "bash", "zsh",  "ksh",
                                          "ksh93", "mksh", "csh",  "tcsh", "fish", "busybox" };
    const char *name = basename(program);
    size_t length = strcspn(name, "-. "); /* as in bash-5.2, or "bash (deleted)" */
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (strlen(shells[i]) == length && strncmp(name, shells[i], length) == 0)
            return true;
    return false;
}

/* These catch a signal only to pass it on, and may pass it to a whole process group. */
static bool is_relay(const struct process *process)
{
    return strcmp(process->name, "timeout") == 0 || strcmp(process->name, "dumb-init") == 0 ||
           strcmp(process->name, "tini") == 0;
}

static struct node describe(const struct process *process, int signal)
{
    struct node node = { process, .program = process_program(process) };
    if (is_relay(process))
        return node;
    struct process_status status = process_read_status(process->id.pid);
    node.is_shell = recipients_is_shell(node.program);
    node.catches = status.caught & signal_bit(signal);
    uint64_t blocked = node.is_shell ? 0 : status.blocked; /* dash blocks all whenever it forks */
    node.ignores = !node.catches && (status.ignored | blocked) & signal_bit(signal);
    return node;
}

static int compare_pids(const void *a, const void *b)
{
    return (*(struct node *const *)a)->process->id.pid -
           (*(struct node *const *)b)->process->id.pid;
}

static struct tree tree_of(const struct processes *job, int signal)
{
    struct tree tree = { xcalloc(job->count + 1, sizeof *tree.nodes), NULL };
    size_t count = 0;
    for (size_t i = 0; i < job->count; i++)
        if (process_is_live(&job->items[i]))
            tree.nodes[count++] = describe(&job->items[i], signal);
    tree.end = tree.nodes + count;
    AUTO_FREE struct node **by_pid = xcalloc(count + 1, sizeof(struct node *));
    for (size_t i = 0; i < count; i++)
        by_pid[i] = &tree.nodes[i];
    qsort(by_pid, count, sizeof(struct node *), compare_pids);
    for (struct node *node = tree.nodes; node != tree.end; node++) {
        struct node *key =
            &(struct node){ .process = &(struct process){ .id.pid = node->process->parent } };
        struct node **found = bsearch(&key, by_pid, count, sizeof(struct node *), compare_pids);
        if (!found || *found >= node)
            continue;
        struct node *parent = *found;
        node->parent = parent;
        parent->keeps_children_near |= parent->process->session == node->process->session;
    }
    return tree;
}

static bool is_handler(const struct node *node)
{
    return node->catches && !node->is_shell;
}

static bool same_program(const struct node *a, const struct node *b)
{
    return strcmp(a->program, b->program) == 0;
}

/* A launcher, such as torchrun, starts copies of its own program, each in a new session, so that
 * it can pass a signal to a copy's whole process group. Whatever runs a launcher is one too. */
static void mark_above_handler(const struct node *handler, bool seek_launcher)
{
    bool launches = false;
    for (struct node *it = handler->parent; it; it = it->parent) {
        bool has_ranks = seek_launcher && !it->keeps_children_near && same_program(it, handler);
        it->has_ranks |= has_ranks;
        launches |= has_ranks;
        it->is_launcher |= launches && !it->is_shell;
        it->above_handler = true;
    }
}

static enum cover cover_of(struct node *node);

static enum cover cover_from(struct node *parent, const struct node *node)
{
    if (parent->catches && parent->is_shell)
        return parent->above_handler ? COVER_NONE : COVER_IN_WAY;
    enum cover above = cover_of(parent);
    if (above == COVER_SHIELDED)
        return above;
    if (parent->catches && !parent->is_launcher)
        return !same_program(parent, node) && process_awaits_child(parent->process->id.pid)
                   ? COVER_IN_WAY
                   : COVER_SHIELDED;
    bool is_worker = !parent->is_shell && !node->process->has_executed;
    return parent->ignores && is_worker ? COVER_SHIELDED : above;
}

static enum cover cover_of(struct node *node)
{
    if (!node->cover)
        node->cover = node->parent ? cover_from(node->parent, node) : COVER_NONE;
    return node->cover;
}

static bool is_asked_to_act(struct node *node)
{
    return node->catches &&
           (node->is_shell || (cover_of(node) != COVER_SHIELDED && !node->is_launcher));
}

/* Whether a shell runs a -c line of just one command, or with `or_chain` of several joined by &&.
 * Quotes are not parsed, which errs towards no. */
static bool runs_one_command(const struct node *shell, bool or_chain)
{
    AUTO_STRV struct strv words = process_arguments(shell->process->id.pid);
    if (words.count < 3 || words.items[1][0] != '-' || words.items[1][1] == '-' ||
        !strchr(words.items[1], 'c') || strchr("-+", words.items[2][0]))
        return false;
    for (const char *line = words.items[2], *at = line; (at = strpbrk(at, ";&|(`\n")); at++) {
        if (or_chain && at[0] == '&' && at[1] == '&')
            at++;
        else if (*at != '&' || at == line || at[-1] != '>')
            return false;
    }
    return true;
}

/* A shell that lives on would run its next command, and might hide that the program gave up. */
static bool shell_must_die(const struct node *shell, struct occasion occasion)
{
    return occasion.must_stop ? !runs_one_command(shell, false)
                              : occasion.signal == SIGTERM && !runs_one_command(shell, true);
}

static void add(struct processes *list, const struct node *node)
{
    APPEND(list->items, list->count) = *node->process;
}

/* After a warning that is no SIGTERM the program may well go on, and then so should its shell. */
static bool is_to_be_held(struct node *shell, struct occasion occasion)
{
    return !occasion.must_stop && occasion.signal != SIGTERM && shell && shell->is_shell &&
           !shell->catches && !shell->ignores && cover_of(shell) != COVER_SHIELDED &&
           !runs_one_command(shell, true);
}

static void choose_around_handlers(struct tree *tree, struct occasion occasion,
                                   struct recipients *ret)
{
    for (struct node *node = tree->nodes; node != tree->end; node++) {
        bool exposed = cover_of(node) != COVER_SHIELDED;
        bool is_wrapper = exposed && node->above_asked && node->is_shell && !occasion.again;
        bool asked = node->catches       ? is_asked_to_act(node)
                     : is_wrapper        ? shell_must_die(node, occasion)
                     : node->above_asked ? exposed && occasion.again
                                         : cover_of(node) == COVER_IN_WAY;
        if (asked || (exposed && node->ignores))
            add(&ret->asked, node);
        else if (!is_wrapper)
            add(&ret->skipped, node);
        if (exposed && node->has_ranks)
            add(&ret->launchers, node);
        if (asked && node->catches && !node->above_asked)
            add(&ret->awaited, node);
        if ((node->above_asked || is_asked_to_act(node)) && is_to_be_held(node->parent, occasion))
            add(&ret->commands, node);
    }
}

/* Shells that only run such programs do not count. */
static bool all_ignore(struct tree *tree)
{
    for (struct node *node = tree->nodes; node != tree->end; node++)
        if (node->ignores)
            for (struct node *it = node->parent; it; it = it->parent)
                it->above_ignorer = true;
    for (struct node *node = tree->nodes; node != tree->end; node++)
        if (!node->ignores && cover_of(node) != COVER_SHIELDED &&
            !(node->is_shell && node->above_ignorer))
            return false;
    return tree->nodes != tree->end;
}

static void choose_without_handlers(struct tree *tree, struct occasion occasion,
                                    struct recipients *ret)
{
    ret->all_ignore = occasion.may_finish && all_ignore(tree);
    for (struct node *node = tree->nodes; node != tree->end; node++) {
        bool asked = !ret->all_ignore || (node->ignores && cover_of(node) != COVER_SHIELDED);
        add(asked ? &ret->asked : &ret->skipped, node);
        if (asked && ret->all_ignore)
            add(&ret->awaited, node);
    }
}

struct recipients recipients_choose(const struct processes *job, struct occasion occasion)
{
    AUTO(tree_free) struct tree tree = tree_of(job, occasion.signal);
    for (struct node *node = tree.nodes; node != tree.end; node++)
        if (is_handler(node))
            mark_above_handler(node, !occasion.again);
    bool any = false;
    for (struct node *node = tree.nodes; node != tree.end; node++) {
        if (!is_asked_to_act(node))
            continue;
        any = true;
        for (struct node *it = node->parent; it; it = it->parent)
            it->above_asked = true;
    }
    struct recipients chosen = { 0 };
    (any ? choose_around_handlers : choose_without_handlers)(&tree, occasion, &chosen);
    return chosen;
}

void recipients_free(struct recipients *recipients)
{
    processes_free(&recipients->asked);
    processes_free(&recipients->awaited);
    processes_free(&recipients->skipped);
    processes_free(&recipients->launchers);
    processes_free(&recipients->commands);
}
