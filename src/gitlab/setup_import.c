/* gitlab-runner's config.toml, as tessel's configuration. */
#include <string.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/spawn.h"
#include "base/units.h"
#include "exec/command.h"
#include "gitlab/setup.h"
#include "term/term.h"

/* spawn_and_read() takes no more than 1 MiB. */
static const char converter[] = "import json, sys\n"
                                "try:\n"
                                "    import tomllib\n"
                                "    most = 1 << 20\n"
                                "    data = open(sys.argv[1], 'rb').read(most + 1)\n"
                                "    if len(data) > most:\n"
                                "        sys.exit('it is over 1M; import it in parts')\n"
                                "    wide = data[:2] in (b'\\xff\\xfe', b'\\xfe\\xff')\n"
                                "    text = data.decode('utf-16' if wide else 'utf-8-sig')\n"
                                "    text = json.dumps(tomllib.loads(text), default=str)\n"
                                "    if len(text) >= most:\n"
                                "        sys.exit('as JSON, it is over 1M; import it in parts')\n"
                                "    print(text)\n"
                                "except ImportError:\n"
                                "    sys.exit('reading TOML takes Python 3.11 or later')\n"
                                "except UnicodeError as error:\n"
                                "    sys.exit(f'{error}; save it as UTF-8')\n"
                                "except RecursionError:\n"
                                "    sys.exit('it is nested too deeply')\n"
                                "except (OSError, ValueError) as error:\n"
                                "    sys.exit(str(error))\n";

/* A table is emptied as it is carried over, so that what remains can be listed. */
struct import {
    json_t *servers, *left_out;
};

static int read_toml(const char *path, json_t **ret, struct error *err)
{
    AUTO_STRBUF struct strbuf said = { 0 };
    if (!command_is_on_path("python3"))
        return error_set(err, ENOSYS, "reading TOML takes python3; install it");
    if (!spawn_and_read((const char *[]){ "python3", "-I", "-c", converter, path, NULL }, environ,
                        &said))
        return error_set(err, EIO, "cannot read %s: %.*s", path,
                         (int)strcspn(strbuf_text(&said), "\n"), strbuf_text(&said));
    /* What was said holds tokens by now, and so is not quoted. */
    *ret = json_loads(strbuf_text(&said), 0, NULL);
    if (!*ret)
        return error_set(err, EIO,
                         "cannot read %s: it holds inf, nan, \\u0000 or a number of over 63 bits, "
                         "or is nested too deeply; remove that value",
                         path);
    return 0;
}

/* gitlab-runner writes out many keys that say nothing. */
static bool says_something(const json_t *value)
{
    return value && !json_is_false(value) &&
           !(json_is_number(value) && json_number_value(value) == 0) &&
           !(json_is_string(value) && !json_string_length(value)) &&
           !(json_is_array(value) && !json_array_size(value));
}

/* The caller owns it. */
static json_t *take(json_t *table, const char *key)
{
    json_t *value = says_something(json_object_get(table, key))
                        ? json_incref(json_object_get(table, key))
                        : NULL;
    json_object_del(table, key);
    return value;
}

/* Any other value stays, to be listed as left out. */
static json_t *take_count(json_t *table, const char *key)
{
    return json_get_int(table, key) > 0 ? take(table, key) : NULL;
}

static void carry(json_t *from, json_t *to, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_set_new(to, *keys, take(from, *keys));
}

static void list_rest(struct import *import, const char *prefix, json_t *table)
{
    const char *key;
    json_t *value;
    json_object_foreach(table, key, value) {
        AUTO_FREE char *path = xasprintf("%s%s%s", prefix, key, json_is_object(value) ? "." : "");
        if (json_is_object(value))
            list_rest(import, path, value);
        else if (says_something(value))
            json_array_append_new(import->left_out, json_string(path));
    }
}

static void carry_docker(json_t *docker, json_t *runner)
{
    json_t *needs = json_object(), *volumes = json_object_get(docker, "volumes");
    int64_t count;
    struct error ignored;
    for (size_t i = json_array_size(volumes);
         i-- > 0;) /* its own cache's, which tessel keeps outside */
        if (strcmp(json_string_value(json_array_get(volumes, i)) ?: "", "/cache") == 0)
            json_array_remove(volumes, i);
    carry(docker, runner,
          (const char *[]){ "image", "privileged", "volumes", "pull_policy", "allowed_images",
                            "allowed_services", NULL });
    json_object_set_new(runner, "network", take(docker, "network_mode"));
    if (parse_cpus(json_get_string(docker, "cpus") ?: "", &count, &ignored) == 0)
        json_object_set_new(needs, "cpus", take(docker, "cpus"));
    if (parse_size(json_get_string(docker, "memory") ?: "", &count, &ignored) == 0)
        json_object_set_new(needs, "mem", take(docker, "memory"));
    if (parse_integer(json_get_string(docker, "gpus") ?: "", 1, INT16_MAX, &count, &ignored) == 0)
        json_object_set_new(needs, "gpus", take(docker, "gpus"));
    if (json_object_size(needs))
        json_object_set(runner, "needs", needs);
    json_decref(needs);
}

