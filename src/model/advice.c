#include "model/advice.h"
#include "base/compare.h"

#include <string.h>

#define MEM_STEP (50 * MIB)
#define MEM_FLOOR (250 * MIB)
#define MEM_RISE_AT_LEAST (100 * MIB)

enum {
    MEM_MARGIN_PERCENT = 15,
    MEM_RISE_PERCENT = 20,
    /* CPUs get no margin, since a job may burst, and one that fills whatever it gets would ask for
     * more each time. Just over a whole number counts as that. */
    CPU_SLACK_MILLI = 100,
};

bool past_run_of(const struct outcome *outcome, int64_t run_ms, const struct needs *needs,
                 struct past_run *ret)
{
    bool killed = outcome->reason.code == REASON_OUT_OF_MEMORY;
    bool timed = !killed && outcome->cpu_ms >= 0;
    *ret = (struct past_run){ timed ? outcome->cpu_ms * 1000 / MAX(run_ms, 1) : -1,
                              killed ? MAX(outcome->mem_peak, needs->mem_limit) : outcome->mem_peak,
                              killed };
    return killed || (!outcome->reason.code && outcome->exit_code == 0);
}

void habit_add(struct habit *habit, struct past_run run)
{
    if (habit->count == PAST_RUNS_KEPT)
        memmove(habit->runs, habit->runs + 1, --habit->count * sizeof run);
    habit->runs[habit->count++] = run;
}

size_t habit_successes(const struct habit *habit)
{
    size_t count = 0;
    for (size_t i = 0; i < habit->count; i++)
        count += !habit->runs[i].killed;
    return count;
}

json_t *habit_to_json(const struct habit *habit)
{
    json_t *json = json_array();
    for (const struct past_run *it = habit->runs; it < habit->runs + habit->count; it++)
        json_array_append_new(
            json, json_pack("[I I b]", (json_int_t)it->cpu_milli, (json_int_t)it->mem, it->killed));
    return json;
}

struct habit habit_from_json(const json_t *json)
{
    struct habit habit = { 0 };
    JSON_FOREACH(run, json)
        habit_add(&habit, (struct past_run){ json_integer_value(json_array_get(run, 0)),
                                             json_integer_value(json_array_get(run, 1)),
                                             json_is_true(json_array_get(run, 2)) });
    return habit;
}

static int64_t round_mem(int64_t mem)
{
    return MIN(roundup(MAX(mem, MEM_FLOOR), MEM_STEP), SIZE_LIMIT);
}

int64_t advice_mem_after_kill(int64_t mem)
{
    return round_mem(mem + MAX(mem * MEM_RISE_PERCENT / 100, MEM_RISE_AT_LEAST));
}

/* Memory goes by the highest peak, since a job dies at its peak; CPUs by the 90th percentile. */
struct advice advice_from(const struct habit *habit)
{
    struct advice advice = { 0 };
    int64_t means[PAST_RUNS_KEPT];
    size_t timed = 0;
    for (const struct past_run *it = habit->runs; it < habit->runs + habit->count; it++) {
        if (it->cpu_milli >= 0)
            means[timed++] = it->cpu_milli;
        if (it->mem < 0)
            continue;
        int64_t enough = it->killed ? advice_mem_after_kill(it->mem)
                                    : round_mem(it->mem * (100 + MEM_MARGIN_PERCENT) / 100);
        advice.mem = MAX(advice.mem, enough);
        advice.used_mem = MAX(advice.used_mem, it->mem);
    }
    if (timed) {
        qsort(means, timed, sizeof *means, compare_int64s);
        advice.used_cpu_milli = means[howmany(timed * 9, 10) - 1];
        advice.cpu_milli = roundup(MAX(advice.used_cpu_milli - CPU_SLACK_MILLI, 1), 1000);
    }
    return advice;
}

/* Drops what is not worth changing. Memory that was not asked for matters once it is much. */
static struct advice worth_changing(struct advice advice, const struct needs *needs, bool far)
{
    bool fewer = advice.cpu_milli * (far ? 2 : 1) <= needs->cpu_milli - !far;
    bool less = needs->mem_limit && advice.mem * (far ? 10 : 6) <= needs->mem * 5;
    bool more = !far && advice.used_mem >= (needs->mem_limit ?: MAX(needs->mem, GIB));
    advice.cpu_milli = fewer ? advice.cpu_milli : 0;
    advice.mem = less || more ? advice.mem : 0;
    return advice;
}

char *advice_text(struct advice advice, const struct needs *needs, bool far)
{
    advice = worth_changing(advice, needs, far);
    if (!advice.cpu_milli && !advice.mem)
        return NULL;
    struct strbuf text = { 0 };
    strbuf_puts(&text, "used ");
    if (advice.cpu_milli)
        strbuf_printf(&text, "%s of %s CPUs%s",
                      format_milli((advice.used_cpu_milli + 50) / 100 * 100).text,
                      format_milli(needs->cpu_milli).text, advice.mem ? " and " : "");
    if (advice.mem)
        strbuf_printf(&text, "%s of %s", format_size(advice.used_mem).text,
                      needs->mem ? format_size(needs->mem).text : "memory");
    strbuf_puts(&text, ": try");
    if (advice.cpu_milli)
        strbuf_printf(&text, " -c %s", format_milli(advice.cpu_milli).text);
    if (advice.mem)
        strbuf_printf(&text, " -m %s", format_size_exact(advice.mem).text);
    return strbuf_take(&text);
}

json_t *advice_to_json(const struct outcome *outcome, int64_t run_ms, const struct needs *needs)
{
    struct habit habit = { .count = 1 };
    if (!past_run_of(outcome, run_ms, needs, habit.runs))
        return json_null();
    struct advice advice = worth_changing(advice_from(&habit), needs, false);
    AUTO_FREE char *text = advice_text(advice, needs, false);
    if (!text)
        return json_null();
    return json_pack("{ss so so}", "text", text, "cpus",
                     advice.cpu_milli ? json_from_scaled(advice.cpu_milli, 1000) : json_null(),
                     "mem", json_from_figure(advice.mem ?: -1));
}

/* Only a run that got to its end shows that less will do. */
int64_t advice_expected_mem(int64_t old, const struct outcome *outcome)
{
    bool whole =
        outcome->exit_code == 0 && outcome->mem_peak >= 0 && outcome->reason.code == REASON_NONE;
    int64_t expected = MAX(outcome->mem_peak, whole ? old / 2 : old);
    return expected < MEM_WORTH_BOOKING ? 0 : expected;
}
