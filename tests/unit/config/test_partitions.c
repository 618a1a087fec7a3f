/* From partitions to nodes, and to the same nodes through `config show`. */
#include "base/text/units.h"
#include "fixture.h"
#include "unit.h"

#define NO_CARDS "machine: {gpus: []}\n"
#define LARGE "machine: {cpus: 40, gpus: []}\n"

static const struct cut_case {
    const char *name;
    enum host host;
    const char *text, *nodes;
} cuts[] = {
    { "none", HOST_THREE_CARDS, "partitions: {}", "- 8 32G on 0 1 2 3 4 5 6 7 cards 0 1 3" },
    { "the rest is default", HOST_THREE_CARDS,
      "partitions: {t: {gpus: capability < 8, cpus: 2, mem: 8G}}",
      "t 2 8G on 0 4 cards 3 | default 6 24G on 1 2 3 5 6 7 cards 0 1" },
    { "the order written", HOST_THREE_CARDS,
      "partitions: {z: {gpus: index == 1}, a: {gpus: index != 1}}",
      "z 4 16G on 0 1 4 5 cards 1 | a 4 16G on 2 3 6 7 cards 0 3" },
    { "cards left over earn a share", HOST_THREE_CARDS,
      "partitions: {a: {cpus: 4, mem: 2G}, b: {gpus: index == 3}}",
      "a 4 2G on 0 1 4 5 | b 2 15G on 2 6 cards 3 | default 2 15G on 3 7 cards 0 1" },
    { "uneven shares leave no crumb", HOST_THREE_CARDS,
      "machine: {mem: 3G, gpus: []}\npartitions: {a: , b: , c: }",
      "a 2.667 1G on 0 3 4 | b 2.667 1G on 1 5 7 | c 2.666 1G on 2 6" },
    { "memory alone forms no default", HOST_THREE_CARDS, NO_CARDS "partitions: {a: {mem: 1G}}",
      "a 8 1G on 0 1 2 3 4 5 6 7" },
    { "CPUs alone do", HOST_THREE_CARDS, NO_CARDS "partitions: {a: {cpus: 6}}",
      "a 6 32G on 0 1 2 4 5 6 | default 2 0 on 3 7" },
    { "default by name", HOST_THREE_CARDS,
      NO_CARDS "partitions: {default: , a: {cpus: 2, mem: 2G}}",
      "default 6 30G on 0 1 2 4 5 6 | a 2 2G on 3 7" },
    { "an odd count splits one core", HOST_THREE_CARDS,
      NO_CARDS "partitions: {a: {cpus: 3}, b: {cpus: 4}}",
      "a 3 16G on 0 3 4 | b 4 16G on 1 2 5 6 | default 1 0 on 7" },
    { "the reserve's half core makes up an odd count", HOST_THREE_CARDS,
      "machine: {reserve: {cpus: 1, mem: 2G}, gpus: []}\npartitions: {a: {cpus: 2}, b: }",
      "a 2 15G on 1 5 | b 5 15G on 2 3 4 6 7" },
    { "scaled down", HOST_THREE_CARDS, LARGE "partitions: {a: {cpus: 10}, b: }",
      "a 10 16G on 0 4 | b 30 16G on 1 2 3 5 6 7" },
    { "scaled down to one", HOST_THREE_CARDS, LARGE "partitions: {a: {cpus: 0.1}, b: }",
      "a 0.1 16G on 3 | b 39.9 16G on 0 1 2 4 5 6 7" },
    { "more nodes than CPUs", HOST_THREE_CARDS,
      "machine: {cpus: 2, mem: 3G, gpus: []}\npartitions: {a: {cpus: 0.5}, b: {cpus: 1}, c: }",
      "a 0.5 1G on 0 | b 1 1G on 0 4 | c 0.5 1G on 4" },
    { "a quota narrows nothing", HOST_QUOTA, "partitions: {a: , b: }",
      "a 1.25 16G on 0 1 4 5 | b 1.25 16G on 2 3 6 7" },
    { "no driver", HOST_NO_DRIVER, "partitions: {a: {gpus: capability >= 8}}",
      "a 8 32G on 0 1 2 3 4 5 6 7" },
    { "a card off the bus", HOST_THREE_CARDS,
      "machine: {gpus: [{uuid: GPU-c}, {uuid: GPU-b}]}\npartitions: {a: {gpus: capability >= 8}}",
      "a 4 16G on 0 1 4 5 | default 4 16G on 2 3 6 7 cards 3" },
};

