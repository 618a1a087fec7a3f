/* The rows, and the options whose values need a reader of their own. */
#include "model/need_table.h"

#include <assert.h>
#include <string.h>

#include "base/text/utf8.h"
#include "model/booking.h"

#define TWO_SHARES "a fraction for -g and --gpu-share both give the share; drop one"

static int read_gpus(const char *text, struct needs *needs, struct error *err)
{
    int64_t amount;
    if (parse_decimal(text, WHOLE_CARD, CARDS_MAX * WHOLE_CARD, &amount, err) < 0)
        return error_set(err, EINVAL, "%s; to choose cards, use --gpu-model or --gpu-mem",
                         err->text);
    if (amount > WHOLE_CARD && amount % WHOLE_CARD)
        return error_set(err, EINVAL,
                         "'%.60s' is neither whole cards nor part of one; write 2 or 0.5", text);
    if (!amount && strpbrk(text, "123456789"))
        return error_set(err, EINVAL, "'%.60s' is too small; the least is 0.000001", text);
    needs->gpus = (amount + WHOLE_CARD - 1) / WHOLE_CARD;
    if (amount % WHOLE_CARD && needs_share(needs))
        return error_set(err, EINVAL, TWO_SHARES);
    needs->share_fraction = amount % WHOLE_CARD ?: needs->share_fraction;
    return 0;
}

static int read_share(const char *text, struct needs *needs, struct error *err)
{
    if (needs_share(needs))
        return error_set(err, EINVAL, TWO_SHARES);
    if (parse_decimal(text, WHOLE_CARD, WHOLE_CARD, &needs->share_fraction, err) == 0 &&
        needs->share_fraction)
        return 0;
    if (option_read_positive(parse_size, text, &needs->share_mem, err) < 0)
        return error_set(err, EINVAL, "%s; a fraction of a card is like 0.25", err->text);
    return 0;
}

static int read_use(const char *text, struct needs *needs, struct error *err)
{
    size_t length = strcspn(text, "=");
    int64_t amount = 1;
    if (!length || length > COUNTED_NAME_MAX || !utf8_valid(text, length))
        return error_set(err, EINVAL, "'%.60s' names no resource; write it like matlab=1", text);
    if (text[length] && parse_integer(text + length + 1, 1, COUNTED_AMOUNT_MAX, &amount, err) < 0)
        return error_result(err);
    APPEND(needs->uses, needs->n_uses) = (struct counted){ xstrndup(text, length), amount };
    return needs_check_uses(needs, err);
}

/* A card must pass every one. */
static int read_where(const char *text, struct needs *needs, struct error *err)
{
    char **where = &needs->filter.where;
    AUTO_FREE char *all = *where && *text ? xasprintf("(%s) && (%s)", *where, text) : xstrdup(text);
    return option_read_text(all, GPU_WHERE_MAX_BYTES, where, err);
}

#define FIELD(name) offsetof(struct needs, name), sizeof((struct needs *)0)->name

