/* config.yaml, the machine that it describes, and `config show`. */
#include "config/config.h"
#include "fuzz.h"

/* What is shown is promised to be a valid configuration for the same machine. */
static void check_shown(const struct config *config, const struct hardware *hardware)
{
    AUTO_FREE char *text = NULL;
    AUTO(config_freep) struct config *again = NULL;
    AUTO(machine_freep) struct machine *machine = NULL;
    struct error err;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    config_write_yaml(config, hardware, out);
    fclose(out);
    if (config_load(fuzz_file(text, size), &again, &err) < 0 ||
        config_build_machine(again, hardware, &machine, &err) < 0) {
        fprintf(stderr, "%s\n%s\n", text, err.text);
        abort();
    }
}

void fuzz(const char *input, size_t size)
{
    AUTO(hardware_free) struct hardware hardware = fuzz_hardware();
    AUTO(config_freep) struct config *config = NULL;
    AUTO(machine_freep) struct machine *machine = NULL;
    struct error err;
    if (config_load(fuzz_file(input, size), &config, &err) < 0 ||
        config_build_machine(config, &hardware, &machine, &err) < 0) {
        assert(err.code == EINVAL);
        return;
    }
    fuzz_check_json(config_to_json(config, &hardware));
    fuzz_check_json(config_gitlab_runners(config));
    fuzz_check_json(config_engines(config, "/state"));
    check_shown(config, &hardware);
}
