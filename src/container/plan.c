#include "container/plan.h"

#include <fnmatch.h>
#include <string.h>

#include "exec/command.h"
#include "exec/environment.h"

struct grant plan_cards(const struct keeper *keeper, size_t part)
{
    const struct grant *grant = keeper->launch->grant;
    struct grant own = { 0 };
    for (size_t i = 0; i < grant->n_cards; i++)
        if (parts_has_card(&keeper->launch->spec->parts, part, i))
            APPEND(own.cards, own.n_cards) = grant->cards[i];
    return own;
}

char *plan_visible_devices(const struct grant *cards)
{
    AUTO_STRBUF struct strbuf uuids = { 0 };
    for (size_t i = 0; i < cards->n_cards; i++)
        strbuf_printf(&uuids, "%s%s", i ? "," : "", cards->cards[i].uuid);
    return xasprintf("NVIDIA_VISIBLE_DEVICES=%s", uuids.length ? uuids.data : "void");
}

/* These describe the host's files, and would hide the image's. */
static bool is_about_the_host(const char *variable)
{
    static const char *const patterns[] = {
        "PATH",       "*_PATH",       "LD_*",   "HOME",       "*_HOME", "PWD",
        "OLDPWD",     "SHELL",        "TMPDIR", "HOSTNAME",   "XDG_*",  "PYTHONPATH",
        "PYTHONHOME", "VIRTUAL_ENV*", "CONDA*", "MANPATH",    "CPATH",  "GOPATH",
        "CLASSPATH",  "NVIDIA_*",     "BASH_*", "SSL_CERT_*", "_",      "PS[0-4]",
    };
    AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return !strchr(variable, '=');
}

static void list_variables(const struct keeper *keeper, size_t part, struct strv *out)
{
    const struct strv *inherited =
        part ? &keeper->launch->spec->parts.items[part].env : &keeper->context->env;
    for (size_t i = 0; i < inherited->count; i++)
        if (part || !is_about_the_host(inherited->items[i]))
            strv_add(out, inherited->items[i]);

    AUTO(grant_free) struct grant cards = plan_cards(keeper, part);
    struct spec spec = *keeper->launch->spec;
    spec.needs.cpu_milli = parts_cpu_milli(&spec.parts, &spec.needs, part);
    spec.needs.gpus = (int64_t)cards.n_cards;
    struct launch launch = *keeper->launch;
    launch.spec = &spec;
    launch.grant = &cards;
    launch.gpus_by_index = false; /* a container numbers its cards anew */
    AUTO_STRV struct strv forced = { 0 };
    AUTO_STRV struct strv defaults = { 0 };
    job_environment(&launch, keeper->record, keeper->state_dir, &forced, &defaults);
    strv_add_owned(&forced, plan_visible_devices(&cards));
    command_merge_env(out, &forced, &defaults);
}

static void add_text(struct strbuf *out, const char *text)
{
    strbuf_add(out, text, strlen(text) + 1);
}

void plan_write(const struct keeper *keeper, size_t part, struct strbuf *out)
{
    const struct spec *spec = keeper->launch->spec;
    size_t words = part ? 0 : spec->command.count;
    AUTO_FREE char *mask = xasprintf("%o", part ? 022 : keeper->context->umask);
    AUTO_FREE char *count = xasprintf("%zu", words);
    add_text(out, part ? ROLE_SERVICE : keeper->terminal ? ROLE_TERMINAL : ROLE_MAIN);
    add_text(out, mask);
    add_text(out, spec->parts.items[part].alias ?: "");
    add_text(out, count);
    for (size_t i = 0; i < words; i++)
        add_text(out, spec->command.items[i]);
    AUTO_STRV struct strv variables = { 0 };
    list_variables(keeper, part, &variables);
    for (size_t i = 0; i < variables.count; i++)
        add_text(out, variables.items[i]);
}
