#include "daemon/inspect.h"

#include "base/text/escape.h"
#include "base/text/units.h"
#include "daemon/core/daemon.h"
#include "daemon/core/settings.h"
#include "host/probe/probe.h"

struct inspection {
    struct config *config;
    struct hardware hardware;
    struct machine *machine;
};

static void inspection_free(struct inspection *inspection)
{
    config_free(inspection->config);
    hardware_free(&inspection->hardware);
    machine_free(inspection->machine);
}

static void say(const char *text)
{
    AUTO_FREE char *safe = escape_text(text);
    fprintf(stderr, "tessel: %s\n", safe);
}

static int inspect(const char *path, struct inspection *ret, struct error *err)
{
    if (config_load(path, &ret->config, err) < 0 ||
        probe_hardware(PROBE_TIMEOUT_MS, &ret->hardware, err) < 0 ||
        config_build_machine(ret->config, &ret->hardware, &ret->machine, err) < 0)
        return error_result(err);
    if (ret->machine->gpu_problem)
        say(ret->machine->gpu_problem);
    return 0;
}

/* A draft may be anybody's, and meant for another host. */
static int check_if_in_use(const struct config *config, struct error *err)
{
    AUTO(paths_free) struct paths paths = { 0 };
    if (paths_find(&paths, err) < 0 || strcmp(paths.config, config->path) != 0)
        return 0;
    return settings_check_trust(config, err) ?: settings_find_admins(config, &(int64_t){ 0 }, err);
}

int inspect_check(const char *path, bool as_json, struct error *err)
{
    AUTO(inspection_free) struct inspection seen = { 0 };
    if (inspect(path, &seen, err) < 0 || check_if_in_use(seen.config, err) < 0)
        return error_result(err);
    struct strv *warnings = &seen.machine->quotas.warnings;
    roster_check(&seen.machine->quotas, warnings);
    if (as_json) {
        json_print(json_pack("{sb so sb so}", "valid", true, "config", json_from_text(path),
                             "found", seen.config->found, "warnings", json_from_strv(warnings)));
        return 0;
    }
    for (size_t i = 0; i < warnings->count; i++)
        say(warnings->items[i]);
    AUTO_FREE char *shown = escape_text(path);
    int64_t cpu_milli = machine_total(seen.machine, RESOURCE_CPU);
    printf("%s %s: %s CPU%s, %s of memory and %zu GPU%s for jobs\n", shown,
           seen.config->found ? "is valid" : "does not exist, so the defaults apply",
           format_milli(cpu_milli).text, cpu_milli > 1000 ? "s" : "",
           format_size(machine_total(seen.machine, RESOURCE_MEM)).text, seen.machine->n_cards,
           plural((int64_t)seen.machine->n_cards));
    return 0;
}

int inspect_hosts(const char *path, struct error *err)
{
    AUTO(config_freep) struct config *config = NULL;
    if (config_load(path, &config, err) < 0)
        return error_result(err);
    json_print(json_from_strv(&config->hosts));
    return 0;
}

int inspect_show(const char *path, bool as_json, struct error *err)
{
    AUTO(inspection_free) struct inspection seen = { 0 };
    if (inspect(path, &seen, err) < 0)
        return error_result(err);
    if (as_json)
        json_print(config_to_json(seen.config, &seen.hardware));
    else
        config_write_yaml(seen.config, &seen.hardware, stdout);
    return 0;
}
