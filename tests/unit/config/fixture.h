/* fixture.h - configurations from text, made-up hardware, and machines as text to compare. */
#pragma once

#include "config/config.h"

/* A file name in a folder that is removed at exit. */
const char *scratch_path(void);

/* Writes scratch_path() and loads it. */
int load_bytes(const char *data, size_t size, struct config **ret, struct error *err);
/* Fails the test unless the text loads. */
struct config *load_valid(const char *text);
/* Fails the test unless the machine builds. */
struct machine *build_valid(const struct config *config, const struct hardware *hardware);

/* Fails the test unless `err` is EINVAL at this line of scratch_path(), and holds `part`. */
void assert_mistake(const struct error *err, int line, const char *part);

/* All have 32G and four cores of two threads, numbered 0 and 4, 1 and 5, and so on. */
enum host {
    HOST_THREE_CARDS, /* GPU-aaaa1111 (0), GPU-aaaa2222 (1) and GPU-bbbb3333 (3) */
    HOST_ONE_LOST,    /* the same, and a problem */
    HOST_NO_DRIVER,   /* no cards, and a problem */
    HOST_QUOTA,       /* no cards, and a cgroup quota of 2.5 CPUs */
    HOST_ODD_NAME,    /* one card whose name is not UTF-8, of unknown size and capability */
};

struct hardware make_hardware(enum host host);

/* "8 CPUs, 32G on 0 1 2 | 0 A100 8.0 40G rack=a | 1* Fake 0.0 0 | matlab=2 | problem", where a star
 * marks a stand-in. The caller frees it. */
char *describe_machine(const struct machine *machine);

/* What config_write_yaml() prints. The caller frees it. */
char *yaml_of(const struct config *config, const struct hardware *hardware);

/* The machine is as expected, and so is the one built from its own `config show`. */
void assert_builds_and_round_trips(const char *text, enum host host,
                                   char *(*describe)(const struct machine *), const char *expected);

/* A configuration that loads, but does not fit HOST_THREE_CARDS. */
struct misfit_case {
    const char *name, *text;
    int line;
    const char *message;
};

void test_misfit(void **state);
