#include "tools/simulate/request.h"

#include <string.h>
#include <strings.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/text/strbuf.h"
#include "base/text/suggest.h"
#include "base/text/units.h"

enum { DEFAULT_SEED = 42 };
enum { SWF, NODES, PODS, SEED, POLICY, AS, NO_LIMITS, CONFIG, SINCE, OPTION_COUNT };

static const char *const option_names[OPTION_COUNT] = {
    [SWF] = "--swf",     [NODES] = "--nodes",   [PODS] = "--pods",
    [SEED] = "--seed",   [POLICY] = "--policy", [CONFIG] = "--config",
    [SINCE] = "--since", [AS] = "--as",         [NO_LIMITS] = "--no-limits",
};

static const struct {
    const char *name;
    bool replays, packs;
} policies[POLICY_COUNT] = {
    [POLICY_DEFAULT] = { "default", .replays = true, .packs = true },
    [POLICY_FCFS] = { "fcfs", .replays = true },
    [POLICY_EASY] = { "easy", .replays = true },
    [POLICY_GREEDY] = { "greedy", .replays = true },
    [POLICY_FIRST_FIT] = { "first-fit", .packs = true },
    [POLICY_BEST_FIT] = { "best-fit", .packs = true },
    [POLICY_FGD] = { "fgd", .packs = true },
};

const char *policy_name(enum policy policy)
{
    return policies[policy].name;
}

static int read_option(const char *word, const char **values, struct error *err)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        size_t length = strlen(option_names[i]);
        if (strncmp(word, option_names[i], length) != 0 || word[length] != '=')
            continue;
        values[i] = word + length + 1;
        if (!*values[i])
            return error_set(err, EINVAL, "%s is empty; give it a value", option_names[i]);
        return 0;
    }
    return error_set(err, EINVAL, "cannot use '%.80s'; see `tessel simulate --help`", word);
}

static int check_combination(const char *const *values, struct error *err)
{
    if (values[CONFIG] || values[SINCE])
        return error_set(err, EINVAL, "%s goes with --history; add that",
                         option_names[values[CONFIG] ? CONFIG : SINCE]);
    if (values[SWF] && (values[NODES] || values[PODS]))
        return error_set(err, EINVAL, "give either --swf, or --nodes and --pods, but not both");
    if (values[SWF] && values[SEED])
        return error_set(err, EINVAL, "nothing is random with --swf; leave out --seed");
    if (!values[SWF] && !values[NODES] && !values[PODS])
        return error_set(
            err, EINVAL,
            "name a trace: --history for past jobs, --swf FILE to replay a log of jobs, "
            "or --nodes FILE --pods FILE to pack a GPU cluster");
    if (!values[SWF] && (values[AS] || values[NO_LIMITS]))
        return error_set(err, EINVAL, "%s goes with --swf; leave it out",
                         option_names[values[AS] ? AS : NO_LIMITS]);
    if (values[AS] && strcasecmp(values[AS], "gpus") != 0 && strcasecmp(values[AS], "cpus") != 0)
        return error_set(err, EINVAL, "--as takes cpus or gpus, not '%.80s'", values[AS]);
    if (!values[NODES] != !values[PODS])
        return error_set(err, EINVAL, "--nodes and --pods go together; add %s FILE",
                         option_names[values[NODES] ? PODS : NODES]);
    return 0;
}

static int parse_policy(const char *name, bool replaying, enum policy *ret, struct error *err)
{
    struct suggestion near = { .typed = name };
    AUTO_STRBUF struct strbuf valid = { 0 };
    bool known = false;
    for (enum policy policy = 0; policy < POLICY_COUNT; policy++) {
        bool named = strcasecmp(name, policy_name(policy)) == 0;
        known |= named;
        if (!(replaying ? policies[policy].replays : policies[policy].packs))
            continue;
        if (named) {
            *ret = policy;
            return 0;
        }
        suggestion_consider(&near, policy_name(policy));
        strbuf_separate(&valid, ", ");
        strbuf_puts(&valid, policy_name(policy));
    }
    if (known)
        return error_set(err, EINVAL, "the policy '%s' goes with %s; here use one of %s", name,
                         replaying ? "--nodes and --pods" : "--swf", strbuf_text(&valid));
    if (suggestion_is_close(&near))
        return error_set(err, EINVAL, "there is no policy '%.80s'; did you mean '%s'?", name,
                         near.best);
    return error_set(err, EINVAL, "there is no policy '%.80s'; use one of %s", name,
                     strbuf_text(&valid));
}

static int read_history_options(const char *const *values, struct request *ret, struct error *err)
{
    for (size_t i = 0; i < CONFIG; i++)
        if (values[i])
            return error_set(err, EINVAL, "%s does not go with --history; drop one",
                             option_names[i]);
    if (!values[CONFIG])
        return error_set(
            err, EINVAL,
            "--history needs --config FILE; `tessel config show > FILE` makes one to edit");
    ret->config = values[CONFIG];
    if (parse_since(values[SINCE] ?: USUAL_SINCE, clock_wall_ms(), &ret->since, err) < 0)
        return error_prefix(err, "--since");
    return 0;
}

int request_parse(char **argv, struct request *ret, struct error *err)
{
    const char *values[OPTION_COUNT] = { 0 };
    struct request request = { .seed = DEFAULT_SEED };
    bool history = false;
    for (; *argv; argv++) {
        if (strcmp(*argv, "--json") == 0)
            request.json = true;
        else if (strcmp(*argv, "--history") == 0)
            history = true;
        else if (strcmp(*argv, option_names[NO_LIMITS]) == 0)
            values[NO_LIMITS] = *argv;
        else if (read_option(*argv, values, err) < 0)
            return error_result(err);
    }
    if ((history ? read_history_options(values, &request, err) : check_combination(values, err)) <
        0)
        return error_result(err);
    request.swf = values[SWF];
    request.no_limits = values[NO_LIMITS] != NULL;
    request.as_gpus = values[AS] && strcasecmp(values[AS], "gpus") == 0;
    request.nodes = values[NODES];
    request.pods = values[PODS];
    if (values[POLICY] && parse_policy(values[POLICY], request.swf, &request.policy, err) < 0)
        return error_result(err);
    if (values[SEED] && parse_integer(values[SEED], 0, INT64_MAX, &request.seed, err) < 0)
        return error_prefix(err, "--seed");
    *ret = request;
    return 0;
}
