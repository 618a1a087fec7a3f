/* gitlab-runner's config.toml, as the JSON that Python's tomllib makes of it. The linker sends the
 * calls that would run Python or touch the configuration here. */
#include "base/os/spawn.h"
#include "fuzz.h"
#include "gitlab/runner/setup.h"

static const char *converted;

bool __wrap_command_is_on_path(const char *name);
bool __wrap_spawn_and_read(const char *const *argv, char *const *env, struct strbuf *out);
int __wrap_setup_check_writable(struct error *err);
bool __wrap_setup_has_token(const char *token);
int __wrap_setup_save(json_t *servers, struct error *err);

bool __wrap_command_is_on_path(const char *name)
{
    (void)name;
    return true;
}

bool __wrap_spawn_and_read(const char *const *argv, char *const *env, struct strbuf *out)
{
    (void)argv, (void)env;
    strbuf_puts(out, converted);
    return true;
}

int __wrap_setup_check_writable(struct error *err)
{
    (void)err;
    return 0;
}

bool __wrap_setup_has_token(const char *token)
{
    return strcmp(token, "known") == 0;
}

int __wrap_setup_save(json_t *servers, struct error *err)
{
    (void)err;
    size_t i;
    const json_t *server;
    json_array_foreach(servers, i, server) {
        const json_t *runner = json_array_get(json_object_get(server, "runners"), 0);
        assert(json_get_string(server, "url") && json_get_string(runner, "token"));
    }
    fuzz_check_json(json_incref(servers));
    return 0;
}

void fuzz(const char *input, size_t size)
{
    (void)size;
    AUTO_JSON json_t *asked = json_pack("{s[s] sb}", "words", "/dev/null", "json", true);
    struct error err;
    converted = input;
    setup_import(asked, &err);
}
