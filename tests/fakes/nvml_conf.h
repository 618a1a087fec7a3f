/* What the stand-in for NVML is told: fake-nvml.conf, beside the library.
 *
 * It is read again for every call, so a test can change it at any time, by renaming another over
 * it. Without it there are no cards. A line that makes no sense ends the process with status 70.
 *
 *     card MIB CAPABILITY NAME        card 24576 8.6 NVIDIA GeForce RTX 3090
 *
 * These are about the card above them:
 *
 *     serial HEX                      its UUID is GPU-fa4eSSSS-0000-4000-8000-0123456789ab
 *     slot BUS DEVICE                 its PCI address, in hexadecimal
 *     mig [INDEX MIB NAME]            MIG is on; an instance, whose GPU instance is INDEX + 1
 *
 * These name cards by index:
 *
 *     busy CARD PERCENT
 *     process CARD[:INSTANCE] PID MIB compute|graphics PERCENT
 *     link CARD CARD|switch COUNT     NVLinks
 *     near CARD CARD LEVEL            their common ancestor; 50 unless given
 *     xid CARD NUMBER [INSTANCE]      an event, for those who had registered before it was written
 *     growing COUNT                   so many process lists in a row are one longer than there is
 * room for fault FUNCTION|all CARD|all CODE|hang|crash
 *
 * By default a card follows from its index I among N, so that with three or more the index, minor
 * and PCI orders all differ: its serial is I, its minor (I + 1) % N, and its bus 0xCA - 11 * I. */
#pragma once

#include <stdbool.h>

enum { HANG = -1, CRASH = -2 };
enum { ALL = -1, SWITCH = -1, CARDS_MAX = 16, INSTANCES_MAX = 7, LINES_MAX = 128 };

struct device {
    char name[96];
    unsigned mib;
    bool exists;
};

struct conf {
    struct card {
        struct device whole, instances[INSTANCES_MAX];
        int major, minor;
        unsigned serial, bus, slot, busy;
        bool mig;
    } cards[CARDS_MAX];
    struct process {
        int card, instance; /* -1 for the whole card */
        unsigned pid, mib, percent;
        bool computes;
    } processes[LINES_MAX];
    struct pair {
        int a, b, figure;
    } links[LINES_MAX], nears[LINES_MAX], xids[LINES_MAX]; /* an Xid's `b` is its instance */
    struct fault {
        char function[64];
        int index;  /* or ALL */
        int effect; /* a code, HANG or CRASH */
    } faults[LINES_MAX];
    int n_cards, n_processes, n_links, n_nears, n_xids, n_faults, growing;
};

__attribute__((visibility("hidden"))) void conf_read(struct conf *conf);
