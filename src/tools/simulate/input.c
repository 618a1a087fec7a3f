#include "tools/simulate/input.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/text/strbuf.h"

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

static char *skip_padding(const struct csv *csv, char *text)
{
    return text + strspn(text, csv->separator == '\t' ? " " : " \t");
}

/* Takes the quotes off the field at `field`, in place. Returns what follows the closing one, or
 * NULL if there is none. */
static char *unquote(struct csv *csv, char *field)
{
    char *to = field;
    for (char *from = field + 1; *from; from++) {
        if (*from == '"' && *++from != '"') {
            *to = '\0';
            return from;
        }
        csv->lines_read += *from == '\n';
        *to++ = *from;
    }
    return NULL;
}

/* Adds a field to the row. Returns whether another follows it. */
static int read_field(struct csv *csv, struct error *err)
{
    const char stops[] = { csv->separator, '\n', '\0' };
    char *field = skip_padding(csv, csv->input.next);
    char *end = *field == '"' ? unquote(csv, field) : field + strcspn(field, stops);
    if (!end)
        return input_error(&csv->input, err, "a quote is never closed; add the closing \"");
    end = skip_padding(csv, end);
    char stop = *end;
    if (stop && !strchr(stops, stop))
        return input_error(&csv->input, err,
                           "text follows a closing quote; write a quote within a field as \"\"");
    if (csv->n_fields == CSV_COLUMNS_MAX)
        return input_error(&csv->input, err, "there are over %d columns; remove unused ones",
                           CSV_COLUMNS_MAX);
    *end = '\0';
    csv->input.next = stop ? end + 1 : end;
    csv->fields[csv->n_fields++] = text_trim(field);
    return stop == csv->separator;
}

/* Reads a row that is not empty. Returns its width less any empty fields at its end: 0 if there
 * is no such row. */
static int read_row(struct csv *csv, struct error *err)
{
    size_t width = 0;
    while (!width && *csv->input.next) {
        csv->input.line = ++csv->lines_read;
        csv->n_fields = 0;
        for (int more = 1; more;)
            if ((more = read_field(csv, err)) < 0)
                return more;
        for (width = csv->n_fields; width && !*csv->fields[width - 1];)
            width--;
    }
    return (int)width;
}

static char find_separator(const char *text)
{
    const char *header = text + strspn(text, " \t\n");
    size_t length = strcspn(header, "\n");
    for (const char *separator = ",;\t"; *separator; separator++)
        if (memchr(header, *separator, length))
            return *separator;
    return ',';
}

static bool same_name(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "_- ");
        b += strspn(b, "_- ");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

static int refuse_header(const struct csv *csv, const char *missing, struct error *err)
{
    AUTO_STRBUF struct strbuf names = { 0 };
    for (const struct csv_column *column = csv->columns; column->name; column++) {
        if (column->optional)
            continue;
        strbuf_separate(&names, ",");
        strbuf_puts(&names, column->name);
    }
    return input_error(&csv->input, err,
                       "there is no column '%s'; start the file with a header that has %s", missing,
                       strbuf_text(&names));
}

static int find_column(struct csv *csv, size_t column, struct error *err)
{
    const char *name = csv->columns[column].name;
    csv->positions[column] = -1;
    for (size_t i = 0; i < csv->width; i++) {
        if (!same_name(csv->fields[i], name))
            continue;
        if (csv->positions[column] >= 0)
            return input_error(&csv->input, err, "two columns are called '%s'; remove one", name);
        csv->positions[column] = (ssize_t)i;
    }
    if (csv->positions[column] < 0 && !csv->columns[column].optional)
        return refuse_header(csv, name, err);
    return 0;
}

int csv_open(struct csv *csv, const char *path, const struct csv_column *columns, struct error *err)
{
    if (input_open(path, &csv->input, err) < 0)
        return error_result(err);
    csv->columns = columns;
    csv->separator = find_separator(csv->input.text);
    csv->input.line = 1;
    int width = read_row(csv, err);
    if (width < 0)
        return width;
    csv->width = (size_t)width;
    for (size_t column = 0; columns[column].name; column++)
        if (find_column(csv, column, err) < 0)
            return error_result(err);
    return 0;
}

void csv_close(struct csv *csv)
{
    input_close(&csv->input);
}

int csv_next(struct csv *csv, struct error *err)
{
    int width = read_row(csv, err);
    if (width <= 0)
        return width;
    /* Any other width means that values stand under the wrong names. */
    if (csv->n_fields < csv->width || (size_t)width > csv->width)
        return input_error(&csv->input, err,
                           "the row has %zu field%s, but the header has %zu; "
                           "give one for each column, even if it is empty",
                           csv->n_fields, plural((int64_t)csv->n_fields), csv->width);
    return 1;
}

char *csv_text(const struct csv *csv, size_t column)
{
    static char nothing[1];
    return csv->positions[column] < 0 ? nothing : csv->fields[csv->positions[column]];
}

int csv_integer(const struct csv *csv, size_t column, int64_t *ret, struct error *err)
{
    return input_integer(&csv->input, csv->columns[column].name, csv_text(csv, column), 0,
                         csv->columns[column].max, ret, err);
}