/* Its requests and limits are what the variables default to. */
static void carry_kubernetes(json_t *kubernetes, json_t *runner)
{
    static const char *const parts[][2] = { { "", "" },
                                            { "helper_", "HELPER_" },
                                            { "service_", "SERVICE_" } };
    static const char *const amounts[][2] = { { "cpu_request", "CPU_REQUEST" },
                                              { "cpu_limit", "CPU_LIMIT" },
                                              { "memory_request", "MEMORY_REQUEST" },
                                              { "memory_limit", "MEMORY_LIMIT" } };
    carry(kubernetes, runner,
          (const char *[]){ "image", "privileged", "pull_policy", "allowed_images",
                            "allowed_services", NULL });
    for (size_t i = 0; i < COUNT_OF(parts) * COUNT_OF(amounts); i++) {
        const char *const *part = parts[i / COUNT_OF(amounts)], *const *amount =
                                                                    amounts[i % COUNT_OF(amounts)];
        AUTO_FREE char *key = xasprintf("%s%s", part[0], amount[0]);
        AUTO_JSON json_t *value = json_get_string(kubernetes, key) ? take(kubernetes, key) : NULL;
        if (value && !json_object_get(runner, "environment"))
            json_object_set_new(runner, "environment", json_array());
        if (value)
            json_array_append_new(
                json_object_get(runner, "environment"),
                json_sprintf("KUBERNETES_%s%s=%s", part[1], amount[1], json_string_value(value)));
    }
}

static json_t *carry_server(json_t *old, const json_t *interval)
{
    AUTO_FREE char *url = json_get_text(old, "url");
    size_t length = strlen(url);
    length -= length && url[length - 1] == '/';
    length -= length > 3 && strncmp(url + length - 3, "/ci", 3) == 0 ? 3 : 0;
    json_object_del(old, "url");
    return json_pack("{ss% so* so*}", "url", url, length, "ca_file", take(old, "tls-ca-file"),
                     "check_interval",
                     interval ? json_sprintf("%llds", json_integer_value(interval)) : NULL);
}

static const char *find_obstacle(const json_t *old)
{
    const char *token = json_get_string(old, "token");
    if (!token || !*token || !json_get_string(old, "url"))
        return "it has no url or no token";
    if (!json_member_is(old, "executor", "shell") && !json_member_is(old, "executor", "docker") &&
        !json_member_is(old, "executor", "kubernetes"))
        return "its executor is not shell, docker or kubernetes";
    return setup_has_token(token) ? "its token is registered here already" : NULL;
}

static void carry_runner(struct import *import, json_t *old, const json_t *interval)
{
    static const char *const unneeded[] = { "id", "token_obtained_at", "token_expires_at",
                                            "executor" };
    AUTO_FREE char *prefix = xasprintf("%s: ", json_get_string(old, "name") ?: "a runner");
    const char *obstacle = find_obstacle(old);
    if (obstacle) {
        json_array_append_new(import->left_out, json_sprintf("%sall, as %s", prefix, obstacle));
        return;
    }
    bool shell = json_member_is(old, "executor", "shell");
    json_t *runner = json_pack("{so* ss sb}", "name", take(old, "name"), "executor",
                               shell ? "shell" : "container", "run_untagged", true);
    carry(old, runner,
          (const char *[]){ "token", "limit", "environment", "pre_get_sources_script",
                            "post_get_sources_script", "pre_build_script", "post_build_script",
                            NULL });
    AUTO_JSON json_t *kib = take_count(old, "output_limit");
    if (kib)
        json_object_set_new(runner, "output_limit", json_sprintf("%lldK", json_integer_value(kib)));
    if (json_member_is(old, "executor", "docker"))
        carry_docker(json_object_get(old, "docker"), runner);
    if (json_member_is(old, "executor", "kubernetes"))
        carry_kubernetes(json_object_get(old, "kubernetes"), runner);
    for (size_t i = 0; i < COUNT_OF(unneeded); i++)
        json_object_del(old, unneeded[i]);
    json_t *server = carry_server(old, interval);
    json_object_set_new(server, "runners", json_pack("[o]", runner));
    json_array_append_new(import->servers, server);
    list_rest(import, prefix, old);
}

static void print_outcome(const struct import *import)
{
    size_t i;
    const json_t *item;
    json_array_foreach(import->servers, i, item)
        printf("imported: %s\n",
               json_get_string(json_array_get(json_object_get(item, "runners"), 0), "name"));
    json_array_foreach(import->left_out, i, item) {
        AUTO_FREE char *text = escape_text(json_string_value(item) ?: "");
        printf("left out: %s\n", text);
    }
    fflush(stdout);
    if (json_array_size(import->servers))
        term_say("stop gitlab-runner, which has the same tokens. Its file does not hold a runner's "
                 "tags or size: add `tags` or `needs` to each, or its jobs count as 1 CPU");
}

int setup_import(const json_t *asked, struct error *err)
{
    const json_t *words = json_object_get(asked, "words");
    AUTO_FREE char *path = json_to_text(json_array_get(words, 0));
    AUTO_JSON json_t *toml = NULL;
    if (json_array_size(words) != 1)
        return error_set(
            err, EINVAL,
            "name the file, as in `tessel gitlab import /etc/gitlab-runner/config.toml`");
    if (read_toml(path, &toml, err) < 0 || setup_check_writable(err) < 0)
        return error_result(err);
    AUTO_JSON json_t *runners = take(toml, "runners");
    AUTO_JSON json_t *interval = take_count(toml, "check_interval");
    AUTO_JSON json_t *outcome = json_pack("{s[] s[]}", "added", "left_out");
    struct import import = { json_object_get(outcome, "added"),
                             json_object_get(outcome, "left_out") };
    if (!json_array_size(runners))
        return error_set(err, EIO, "%s has no [[runners]]; name gitlab-runner's config.toml", path);
    list_rest(&import, "", toml);
    for (size_t i = 0; i < json_array_size(runners); i++)
        carry_runner(&import, json_array_get(runners, i), interval);
    if (json_array_size(import.servers) && setup_save(import.servers, err) < 0)
        return error_result(err);
    if (json_object_get(asked, "json"))
        json_print(json_incref(outcome));
    else
        print_outcome(&import);
    return json_array_size(import.servers) ? 0 : error_set(err, EIO, "no runner could be imported");
}
