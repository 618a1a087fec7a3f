/* template.h - fills in lists of arguments, such as `-n %C`, for engines that take a command
 * line. */
#pragma once

#include "backend/engine/engine.h"

/* An engine's arguments where the configuration gives none; each list ends with NULL. */
struct default_arguments {
    const char *const *always;
    const char *const *mem, *const *mem_limit, *const *scratch; /* each for a job with that need */
    const char *const *time, *const *gpus;
    const char *const *time_options; /* those that take %W, should the configuration use one */
};

/* Appends the `arguments` and `extra_arguments`, filled in. Refuses what such an engine cannot do.
 */
int template_add(const struct engine_job *job, const struct default_arguments *defaults,
                 struct strv *out, struct error *err);
/* Appends the `gpu_arguments`, if the job wants a GPU. */
int template_add_gpus(const struct engine_job *job, const struct default_arguments *defaults,
                      struct strv *out, struct error *err);

/* The engine's name for the cards that the job asks for, or NULL for any. With no `gpus` to go by,
 * that is the job's own word, and other tests are refused; but --gpu-mem is left to the caller if
 * it `takes_mem`. */
int template_gpu_type(const struct engine_job *job, bool takes_mem, char **ret, struct error *err);

/* The script that the engine is given. It only starts SCRIPT_FILE, so it holds no user's text. */
void template_write_starter(const struct engine_job *job, struct strbuf *out);
