/* lab.h - `-H all` and `-H any`, over the configuration's `hosts`. */
#pragma once

#include "ui/cli/cli.h"
#include "ui/cli/remote/gather.h"

/* lab.c */

/* Appends them. Fails if there are none. */
int lab_find_hosts(struct strv *out, struct error *err);

/* Makes *args ask for JSON, with no option about its form. The caller frees the result, which is
 * the new list of options. */
struct given_option *lab_ask_for_json(struct args *args);

/* Each returns as a command does. */
int lab_ask_all(struct args *args, struct error *err);
int lab_submit_to_any(struct args *args, struct error *err);

/* views.c: each host's JSON, as one. These tell of the hosts' warnings and failures too. */

int lab_check_ls(const struct args *args, struct error *err);
void lab_print_jobs(const struct args *args, struct answers *answers);
void lab_print_status(const struct args *args, struct answers *answers);

/* sums.c */

/* How many rows to ask each host for, and how many to show. */
int lab_plan_report(const struct args *args, int64_t *ret_asked, int64_t *ret_shown,
                    struct error *err);
int lab_print_report(const struct args *args, struct answers *answers, int64_t shown,
                     struct error *err);
