#include "fixture.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/text/units.h"
#include "unit.h"

static char folder[] = "/tmp/tessel-config-XXXXXX";
static char path[sizeof folder + sizeof "/config.yaml"];

static void remove_scratch(void)
{
    (void)remove(path);
    rmdir(folder);
}

const char *scratch_path(void)
{
    if (!*path) {
        assert_non_null(mkdtemp(folder));
        snprintf(path, sizeof path, "%s/config.yaml", folder);
        assert_int_equal(atexit(remove_scratch), 0);
    }
    return path;
}

int load_bytes(const char *data, size_t size, struct config **ret, struct error *err)
{
    (void)remove(scratch_path());
    FILE *file = fopen(scratch_path(), "we");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return config_load(scratch_path(), ret, err);
}

struct config *load_valid(const char *text)
{
    struct config *config = NULL;
    struct error err;
    if (load_bytes(text, strlen(text), &config, &err) < 0) {
        fail_msg("%s in:\n%s", err.text, text);
        abort();
    }
    return config;
}

struct machine *build_valid(const struct config *config, const struct hardware *hardware)
{
    struct machine *machine = NULL;
    struct error err;
    if (config_build_machine(config, hardware, &machine, &err) < 0) {
        fail_msg("%s", err.text);
        abort();
    }
    return machine;
}

void assert_mistake(const struct error *err, int line, const char *part)
{
    AUTO_FREE char *start = xasprintf("%s:%d: ", scratch_path(), line);
    assert_int_equal(err->code, EINVAL);
    assert_contains(err->text, start);
    assert_contains(err->text, part);
    assert_null(strchr(err->text, '\n'));
}

struct hardware make_hardware(enum host host)
{
    static const struct card cards[] = {
        { .index = 0, .uuid = "GPU-aaaa1111", .name = "A100", 8, 0, .mem = 40 * GIB },
        { .index = 1, .uuid = "GPU-aaaa2222", .name = "A100", 8, 0, .mem = 40 * GIB },
        { .index = 3, .uuid = "GPU-bbbb3333", .name = "T4", 7, 5, .mem = 15109 * MIB },
    };
    struct hardware hardware = { .cpu_milli = host == HOST_QUOTA ? 2500 : 8000, .mem = 32 * GIB };
    for (int i = 0; i < 8; i++)
        APPEND(hardware.cpus, hardware.n_cpus) = (struct cpu){ i / 2 + i % 2 * 4, i / 2, 0 };
    if (host == HOST_THREE_CARDS || host == HOST_ONE_LOST) {
        hardware.cards = xmemdup(cards, sizeof cards);
        hardware.n_cards = COUNT_OF(cards);
    }
    if (host == HOST_ODD_NAME)
        APPEND(hardware.cards, hardware.n_cards) = (struct card){ .uuid = "GPU-1", .name = "\xff" };
    if (host == HOST_ONE_LOST || host == HOST_NO_DRIVER)
        hardware.gpu_problem = xstrdup("driver trouble");
    return hardware;
}

static void describe_card(const struct card *card, struct strbuf *out)
{
    strbuf_printf(out, " | %d%s %s %d.%d %s", card->index, card->stand_in ? "*" : "", card->name,
                  card->capability_major, card->capability_minor,
                  format_size_exact(card->mem).text);
    for (size_t i = 0; i < card->n_labels; i++)
        strbuf_printf(out, " %s=%s", card->labels[i].name, card->labels[i].value);
}

char *describe_machine(const struct machine *machine)
{
    const struct node *node = machine->nodes;
    assert_int_equal(machine->n_nodes, 1);
    assert_null(node->name);
    assert_int_equal(node->first_card, 0);
    assert_int_equal(node->n_cards, machine->n_cards);

    struct strbuf out = { 0 };
    strbuf_printf(&out, "%s CPUs, %s on", format_milli(node->cpu_milli).text,
                  format_size_exact(node->mem).text);
    for (size_t i = 0; i < node->n_cpu_ids; i++)
        strbuf_printf(&out, " %d", node->cpu_ids[i]);
    for (size_t i = 0; i < machine->n_cards; i++)
        describe_card(&machine->cards[i], &out);
    for (size_t i = 0; i < machine->n_counted; i++)
        strbuf_printf(&out, " | %s=%" PRId64, machine->counted[i].name, machine->counted[i].amount);
    if (machine->gpu_problem)
        strbuf_printf(&out, " | %s", machine->gpu_problem);
    return strbuf_take(&out);
}

char *yaml_of(const struct config *config, const struct hardware *hardware)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    assert_non_null(out);
    config_write_yaml(config, hardware, out);
    assert_int_equal(fclose(out), 0);
    return text;
}

/* Returns the YAML of the settings in force. */
static char *assert_builds(const char *text, enum host host,
                           char *(*describe)(const struct machine *), const char *expected)
{
    AUTO(hardware_free) struct hardware hardware = make_hardware(host);
    AUTO(config_freep) struct config *config = load_valid(text);
    AUTO(machine_freep) struct machine *machine = build_valid(config, &hardware);
    AUTO_FREE char *description = describe(machine);
    assert_string_equal(description, expected);
    return yaml_of(config, &hardware);
}

void assert_builds_and_round_trips(const char *text, enum host host,
                                   char *(*describe)(const struct machine *), const char *expected)
{
    AUTO_FREE char *shown = assert_builds(text, host, describe, expected);
    AUTO_FREE char *shown_again = assert_builds(shown, host, describe, expected);
    assert_string_equal(shown_again, shown);
}

void test_misfit(void **state)
{
    const struct misfit_case *row = *state;
    AUTO(hardware_free) struct hardware hardware = make_hardware(HOST_THREE_CARDS);
    AUTO(config_freep) struct config *config = load_valid(row->text);
    struct machine *machine = NULL;
    struct error err;
    assert_int_equal(config_build_machine(config, &hardware, &machine, &err), -EINVAL);
    assert_null(machine);
    assert_mistake(&err, row->line, row->message);
}
