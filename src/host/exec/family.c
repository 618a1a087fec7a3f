#include "host/exec/family.h"

#include <linux/kcmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/units.h"

static bool was_member(const struct family *family, const struct process *process)
{
    for (size_t i = 0; i < family->members.count; i++)
        if (process_id_equal(family->members.items[i].id, process->id))
            return true;
    return false;
}

/* Session 0 holds the kernel's threads, and whatever came from outside a PID namespace. */
static bool is_in_session(const struct family *family, const struct process *process)
{
    return family->session > 1 && process->session == family->session;
}

/* Moves those of `others` that are related to a member into `found`; true if there were any. */
static bool adopt_relatives(struct family *family, struct processes *others,
                            struct processes *found)
{
    size_t before = found->count;
    for (size_t i = 0; i < others->count;) {
        const struct process *process = &others->items[i];
        bool in_session = family->session_is_sure && is_in_session(family, process);
        if (in_session || processes_have(found, process->parent)) {
            APPEND(found->items, found->count) = *process;
            others->items[i] = others->items[--others->count];
        } else {
            i++;
        }
    }
    return found->count > before;
}

static void find_orphans(struct family *family, struct processes *found)
{
    AUTO(processes_free) struct processes all = { 0 };
    AUTO(processes_free) struct processes others = { 0 };
    process_list_all(&all);
    for (size_t i = 0; i < all.count; i++) {
        const struct process *process = &all.items[i];
        if (!process_is_live(process) || process->id.pid <= 1 || process->id.pid == getpid())
            continue;
        if (was_member(family, process) || process_has_variable(process->id.pid, family->mark)) {
            APPEND(found->items, found->count) = *process;
            family->session_is_sure |= is_in_session(family, process);
        } else {
            APPEND(others.items, others.count) = *process;
        }
    }
    while (adopt_relatives(family, &others, found))
        continue;
}

static void add_guests(struct family *family, struct processes *found)
{
    size_t first = found->count, kept = 0;
    for (size_t i = 0; i < family->guests.count; i++) {
        struct process guest;
        if (!process_find(family->guests.items[i].id, &guest) || !process_is_live(&guest))
            continue;
        family->guests.items[kept++] = guest;
        if (!processes_have(found, guest.id.pid))
            APPEND(found->items, found->count) = guest;
    }
    family->guests.count = kept;
    process_add_descendants(found, first);
}

static ino_t pid_namespace(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
    struct stat info;
    return stat(path, &info) == 0 ? info.st_ino : 0;
}

static void keep_contained(struct processes *found)
{
    ino_t own = pid_namespace(getpid());
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        ino_t theirs = pid_namespace(found->items[i].id.pid);
        if (theirs && theirs != own && process_is_live(&found->items[i]))
            found->items[kept++] = found->items[i];
    }
    found->count = kept;
}

void family_refresh(struct family *family)
{
    struct processes found = { 0 };
    struct process reaper;
    if (process_find(family->reaper, &reaper)) {
        process_list_children(&reaper, &found);
        process_add_descendants(&found, 0);
    }
    if (family->contained)
        keep_contained(&found);
    /* Checked afterwards, since a reaper that dies meanwhile takes the trail with it. */
    if (!process_exists(family->reaper)) {
        processes_free(&found);
        /* One empty search is no proof: a process may fork and exit while /proc is being read. */
        for (int searches = cgroup_is_set(family->cgroup) ? 0 : 2; searches && !found.count;
             searches--)
            find_orphans(family, &found);
    }
    add_guests(family, &found);
    cgroup_list(family->cgroup, &found);
    processes_free(&family->members);
    family->members = found;
}

void family_adopt_strays(struct family *family, uid_t user)
{
    AUTO(processes_free) struct processes all = { 0 };
    family_refresh(family);
    process_list_all(&all);
    for (const struct process *it = all.items; it != all.items + all.count; it++)
        if (!was_member(family, it) && process_belongs_to(it->id, user) &&
            process_has_variable(it->id.pid, family->mark))
            APPEND(family->guests.items, family->guests.count) = *it;
}

