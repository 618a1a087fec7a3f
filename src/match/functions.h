/* functions.h - what an expression may call. Names ignore letter case. */
#pragma once

#include "match/evaluate.h"

struct function {
    const char *name;
    const char *usage;
    size_t min_arguments, max_arguments;
    /* Evaluates the operands of `call`, whose number is in range, as far as it needs them. */
    struct value (*call)(struct evaluation *evaluation, const struct ast_node *call);
};

/* NULL if there is none. */
const struct function *function_find(struct slice name);

/* Never NULL, however far the nearest is. */
const struct function *function_nearest(struct slice name);
