/* inherit.h - take a shell's context in one process, and give it to a command in another. */
#pragma once

#include "model/context.h"

void inherit_capture(struct context *ret);
/* Only its `ignored` and `blocked`. */
void inherit_capture_signals(struct context *ret);

/* Umask, priority and limits, as far as the caller's own hard limits allow. */
void inherit_apply_limits(const struct context *context);
void inherit_apply_signals(const struct context *context);

/* Appends a sentence for each setting of `context` that this process's children cannot have. */
void inherit_list_shortfalls(const struct context *context, struct strv *out);

/* Default signals and priorities, every CPU, and soft limits as high as the hard ones. */
void inherit_shed(void);