static void family_signal(const struct family *family, int signal)
{
    for (size_t i = 0; i < family->members.count; i++)
        process_signal(family->members.items[i].id, signal);
}

void family_kill(struct family *family)
{
    cgroup_kill(family->cgroup);
    family_refresh(family);
    family_signal(family, SIGKILL);
}

bool family_is_alive(const struct family *family)
{
    for (size_t i = 0; i < family->members.count; i++)
        if (process_is_live(&family->members.items[i]))
            return true;
    return false;
}

struct strbuf proc_file(pid_t pid, const char *name)
{
    char path[64];
    struct strbuf text = { 0 };
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    file_read(path, (size_t)MIB, &text);
    return text;
}

/* A "Name: N kB" line, in bytes; 0 if there is none. */
static int64_t find_size(const struct strbuf *text, const char *name)
{
    const char *line = strstr(strbuf_text(text), name);
    return line ? KIB * strtoll(line + strlen(name), NULL, 10) : 0;
}

/* Between vfork() and exec, a child shows all of its parent's memory as its own. */
static bool borrows_memory(const struct process *process)
{
    return syscall(SYS_kcmp, process->id.pid, process->parent, KCMP_VM, 0, 0) == 0;
}

/* The most of its memory that can be from before it was forked. */
static int64_t inherited_at_most(const struct process *process)
{
    struct process parent;
    if (process->has_executed)
        return 0;
    if (!process_read(process->parent, &parent))
        return INT64_MAX;
    AUTO_FREE char *program = process_program(process);
    AUTO_FREE char *parents = process_program(&parent);
    AUTO_STRBUF struct strbuf status = proc_file(parent.id.pid, "status");
    return strcmp(program, parents) == 0 ? find_size(&status, "\nVmHWM:") ?: INT64_MAX : INT64_MAX;
}

/* Forked workers share most of their pages. Telling so walks their page tables, and in Linux 6.1
 * that misses the huge pages that NUMA balancing has marked. So the sum is kept above what the
 * plain counters prove. */
static int64_t memory_counted_once(const struct processes *members)
{
    int64_t anon = 0, shmem = 0, own = 0, largest = 0;
    for (size_t i = 0; i < members->count; i++) {
        const struct process *process = &members->items[i];
        if (borrows_memory(process))
            continue;
        AUTO_STRBUF struct strbuf status = proc_file(process->id.pid, "status");
        AUTO_STRBUF struct strbuf rollup = proc_file(process->id.pid, "smaps_rollup");
        int64_t resident = find_size(&status, "\nRssAnon:");
        int64_t share = find_size(&rollup, "\nPss_Anon:");
        anon += share ?: resident;
        shmem += share ? find_size(&rollup, "\nPss_Shmem:") : find_size(&status, "\nRssShmem:");
        int64_t inherited = inherited_at_most(process);
        own += MAX(resident - inherited, 0);
        largest = MAX(largest, resident);
    }
    return MAX(anon, MAX(own, largest)) + shmem;
}

int64_t family_memory(struct family *family, int64_t floor)
{
    const struct processes *members = &family->members;
    int64_t sum = 0;
    for (size_t i = 0; i < members->count; i++) {
        AUTO_STRBUF struct strbuf status = proc_file(members->items[i].id.pid, "status");
        family->mapped_peak = MAX(family->mapped_peak, find_size(&status, "\nRssFile:"));
        sum += find_size(&status, "\nRssAnon:") + find_size(&status, "\nRssShmem:");
    }
    return members->count == 1 || sum <= floor ? sum : memory_counted_once(members);
}

int64_t family_cpu_ms(const struct family *family)
{
    int64_t ticks = 0;
    for (size_t i = 0; i < family->members.count; i++)
        ticks += family->members.items[i].cpu_ticks;
    return ticks * SECOND_MS / sysconf(_SC_CLK_TCK);
}

void family_free(struct family *family)
{
    free(family->mark);
    processes_free(&family->guests);
    processes_free(&family->members);
}
