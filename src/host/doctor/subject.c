#include "host/doctor/subject.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/file.h"

static _Noreturn void become_subject(const struct subject *subject, int gate, subject_fn *body)
{
    char go;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    file_write_existing("/proc/self/oom_score_adj", "1000");
    if (read(gate, &go, 1) == 1)
        body(subject->figure);
    _exit(0);
}

bool subject_start(struct subject *ret, const struct cgroup *tree, struct cgroup_settings settings,
                   subject_fn *body, struct strbuf *seen)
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

int subject_wait(struct subject *subject)
{
    int status = 0;
    if (subject->pid > 0)
        waitpid(subject->pid, &status, 0);
    subject->pid = 0;
    return status;
}

void subject_free(struct subject *subject)
{
    cgroup_destroy(&subject->cgroup);
    subject_wait(subject);
    cgroup_free(&subject->cgroup);
}
