#include "model/tag_needs.h"

#include <ctype.h>
#include <string.h>

#include "base/text/units.h"
#include "model/machine.h"

static int parse_cards(const char *text, int64_t *ret, struct error *err)
{
    return parse_integer(text, 0, CARDS_MAX, ret, err);
}

static const struct kind {
    const char *name, *key;
    int (*parse)(const char *text, int64_t *ret, struct error *err); /* NULL for text */
    int64_t scale;
} kinds[] = {
    { "cpu=", "cpus", parse_cpus, 1000 },     { "cpus=", "cpus", parse_cpus, 1000 },
    { "mem=", "mem", parse_size, 1 },         { "memory=", "mem", parse_size, 1 },
    { "gpu=", "gpus", parse_cards, 1 },       { "gpus=", "gpus", parse_cards, 1 },
    { "gpu-mem=", "gpu_mem", parse_size, 1 }, { "gpu-model=", "gpu_model", NULL, 0 },
};

int tag_needs_parse(const char *tag, const char **ret_key, json_t **ret_value, struct error *err)
{
    *ret_key = NULL;
    *ret_value = NULL;
    for (const struct kind *it = kinds; it != kinds + COUNT_OF(kinds); it++) {
        if (strncasecmp(tag, it->name, strlen(it->name)) != 0)
            continue;
        const char *text = tag + strlen(it->name);
        int64_t number = 0;
        if (!*text || (it->parse && !isdigit((unsigned char)*text)))
            return 0;
        if (it->parse && it->parse(text, &number, err) < 0)
            return error_prefix(err, "the tag %.60s", tag);
        *ret_key = it->key;
        *ret_value = it->parse ? json_from_scaled(number, it->scale) : json_from_text(text);
    }
    return 0;
}
