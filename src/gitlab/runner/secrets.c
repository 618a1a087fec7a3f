#include "gitlab/runner/secrets.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include "base/os/file.h"
#include "base/text/units.h"
#include "base/text/utf8.h"

static const struct text_limit token_limit = { TOKEN_MAX_BYTES, "keep only the token in it" };
static const struct text_limit ca_limit = { 4 * MIB, "keep only GitLab's CA in it" };

bool token_is_plain(const char *token)
{
    for (const char *it = token; *it; it++)
        if (*it < '!' || *it > '~')
            return false;
    return *token && *token != '#';
}

int token_find(const char *name, struct text_lines *lines, char **ret, struct error *err)
{
    for (char *line; (line = text_next_line(lines));) {
        const char *word = strsep(&line, " \t");
        if (*word == '#')
            continue;
        /* Text from a web page may bring characters that cannot be seen. */
        if (!token_is_plain(word))
            return error_set(err, EINVAL,
                             "%s:%zu: the token is not plain ASCII, though it may look so; copy it "
                             "again, with nothing around it",
                             name, lines->number);
        *ret = xstrdup(word);
        return 0;
    }
    return error_set(err, ENODATA, "%s holds no token; put one there", name);
}

static int load_token(int file, const char *name, char **ret, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    lseek(file, 0, SEEK_SET);
    if (text_read_fd(file, name, token_limit, &text, err) < 0)
        return error_result(err);
    return token_find(name, &(struct text_lines){ .rest = text.data }, ret, err);
}

int token_open(const char *path, int64_t ci_user, struct error *err)
{
    AUTO_CLOSE int file = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (file < 0) /* then it cannot be rotated */
        file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || fstat(file, &info) < 0)
        return error_set(
            err, EIO, "cannot read %s: %m; `tessel gitlab register` writes a token's file", path);
    if (info.st_mode & 077 || (geteuid() == 0 && info.st_uid == ci_user))
        return error_set(
            err, EPERM,
            "a CI script could read %s; run %s`chmod 600` on it, then `tessel config reload`", path,
            geteuid() == 0 ? "`chown root:` and " : "");
    AUTO_FREE char *token = NULL;
    return load_token(file, path, &token, err) < 0 ? error_result(err) : take_fd(&file);
}

char *token_read(int file)
{
    char *token = NULL;
    struct error ignored;
    load_token(file, "", &token, &ignored);
    return token;
}

bool token_replace(int file, const char *token)
{
    AUTO_FREE char *line = xasprintf("%s\n", token);
    return pwrite(file, line, strlen(line), 0) == (ssize_t)strlen(line) &&
           ftruncate(file, (off_t)strlen(line)) == 0 && fsync(file) == 0;
}

int runner_load_ca(json_t *runner, struct error *err)
{
    AUTO_FREE char *path = json_get_text(runner, "ca_file");
    AUTO_STRBUF struct strbuf text = { 0 };
    if (!path)
        return 0;
    if (text_read(path, ca_limit, &text, err) < 0 || text_require_utf8(path, 1, text.data, err) < 0)
        return error_prefix(err, "ca_file");
    /* Jobs get the text. */
    if (!strstr(text.data, "-----BEGIN CERTIFICATE") || strstr(text.data, "PRIVATE KEY"))
        return error_set(err, EINVAL, "the ca_file %s must hold certificates as PEM, and no key",
                         path);
    return json_object_set_new(runner, "ca", json_string(text.data));
}

char *runner_system_id(const char *state)
{
    AUTO_STRBUF struct strbuf facts = { 0 };
    struct utsname system = { 0 };
    uname(&system);
    file_read("/etc/machine-id", (size_t)KIB, &facts);
    strbuf_printf(&facts, "%s%s", facts.length ? "" : system.nodename, state ?: "");
    const Bytef *bytes = (const Bytef *)facts.data;
    return xasprintf("s_%08lx%04lx", crc32_z(0, bytes, facts.length),
                     adler32_z(1, bytes, facts.length) & 0xFFFF);
}

