#include "config/source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "config/document.h"
#include "config/mistake.h"

static int explain_open_failure(const char *path, struct error *err)
{
    struct stat link;
    if (errno != ENOENT)
        return error_set(err, errno, "%s: cannot open it: %m; check its path and permissions",
                         path);
    /* Settings on a disk that is not mounted must not pass for no settings. */
    if (lstat(path, &link) == 0)
        return error_set(err, EINVAL, "%s: this link leads to no file; mend or remove it", path);
    return -ENOENT;
}

static int read_regular_file(const char *path, struct strbuf *out, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return explain_open_failure(path, err);
    if (!S_ISREG(file.st_mode))
        return error_set(err, EINVAL, "%s: this is %s; put the settings in a regular file", path,
                         S_ISDIR(file.st_mode) ? "a directory" : "a pipe or a device");
    return text_read_fd(fd, path, (struct text_limit){ DOCUMENT_MAX_BYTES, "shorten it" }, out,
                        err);
}

/* Text pasted from a web page has these where it shows spaces. */
static void replace_no_break_spaces(struct strbuf *source)
{
    size_t length = 0;
    for (const char *at = source->data; *at;) {
        bool no_break = strncmp(at, "\u00a0", 2) == 0;
        source->data[length++] = (char)(no_break ? ' ' : *at);
        at += no_break ? 2 : 1;
    }
    source->data[length] = '\0';
    source->length = length;
}

/* libyaml takes a tab for indentation even on a line that holds nothing, or only a comment. */
static void untab_empty_lines(struct strbuf *source)
{
    for (char *line = source->data; *line;) {
        size_t indent = strspn(line, " \t");
        if (!line[indent] || strchr("#\n", line[indent]))
            memset(line, ' ', indent);
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
}

/* The parser compares each %TAG with all earlier ones before it yields an event, so these must be
 * found among the tokens. Bad syntax and deep nesting are left for the parser to report. */
static int refuse_tag_directives(const char *path, const struct strbuf *source, struct error *err)
{
    AUTO(yaml_parser_delete) yaml_parser_t scanner;
    if (!yaml_parser_initialize(&scanner))
        abort();
    yaml_parser_set_input_string(&scanner, (const yaml_char_t *)strbuf_text(source),
                                 source->length);
    for (int depth = 0; depth >= 0 && depth <= DOCUMENT_MAX_DEPTH;) {
        AUTO(yaml_token_delete) yaml_token_t token = { 0 };
        if (!yaml_parser_scan(&scanner, &token) || token.type == YAML_STREAM_END_TOKEN)
            break;
        if (token.type == YAML_TAG_DIRECTIVE_TOKEN)
            return mistake_at(err, path, line_of_mark(token.start_mark),
                              "%%TAG is not supported; remove the line");
        depth += token.type == YAML_FLOW_SEQUENCE_START_TOKEN ||
                 token.type == YAML_FLOW_MAPPING_START_TOKEN;
        depth -=
            token.type == YAML_FLOW_SEQUENCE_END_TOKEN || token.type == YAML_FLOW_MAPPING_END_TOKEN;
    }
    return 0;
}

int source_read(const char *path, struct strbuf *out, struct error *err)
{
    int result = read_regular_file(path, out, err);
    if (result < 0)
        return result;
    if (text_require_utf8(path, 1, out->data, err) < 0)
        return error_result(err);
    replace_no_break_spaces(out);
    untab_empty_lines(out);
    return refuse_tag_directives(path, out, err);
}
