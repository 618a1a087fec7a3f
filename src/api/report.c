#include "api/report.h"

#include <string.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/os/zone.h"
#include "base/text/moment.h"

enum time_unit report_time_unit(const char *keys)
{
    enum time_unit unit = 0;
    while (unit < TIME_UNITS && !strcasestr(keys, time_unit_names[unit]))
        unit++;
    return unit;
}

static int read_until(const char *text, int64_t now, struct time_range *range, struct error *err)
{
    struct time_range named;
    if (parse_time_range(text, now, range->since, &named))
        range->until = named.since;
    else if (parse_moment(text, now, LOOKING_BACK, &range->until, err) < 0)
        return error_prefix(err, "--until");
    if (range->until <= range->since)
        return error_set(err, EINVAL,
                         "--until is %s, but the report would begin on %s; it ends just before "
                         "--until, so give a later one, or use --in for a whole month",
                         format_moment(range->until).text, format_moment(range->since).text);
    return 0;
}

static int read_range(const struct report_words *words, struct time_range *ret, struct error *err)
{
    const char *since = words->since, *until = words->until, *in = words->in;
    int64_t now = clock_wall_ms();
    *ret = (struct time_range){ 0, NEVER };
    if (in && (since || until))
        return error_set(err, EINVAL, "--in contradicts --%s; drop one", since ? "since" : "until");
    if (in)
        return parse_time_range(in, now, 0, ret)
                   ? 0
                   : error_set(err, EINVAL,
                               "--in: '%.60s' is no month, quarter or year; write it like nov, "
                               "2026-11, 2026-Q4, 2026 or 'last month'",
                               in);
    if ((since || !until) && parse_since(since ?: USUAL_SINCE, now, &ret->since, err) < 0)
        return error_prefix(err, "--since");
    enum time_unit unit = report_time_unit(words->by ?: "");
    if (!since && !until && unit != TIME_UNITS) /* so that the first row is a whole one */
        ret->since = time_unit_around(unit, ret->since).since;
    return until ? read_until(until, now, ret, err) : 0;
}

int report_question(const struct report_words *words, json_t **ret, struct error *err)
{
    int64_t limit = -1;
    struct time_range range;
    if (read_range(words, &range, err) < 0)
        return error_result(err);
    if (words->limit && parse_integer(words->limit, 1, REPORT_ROWS_MAX, &limit, err) < 0)
        return error_prefix(err, "--limit");
    AUTO_FREE char *zone = zone_name();
    *ret = json_pack("{so so so so so so so}", "by", json_from_text(words->by), "since",
                     json_from_time(range.since), "until",
                     json_from_time(range.until == NEVER ? 0 : range.until), "zone",
                     json_from_text(zone), "limit", json_from_figure(limit), "user",
                     json_from_text(words->user), "project", json_from_text(words->project));
    return 0;
}
