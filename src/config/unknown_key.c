#include "config/unknown_key.h"

#include <string.h>
#include <strings.h>

#include "base/suggest.h"

/* The way from the root to a row. */
struct trail {
    const struct setting *setting;
    const struct trail *up;
};

static bool trail_passes(const struct trail *trail, const struct setting *setting)
{
    return trail && (trail->setting == setting || trail_passes(trail->up, setting));
}

static void trail_write(const struct trail *trail, struct strbuf *out)
{
    if (!trail->up)
        return;
    trail_write(trail->up, out);
    bool named = trail->up->setting->shape == SHAPE_NAMED;
    if (trail->setting->key || named) {
        strbuf_separate(out, ".");
        strbuf_puts(out, named ? "NAME" : trail->setting->key);
    }
}

static void add_home(const struct trail *trail, struct strbuf *homes)
{
    enum { ENOUGH_BYTES = 100 };
    if (homes->length > ENOUGH_BYTES)
        return;
    AUTO_STRBUF struct strbuf section = { 0 };
    trail_write(trail, &section);
    strbuf_separate(homes, " or ");
    strbuf_printf(homes, "%s%s", section.length ? "under " : "at the top level",
                  strbuf_text(&section));
}

static void find_homes(const struct setting *setting, const struct trail *up, const char *key,
                       struct strbuf *homes)
{
    if (trail_passes(up, setting))
        return; /* a section that nests within itself */
    const struct trail here = { setting, up };
    for (const struct setting *member = setting->members; member && member->key; member++) {
        if (strcasecmp(member->key, key) == 0)
            add_home(&here, homes);
        find_homes(member, &here, key, homes);
    }
    if (setting->item)
        find_homes(setting->item, &here, key, homes);
}

void unknown_key_advise(const struct setting *root, const struct setting *mapping, const char *key,
                        struct strbuf *out)
{
    AUTO_STRBUF struct strbuf keys = { 0 };
    AUTO_STRBUF struct strbuf homes = { 0 };
    struct suggestion near = { .typed = key };
    for (const struct setting *member = mapping->members; member->key; member++) {
        suggestion_consider(&near, member->key);
        strbuf_separate(&keys, ", ");
        strbuf_puts(&keys, member->key);
    }
    find_homes(root, NULL, key, &homes);

    if (strpbrk(key, ":="))
        strbuf_puts(out, "write `key: value`, with a space after the colon");
    else if (homes.length)
        strbuf_printf(out, "it belongs %s, and the nearest key here is '%s'", homes.data,
                      near.best);
    else if (suggestion_is_close(&near))
        strbuf_printf(out, "did you mean '%s'?", near.best);
    else
        strbuf_printf(out, "the nearest is '%s', out of %s", near.best, strbuf_text(&keys));
}
