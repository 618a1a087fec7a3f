/* A stand-in for libnvidia-ml.so.1, as strict as the real one about initialisation, handles and
 * buffers. It shares no declaration with tessel's binding, so that a mistake there shows.
 *
 * Copy it to a folder, put that in LD_LIBRARY_PATH, and write fake-nvml.conf beside it. The file is
 * read when the library is initialised; without it there are no cards.
 *
 *     # card MIB CAPABILITY NAME
 *     card 24576 8.6 NVIDIA GeForce RTX 3090
 *     card 15360 7.5 Tesla T4
 *
 *     # slot BUS DEVICE, in hexadecimal: the PCI address of the card above
 *     slot 11 01
 *
 *     # fault FUNCTION INDEX|all CODE|hang|crash
 *     fault nvmlInit_v2 all 18
 *     fault nvmlDeviceGetHandleByIndex_v2 1 15
 *     fault nvmlDeviceGetMemoryInfo 0 3
 *     fault nvmlDeviceGetName 1 hang
 *
 * Cards, up to 16, are indexed in the order written. The rest of a card follows from its index I
 * among N, so that with three or more the index, minor and PCI orders all differ:
 *
 *     UUID   GPU-fa4e00II-0000-4000-8000-0123456789ab, with II in hexadecimal
 *     minor  (I + 1) % N
 *     PCI    00000000:BB:00.0, with BB = 0xCA - 11 * I
 *
 * A crash is SIGABRT. A line that makes no sense ends the process with status 70.
 * Building with WITHOUT_PCI or WITHOUT_UUID leaves that function out. */
#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sysexits.h>
#include <unistd.h>

enum { SUCCESS = 0, UNINITIALISED = 1, BAD_ARGUMENT = 2, BUFFER_TOO_SMALL = 7 };
enum { HANG = -1, CRASH = -2 };
enum { ALL = -1, CARDS_MAX = 16, FAULTS_MAX = 64 };

struct pci {
    char legacy[16];
    uint32_t domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct memory {
    uint64_t total, free, used;
};

static struct card {
    char name[96];
    unsigned mib;
    int major, minor;
    unsigned bus, device;
} cards[CARDS_MAX];

static struct fault {
    char function[64];
    int index;  /* or ALL */
    int effect; /* a code, HANG or CRASH */
} faults[FAULTS_MAX];

static int n_cards, n_faults;
static int n_inits; /* less the shutdowns */

static bool parse_card(const char *line)
{
    if (n_cards &&
        sscanf(line, " slot %x %x", &cards[n_cards - 1].bus, &cards[n_cards - 1].device) == 2)
        return true;
    struct card card = { .bus = (unsigned)(0xCA - 11 * n_cards) };
    if (n_cards == CARDS_MAX || sscanf(line, " card %u %d.%d %95[^\n]", &card.mib, &card.major,
                                       &card.minor, card.name) != 4)
        return false;
    cards[n_cards++] = card;
    return true;
}

static bool parse_word_or_number(const char *text, int *ret)
{
    static const struct {
        const char *text;
        int value;
    } words[] = { { "all", ALL }, { "hang", HANG }, { "crash", CRASH } };
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        if (strcmp(text, words[i].text) == 0) {
            *ret = words[i].value;
            return true;
        }
    }
    return sscanf(text, "%d", ret) == 1 && *ret >= 0;
}

static bool parse_fault(const char *line)
{
    struct fault fault;
    char index[16], effect[16];
    if (n_faults == FAULTS_MAX ||
        sscanf(line, " fault %63s %15s %15s", fault.function, index, effect) != 3 ||
        !parse_word_or_number(index, &fault.index) || !parse_word_or_number(effect, &fault.effect))
        return false;
    faults[n_faults++] = fault;
    return true;
}

static FILE *open_conf(void)
{
    Dl_info self;
    const char *slash = dladdr(cards, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (!slash)
        return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/fake-nvml.conf", (int)(slash - self.dli_fname),
             self.dli_fname);
    return fopen(path, "re");
}

static void read_conf(void)
{
    n_cards = n_faults = 0;
    FILE *file = open_conf();
    if (!file)
        return;
    for (char line[256]; fgets(line, sizeof line, file);) {
        char first = line[strspn(line, " \t\n")];
        if (first && first != '#' && !parse_card(line) && !parse_fault(line)) {
            fprintf(stderr, "fake-nvml.conf: cannot use this line: %s\n", line);
            _exit(EX_SOFTWARE);
        }
    }
    fclose(file);
}

