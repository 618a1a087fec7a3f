#include "base/os/process.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/file.h"

enum { PROC_FILE_MAX_BYTES = 64 << 20 };

static bool read_proc_file(pid_t pid, const char *name, struct strbuf *out)
{
    char path[320];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return file_read(path, PROC_FILE_MAX_BYTES, out) == 0 && out->length;
}

bool process_read(pid_t pid, struct process *ret)
{
    enum { PARENT = 4, SESSION = 6, FLAGS = 9, TIMES = 14, THREADS = 20, START = 22 };
    enum { FORKED_WITH_NO_EXEC = 0x40 };
    AUTO_STRBUF struct strbuf stat = { 0 };
    /* The name, in brackets, may hold anything. */
    char *at = read_proc_file(pid, "stat", &stat) ? strrchr(stat.data, ')') : NULL;
    if (!at || strlen(at) < sizeof ") S")
        return false;
    char state = at[2];
    int64_t fields[START + 1];
    at += strlen(") S");
    for (int i = PARENT; i <= START; i++)
        fields[i] = strtoll(at, &at, 10);
    *ret = (struct process){ .id = { pid, fields[START] },
                             .parent = (pid_t)fields[PARENT],
                             .session = (pid_t)fields[SESSION],
                             .state = state,
                             .threads = (int)fields[THREADS],
                             .has_executed = !(fields[FLAGS] & FORKED_WITH_NO_EXEC),
                             .cpu_ticks = fields[TIMES] + fields[TIMES + 1] + fields[TIMES + 2] +
                                          fields[TIMES + 3] };
    const char *name = strchrnul(stat.data, '(') + 1;
    snprintf(ret->name, sizeof ret->name, "%.*s", (int)(strrchr(stat.data, ')') - name), name);
    return true;
}

bool process_find(struct process_id id, struct process *ret)
{
    return process_read(id.pid, ret) && ret->id.start == id.start;
}

bool process_exists(struct process_id id)
{
    struct process process;
    return process_find(id, &process) && process_is_live(&process);
}

int process_kill(pid_t pid, int signal)
{
    return pid <= 1 ? -EINVAL : kill(pid, signal) < 0 ? -errno : 0;
}

int process_kill_group(pid_t group, int signal)
{
    return group <= 1 ? -EINVAL : kill(-group, signal) < 0 ? -errno : 0;
}

void process_signal(struct process_id id, int signal)
{
    if (id.pid <= 1)
        return;
    /* Open first, check afterwards: the descriptor then means the process that was checked. Kernels
     * before 5.3 have no pidfd, and leave a gap of microseconds. */
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, id.pid, 0);
    struct process process;
    if (!process_find(id, &process))
        return;
    if (pidfd >= 0)
        syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
    else
        process_kill(id.pid, signal);
}

static void add_process(struct processes *out, long pid)
{
    struct process process;
    if (pid > 0 && process_read((pid_t)pid, &process))
        APPEND(out->items, out->count) = process;
}

void process_list_all(struct processes *out)
{
    AUTO(close_folder) DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));)
        add_process(out, strtol(entry->d_name, NULL, 10));
}

void process_list_threads(pid_t pid, pid_t **ret, size_t *ret_count)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    AUTO(close_folder) DIR *threads = opendir(path);
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            APPEND(*ret, *ret_count) = (pid_t)strtol(entry->d_name, NULL, 10);
}

static void list_children_of_thread(pid_t pid, long thread, struct processes *out)
{
    char name[64];
    snprintf(name, sizeof name, "task/%ld/children", thread);
    AUTO_STRBUF struct strbuf pids = { 0 };
    if (!read_proc_file(pid, name, &pids))
        return;
    char *at = pids.data;
    for (long child; (child = strtol(at, &at, 10)) > 0;)
        add_process(out, child);
}

static void list_children_by_search(pid_t parent, struct processes *out)
{
    AUTO(processes_free) struct processes all = { 0 };
    process_list_all(&all);
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].parent == parent)
            APPEND(out->items, out->count) = all.items[i];
}

