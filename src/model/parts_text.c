/* Parts as they are typed. */
#include <ctype.h>
#include <string.h>

#include "model/parts.h"

int part_parse_cards(const char *text, struct part *ret, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(text);
    ret->n_cards = 0;
    for (char *rest = copy; rest;) {
        char *last_text = strsep(&rest, ",+"), *first_text = strsep(&last_text, "-");
        int64_t first, last;
        if (parse_integer(first_text, 0, CARDS_MAX - 1, &first, err) < 0 ||
            parse_integer(last_text ?: first_text, first, CARDS_MAX - 1, &last, err) < 0 ||
            ret->n_cards + (size_t)(last - first) >= CARDS_MAX)
            return error_set(
                err, EINVAL,
                "'%.60s' names no cards; count the job's own from 0, as in 2, 0-1 or 0+2", text);
        while (first <= last)
            APPEND(ret->cards, ret->n_cards) = (int)first++;
    }
    return 0;
}

/* At spaces, but not within single or double quotes. Nothing is expanded. */
static int split_words(const char *text, struct strv *out, struct error *err)
{
    while (*(text += strspn(text, " \t\n"))) {
        AUTO_STRBUF struct strbuf word = { 0 };
        char quote = 0;
        for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
            if (quote ? *text == quote : *text == '"' || *text == '\'')
                quote = (char)(quote ? 0 : *text);
            else
                strbuf_add(&word, text, 1);
        }
        if (quote)
            return error_set(err, EINVAL, "a %c is not closed", quote);
        strv_add_owned(out, strbuf_take(&word));
        text += *text != '\0';
    }
    return 0;
}

enum key { ALIAS, CPUS, MEM, CARDS, ENV, COMMAND, EXCLUSIVE, KEY_COUNT };

static int find_key(const char *name, struct error *err)
{
    static const char *const names[KEY_COUNT] = { "alias",          "cpus", "mem",
                                                  "cards",          "env",  "command",
                                                  "exclusive-cores" };
    for (int key = 0; key < KEY_COUNT; key++)
        if (strcasecmp(name, names[key]) == 0)
            return key;
    if (isdigit((unsigned char)*name))
        return error_set(err, EINVAL,
                         "commas part its settings; write several cards like cards=0+2");
    return error_set(
        err, EINVAL,
        "'%.60s' is not one of alias=, cpus=, mem=, cards=, env=, command= and exclusive-cores",
        name);
}

static int set_key(enum key key, const char *value, struct part *ret, struct error *err)
{
    if (key == EXCLUSIVE ? value != NULL : !value || !*value)
        return error_set(err, EINVAL,
                         key == EXCLUSIVE ? "takes no value" : "needs a value after =");
    switch (key) {
    case ALIAS:
        free(ret->alias);
        ret->alias = xstrdup(value);
        return 0;
    case CPUS:
        return parse_cpus(value, &ret->cpu_milli, err);
    case MEM:
        return parse_size(value, &ret->mem, err);
    case CARDS:
        return part_parse_cards(value, ret, err);
    case ENV:
        strv_add(&ret->env, value);
        return 0;
    case COMMAND:
        return split_words(value, &ret->command, err);
    default:
        ret->exclusive_cores = true;
        return 0;
    }
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

int part_parse_service(const char *text, struct part *ret, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = copy;
    ret->image = xstrdup(trim(strsep(&rest, ",")));
    bool given[KEY_COUNT] = { 0 };
    while (rest) {
        rest += strspn(rest, " \t");
        /* A command is the rest of the text, commas and all. */
        char *value = strncasecmp(rest, "command=", strlen("command=")) == 0 ? TAKE(rest)
                                                                             : strsep(&rest, ",");
        const char *name = trim(strsep(&value, "="));
        int key = find_key(name, err);
        if (key < 0)
            return key;
        if (given[key] && key != ENV)
            return error_set(err, EINVAL, "%s is given twice; give it once", name);
        given[key] = true;
        if (set_key((enum key)key, value ? trim(value) : NULL, ret, err) < 0)
            return error_prefix(err, "%s", name);
    }
    return 0;
}
