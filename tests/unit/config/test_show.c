/* The settings in force, as YAML and as JSON. */
#include "fixture.h"
#include "unit.h"

static const char settings[] = "enforcement: advisory\n"
                               "defaults: {time: 90m, mem: 4800M, gpu_where: '!(mem < 8G)'}\n"
                               "resources: {matlab: 2}\n"
                               "partitions: {a: {cpus: 2, gpus: slow}}\n"
                               "policy: {command: ./pick}\n"
                               "machine:\n"
                               "  mem: 188GiB\n"
                               "  reserve: {cpus: 500m}\n"
                               "  gpus:\n"
                               "    - {uuid: GPU-b, labels: {slow: true}}\n"
                               "    - {name: X, capability: 8}\n"
                               "    - {name: X, capability: 8.0, count: 2}\n";

static void test_yaml(void **state)
{
    (void)state;
    AUTO(hardware_free) struct hardware hardware = make_hardware(HOST_THREE_CARDS);
    AUTO(config_freep) struct config *config = load_valid(settings);
    AUTO_FREE char *yaml = yaml_of(config, &hardware);
    assert_string_equal(
        yaml,
        "machine:\n"
        "  cpus: 8\n"
        "  mem: 188G\n"
        "  reserve: {cpus: 0.5, mem: 0}\n"
        "  scratch: {dir: /var/tmp, size: 0}\n"
        "  gpu_ids: index\n"
        "  outside_gpu_use: avoid\n"
        "  login_gpus: allow\n"
        "  idle_gpu: {}\n"
        "  xids: {}\n"
        "  gpus:\n"
        "  - {name: T4, capability: 7.5, mem: 15109M, uuid: GPU-bbbb3333, labels: {slow: true}}\n"
        "  - {name: X, capability: 8.0, count: 3}\n"
        "resources:\n"
        "  matlab: 2\n"
        "defaults:\n"
        "  mem: 4800M\n"
        "  time: 1h30m\n"
        "  gpu_where: '!(mem < 8G)'\n"
        "partitions:\n"
        "  a: {gpus: slow, cpus: 2, members: []}\n"
        "scheduling:\n"
        "  patience: 10m\n"
        "  max_drain: 4h\n"
        "  kill_after: 10s\n"
        "policy:\n"
        "  command: [./pick]\n"
        "  timeout: 2s\n"
        "  on_error: hold\n"
        "  user: nobody\n"
        "enforcement: advisory\n"
        "limits:\n"
        "  per_user:\n"
        "    connections: 1024\n"
        "login_groups: []\n"
        "containers:\n"
        "  shared_images: []\n"
        "preemption:\n"
        "  grace: 30s\n"
        "  min_runtime: 0s\n"
        "  backoff: 10s\n"
        "  by_priority: false\n"
        "retention: {}\n"
        "bookings: {by: administrators}\n"
        "hooks:\n"
        "  before_job: []\n"
        "  after_job: []\n"
        "  on_event: []\n"
        "  timeout: 1m\n"
        "prices: {}\n"
        "hosts: []\n"
        "web:\n"
        "  hosts: []\n");
}

static void test_json(void **state)
{
    (void)state;
    AUTO(hardware_free) struct hardware hardware = make_hardware(HOST_THREE_CARDS);
    AUTO(config_freep) struct config *config = load_valid(settings);
    AUTO_JSON json_t *json = config_to_json(config, &hardware);
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write(&text, json, 0);
    assert_string_equal(
        text.data,
        "{\"machine\": {\"cpus\": 8, \"mem\": 201863462912, "
        "\"reserve\": {\"cpus\": 0.5, \"mem\": 0}, "
        "\"scratch\": {\"dir\": \"/var/tmp\", \"size\": 0}, \"gpu_ids\": \"index\", "
        "\"outside_gpu_use\": \"avoid\", \"login_gpus\": \"allow\", "
        "\"idle_gpu\": {\"warn\": null, \"stop\": null}, "
        "\"xids\": {\"ignore\": [], \"drain\": [], \"kill\": []}, \"gpus\": ["
        "{\"name\": \"T4\", \"capability\": 7.5, \"mem\": 15842934784, \"count\": null, "
        "\"uuid\": \"GPU-bbbb3333\", \"labels\": {\"slow\": \"true\"}}, "
        "{\"name\": \"X\", \"capability\": 8, \"mem\": null, \"count\": 3, \"uuid\": null, "
        "\"labels\": {}}]}, "
        "\"resources\": {\"matlab\": 2}, "
        "\"defaults\": {\"mem\": 5033164800, \"cpus_per_gpu\": null, \"mem_per_gpu\": null, "
        "\"time\": 5400, \"gpu_where\": \"!(mem < 8G)\"}, "
        "\"partitions\": {\"a\": {\"gpus\": \"slow\", \"cpus\": 2, \"mem\": null, "
        "\"max_time\": null, \"members\": []}}, "
        "\"scheduling\": {\"patience\": 600, \"seniority\": null, \"max_drain\": 14400, "
        "\"kill_after\": 10}, "
        "\"policy\": {\"command\": [\"./pick\"], \"timeout\": 2, \"on_error\": \"hold\", \"user\": "
        "\"nobody\"}, "
        "\"enforcement\": \"advisory\", "
        "\"limits\": {\"per_user\": {\"cpus\": null, \"mem\": null, \"gpus\": null, "
        "\"scratch\": null, \"resources\": {}, \"running_jobs\": null, \"queued_jobs\": null, "
        "\"connections\": 1024, \"log_space\": null}, \"users\": {}, "
        "\"max_time\": null, \"processes\": null}, "
        "\"admin_group\": null, \"login_groups\": [], \"containers\": {\"shared_images\": []}, "
        "\"departments\": {}, "
        "\"projects\": {}, "
        "\"preemption\": {\"grace\": 30, \"min_runtime\": 0, \"backoff\": 10, \"by_priority\": "
        "false}, "
        "\"retention\": {\"max_age\": null, \"max_size\": null}, "
        "\"bookings\": {\"by\": \"administrators\"}, "
        "\"hooks\": {\"before_job\": [], \"after_job\": [], \"on_event\": [], \"timeout\": 60}, "
        "\"prices\": {\"currency\": null, \"cpu\": null, \"gib\": null, \"gpus\": {}, \"since\": "
        "null}, "
        "\"hosts\": [], "
        "\"web\": {\"listen\": null, \"hosts\": []}, \"engines\": {}, \"gitlab\": []}");
}

static void test_failed_write_is_left_on_the_stream(void **state)
{
    (void)state;
    AUTO(hardware_free) struct hardware hardware = make_hardware(HOST_THREE_CARDS);
    AUTO(config_freep) struct config *config = load_valid(settings);
    FILE *read_only = fopen(scratch_path(), "re");
    assert_non_null(read_only);
    config_write_yaml(config, &hardware, read_only);
    assert_true(ferror(read_only));
    (void)fclose(read_only);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_yaml),
        cmocka_unit_test(test_json),
        cmocka_unit_test(test_failed_write_is_left_on_the_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