/* "NAME CPUS MEM on CPU... cards INDEX... | ...". The caller frees it. */
static char *describe_nodes(const struct machine *machine)
{
    struct strbuf out = { 0 };
    size_t next_card = 0;
    for (size_t i = 0; i < machine->n_nodes; i++) {
        const struct node *node = &machine->nodes[i];
        strbuf_separate(&out, " | ");
        strbuf_printf(&out, "%s %s %s on", node->name ?: "-", format_milli(node->cpu_milli).text,
                      format_size_exact(node->mem).text);
        for (size_t cpu = 0; cpu < node->n_cpu_ids; cpu++)
            strbuf_printf(&out, " %d", node->cpu_ids[cpu]);
        assert_int_equal(node->first_card, next_card);
        for (size_t card = 0; card < node->n_cards; card++)
            strbuf_printf(&out, "%s %d", card ? "" : " cards", machine->cards[next_card++].index);
    }
    assert_int_equal(next_card, machine->n_cards);
    return strbuf_take(&out);
}

static void test_cut(void **state)
{
    const struct cut_case *row = *state;
    assert_builds_and_round_trips(row->text, row->host, describe_nodes, row->nodes);
}

#define TWO(a, b) "partitions:\n  " a "\n  " b

static const struct misfit_case misfits[] = {
    { "a card in two", TWO("a: {gpus: index < 2}", "b: {gpus: index > 0}"), 3,
      "card 1 (A100) is already in 'a', on line 2; narrow" },
    { "too many CPUs", TWO("a: {cpus: 5}", "b: {cpus: 4}"), 3,
      "b.cpus: the partitions up to here take 9, and the machine has 8" },
    { "memory of the reserve", "machine: {reserve: {mem: 1G}}\npartitions: {a: {mem: 32G}}", 2,
      "take 32G, and the machine has 31G" },
    { "no CPU to share", TWO("a:", "b: {cpus: 8}"), 2, "a: the other partitions leave it no cpus" },
    { "no memory to share", TWO("a: {mem: 32G}", "b:"), 3, "leave it no mem" },
    { "cards with no CPU", TWO("a: {cpus: 4}", "b: {cpus: 4, gpus: index == 3}"), 3,
      "no CPU is left to drive the 2 cards" },
    { "no match", TWO("a:", "b: {gpus: capability > 9}"), 3, "b.gpus: no card matches" },
    { "a misspelt property", TWO("a:", "b: {gpus: capabilty > 7}"), 3, "capability" },
    { "no cards to match", NO_CARDS "partitions: {a: {gpus: index < 9}}", 2,
      "the machine has none" },
    { "default, with cards left", TWO("a:", "default:"), 3, "cards: 3); rename this partition" },
    { "default, with CPUs left", NO_CARDS "partitions: {Default: {cpus: 1}}", 2, "cpus: 7," },
    { "default, with memory left", NO_CARDS "partitions: {default: {mem: 1G}}", 2, "mem: 31G," },
};

static void test_most_partitions(void **state)
{
    (void)state;
    AUTO(hardware_free) struct hardware hardware = make_hardware(HOST_QUOTA);
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_puts(&text, "partitions:\n");
    for (int i = 0; i < 256; i++)
        strbuf_printf(&text, "  p%d:\n", i);
    AUTO(config_freep) struct config *config = load_valid(text.data);
    AUTO(machine_freep) struct machine *machine = build_valid(config, &hardware);
    assert_int_equal(machine->n_nodes, 256);
    assert_int_equal(machine_total(machine, RESOURCE_CPU), hardware.cpu_milli);
    assert_int_equal(machine_total(machine, RESOURCE_MEM), hardware.mem);

    strbuf_puts(&text, "  extra:\n");
    struct config *refused = NULL;
    struct error err;
    assert_int_equal(load_bytes(text.data, text.length, &refused, &err), -EINVAL);
    assert_mistake(&err, 2, "257 entries; give at most 256");
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_most_partitions) };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_cut, cuts);
    RUN_TABLE(failures, test_misfit, misfits);
    return failures != 0;
}
