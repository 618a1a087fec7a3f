#include "daemon/services/gpus/rediscovery.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/lines.h"
#include "daemon/core/hardware.h"
#include "daemon/process/children.h"
#include "daemon/services/timer.h"
#include "gpu/findings.h"

enum {
    SHORTEST_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 60000,
    PAUSE_FRACTION = 8, /* of the time for which it has been wanted */
    PATIENCE_MS = 120000,
    OUTPUT_MAX_BYTES = 16 << 20,
};

struct rediscovery {
    struct daemon *daemon;
    void (*done)(void *context);
    void *context;
    struct timer *timer;
    int64_t wanted_since; /* or NEVER */
    bool looking, given_up;
};

static bool has_vendor(const struct hardware *hardware, enum vendor vendor)
{
    for (size_t i = 0; i < hardware->n_cards; i++)
        if (hardware->cards[i].vendor == vendor)
            return true;
    return false;
}

/* Its number can go to another card only once no job has it open. */
static bool is_replaced(const struct card *old, const struct card *found, size_t n_found)
{
    for (size_t i = 0; i < n_found; i++)
        if (found[i].index == old->index ||
            strcmp(card_physical_uuid(&found[i]), card_physical_uuid(old)) == 0)
            return true;
    return false;
}

static int by_number(const void *left, const void *right)
{
    const struct card *a = left, *b = right;
    return a->index - b->index ?: a->mig_index - b->mig_index;
}

/* False if a whole driver is out, which would renumber other vendors' cards for nothing. */
static bool keep_missing_cards(const struct hardware *old, struct hardware *found)
{
    for (enum vendor vendor = 0; vendor < VENDOR_COUNT; vendor++)
        if (has_vendor(old, vendor) && !has_vendor(found, vendor))
            return false;
    size_t n_found = found->n_cards;
    for (size_t i = 0; i < old->n_cards; i++)
        if (!is_replaced(&old->cards[i], found->cards, n_found))
            card_copy(&APPEND(found->cards, found->n_cards), &old->cards[i]);
    if (found->n_cards > n_found)
        qsort(found->cards, found->n_cards, sizeof *found->cards, by_number);
    return true;
}

static json_t *describe(const struct hardware *hardware)
{
    json_t *facts = json_pack("[o]", json_from_text(hardware->gpu_problem));
    for (size_t i = 0; i < hardware->n_cards; i++)
        json_array_append_new(facts, card_to_json(&hardware->cards[i]));
    return facts;
}

static void adopt(struct daemon *daemon, struct hardware *found)
{
    if (!keep_missing_cards(daemon_hardware(daemon), found))
        return;
    AUTO_JSON json_t *before = describe(daemon_hardware(daemon));
    AUTO_JSON json_t *after = describe(found);
    if (!json_equal(before, after))
        daemon_take_cards(daemon, found);
}

static void plan_next(struct rediscovery *rediscovery)
{
    bool idle = rediscovery->wanted_since == NEVER || rediscovery->looking || rediscovery->given_up;
    int64_t pause_ms = idle ? 0 : (clock_steady_ms() - rediscovery->wanted_since) / PAUSE_FRACTION;
    timer_set(rediscovery->timer,
              idle ? NEVER : MIN(MAX(pause_ms, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS));
}

static void on_output(void *context, const char *failure, const struct strbuf *output)
{
    struct rediscovery *rediscovery = context;
    AUTO(findings_free) struct findings findings = { 0 };
    AUTO(lines_free) struct lines lines = { 0 };
    strbuf_add(&lines.buffer, strbuf_text(output), output->length);
    for (json_t *record; lines_next(&lines, &record); json_decref(record))
        findings_read(&findings, record);
    rediscovery->looking = false;
    rediscovery->given_up = !findings.done && findings.step;
    AUTO(hardware_free) struct hardware found = findings_take_hardware(&findings);
    if (findings.done)
        adopt(rediscovery->daemon, &found);
    else
        log_line("cannot find the cards again: tessel-probe %s", failure ?: "ended early");
    plan_next(rediscovery);
    rediscovery->done(rediscovery->context);
}

void rediscovery_begin(struct rediscovery *rediscovery)
{
    AUTO_FREE char *program = NULL;
    struct error err;
    program_find("tessel-probe", &program, &err); /* if not, starting it fails and says so */
    children_cancel(daemon_children(rediscovery->daemon), rediscovery);
    children_start(daemon_children(rediscovery->daemon),
                   &(struct child_order){ .argv = (char *[]){ program ?: "tessel-probe", NULL },
                                          .env = environ,
                                          .input = &(struct strbuf){ 0 },
                                          .timeout_ms = PATIENCE_MS,
                                          .output_limit = OUTPUT_MAX_BYTES },
                   on_output, rediscovery);
    rediscovery->looking = true;
    plan_next(rediscovery);
}

static void on_timer(void *rediscovery)
{
    rediscovery_begin(rediscovery);
}

void rediscovery_want(struct rediscovery *rediscovery, bool wanted)
{
    if (wanted == (rediscovery->wanted_since != NEVER))
        return;
    rediscovery->wanted_since = wanted ? clock_steady_ms() : NEVER;
    rediscovery->given_up = false;
    plan_next(rediscovery);
}

struct rediscovery *rediscovery_new(struct daemon *daemon, void (*done)(void *context),
                                    void *context)
{
    struct rediscovery *rediscovery = xmalloc(sizeof *rediscovery);
    *rediscovery = (struct rediscovery){ daemon, done, context, .wanted_since = NEVER };
    rediscovery->timer = timer_new(daemon_loop(daemon), on_timer, rediscovery);
    return rediscovery;
}

void rediscovery_free(struct rediscovery *rediscovery)
{
    children_cancel(daemon_children(rediscovery->daemon), rediscovery);
    timer_free(rediscovery->timer);
    free(rediscovery);
}