static int suffer(int effect)
{
    if (effect == HANG)
        for (;;)
            pause();
    if (effect == CRASH) {
        prctl(PR_SET_DUMPABLE, 0); /* leave no core file */
        abort();
    }
    return effect;
}

static int apply_faults(const char *function, int index)
{
    for (const struct fault *fault = faults; fault < faults + n_faults; fault++)
        if (strcmp(fault->function, function) == 0 &&
            (fault->index == ALL || fault->index == index))
            return suffer(fault->effect);
    return SUCCESS;
}

static int check_call(const char *function, int index, bool arguments_valid)
{
    if (!n_inits)
        return UNINITIALISED;
    return arguments_valid ? apply_faults(function, index) : BAD_ARGUMENT;
}

/* -1 for a handle that this library never gave out. */
static int index_of(const struct card *card)
{
    for (int i = 0; i < n_cards; i++)
        if (card == &cards[i])
            return i;
    return -1;
}

static int check_card_call(const char *function, const struct card *card, bool outputs_given)
{
    int index = index_of(card);
    return check_call(function, index, index >= 0 && outputs_given);
}

static int give_text(const char *text, char *buffer, uint32_t size)
{
    if (strlen(text) >= size)
        return BUFFER_TOO_SMALL;
    /* The whole buffer, so that a caller who overstates its size is caught. */
    strncpy(buffer, text, size);
    return SUCCESS;
}

int nvmlInit_v2(void)
{
    if (!n_inits)
        read_conf();
    int code = apply_faults(__func__, ALL);
    n_inits += code == SUCCESS;
    return code;
}

int nvmlShutdown(void)
{
    int code = check_call(__func__, ALL, true);
    n_inits -= code == SUCCESS;
    return code;
}

const char *nvmlErrorString(int code)
{
    return code == SUCCESS ? "success" : "stand-in failure";
}

int nvmlDeviceGetCount_v2(uint32_t *count)
{
    int code = check_call(__func__, ALL, count != NULL);
    if (code == SUCCESS)
        *count = (uint32_t)n_cards;
    return code;
}

int nvmlDeviceGetHandleByIndex_v2(uint32_t index, struct card **card)
{
    int code = check_call(__func__, (int)index, card && index < (uint32_t)n_cards);
    if (code == SUCCESS)
        *card = &cards[index];
    return code;
}

#ifndef WITHOUT_UUID
int nvmlDeviceGetUUID(const struct card *card, char *buffer, uint32_t size)
{
    int code = check_card_call(__func__, card, buffer != NULL);
    if (code != SUCCESS)
        return code;
    char uuid[96];
    snprintf(uuid, sizeof uuid, "GPU-fa4e%04x-0000-4000-8000-0123456789ab", index_of(card));
    return give_text(uuid, buffer, size);
}
#endif

int nvmlDeviceGetName(const struct card *card, char *buffer, uint32_t size)
{
    int code = check_card_call(__func__, card, buffer != NULL);
    return code == SUCCESS ? give_text(card->name, buffer, size) : code;
}

int nvmlDeviceGetCudaComputeCapability(const struct card *card, int *major, int *minor)
{
    int code = check_card_call(__func__, card, major && minor);
    if (code == SUCCESS) {
        *major = card->major;
        *minor = card->minor;
    }
    return code;
}

int nvmlDeviceGetMemoryInfo(const struct card *card, struct memory *memory)
{
    int code = check_card_call(__func__, card, memory != NULL);
    if (code != SUCCESS)
        return code;
    uint64_t total = (uint64_t)card->mib << 20, reserved = total / 64;
    *memory = (struct memory){ .total = total, .free = total - reserved, .used = reserved };
    return SUCCESS;
}

int nvmlDeviceGetMinorNumber(const struct card *card, uint32_t *minor)
{
    int code = check_card_call(__func__, card, minor != NULL);
    if (code == SUCCESS)
        *minor = (uint32_t)((index_of(card) + 1) % n_cards);
    return code;
}

#ifndef WITHOUT_PCI
int nvmlDeviceGetPciInfo_v3(const struct card *card, struct pci *pci)
{
    int code = check_card_call(__func__, card, pci != NULL);
    if (code != SUCCESS)
        return code;
    *pci = (struct pci){ .bus = card->bus, .device = card->device, .device_id = 0x10DE };
    snprintf(pci->legacy, sizeof pci->legacy, "0000:%02X:%02X.0", (uint8_t)card->bus,
             (uint8_t)card->device);
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:%02X.0", card->bus, card->device);
    return SUCCESS;
}
#endif
