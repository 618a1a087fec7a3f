/* several.h - one command about the jobs of several hosts, as in `tessel wait gpu1:7 gpu2:42`. */
#pragma once

#include "base/text/strv.h"
#include "ui/cli/cli.h"

struct parties {
    struct party {
        char *host;        /* NULL for this machine */
        struct strv words; /* the command's, with only this host's ids */
    } * items;
    size_t count;
};

/* It owns nothing. */
static inline struct args party_args(const struct party *party, const struct args *args)
{
    return (struct args){ args->command, args->given, args->n_given, party->words.items,
                          party->words.count };
}

int several_run(struct args *args, const struct parties *parties, struct error *err);