const char *runner_architecture(void)
{
    static struct utsname system;
    uname(&system);
    return strcmp(system.machine, "x86_64") == 0    ? "amd64"
           : strcmp(system.machine, "aarch64") == 0 ? "arm64"
                                                    : system.machine;
}

json_t *runner_introduce(const json_t *runner, const char *token, const char *system_id)
{
    static const char *const always[] = { "variables",
                                          "artifacts",
                                          "cache",
                                          "masking",
                                          "raw_variables",
                                          "refspecs",
                                          "upload_multiple_artifacts",
                                          "upload_raw_artifacts",
                                          "artifacts_exclude",
                                          "multi_build_steps",
                                          "return_exit_code",
                                          "fallback_cache_keys",
                                          "job_inputs",
                                          "cancelable",
                                          "cancel_gracefully",
                                          "trace_reset",
                                          "trace_checksum",
                                          "trace_size" };
    const char *executor = json_get_string(runner, "executor") ?: "";
    bool containers = strcasecmp(executor, "shell") != 0;
    json_t *features =
        json_pack("{sb sb sb sb}", "image", containers, "services", containers, "service_variables",
                  containers, "shared", strcasecmp(executor, "container") != 0);
    for (size_t i = 0; i < COUNT_OF(always); i++)
        json_object_set_new(features, always[i], json_true());
    return json_pack("{ss ss s{ss ss ss ss ss ss so}}", "token", token, "system_id", system_id,
                     "info", "name", "tessel", "version", TESSEL_VERSION, "platform", "linux",
                     "architecture", runner_architecture(), "executor",
                     containers ? "custom" : "shell", "shell", "bash", "features", features);
}

static const struct text_limit file_limit = { MIB, "shorten it" };

bool environment_file_can_hold(const char *entry)
{
    size_t length = strcspn(entry, "= \t\r\n");
    return length && entry[length] == '=' && *entry != '#' && utf8_valid(entry, length);
}

/* NULL if it is not NAME=VALUE. */
static json_t *read_variable(char *line)
{
    const char *name = text_trim(strsep(&line, "="));
    if (!line)
        return NULL;
    const char *value = text_trim(line);
    AUTO_JSON json_t *quoted = *value == '"' ? json_loads(value, JSON_DECODE_ANY, NULL) : NULL;
    AUTO_FREE char *entry = xasprintf("%s=%s", name, json_string_value(quoted) ?: value);
    return environment_file_can_hold(entry) ? json_from_text(entry) : NULL;
}

int environment_file_load(json_t *runner, struct error *err)
{
    AUTO_FREE char *path = json_get_text(runner, "environment_file");
    AUTO_STRBUF struct strbuf text = { 0 };
    if (path && text_read(path, file_limit, &text, err) < 0)
        return error_result(err);
    struct text_lines lines = { .rest = text.data };
    for (char *line; (line = text_next_line(&lines));) {
        if (*line == '#')
            continue;
        if (!json_is_array(json_object_get(runner, "environment")))
            json_object_set_new(runner, "environment", json_array());
        if (json_array_append_new(json_object_get(runner, "environment"), read_variable(line)) < 0)
            return error_set(err, EINVAL,
                             "%s:%zu: this is not NAME=VALUE; write that, with no `export`, or "
                             "start a comment with #",
                             path, lines.number);
    }
    return 0;
}

int environment_file_save(const char *path, const json_t *variables, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *entry = json_string_value(json_array_get(variables, i)) ?: "",
                   *equals = strchrnul(entry, '=');
        AUTO_JSON json_t *value = json_string(equals + (*equals == '='));
        strbuf_printf(&text, "%.*s=", (int)(equals - entry), entry);
        json_write(&text, value, JSON_ENCODE_ANY);
        strbuf_puts(&text, "\n");
    }
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || fd_write_all(file, text.data, text.length) < 0 || fsync(file) < 0)
        return error_set(err, EIO, "cannot write %s: %m", path);
    return 0;
}
