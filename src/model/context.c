#include "model/context.h"
#include <fnmatch.h>
#include <string.h>

/* The kernel's own bounds are tighter; these only keep a request finite. */
enum { ENV_MAX_COUNT = 1 << 20, ENV_MAX_BYTES = 1 << 20 };

static const char *const limit_names[RLIM_NLIMITS] = {
    [RLIMIT_AS] = "as",
    [RLIMIT_CORE] = "core",
    [RLIMIT_CPU] = "cpu",
    [RLIMIT_DATA] = "data",
    [RLIMIT_FSIZE] = "fsize",
    [RLIMIT_LOCKS] = "locks",
    [RLIMIT_MEMLOCK] = "memlock",
    [RLIMIT_MSGQUEUE] = "msgqueue",
    [RLIMIT_NICE] = "nice",
    [RLIMIT_NOFILE] = "nofile",
    [RLIMIT_NPROC] = "nproc",
    [RLIMIT_RSS] = "rss",
    [RLIMIT_RTPRIO] = "rtprio",
    [RLIMIT_RTTIME] = "rttime",
    [RLIMIT_SIGPENDING] = "sigpending",
    [RLIMIT_STACK] = "stack",
};

const char *context_limit_name(int resource)
{
    return limit_names[resource];
}

static json_t *signals_to_json(const sigset_t *set)
{
    json_t *numbers = json_array();
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(set, signal) == 1)
            json_array_append_new(numbers, json_integer(signal));
    return numbers;
}

static json_t *bound_to_json(rlim_t bound)
{
    return json_from_figure(bound > INT64_MAX ? -1 : (int64_t)bound);
}

json_t *context_to_json(const struct context *context)
{
    json_t *limits = json_object();
    for (int i = 0; i < RLIM_NLIMITS; i++)
        if (context->has_limit[i] && limit_names[i])
            json_object_set_new(limits, limit_names[i],
                                json_pack("[oo]", bound_to_json(context->limits[i].rlim_cur),
                                          bound_to_json(context->limits[i].rlim_max)));
    return json_pack("{so si si so so so}", "env", json_from_strv(&context->env), "umask",
                     (int)context->umask, "nice", context->nice, "ignored_signals",
                     signals_to_json(&context->ignored), "blocked_signals",
                     signals_to_json(&context->blocked), "limits", limits);
}

static int read_signals(const json_t *json, const char *key, sigset_t *ret, struct error *err)
{
    sigemptyset(ret);
    JSON_FOREACH(item, json_object_get(json, key)) {
        json_int_t signal = json_integer_value(item);
        if (signal < 1 || signal >= NSIG)
            return error_set(err, EINVAL, "\"%s\" must hold signal numbers", key);
        sigaddset(ret, (int)signal);
    }
    return 0;
}

static bool read_bound(const json_t *json, rlim_t *ret)
{
    *ret = json_is_null(json) ? RLIM_INFINITY : (rlim_t)json_integer_value(json);
    return json_is_null(json) || (json_is_integer(json) && json_integer_value(json) >= 0);
}

static int read_limits(const json_t *limits, struct context *ret, struct error *err)
{
    for (int i = 0; i < RLIM_NLIMITS; i++) {
        const json_t *pair = limit_names[i] ? json_object_get(limits, limit_names[i]) : NULL;
        ret->has_limit[i] = pair != NULL;
        if (pair && !(read_bound(json_array_get(pair, 0), &ret->limits[i].rlim_cur) &&
                      read_bound(json_array_get(pair, 1), &ret->limits[i].rlim_max)))
            return error_set(err, EINVAL, "the limit \"%s\" must be [soft, hard]", limit_names[i]);
    }
    return 0;
}

int context_from_json(const json_t *json, struct context *ret, struct error *err)
{
    static const char *const keys[] = {
        "env", "umask", "nice", "ignored_signals", "blocked_signals", "limits", NULL,
    };
    int64_t mask = 022, nice = 0;
    *ret = (struct context){ 0 };
    if (json_check_keys(json, keys, err) < 0 ||
        json_read_strv(json, "env", ENV_MAX_COUNT, ENV_MAX_BYTES, &ret->env, err) < 0 ||
        json_read_int(json, "umask", 0, 0777, &mask, err) < 0 ||
        json_read_int(json, "nice", -20, 19, &nice, err) < 0 ||
        read_signals(json, "ignored_signals", &ret->ignored, err) < 0 ||
        read_signals(json, "blocked_signals", &ret->blocked, err) < 0 ||
        read_limits(json_object_get(json, "limits"), ret, err) < 0)
        return error_prefix(err, "context");
    ret->umask = (mode_t)mask;
    ret->nice = (int)nice;
    return 0;
}

void context_free(struct context *context)
{
    strv_free(&context->env);
}

bool name_matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

bool variable_is_about_the_host(const char *variable, const char *cwd)
{
    static const char *const always[] = {
        "PATH",  "LD_*",         "HOME",   "PWD",    "OLDPWD",     "SHELL", "TMPDIR",  "HOSTNAME",
        "XDG_*", "VIRTUAL_ENV*", "CONDA*", "BASH_*", "SSL_CERT_*", "_",     "PS[0-4]", NULL,
    };
    static const char *const places[] = { "*PATH", "*HOME", NULL };
    const char *equals = strchr(variable, '=');
    if (!equals)
        return true;
    AUTO_FREE char *name = xstrndup(variable, (size_t)(equals - variable));
    const char *value = equals + 1;
    size_t length = strlen(cwd);
    bool in_sight =
        *value != '/' || (strncmp(value, cwd, length) == 0 && strchr("/:", value[length]));
    return name_matches_any(name, always) || (name_matches_any(name, places) && !in_sight);
}
