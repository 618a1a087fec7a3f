#include "tools/simulate/input.h"

#include <math.h>
#include <string.h>

static const struct text_limit trace_limit = { 512 * MIB, "use a part of the trace" };

int input_open(const char *path, struct input *ret, struct error *err)
{
    AUTO_STRBUF struct strbuf content = { 0 };
    if (text_read(path, trace_limit, &content, err) < 0)
        return error_set(err, EBADMSG, "%s", err->text);
    char *text = strbuf_take(&content);
    *ret = (struct input){ .path = path, .text = text, .next = text };
    return 0;
}

void input_close(struct input *input)
{
    free(TAKE(input->text));
}

char *input_line(struct input *input)
{
    if (!input->next || !*input->next)
        return NULL;
    input->line++;
    return strsep(&input->next, "\n");
}

/* R writes 100000 as 1e+05. NULL unless it is such a form of a whole number. */
static char *spell_out(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    bool is_whole = !*end && !text[strspn(text, "0123456789.eE+-")] && fabs(number) < 1e15 &&
                    number == floor(number);
    return is_whole ? xasprintf("%.0f", number) : NULL;
}

int input_integer(const struct input *input, const char *name, const char *text, int64_t min,
                  int64_t max, int64_t *ret, struct error *err)
{
    /* Data frames write 8 as 8.0. Not so 8.000, which may mean eight thousand. */
    const char *point = strchr(text, '.');
    AUTO_FREE char *whole = NULL;
    if (point && (strcmp(point, ".0") == 0 || strcmp(point, ".00") == 0))
        whole = xstrndup(text, (size_t)(point - text));
    else if (strpbrk(text, "eE"))
        whole = spell_out(text);
    if (parse_integer(whole ?: text, min, max, ret, err) < 0)
        return input_error(input, err, "%s: %s; correct it or remove the line", name, err->text);
    return 0;
}
