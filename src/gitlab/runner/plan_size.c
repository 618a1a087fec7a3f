#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/text/units.h"
#include "gitlab/runner/plan.h"

/* Few enough digits that 128 bits hold them times any unit and scale. */
enum { DIGITS_MAX = 17, EXPONENT_MAX = 100 };

/* As powers of ten and of two. */
static bool read_suffix(const char *suffix, int *ret_tens, int *ret_twos)
{
    static const char decimal[] = "kMGTPE", binary[] = "KMGTPE";
    char *end = NULL;
    long exponent = *suffix && strchr("eE", *suffix) && !isspace((unsigned char)suffix[1])
                        ? strtol(suffix + 1, &end, 10)
                        : 0;
    if (end && end != suffix + 1 && !*end && exponent >= -EXPONENT_MAX && exponent <= EXPONENT_MAX)
        *ret_tens += (int)exponent;
    else if (strcmp(suffix, "m") == 0)
        *ret_tens -= 3;
    else if (strlen(suffix) == 1 && strchr(decimal, *suffix))
        *ret_tens += 3 * (int)(strchr(decimal, *suffix) - decimal + 1);
    else if (strlen(suffix) == 2 && suffix[1] == 'i' && strchr(binary, *suffix))
        *ret_twos = 10 * (int)(strchr(binary, *suffix) - binary + 1);
    else
        return !*suffix;
    return true;
}

int quantity_parse(const char *text, int64_t scale, int64_t max, int64_t *ret, struct error *err)
{
    const char *at = text + (*text == '+');
    __int128 value = 0;
    int digits = 0, tens = 0, twos = 0;
    for (bool point = false;
         digits < DIGITS_MAX && (isdigit((unsigned char)*at) || (*at == '.' && !point)); at++) {
        tens -= point;
        point |= *at == '.';
        digits += *at != '.';
        value = *at == '.' ? value : 10 * value + (*at - '0');
    }
    if (!digits || !read_suffix(at, &tens, &twos))
        return error_set(err, EINVAL, "'%.40s' is not in Kubernetes' units; write it like %s", text,
                         scale == 1 ? "512Mi, 4Gi or 4G" : "2, 0.5 or 500m");
    value = (value << twos) * scale;
    for (; tens > 0 && value <= max; tens--)
        value *= 10;
    for (; tens < 0; tens++)
        value = (value + 9) / 10;
    if (value > max)
        return error_set(err, EINVAL, "'%.40s' is more than any machine has", text);
    *ret = (int64_t)value;
    return 0;
}

enum { CPU, MEMORY, KINDS };
static const char *const kind_names[KINDS] = { "CPU", "MEMORY" };
static const char *const need_names[KINDS] = { "cpus", "mem" };
static const int64_t scales[KINDS] = { 1000, 1 };

/* One container's requests and limits; 0 where not set. */
struct container_size {
    const char *infix; /* in the names of its KUBERNETES_ variables */
    int64_t request[KINDS], limit[KINDS];
};

static struct short_text format_amount(int kind, int64_t amount)
{
    return kind == CPU ? format_milli(amount) : format_size(amount);
}

static int read_amount(const struct planning *planning, size_t part, const char *key, int kind,
                       int64_t *ret, struct error *err)
{
    AUTO_FREE char *text = plan_variable(planning, part, key, NULL);
    if (text && *text &&
        quantity_parse(text, scales[kind], kind == CPU ? CPU_LIMIT_MILLI : SIZE_LIMIT, ret, err) <
            0)
        return error_prefix(err, "%s", key);
    if (kind == MEMORY && *ret && *ret < MIB)
        return error_set(
            err, EINVAL,
            "%s is %.40s, under 1Mi; 'm' means thousandths, so write it like 512Mi or 4Gi", key,
            text);
    return 0;
}

static bool drops_limits(const struct planning *planning)
{
    return json_get_bool(planning->runner, "dropContainerResourceLimits");
}

static int read_size(const struct planning *planning, size_t part, const char *infix,
                     struct container_size *ret, struct error *err)
{
    *ret = (struct container_size){ .infix = infix };
    for (int kind = 0; kind < KINDS; kind++) {
        AUTO_FREE char *request = xasprintf("KUBERNETES_%s%s_REQUEST", infix, kind_names[kind]);
        AUTO_FREE char *limit = xasprintf("KUBERNETES_%s%s_LIMIT", infix, kind_names[kind]);
        if (read_amount(planning, part, request, kind, &ret->request[kind], err) < 0 ||
            read_amount(planning, part, limit, kind, &ret->limit[kind], err) < 0)
            return error_result(err);
        if (drops_limits(planning))
            continue;
        if (ret->limit[kind] && ret->limit[kind] < ret->request[kind])
            return error_set(err, EINVAL, "%s is below %s; raise it", limit, request);
        ret->request[kind] = ret->request[kind] ?: ret->limit[kind];
    }
    return 0;
}

static bool is_set(const struct container_size *size)
{
    return size->request[CPU] || size->request[MEMORY] || size->limit[CPU] || size->limit[MEMORY];
}

