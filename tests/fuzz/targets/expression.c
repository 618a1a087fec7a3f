/* The text of --gpu-where, and of --gpu-model. */
#include "fuzz.h"
#include "match/match.h"
#include "match/translate.h"

static void try_filter(struct card_filter filter, const struct hardware *hardware)
{
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    AUTO_STRBUF struct strbuf out = { 0 };
    struct error err;
    if (matcher_compile(&filter, &matcher, &err) < 0) {
        assert(err.code == EINVAL && *err.text);
        return;
    }
    bool any = false;
    for (size_t i = 0; i < hardware->n_cards; i++)
        any |= matcher_accepts(matcher, &hardware->cards[i]);
    if (!any)
        matcher_hint(matcher, hardware->cards, hardware->n_cards, &out);
    strbuf_free(&out);
    /* A line break would begin another command of HTCondor's. */
    if (translate_to_classad(&filter, &out, &err) == 0)
        assert(!strchr(strbuf_text(&out), '\n'));
}

void fuzz(const char *input, size_t size)
{
    (void)size;
    AUTO(hardware_free) struct hardware hardware = fuzz_hardware();
    struct error err;
    try_filter((struct card_filter){ .where = (char *)input }, &hardware);
    try_filter((struct card_filter){ .model = (char *)input }, &hardware);
    matcher_check_label(input, &err);
    if (matcher_check_names(input, &(struct strv){ 0 }, false, &err) < 0)
        assert((err.code == EINVAL || err.code == ERANGE) && *err.text);
}
