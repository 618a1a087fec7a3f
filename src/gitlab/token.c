#include "gitlab/token.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/units.h"
#include "base/utf8.h"

#define CA_MAX_BYTES (4 * MIB)
#define SPACES " \t\r\n"

char *token_find(const char *text, size_t size)
{
    if (strlen(text) != size)
        return NULL;
    const char *start = utf8_skip_bom(text);
    while (*(start += strspn(start, SPACES)) == '#')
        start += strcspn(start, "\r\n");
    size_t length = strcspn(start, SPACES);
    /* Text from a web page may bring characters that cannot be seen. */
    for (size_t i = 0; i < length; i++)
        if (start[i] < '!' || start[i] > '~')
            return NULL;
    return length ? xstrndup(start, length) : NULL;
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
    AUTO_FREE char *token = token_read(file);
    return token
               ? take_fd(&file)
               : error_set(err, EINVAL,
                           "%s holds no token; put one there, alone, as plain ASCII and not UTF-16",
                           path);
}

char *token_read(int file)
{
    AUTO_FREE char *text = xcalloc(TOKEN_MAX_BYTES + 1, 1);
    ssize_t size = pread(file, text, TOKEN_MAX_BYTES, 0);
    return size > 0 ? token_find(text, (size_t)size) : NULL;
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
    int result = path ? file_read(path, CA_MAX_BYTES, &text) : 0;
    if (result == -EFBIG)
        return error_set(err, EINVAL, "the ca_file %s is over %s; keep only GitLab's CA in it",
                         path, format_size(CA_MAX_BYTES).text);
    if (result < 0)
        return error_set(err, EIO, "cannot read the ca_file %s: %s", path, strerror(-result));
    /* Jobs get the text. */
    if (path && (!strstr(strbuf_text(&text), "-----BEGIN CERTIFICATE") ||
                 strstr(text.data, "PRIVATE KEY") || !utf8_valid(text.data, text.length)))
        return error_set(err, EINVAL, "the ca_file %s must hold certificates as PEM, and no key",
                         path);
    if (path)
        json_object_set_new(runner, "ca", json_string(utf8_skip_bom(text.data)));
    return 0;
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
    struct utsname system = { 0 };
    uname(&system);
    const char *architecture = strcmp(system.machine, "x86_64") == 0    ? "amd64"
                               : strcmp(system.machine, "aarch64") == 0 ? "arm64"
                                                                        : system.machine;
    return json_pack("{ss ss s{ss ss ss ss ss ss so}}", "token", token, "system_id", system_id,
                     "info", "name", "tessel", "version", TESSEL_VERSION, "platform", "linux",
                     "architecture", architecture, "executor", containers ? "custom" : "shell",
                     "shell", "bash", "features", features);
}
