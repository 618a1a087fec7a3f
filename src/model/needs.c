#include "model/needs.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text/units.h"
#include "base/text/utf8.h"

static int complete_gpus(struct needs *needs, const struct needs_defaults *defaults,
                         struct error *err)
{
    if (needs->share_fraction && needs->share_mem)
        return error_set(err, EINVAL, "a GPU share is a size or a fraction; give only one");
    if (needs_share(needs) && needs->gpus > 1)
        return error_set(err, EINVAL,
                         "--gpu-share is part of one card, but -g asks for %" PRId64
                         "; drop one of the two",
                         needs->gpus);
    if (!needs->gpus && (needs_share(needs) || card_filter_is_set(&needs->filter)))
        needs->gpus = 1;
    if (needs->share_fraction == WHOLE_CARD)
        needs->share_fraction = 0;
    if (needs->gpus && !card_filter_is_set(&needs->filter) && !needs_are_remote(needs))
        needs->filter.where = xstrdup(defaults->gpu_where);
    return 0;
}

/* A default for each GPU, for this job's cards. A share by size counts as one card. */
static int64_t for_each_gpu(const struct needs *needs, int64_t each, int64_t limit)
{
    if (each && needs->share_fraction)
        return MAX(1, (int64_t)((__int128)each * needs->share_fraction / WHOLE_CARD));
    return MIN(each * needs->gpus, limit);
}

static int complete_mem(struct needs *needs, const struct needs_defaults *defaults,
                        struct error *err)
{
    if (needs->mem_limit && needs->mem_limit < needs->mem)
        return error_set(err, EINVAL, "--mem-limit %s is below --mem %s; raise it or leave it out",
                         format_size_exact(needs->mem_limit).text,
                         format_size_exact(needs->mem).text);
    if (needs->mem) {
        needs->mem_limit = MAX(needs->mem_limit, needs->mem);
        return 0;
    }
    needs->mem = for_each_gpu(needs, defaults->mem_per_gpu, SIZE_LIMIT) ?: defaults->mem;
    if (needs->mem_limit)
        needs->mem = MIN(needs->mem, needs->mem_limit);
    return 0;
}

static int complete_cpus(struct needs *needs, const struct needs_defaults *defaults,
                         struct error *err)
{
    needs->cpus_given = needs->cpu_milli != 0;
    if (!needs->cpus_given) {
        int64_t usual = for_each_gpu(needs, defaults->cpu_milli_per_gpu, CPU_LIMIT_MILLI) ?: 1000;
        needs->cpu_milli = needs->exclusive_cores ? roundup(usual, 1000) : usual;
        needs->cpu_milli = MIN(needs->cpu_milli, needs->cpu_limit_milli ?: CPU_LIMIT_MILLI);
    }
    if (needs->cpu_limit_milli && needs->cpu_limit_milli < needs->cpu_milli)
        return error_set(err, EINVAL, "--cpu-limit %s is below --cpus %s; raise it or leave it out",
                         format_milli(needs->cpu_limit_milli).text,
                         format_milli(needs->cpu_milli).text);
    if (needs->exclusive_cores && needs->cpu_milli % 1000)
        return error_set(err, EINVAL, "--exclusive-cores needs whole CPUs, not %s; round -c up",
                         format_milli(needs->cpu_milli).text);
    if (needs->exclusive_cores && !needs->mem_limit)
        return error_set(err, EINVAL, "--exclusive-cores needs --mem too; add it, as in -m 8G");
    return 0;
}

static int compare_uses(const void *a, const void *b)
{
    return strcasecmp(((const struct counted *)a)->name, ((const struct counted *)b)->name);
}

int needs_check_uses(struct needs *needs, struct error *err)
{
    if (needs->n_uses > 1)
        qsort(needs->uses, needs->n_uses, sizeof *needs->uses, compare_uses);
    for (size_t i = 1; i < needs->n_uses; i++)
        if (compare_uses(&needs->uses[i - 1], &needs->uses[i]) == 0)
            return error_set(err, EINVAL, "'%s' is named twice; give it once, with the total",
                             needs->uses[i].name);
    return 0;
}

int needs_complete(struct needs *needs, const struct needs_defaults *defaults, struct error *err)
{
    if (complete_gpus(needs, defaults, err) < 0 || complete_mem(needs, defaults, err) < 0 ||
        complete_cpus(needs, defaults, err) < 0 || needs_check_uses(needs, err) < 0)
        return error_result(err);
    if (!needs->time_ms)
        needs->time_ms = defaults->time_ms;
    return 0;
}

int needs_edit(struct needs *needs, const struct needs *change, bool no_gpus,
               const struct needs_defaults *defaults, struct error *err)
{
    if (no_gpus || change->gpus || needs_share(change))
        needs->gpus = needs->share_fraction = needs->share_mem = 0;
    /* A new choice of cards replaces the old, which it would mostly contradict. */
    if (no_gpus || card_filter_is_set(&change->filter)) {
        free(needs->filter.model);
        free(needs->filter.where);
        needs->filter = (struct card_filter){ 0 };
    }
    /* What came from a default, or from the old --mem, is worked out again. */
    if (!needs->cpus_given)
        needs->cpu_milli = 0;
    if (!needs->mem_limit)
        needs->mem = 0;
    if (change->mem)
        needs->mem_limit = 0;
    if (change->mem || change->mem_limit)
        needs->auto_mem = false;
    needs_overlay(needs, change);
    return needs_complete(needs, defaults, err);
}

