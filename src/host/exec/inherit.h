/* inherit.h - take a shell's context in one process, and give it to a command in another. */
#pragma once

#include "model/context.h"

void inherit_capture(struct context *ret);

/* Umask, priority and limits, as far as the caller's own hard limits allow. */
void inherit_apply_limits(const struct context *context);
void inherit_apply_signals(const struct context *context);
/* The same in a process that ignores none, which saves a call for each. */
void inherit_add_signals(const struct context *context);

/* Lowers what a context claims to what that process really has. */
void inherit_clamp(struct context *context, pid_t pid);

/* Appends a sentence for each setting of `context` that this process's children cannot have.
 * With `own`, they would be this process's user's. */
void inherit_list_shortfalls(const struct context *context, bool own, struct strv *out);

/* Default signals and priorities, every CPU, and soft limits as high as the hard ones. */
void inherit_shed(void);
