#include "model/parts.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* podman would take these from this host's files, with its own rights. */
static bool names_a_transport(const char *image)
{
    static const char *const transports[] = {
        "atomic:",        "containers-storage:",
        "dir:",           "docker-archive:",
        "docker-daemon:", "oci:",
        "oci-archive:",   "ostree:",
        "sif:",           "tarball:",
    };
    for (size_t i = 0; i < COUNT_OF(transports); i++)
        if (strncmp(image, transports[i], strlen(transports[i])) == 0)
            return true;
    return false;
}

static int check_image(char *image, struct error *err)
{
    static const char prefix[] = "docker://";
    if (image && strncmp(image, prefix, strlen(prefix)) == 0)
        memmove(image, image + strlen(prefix), strlen(image) - strlen(prefix) + 1);
    if (!image || !isalnum((unsigned char)*image) || strlen(image) > IMAGE_MAX_BYTES ||
        image[strspn(image, LETTERS_AND_DIGITS "._-/:@")] || names_a_transport(image))
        return error_set(
            err, EINVAL,
            "'%.100s' is not an image in a registry; name one like docker.io/library/python:3.12",
            image ?: "");
    return 0;
}

/* "postgres" for docker.io/library/postgres:16. */
static char *default_alias(const char *image)
{
    const char *slash = strrchr(image, '/'), *name = slash ? slash + 1 : image;
    return xstrndup(name, MIN(strcspn(name, ":@"), ALIAS_MAX_BYTES));
}

static int check_service(const struct parts *parts, size_t at, struct error *err)
{
    const struct part *service = &parts->items[at];
    const char *alias = service->alias;
    if (!isalnum((unsigned char)*alias) || strlen(alias) > ALIAS_MAX_BYTES ||
        alias[strspn(alias, LETTERS_AND_DIGITS "._-")])
        return error_set(
            err, EINVAL,
            "'%.70s' cannot be a host name; give alias= up to %d letters, digits, '.', '_' and '-'",
            alias, ALIAS_MAX_BYTES);
    for (size_t i = 1; i < at; i++)
        if (strcasecmp(parts->items[i].alias, alias) == 0)
            return error_set(err, EINVAL, "two services are called %s; give one an alias=", alias);
    for (size_t i = 0; i < service->env.count; i++)
        if (!strchr(service->env.items[i], '=') || *service->env.items[i] == '=')
            return error_set(err, EINVAL, "the service %s has an env that is not NAME=VALUE",
                             alias);
    if (service->exclusive_cores && (!service->cpu_milli || service->cpu_milli % 1000))
        return error_set(err, EINVAL, "the service %s needs whole cpus= for exclusive-cores",
                         alias);
    return 0;
}

int parts_validate(struct parts *parts, struct error *err)
{
    if (parts->count && !parts->items[0].image)
        return error_set(err, EINVAL,
                         "--service and --cards are for a job in a container; add --image");
    if (parts->count > 1 + SERVICES_MAX)
        return error_set(err, EINVAL, "a job can have %d services; give fewer", SERVICES_MAX);
    for (size_t i = 0; i < parts->count; i++) {
        struct part *part = &parts->items[i];
        if (check_image(part->image, err) < 0)
            return error_result(err);
        if (i && !part->alias)
            part->alias = default_alias(part->image);
        if (i && check_service(parts, i, err) < 0)
            return error_result(err);
    }
    return 0;
}

static struct part sum_services(const struct parts *parts)
{
    struct part sum = { 0 };
    for (size_t i = 1; i < parts->count; i++) {
        sum.cpu_milli += parts->items[i].cpu_milli;
        sum.mem += parts->items[i].mem;
        sum.exclusive_cores |= parts->items[i].exclusive_cores;
    }
    return sum;
}

void parts_raise_needs(const struct parts *parts, struct needs *needs)
{
    struct part services = sum_services(parts);
    needs->exclusive_cores |= services.exclusive_cores;
    if (!needs->cpu_milli && services.cpu_milli)
        needs->cpu_milli = MIN(
            1000 + roundup(services.cpu_milli, needs->exclusive_cores ? 1000 : 1), CPU_LIMIT_MILLI);
}

int parts_settle_needs(const struct parts *parts, struct needs *needs, struct error *err)
{
    struct part services = sum_services(parts);
    if (services.cpu_milli >= needs->cpu_milli)
        return error_set(
            err, EINVAL,
            "the services take %s of the job's %s CPUs, which leaves its command none; raise -c",
            format_milli(services.cpu_milli).text, format_milli(needs->cpu_milli).text);
    if (needs->mem_limit && services.mem >= needs->mem_limit)
        return error_set(
            err, EINVAL,
            "the services take %s of the job's %s, which leaves its command none; raise -m",
            format_size(services.mem).text, format_size(needs->mem_limit).text);
    if (!needs->mem_limit)
        needs->mem = MIN(needs->mem + services.mem, SIZE_LIMIT);
    for (const struct part *part = parts->items; part != parts->items + parts->count; part++)
        for (size_t i = 0; i < part->n_cards; i++)
            if (part->cards[i] >= needs->gpus)
                return error_set(err, EINVAL,
                                 "card %d is named, but the job has %" PRId64
                                 ", counted from 0; raise -g",
                                 part->cards[i], needs->gpus);
    return 0;
}

int64_t parts_cpu_milli(const struct parts *parts, const struct needs *needs, size_t part)
{
    return part ? parts->items[part].cpu_milli ?: 1000
                : needs->cpu_milli - sum_services(parts).cpu_milli;
}

