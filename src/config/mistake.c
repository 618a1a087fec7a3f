#include "config/mistake.h"

#include <stdbool.h>
#include <string.h>

/* libyaml names the cause; these are the fixes, by a part of its words. */
static const struct {
    const char *problem, *fix;
} syntax_fixes[] = {
    { "expected ':'", "write `key: value`, with a space after the colon" },
    { "mapping values are not allowed",
      "check the indentation and the colons here and just above, and quote text that holds ': '" },
    { "expected ',' or '}'", "add the comma or the closing brace" },
    { "expected ',' or ']'", "add the comma or the closing bracket" },
    { "end of stream", "add the closing quote" },
    { "escape", "use single quotes, within which a backslash is ordinary" },
    { "cannot start any token", "put the value in single quotes, or remove a ``` line" },
    { "alphabetic or numeric", "put the whole value in single quotes" },
    { "expected key",
      "line the key up with its neighbours, and quote a value whole or not at all" },
    { "", "check the indentation, brackets and quotes" },
};

void mistake_locate(struct error *err, const char *path, int line)
{
    for (char *at = err->text; (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    error_format(err, EINVAL, "%s:%d: %s", path, line, err->text);
}

static int line_of_offset(const struct strbuf *source, size_t offset)
{
    int line = 1;
    for (size_t i = 0; i < MIN(offset, source->length); i++)
        line += source->data[i] == '\n';
    return line;
}

static bool stopped_at_tab(const yaml_parser_t *parser)
{
    return parser->error == YAML_SCANNER_ERROR && parser->unread > 0 &&
           *parser->buffer.pointer == '\t';
}

static const char *syntax_fix(const char *problem)
{
    size_t i = 0;
    while (!strstr(problem, syntax_fixes[i].problem))
        i++;
    return syntax_fixes[i].fix;
}

int mistake_in_syntax(const yaml_parser_t *parser, const struct strbuf *source, const char *path,
                      struct error *err)
{
    const char *problem = parser->problem ?: "out of memory";
    if (parser->error == YAML_READER_ERROR)
        return mistake_at(err, path, line_of_offset(source, parser->problem_offset),
                          "this is not plain text (%s); remove that character", problem);

    int line = line_of_mark(parser->problem_mark);
    if (stopped_at_tab(parser))
        return mistake_at(err, path, line, "YAML does not allow a tab as indentation; use spaces");

    int start = parser->context ? line_of_mark(parser->context_mark) : line;
    /* The scanner notices a missing quote or colon only lines after the word that lacks it. */
    if (parser->error == YAML_SCANNER_ERROR || start == line)
        return mistake_at(err, path, start, "not valid YAML: %s; %s", problem, syntax_fix(problem));
    return mistake_at(err, path, line, "not valid YAML: %s %s that starts on line %d; %s", problem,
                      parser->context, start, syntax_fix(problem));
}