static void describe_filter(const struct card_filter *filter, struct strbuf *out)
{
    AUTO_STRBUF struct strbuf tests = { 0 };
    if (filter->model)
        strbuf_printf(&tests, "model %s", filter->model);
    if (filter->mem) {
        strbuf_separate(&tests, ", ");
        strbuf_printf(&tests, "at least %s", format_size(filter->mem).text);
    }
    if (filter->where) {
        strbuf_separate(&tests, ", ");
        size_t length = strlen(filter->where), shown = utf8_cut(filter->where, MIN(length, 120));
        strbuf_printf(&tests, "%.*s%s", (int)shown, filter->where, shown < length ? "..." : "");
    }
    strbuf_puts(out, strbuf_text(&tests));
}

void needs_describe_gpus(const struct needs *needs, struct strbuf *out)
{
    if (needs->share_mem)
        strbuf_printf(out, "%s of a GPU", format_size(needs->share_mem).text);
    else if (needs->share_fraction)
        strbuf_printf(out, "%g GPU", (double)needs->share_fraction / WHOLE_CARD);
    else
        strbuf_printf(out, "%" PRId64 " GPU%s", needs->gpus, plural(needs->gpus));
    if (card_filter_is_set(&needs->filter)) {
        strbuf_puts(out, " (");
        describe_filter(&needs->filter, out);
        strbuf_puts(out, ")");
    }
}

void needs_describe(const struct needs *needs, struct strbuf *out)
{
    strbuf_printf(out, "%s %sCPU%s", format_milli(needs->cpu_milli).text,
                  needs->exclusive_cores ? "exclusive " : "", needs->cpu_milli > 1000 ? "s" : "");
    if (needs->cpu_limit_milli)
        strbuf_printf(out, " (up to %s)", format_milli(needs->cpu_limit_milli).text);
    if (needs->mem)
        strbuf_printf(out, ", %s", format_size(needs->mem).text);
    if (needs->gpus) {
        strbuf_puts(out, ", ");
        needs_describe_gpus(needs, out);
    }
    for (size_t i = 0; i < needs->n_uses; i++)
        strbuf_printf(out, ", %s=%" PRId64, needs->uses[i].name, needs->uses[i].amount);
    for (size_t i = NODE_RESOURCES; i < RESOURCE_FIRST_COUNTED; i++)
        if (needs_amount(needs, i))
            strbuf_printf(out, ", %s %s", resource_format(i, needs_amount(needs, i)).text,
                          resource_kinds[i].name);
    if (needs->partition)
        strbuf_printf(out, ", in %s", needs->partition);
    if (needs->time_ms)
        strbuf_printf(out, ", %s", format_span(needs->time_ms).text);
    if (needs_are_remote(needs))
        strbuf_printf(out, ", on %s", needs->engine);
}

int64_t needs_amount(const struct needs *needs, size_t resource)
{
    assert(resource < RESOURCE_FIRST_COUNTED);
    return *(const int64_t *)((const char *)needs + resource_kinds[resource].need);
}

static int parse_cards(const char *text, int64_t *ret, struct error *err)
{
    return parse_integer(text, 0, CARDS_MAX, ret, err);
}

static const struct kind {
    const char *name, *key;
    int (*parse)(const char *text, int64_t *ret, struct error *err); /* NULL for text */
    int64_t scale;
} kinds[] = {
    { "cpu=", "cpus", parse_cpus, 1000 },     { "cpus=", "cpus", parse_cpus, 1000 },
    { "mem=", "mem", parse_size, 1 },         { "memory=", "mem", parse_size, 1 },
    { "gpu=", "gpus", parse_cards, 1 },       { "gpus=", "gpus", parse_cards, 1 },
    { "gpu-mem=", "gpu_mem", parse_size, 1 }, { "gpu-model=", "gpu_model", NULL, 0 },
};

int tag_needs_parse(const char *tag, const char **ret_key, json_t **ret_value, struct error *err)
{
    *ret_key = NULL;
    *ret_value = NULL;
    for (const struct kind *it = kinds; it != kinds + COUNT_OF(kinds); it++) {
        if (strncasecmp(tag, it->name, strlen(it->name)) != 0)
            continue;
        const char *text = tag + strlen(it->name);
        int64_t number = 0;
        if (!*text || (it->parse && !isdigit((unsigned char)*text)))
            return 0;
        if (it->parse && it->parse(text, &number, err) < 0)
            return error_prefix(err, "the tag %.60s", tag);
        *ret_key = it->key;
        *ret_value = it->parse ? json_from_scaled(number, it->scale) : json_from_text(text);
    }
    return 0;
}
