#include "match/match.h"

#include "match/evaluate.h"
#include "match/hint.h"
#include "match/lexer.h"
#include "match/model_words.h"
#include "match/names.h"
#include "match/properties.h"
#include "match/quote.h"

struct matcher {
    int64_t mem;
    char *model;
    struct expression *where;
};

int matcher_compile(const struct card_filter *filter, struct matcher **ret, struct error *err)
{
    struct expression *where = NULL;
    if (filter->model && model_check(filter->model, err) < 0)
        return error_result(err);
    if (filter->where && expression_parse(filter->where, &where, err) < 0)
        return error_result(err);
    struct matcher matcher = { filter->mem, xstrdup(filter->model), where };
    *ret = xmemdup(&matcher, sizeof matcher);
    return 0;
}

int matcher_check_names(const char *where, const struct strv *labels, bool for_engine,
                        struct error *err)
{
    AUTO(expression_freep) struct expression *expression = NULL;
    if (!where)
        return 0;
    return expression_parse(where, &expression, err)
               ?: expression_check_names(expression, labels, for_engine, err);
}

bool matcher_accepts(const struct matcher *matcher, const struct card *card)
{
    return card_nominal_mem(card) >= matcher->mem &&
           (!matcher->model || model_accepts(matcher->model, card)) &&
           (!matcher->where || value_is_true(expression_evaluate(matcher->where, card)));
}

static bool any_mem_is_known(const struct card *cards, size_t n_cards)
{
    for (size_t i = 0; i < n_cards; i++)
        if (cards[i].mem)
            return true;
    return false;
}

void matcher_hint(const struct matcher *matcher, const struct card *cards, size_t n_cards,
                  struct strbuf *out)
{
    if (n_cards == 0)
        return;
    if (matcher->where && expression_hint(matcher->where, cards, n_cards, out))
        return;
    if (matcher->model && model_hint(matcher->model, cards, n_cards, out))
        return;
    if (matcher->mem && !any_mem_is_known(cards, n_cards))
        strbuf_puts(out, "no card's memory size is known");
}

int matcher_check_label(const char *name, struct error *err)
{
    if (!is_word(name))
        return error_set(err, EINVAL,
                         "'%s' cannot name a label; use letters, digits and '_', "
                         "and do not start with a digit",
                         excerpt(slice_of(name)).text);
    if (is_reserved_word(name) || property_is_built_in(name))
        return error_set(err, EINVAL,
                         "'%s' cannot name a label, as it has a meaning in GPU expressions; "
                         "choose another name",
                         name);
    return 0;
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    free(matcher->model);
    expression_free(matcher->where);
    free(matcher);
}