int64_t parts_mem(const struct parts *parts, const struct needs *needs, size_t part)
{
    int64_t of_services = sum_services(parts).mem;
    if (part)
        return parts->items[part].mem;
    return needs->mem_limit && of_services ? needs->mem_limit - of_services : 0;
}

static bool names_card(const struct part *part, size_t position)
{
    for (size_t i = 0; i < part->n_cards; i++)
        if ((size_t)part->cards[i] == position)
            return true;
    return false;
}

bool parts_has_card(const struct parts *parts, size_t part, size_t position)
{
    if (part || parts->items[0].n_cards)
        return names_card(&parts->items[part], position);
    for (size_t i = 1; i < parts->count; i++)
        if (names_card(&parts->items[i], position))
            return false;
    return true;
}

void part_free(struct part *part)
{
    free(part->image);
    free(part->alias);
    free(part->cards);
    strv_free(&part->command);
    strv_free(&part->env);
    *part = (struct part){ 0 };
}

void parts_free(struct parts *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        part_free(&parts->items[i]);
    free(parts->items);
    *parts = (struct parts){ 0 };
}

/* Parts as JSON. */

enum { WORDS_MAX = 4096, WORD_MAX_BYTES = 65536 };

static json_t *part_to_json(const struct part *part)
{
    json_t *json = json_pack("{so}", "image", json_from_text(part->image)), *cards = json_array();
    for (size_t i = 0; i < part->n_cards; i++)
        json_array_append_new(cards, json_integer(part->cards[i]));
    if (part->n_cards)
        json_object_set(json, "cards", cards);
    json_decref(cards);
    return json;
}

static json_t *service_to_json(const struct part *part)
{
    json_t *json = part_to_json(part);
    json_object_update_new(
        json, json_pack("{so so so* so sI sb}", "alias", json_from_text(part->alias), "command",
                        json_from_strv(&part->command), "env",
                        part->env.count ? json_from_strv(&part->env) : NULL, "cpus",
                        json_from_scaled(part->cpu_milli, 1000), "mem", (json_int_t)part->mem,
                        "exclusive_cores", part->exclusive_cores));
    return json;
}

json_t *parts_to_json(const struct parts *parts)
{
    json_t *json = parts->count ? part_to_json(parts->items) : json_object();
    if (parts->count > 1)
        json_object_set_new(json, "services", json_array());
    for (size_t i = 1; i < parts->count; i++)
        json_array_append_new(json_object_get(json, "services"), service_to_json(&parts->items[i]));
    return json;
}

static int read_list(const json_t *json, const char *key, size_t most, const json_t **ret,
                     struct error *err)
{
    *ret = json_object_get(json, key);
    if (*ret && !json_is_null(*ret) && (!json_is_array(*ret) || json_array_size(*ret) > most))
        return error_set(err, EINVAL, "\"%s\" must be an array of at most %zu", key, most);
    return 0;
}

static int read_part(const json_t *json, struct part *ret, struct error *err)
{
    const json_t *cards;
    if (json_read_text(json, "image", WORD_MAX_BYTES, &ret->image, err) < 0 ||
        read_list(json, "cards", CARDS_MAX, &cards, err) < 0)
        return error_result(err);
    JSON_FOREACH(card, cards) {
        if (!json_is_integer(card) || json_integer_value(card) < 0 ||
            json_integer_value(card) >= CARDS_MAX)
            return error_set(err, EINVAL, "\"cards\" must hold positions among the job's, from 0");
        APPEND(ret->cards, ret->n_cards) = (int)json_integer_value(card);
    }
    return 0;
}

static int read_service(const json_t *json, struct part *ret, struct error *err)
{
    static const char *const keys[] = { "image", "cards", "alias",           "command", "env",
                                        "cpus",  "mem",   "exclusive_cores", NULL };
    if (json_check_keys(json, keys, err) < 0 || read_part(json, ret, err) < 0 ||
        json_read_text(json, "alias", WORD_MAX_BYTES, &ret->alias, err) < 0 ||
        json_read_strv(json, "command", WORDS_MAX, WORD_MAX_BYTES, &ret->command, err) < 0 ||
        json_read_strv(json, "env", WORDS_MAX, WORD_MAX_BYTES, &ret->env, err) < 0 ||
        json_read_scaled(json, "cpus", 1000, 0, CPU_LIMIT_MILLI, &ret->cpu_milli, err) < 0 ||
        json_read_int(json, "mem", 0, SIZE_LIMIT, &ret->mem, err) < 0 ||
        json_read_bool(json, "exclusive_cores", &ret->exclusive_cores, err) < 0)
        return error_prefix(err, "services");
    return 0;
}

int parts_from_json(const json_t *json, struct parts *ret, struct error *err)
{
    AUTO(part_free) struct part first = { 0 };
    const json_t *services;
    if (read_part(json, &first, err) < 0 ||
        read_list(json, "services", SERVICES_MAX, &services, err) < 0)
        return error_result(err);
    if (!first.image && !first.n_cards && !json_array_size(services))
        return 0;
    APPEND(ret->items, ret->count) = first;
    first = (struct part){ 0 };
    JSON_FOREACH(service, services) {
        APPEND(ret->items, ret->count) = (struct part){ 0 };
        if (read_service(service, &ret->items[ret->count - 1], err) < 0)
            return error_result(err);
    }
    return parts_validate(ret, err);
}

/* Parts as they are typed. */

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
