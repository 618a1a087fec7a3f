#include "nvml_conf.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

static bool parse_word_or_number(const char *text, int *ret)
{
    static const struct {
        const char *text;
        int value;
    } words[] = { { "all", ALL }, { "switch", SWITCH }, { "hang", HANG }, { "crash", CRASH } };
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        if (strcmp(text, words[i].text) == 0) {
            *ret = words[i].value;
            return true;
        }
    }
    return sscanf(text, "%d", ret) == 1 && *ret >= 0;
}

static bool parse_card(struct conf *conf, const char *line)
{
    unsigned index = (unsigned)conf->n_cards;
    struct card card = { .serial = index, .bus = 0xCA - 11 * index };
    if (index == CARDS_MAX || sscanf(line, " card %u %d.%d %95[^\n]", &card.whole.mib, &card.major,
                                     &card.minor, card.whole.name) != 4)
        return false;
    conf->cards[conf->n_cards++] = card;
    return true;
}

static bool parse_detail(struct card *card, const char *line)
{
    struct device instance = { .exists = true };
    unsigned index;
    if (sscanf(line, " mig %u %u %95[^\n]", &index, &instance.mib, instance.name) == 3 &&
        index < INSTANCES_MAX)
        card->instances[index] = instance;
    else if (strcmp(line, "mig\n") != 0)
        return sscanf(line, " serial %x", &card->serial) == 1 ||
               sscanf(line, " slot %x %x", &card->bus, &card->slot) == 2;
    card->mig = true;
    return true;
}

static bool parse_process(struct conf *conf, const char *line)
{
    struct process process = { .instance = -1 };
    char where[16], kind[16];
    if (sscanf(line, " process %15s %u %u %15s %u", where, &process.pid, &process.mib, kind,
               &process.percent) != 5 ||
        sscanf(where, "%d:%d", &process.card, &process.instance) < 1)
        return false;
    process.computes = strcmp(kind, "compute") == 0;
    conf->processes[conf->n_processes++] = process;
    return true;
}

static bool parse_pair(struct conf *conf, const char *line)
{
    struct pair pair = { .b = -1 };
    char other[16];
    if (sscanf(line, " link %d %15s %d", &pair.a, other, &pair.figure) == 3 &&
        parse_word_or_number(other, &pair.b))
        conf->links[conf->n_links++] = pair;
    else if (sscanf(line, " near %d %d %d", &pair.a, &pair.b, &pair.figure) == 3)
        conf->nears[conf->n_nears++] = pair;
    else if (sscanf(line, " xid %d %d %d", &pair.a, &pair.figure, &pair.b) >= 2)
        conf->xids[conf->n_xids++] = pair;
    else if (sscanf(line, " busy %d %d", &pair.a, &pair.figure) == 2 &&
             (unsigned)pair.a < CARDS_MAX)
        conf->cards[pair.a].busy = (unsigned)pair.figure;
    else
        return sscanf(line, " growing %d", &conf->growing) == 1;
    return true;
}

static bool parse_fault(struct conf *conf, const char *line)
{
    struct fault fault;
    char index[16], effect[16];
    if (sscanf(line, " fault %63s %15s %15s", fault.function, index, effect) != 3 ||
        !parse_word_or_number(index, &fault.index) || !parse_word_or_number(effect, &fault.effect))
        return false;
    conf->faults[conf->n_faults++] = fault;
    return true;
}

static FILE *open_conf(void)
{
    static char anchor;
    Dl_info self;
    const char *slash = dladdr(&anchor, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (!slash)
        return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/fake-nvml.conf", (int)(slash - self.dli_fname),
             self.dli_fname);
    return fopen(path, "re");
}

void conf_read(struct conf *conf)
{
    memset(conf, 0, sizeof *conf);
    FILE *file = open_conf();
    if (!file)
        return;
    int lines = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        char first = line[strspn(line, " \t\n")];
        if (first && first != '#' &&
            (++lines > LINES_MAX ||
             !(parse_card(conf, line) || parse_process(conf, line) || parse_pair(conf, line) ||
               parse_fault(conf, line) ||
               (conf->n_cards && parse_detail(&conf->cards[conf->n_cards - 1], line))))) {
            fprintf(stderr, "fake-nvml.conf: cannot use this line: %s\n", line);
            _exit(EX_SOFTWARE);
        }
    }
    fclose(file);
}
