/* match.h - tests cards against a job's --gpu-mem, --gpu-model and --gpu-where.
 *
 * Pure: no I/O, clock or globals. */
#pragma once

#include "model/needs.h"

/* A card_filter, compiled. It keeps no pointer to the filter. */
struct matcher;

/* Fails with EINVAL, saying where the model text or the expression is wrong and how to fix it. */
int matcher_compile(const struct card_filter *filter, struct matcher **ret, struct error *err);

/* For an expression that is newly given; `where` may be NULL. Fails with EINVAL if it does not
 * parse, and with ERANGE at a name that is neither built in nor among `labels`. `for_engine` also
 * allows HTCondor's properties that tessel does not discover. matcher_compile() leaves this out, so
 * that a stored job outlasts its label. */
int matcher_check_names(const char *where, const struct strv *labels, bool for_engine,
                        struct error *err);

bool matcher_accepts(const struct matcher *matcher, const struct card *card);

/* For a filter that accepts none of `cards`: appends the likely cause, if it sees one, such as a
 * misspelt property and the nearest real one. One clause, with no full stop. */
void matcher_hint(const struct matcher *matcher, const struct card *cards, size_t n_cards,
                  struct strbuf *out);

/* Fails with EINVAL unless an expression could refer to a label of this name. */
int matcher_check_label(const char *name, struct error *err);

/* Takes NULL. */
void matcher_free(struct matcher *matcher);

static inline void matcher_freep(struct matcher **matcher)
{
    matcher_free(*matcher);
}