/* Appends the variables that must still be set for it to get exclusive cores. */
static void list_missing(const struct container_size *size, struct strbuf *out)
{
    for (int kind = 0; kind < KINDS; kind++) {
        if (size->limit[kind] && size->request[kind] == size->limit[kind])
            continue;
        strbuf_separate(out, "; ");
        strbuf_printf(out, "%s KUBERNETES_%s%s_REQUEST and KUBERNETES_%s%s_LIMIT %s",
                      size->request[kind] && size->limit[kind] ? "make" : "set", size->infix,
                      kind_names[kind], size->infix, kind_names[kind],
                      size->request[kind] && size->limit[kind] ? "equal" : "to the same");
    }
    if (size->request[CPU] % 1000) {
        strbuf_separate(out, "; ");
        strbuf_printf(out, "make KUBERNETES_%sCPU_REQUEST a whole number", size->infix);
    }
}

static bool decide_exclusive(const struct planning *planning, const struct container_size *sizes,
                             size_t count)
{
    AUTO_STRBUF struct strbuf lacks = { 0 };
    for (size_t i = 0; i < count; i++)
        if (!i || is_set(&sizes[i]))
            list_missing(&sizes[i], &lacks);
    if (drops_limits(planning)) {
        strbuf_separate(&lacks, "; ");
        strbuf_puts(&lacks, "use a runner with dropContainerResourceLimits: false");
    }
    bool nearly = sizes->limit[CPU] || (sizes->request[CPU] && sizes->limit[MEMORY]);
    if (nearly && lacks.length)
        plan_remark(planning, "No exclusive CPUs. For those, %s", lacks.data);
    return !lacks.length;
}

static int add_up(const struct planning *planning, const struct container_size *sizes, size_t count,
                  int kind, struct error *err)
{
    json_t *needs = json_object_get(planning->plan, "needs");
    int64_t of_class = json_get_scaled(needs, need_names[kind], scales[kind]), requests = 0,
            limits = 0;
    for (size_t i = 1; i < count; i++) {
        requests += sizes[i].request[kind];
        limits += (drops_limits(planning) ? 0 : sizes[i].limit[kind]) ?: sizes[i].request[kind];
    }
    int64_t total = requests + (sizes->request[kind] ?: of_class ?: kind == CPU && requests ? 1000 : 0);
    int64_t most =
        json_get_scaled(json_object_get(planning->runner, "max"), need_names[kind], scales[kind]);
    if (most && total > most)
        return error_set(err, ERANGE,
                         "it asks for %s %s in all, but this runner's `max` is %s; ask for less, "
                         "or choose another runner by its tags",
                         format_amount(kind, total).text, kind == CPU ? "CPUs" : "of memory",
                         format_amount(kind, most).text);
    /* A class's memory is a cap, as with -m; a request is not. */
    int64_t cap = (drops_limits(planning) ? 0 : sizes->limit[kind])
                      ?: kind == MEMORY && !sizes->request[kind] ? of_class
                                                                 : 0;
    if (total)
        json_object_set_new(needs, need_names[kind], json_from_scaled(total, scales[kind]));
    if (cap)
        json_object_set_new(needs, kind == CPU ? "cpu_limit" : "mem_limit",
                            json_from_scaled(cap + limits, scales[kind]));
    if (kind == MEMORY)
        json_object_set_new(planning->plan, "uncapped", json_boolean(!cap));
    return 0;
}

int plan_size(const struct planning *planning, struct error *err)
{
    json_t *parts = json_object_get(planning->plan, "parts"),
           *needs = json_object_get(planning->plan, "needs");
    size_t n_parts = json_array_size(parts), count = n_parts + 1; /* the helper's is last */
    AUTO_FREE struct container_size *sizes = xcalloc(count, sizeof *sizes);
    for (size_t i = 0; i < count; i++)
        if (read_size(planning, i % n_parts,
                      i == n_parts ? "HELPER_"
                      : i          ? "SERVICE_"
                                   : "",
                      &sizes[i], err) < 0)
            return error_result(err);
    if (add_up(planning, sizes, count, CPU, err) < 0 ||
        add_up(planning, sizes, count, MEMORY, err) < 0)
        return error_result(err);
    bool exclusive = decide_exclusive(planning, sizes, count);
    bool capped = !drops_limits(planning) && json_object_get(needs, "mem_limit");
    if (exclusive) {
        json_object_set_new(needs, "exclusive_cores", json_true());
        json_object_del(needs, "cpu_limit");
    }
    for (size_t i = 1; i < n_parts; i++)
        json_object_set_new(json_array_get(parts, i), "share",
                            json_pack("{so sI sb}", "cpus",
                                      json_from_scaled(sizes[i].request[CPU], 1000), "mem",
                                      (json_int_t)(capped ? sizes[i].limit[MEMORY] : 0),
                                      "exclusive_cores", exclusive && is_set(&sizes[i])));
    return 0;
}
