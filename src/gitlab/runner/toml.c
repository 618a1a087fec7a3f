/* Reads a TOML file as JSON, by running Python's tomllib. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/units.h"
#include "exec/command.h"
#include "gitlab/runner/setup.h"

static const struct text_limit toml_limit = { MIB, "import it in parts" };

/* spawn_and_read() takes no more than 1 MiB. */
static const char converter[] = "import json, sys\n"
                                "try:\n"
                                "    import tomllib\n"
                                "    table = tomllib.load(open(int(sys.argv[1]), 'rb'))\n"
                                "    text = json.dumps(table, default=str)\n"
                                "    if len(text) >= 1 << 20:\n"
                                "        sys.exit('as JSON, it is over 1M; import it in parts')\n"
                                "    print(text)\n"
                                "except ImportError:\n"
                                "    sys.exit('reading TOML takes Python 3.11 or later')\n"
                                "except RecursionError:\n"
                                "    sys.exit('it is nested too deeply')\n"
                                "except ValueError as error:\n"
                                "    sys.exit(f'not valid TOML: {error}; correct that line')\n";

int toml_read(const char *path, json_t **ret, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    AUTO_STRBUF struct strbuf said = { 0 };
    if (text_read(path, toml_limit, &text, err) < 0 ||
        text_require_utf8(path, 1, text.data, err) < 0)
        return error_set(err, EIO, "%s", err->text);
    if (!command_is_on_path("python3"))
        return error_set(err, ENOSYS, "reading TOML takes python3; install it");
    AUTO_CLOSE int file = file_in_memory(&text);
    AUTO_FREE char *number = xasprintf("%d", file);
    fcntl(file, F_SETFD, 0);
    if (!spawn_and_read((const char *[]){ "python3", "-I", "-c", converter, number, NULL }, environ,
                        &said))
        return error_set(err, EIO, "cannot read %s: %.*s", path,
                         (int)strcspn(strbuf_text(&said), "\n"), strbuf_text(&said));
    *ret = json_loads(strbuf_text(&said), 0, NULL);
    if (!*ret)
        return error_set(err, EIO,
                         "cannot read %s: it holds inf, nan, \\u0000 or a number of over 63 bits, "
                         "or is nested too deeply; remove that value",
                         path);
    return 0;
}