const struct need need_table[] = {
    { "cpus", FIELD(cpu_milli), NEED_MILLICORES, .place = 1, .engines_know = true,
      .option = { "cpus", 'c', "N", .help = "CPUs to reserve: 4, 0.5 or 500m (default 1)" } },
    { "cpus_given", FIELD(cpus_given), NEED_FLAG, .place = 4, .engines_know = true, .derived = true,
      .books_nothing = true },
    { "cpu_limit", FIELD(cpu_limit_milli), NEED_MILLICORES, .place = 5, .engines_know = true,
      .option = { "cpu-limit", 0, "N",
                  .help = "the most CPUs that it may use when others are idle" } },
    { "exclusive_cores", FIELD(exclusive_cores), NEED_FLAG, .place = 6, .engines_know = true,
      .option = { "exclusive-cores", 0, NULL,
                  .help = "no other job runs on its CPUs; needs --mem" } },

    { "mem", FIELD(mem), NEED_BYTES, .place = 2, .engines_know = true, .shown_if_zero = true,
      .option = { "mem", 'm', "SIZE", .help = "memory to reserve, and its cap: 4800M, 16G" } },
    { "mem_limit", FIELD(mem_limit), NEED_BYTES, .place = 7, .engines_know = true,
      .option = { "mem-limit", 0, "SIZE",
                  .help = "a cap on its memory, above what --mem reserves" } },
    { "auto_mem", FIELD(auto_mem), NEED_FLAG, .place = 20, .engines_know = true, .derived = true },

    { "gpus", FIELD(gpus), NEED_COUNT, .max = CARDS_MAX, .place = 3, .engines_know = true,
      .shown_if_zero = true, .parse = read_gpus,
      .option = { "gpus", 'g', "N", .help = "whole cards, or a fraction of one: 2, 0.25" } },
    { "gpu_share", FIELD(share_fraction), NEED_CARD_FRACTION, .place = 8, .parse = read_share,
      .option = { "gpu-share", 0, "AMOUNT",
                  .help = "part of one card, beside other jobs: 6G, 0.25" } },
    { "gpu_share_mem", FIELD(share_mem), NEED_BYTES, .min = 1, .place = 9,
      .option.name = "gpu-share" },
    { "gpu_mem", FIELD(filter.mem), NEED_BYTES, .place = 10, .engines_know = true,
      .option = { "gpu-mem", 0, "SIZE", .help = "only cards with at least this memory" } },
    { "gpu_model", FIELD(filter.model), NEED_TEXT, .max = GPU_MODEL_MAX_BYTES, .place = 11,
      .engines_know = true,
      .option = { "gpu-model", 0, "TEXT", .help = "only cards so named: 3090, 'a100,h100'" } },
    { "gpu_where", FIELD(filter.where), NEED_TEXT, .max = GPU_WHERE_MAX_BYTES, .place = 12,
      .engines_know = true, .parse = read_where,
      .option = { "gpu-where", 0, "EXPR",
                  .help = "only cards that pass: 'capability >= 8.0'; may repeat",
                  .repeats = true } },
    { "gpu_mix", FIELD(gpu_mix), NEED_FLAG, .place = 13, .engines_know = true,
      .option = { "gpu-mix", 0, NULL, .help = "the cards may be of different models" } },

    { "use", offsetof(struct needs, uses), sizeof(void *) + sizeof(size_t), NEED_USES, .place = 14,
      .engines_know = true, .parse = read_use,
      .option = { "use", 0, "NAME=N", .help = "a counted resource, such as a licence; may repeat",
                  .repeats = true } },
    { "scratch", FIELD(scratch), NEED_BYTES, .place = 15, .engines_know = true,
      .option = { "scratch", 0, "SIZE", .help = "disk in a private TMPDIR, removed afterwards" } },

    { "partition", FIELD(partition), NEED_TEXT, .max = PARTITION_MAX_BYTES, .place = 16,
      .option = { "partition", 0, "NAME", .help = "only in this partition (default: any that fits)",
                  .completes = "PARTITION" } },
    { "booking", FIELD(booking), NEED_TEXT, .max = BOOKING_NAME_MAX_BYTES, .place = 22,
      .option = { "booking", 0, "NAME", .help = "run in this booking; `tessel book` lists them",
                  .completes = "BOOKING" } },
    { "on", FIELD(engine), NEED_TEXT, .max = PARTITION_MAX_BYTES, .place = 18, .engines_know = true,
      .option = { "on", 0, "ENGINE", .help = "send it to this engine; `local` keeps it here",
                  .choices = LOCAL_ENGINE } },
    { "time_seconds", FIELD(time_ms), NEED_MILLISECONDS, .place = 21, .engines_know = true,
      .books_nothing = true,
      .option = { "time", 't', "SPAN", .help = "a time limit: 90s, 1h30m, 2d, 1:30:00" } },
    { "project", FIELD(project), NEED_TEXT, .max = PROJECT_MAX_BYTES, .place = 17,
      .engines_know = true,
      .option = { "project", 'P', "NAME", .help = "the project whose quota it counts against",
                  .completes = "PROJECT" } },
    { "preemptible", FIELD(preemption), NEED_PREEMPTION, .place = 19, .engines_know = true,
      .option = { "preemptible", 0, NULL,
                  .help = "it may borrow beyond its quota, and be preempted" } },
    { 0 },
};

static_assert(COUNT_OF(need_table) <= NEEDS_MAX, "NEEDS_MAX has room for every row");
