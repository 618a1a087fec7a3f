#include "host/doctor/trials.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "base/os/identity.h"
#include "host/cgroup/logins.h"

#define MEMORY_CAP (16 * MIB)
/* Each trial ends on a condition, which a busy machine only delays. */
enum { PATIENCE_MS = 10000, STEP_MS = 2, WORK_MS = 150, PROCESS_CAP = 4 };

#define AWAIT(condition)                                                                           \
    for (int64_t deadline = clock_steady_ms() + PATIENCE_MS;                                       \
         !(condition) && clock_steady_ms() < deadline;)                                            \
    clock_sleep_ms(STEP_MS)

/* A process in a cgroup of its own, for a trial. */
struct subject {
    struct cgroup cgroup;
    pid_t pid;
    volatile int64_t *figure; /* shared with it; starts as 0 */
};

#define AUTO_SUBJECT AUTO(subject_free)

/* Runs in the subject, which then exits. */
typedef void subject_fn(volatile int64_t *figure);

static _Noreturn void become_subject(const struct subject *subject, int gate, subject_fn *body)
{
    char go;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    file_write_existing("/proc/self/oom_score_adj", "1000");
    if (read(gate, &go, 1) == 1)
        body(subject->figure);
    _exit(0);
}

/* False, and why in `seen`, if it could not be confined. *ret starts as { 0 }. */
static bool subject_start(struct subject *ret, const struct cgroup *tree,
                          struct cgroup_settings settings, subject_fn *body, struct strbuf *seen)
{
    static int made;
    AUTO_FREE char *name = xasprintf("doctor-%d-%d", getpid(), ++made);
    ret->cgroup = cgroup_child(tree, name);
    ret->figure =
        mmap(NULL, sizeof *ret->figure, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int gate[2];
    if (ret->figure == MAP_FAILED || pipe(gate) < 0 || (ret->pid = fork()) < 0) {
        strbuf_printf(seen, "cannot make a process: %m");
        return false;
    }
    if (ret->pid == 0) {
        close(gate[1]);
        become_subject(ret, gate[0], body);
    }
    close(gate[0]);
    AUTO_CLOSE int opener = gate[1];
    struct error err;
    if (cgroup_create(&ret->cgroup, &settings, &err) < 0 ||
        cgroup_add(&ret->cgroup, ret->pid, &err) < 0) {
        strbuf_puts(seen, err.text);
        return false;
    }
    return fd_write_all(opener, "", 1) == 0;
}

/* Returns its wait status. */
static int subject_wait(struct subject *subject)
{
    int status = 0;
    if (subject->pid > 0)
        waitpid(subject->pid, &status, 0);
    subject->pid = 0;
    return status;
}

/* Kills all that is in its cgroup, and removes that. */
static void subject_free(struct subject *subject)
{
    cgroup_destroy(&subject->cgroup);
    subject_wait(subject);
    cgroup_free(&subject->cgroup);
}

static void hog_memory(volatile int64_t *bytes)
{
    volatile char *pages =
        mmap(NULL, 4 * MEMORY_CAP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (; pages != MAP_FAILED && *bytes < 4 * MEMORY_CAP; *bytes += 4 * KIB)
        pages[*bytes] = 1;
}

bool try_memory(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject hog = { 0 };
    if (!subject_start(&hog, tree, (struct cgroup_settings){ .mem = MEMORY_CAP }, hog_memory, seen))
        return false;
    bool killed = WIFSIGNALED(subject_wait(&hog)) && cgroup_oom(&hog.cgroup) == OOM_AT_CAP;
    strbuf_printf(seen, "a process capped at %s %s %s", format_size(MEMORY_CAP).text,
                  killed ? "was killed at" : "got", format_size(*hog.figure).text);
    if (!killed)
        strbuf_puts(seen, ", as it can where swap is not accounted");
    return killed;
}

/* The figure is its CPU time so far, in microseconds. */
static void spin(volatile int64_t *used_us)
{
    for (struct timespec used; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0;)
        *used_us = used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* Exclusive cores are taken from the other end. */
static int first_cpu(void)
{
    cpu_set_t set;
    size_t id = 0;
    while (sched_getaffinity(0, sizeof set, &set) == 0 && id < CPU_SETSIZE - 1 &&
           !CPU_ISSET(id, &set))
        id++;
    return (int)id;
}

static void spin_on_first_cpu(volatile int64_t *used_us)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((size_t)first_cpu(), &set);
    sched_setaffinity(0, sizeof set, &set);
    spin(used_us);
}

bool try_weight(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject heavy = { 0 };
    AUTO_SUBJECT struct subject light = { 0 };
    if (!subject_start(&heavy, tree, (struct cgroup_settings){ .cpu_weight = 300 },
                       spin_on_first_cpu, seen) ||
        !subject_start(&light, tree, (struct cgroup_settings){ .cpu_weight = 100 },
                       spin_on_first_cpu, seen))
        return false;
    AWAIT(*heavy.figure && *light.figure);
    int64_t heavy_before = *heavy.figure, light_before = *light.figure;
    AWAIT(*light.figure - light_before >= WORK_MS * INT64_C(1000));
    double ratio =
        (double)(*heavy.figure - heavy_before) / (double)MAX(*light.figure - light_before, 1);
    strbuf_printf(seen, "two processes weighted 3:1 shared a CPU %.1f:1", ratio);
    return ratio > 1.5;
}

bool try_cpu_cap(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject busy = { 0 };
    int64_t began = clock_steady_ms();
    if (!subject_start(&busy, tree, (struct cgroup_settings){ .cpu_limit_milli = 200 }, spin, seen))
        return false;
    AWAIT(*busy.figure >= WORK_MS * INT64_C(1000));
    int64_t percent = *busy.figure / 10 / MAX(clock_steady_ms() - began, 1);
    strbuf_printf(seen, "a process capped at 20%% of a CPU got %" PRId64 "%%", percent);
    return percent < 40;
}

static void seek_every_cpu(volatile int64_t *count)
{
    cpu_set_t set;
    memset(&set, 0xFF, sizeof set);
    sched_setaffinity(0, sizeof set, &set);
    *count = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 0;
}

bool try_cpuset(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject roamer = { 0 };
    int cpu = first_cpu();
    if (!subject_start(&roamer, tree, (struct cgroup_settings){ .cpu_ids = &cpu, .n_cpu_ids = 1 },
                       seek_every_cpu, seen))
        return false;
    subject_wait(&roamer);
    strbuf_printf(seen, "a process on one CPU asked for all, and got %" PRId64, *roamer.figure);
    return *roamer.figure == 1;
}

static void open_two_devices(volatile int64_t *only_one_opened)
{
    *only_one_opened =
        open("/dev/zero", O_RDONLY) < 0 && errno == EPERM && open("/dev/null", O_RDWR) >= 0;
}

/* With /dev/zero in place of a card, so that no real one is disturbed. */
bool try_devices(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject opener = { 0 };
    struct devices zero = { &(struct device){ 1, 5 }, 1 };
    if (!subject_start(&opener, tree, (struct cgroup_settings){ .forbidden = zero },
                       open_two_devices, seen))
        return false;
    subject_wait(&opener);
    strbuf_printf(seen, "a process %s open a device that it was denied",
                  *opener.figure ? "could not" : "could");
    return *opener.figure;
}

/* A node for the device, which has no name and so is of no use to anybody else; or -1. */
static int make_node(struct device device)
{
    char folder[] = "/tmp/tessel-doctor-XXXXXX";
    if (!mkdtemp(folder))
        return -1;
    AUTO_FREE char *path = xasprintf("%s/node", folder);
    mknod(path, S_IFCHR | 0666, makedev((unsigned)device.major, (unsigned)device.minor));
    int node = open(path, O_PATH);
    unlink(path);
    rmdir(folder);
    return node;
}

/* access() meets the filter as open() does, but wakes no card. */
static void ask_for_cards(volatile int64_t *all_denied)
{
    struct devices cards = logins_listed();
    AUTO_FREE int *nodes = xcalloc(cards.count, sizeof *nodes);
    umask(0);
    for (size_t i = 0; i < cards.count; i++)
        nodes[i] = make_node(cards.items[i]);
    *all_denied = setuid(NOBODY) == 0 && access("/dev/null", R_OK | W_OK) == 0;
    for (size_t i = 0; i < cards.count; i++) {
        AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", nodes[i]);
        *all_denied &= access(path, R_OK | W_OK) < 0 && errno == EPERM;
    }
    free(cards.items);
}

bool try_logins(struct strbuf *seen)
{
    char folder[] = LOGINS_CGROUP;
    struct cgroup logins = { .folders[CONTROL_DEVICES] = folder,
                             .folders[CONTROL_FREEZER] = folder,
                             .unified = folder };
    AUTO_SUBJECT struct subject user = { 0 };
    if (!subject_start(&user, &logins, (struct cgroup_settings){ 0 }, ask_for_cards, seen))
        return false;
    subject_wait(&user);
    strbuf_printf(seen, "a user's process in user.slice was %s",
                  *user.figure ? "denied the cards" : "not denied all the cards");
    return *user.figure;
}

static void multiply(volatile int64_t *count)
{
    for (*count = 1; *count < 4 * (int64_t)PROCESS_CAP; ++*count) {
        pid_t child = fork();
        if (child < 0)
            return;
        if (child == 0) {
            setsid();
            sleep(PATIENCE_MS / 1000 * 2);
            _exit(0);
        }
    }
}

bool try_processes(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject parent = { 0 };
    if (!subject_start(&parent, tree, (struct cgroup_settings){ .processes = PROCESS_CAP },
                       multiply, seen))
        return false;
    subject_wait(&parent);
    strbuf_printf(seen, "a process capped at %d forked until there were %" PRId64, PROCESS_CAP,
                  *parent.figure);
    return *parent.figure == PROCESS_CAP;
}

bool try_freeze(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject busy = { 0 };
    struct error err;
    if (!subject_start(&busy, tree, (struct cgroup_settings){ 0 }, spin, seen))
        return false;
    if (cgroup_freeze(&busy.cgroup, true, &err) < 0) {
        strbuf_puts(seen, err.text);
        return false;
    }
    AWAIT(cgroup_is_frozen(&busy.cgroup));
    int64_t frozen_at = *busy.figure;
    clock_sleep_ms(WORK_MS / 5);
    bool stopped = *busy.figure == frozen_at;
    cgroup_freeze(&busy.cgroup, false, &err);
    AWAIT(*busy.figure != frozen_at);
    bool holds = stopped && *busy.figure != frozen_at;
    strbuf_printf(seen, "a busy process %s",
                  holds ? "stopped, and went on" : "did not stop and go on");
    return holds;
}

static size_t count_members(const struct cgroup *cgroup)
{
    AUTO(processes_free) struct processes members = { 0 };
    cgroup_list(cgroup, &members);
    return members.count;
}

bool try_kill(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject parent = { 0 };
    if (!subject_start(&parent, tree, (struct cgroup_settings){ 0 }, multiply, seen))
        return false;
    subject_wait(&parent);
    size_t before = count_members(&parent.cgroup);
    cgroup_kill(&parent.cgroup);
    AWAIT(!count_members(&parent.cgroup));
    size_t after = count_members(&parent.cgroup);
    strbuf_printf(seen, "of %zu orphans in sessions of their own, %zu survived", before, after);
    return before && !after;
}

bool try_accounting(const struct cgroup *tree, struct strbuf *seen)
{
    AUTO_SUBJECT struct subject busy = { 0 };
    if (!subject_start(&busy, tree, (struct cgroup_settings){ 0 }, spin, seen))
        return false;
    AWAIT(*busy.figure >= WORK_MS * INT64_C(1000) / 3);
    int64_t own_ms = *busy.figure / 1000, counted_ms = cgroup_cpu_ms(&busy.cgroup);
    strbuf_printf(seen, "%" PRId64 " ms of CPU time were counted as %" PRId64, own_ms, counted_ms);
    return counted_ms >= own_ms / 2;
}