void process_list_children(const struct process *parent, struct processes *out)
{
    static int kernel_lists_children = -1;
    if (kernel_lists_children < 0)
        kernel_lists_children = access("/proc/thread-self/children", F_OK) == 0;

    pid_t pid = parent->id.pid;
    if (!kernel_lists_children) {
        list_children_by_search(pid, out);
    } else if (parent->threads <= 1) {
        list_children_of_thread(pid, pid, out);
    } else {
        AUTO_FREE pid_t *threads = NULL;
        size_t count = 0;
        process_list_threads(pid, &threads, &count);
        for (size_t i = 0; i < count; i++)
            list_children_of_thread(pid, threads[i], out);
    }
}

void process_add_descendants(struct processes *list, size_t first)
{
    for (size_t i = first; i < list->count; i++) {
        struct process parent = list->items[i]; /* the list may move */
        process_list_children(&parent, list);
    }
}

bool processes_have(const struct processes *list, pid_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].id.pid == pid)
            return true;
    return false;
}

void processes_free(struct processes *list)
{
    free(list->items);
    *list = (struct processes){ 0 };
}

bool process_has_variable(pid_t pid, const char *variable)
{
    AUTO_STRBUF struct strbuf env = { 0 };
    read_proc_file(pid, "environ", &env);
    for (size_t at = 0; at < env.length; at += strlen(env.data + at) + 1)
        if (strcmp(env.data + at, variable) == 0)
            return true;
    return false;
}

bool process_belongs_to(struct process_id id, uid_t uid)
{
    AUTO_STRBUF struct strbuf status = { 0 };
    AUTO_FREE char *line = xasprintf("\nUid:\t%u\t%u\t%u\t", uid, uid, uid);
    return read_proc_file(id.pid, "status", &status) && strstr(status.data, line) &&
           process_exists(id);
}

static uint64_t status_field(const struct strbuf *status, const char *name, int base)
{
    const char *line = strstr(strbuf_text(status), name);
    return line ? strtoull(line + strlen(name), NULL, base) : 0;
}

struct process_status process_read_status(pid_t pid)
{
    AUTO_STRBUF struct strbuf status = { 0 };
    read_proc_file(pid, "status", &status);
    return (struct process_status){
        .caught = status_field(&status, "\nSigCgt:", 16),
        .ignored = status_field(&status, "\nSigIgn:", 16),
        .blocked = status_field(&status, "\nSigBlk:", 16),
        .pending = status_field(&status, "\nShdPnd:", 16),
        .sleeps = (int64_t)status_field(&status, "\nvoluntary_ctxt_switches:", 10),
    };
}

char *process_program(const struct process *process)
{
    char link[64], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/exe", process->id.pid);
    ssize_t length = readlink(link, path, sizeof path);
    return length > 0 ? xstrndup(path, (size_t)length) : xstrdup(process->name);
}

struct strv process_arguments(pid_t pid)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    struct strv words = { 0 };
    read_proc_file(pid, "cmdline", &text);
    for (size_t at = 0; at < text.length; at += strlen(text.data + at) + 1)
        strv_add(&words, text.data + at);
    return words;
}

bool process_awaits_child(pid_t pid)
{
    AUTO_STRBUF struct strbuf function = { 0 };
    return read_proc_file(pid, "wchan", &function) && strcmp(function.data, "do_wait") == 0;
}

int64_t process_user(pid_t pid)
{
    AUTO_STRBUF struct strbuf status = { 0 };
    const char *line =
        read_proc_file(pid, "status", &status) ? strstr(status.data, "\nUid:") : NULL;
    return line ? strtoll(line + strlen("\nUid:"), NULL, 10) : -1;
}

const char *process_boot_id(void)
{
    static char id[64];
    AUTO_STRBUF struct strbuf text = { 0 };
    if (!*id && file_read(BOOT_ID_FILE, sizeof id - 1, &text) == 0 && text.length)
        memcpy(id, text.data, strcspn(text.data, "\n"));
    return *id ? id : NULL;
}
