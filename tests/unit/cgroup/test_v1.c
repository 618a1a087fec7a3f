/* A machine with only cgroup v1, which a hybrid one becomes by hiding its v2 tree. Needs root. */
#include "unit.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/cgroup/tree.h"

static struct cgroup_tree open_without_v2(void)
{
    AUTO(cgroup_view_free) struct cgroup_view view = cgroup_view_read("");
    char *line = strstr(view.membership, "\n0::");
    if (line)
        line[1] = '\0';
    else if (strncmp(view.membership, "0::", 3) == 0)
        *view.membership = '\0';
    AUTO_FREE char *name = xasprintf("tessel-test-%d", getpid());
    return cgroup_tree_open_in(&view, name);
}

static size_t count_members(const struct cgroup *cgroup)
{
    AUTO(processes_free) struct processes members = { 0 };
    cgroup_list(cgroup, &members);
    return members.count;
}

static _Noreturn void fork_for_ever(void)
{
    raise(SIGSTOP);
    for (int born = 0; born < 100;) { /* the cap that is under test may be broken */
        pid_t pid = fork();
        if (pid == 0)
            break;
        born += pid > 0;
    }
    for (;;)
        pause();
}

static void test_a_frozen_swarm_in_a_nested_cgroup_is_destroyed(void **state)
{
    struct cgroup_tree tree = open_without_v2();
    if (!cgroup_has(&tree.cgroup, CONTROL_FREEZER) || !cgroup_has(&tree.cgroup, CONTROL_PIDS)) {
        cgroup_remove(&tree.cgroup);
        cgroup_tree_free(&tree);
        skip();
    }
    AUTO_CGROUP struct cgroup job = cgroup_child(&tree.cgroup, "job");
    AUTO_CGROUP struct cgroup nested = cgroup_child(&job, "container");
    struct error err;
    assert_null(job.unified);
    assert_int_equal(cgroup_create(&job, &(struct cgroup_settings){ .processes = 10 }, &err), 0);
    assert_int_equal(cgroup_create(&nested, &(struct cgroup_settings){ 0 }, &err), 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0)
        fork_for_ever();
    waitpid(pid, NULL, WUNTRACED);
    assert_int_equal(cgroup_add(&nested, pid, &err), 0);
    kill(pid, SIGCONT);
    while (count_members(&job) < 10 || cgroup_cpu_ms(&job) == 0)
        clock_sleep_ms(1);
    assert_int_equal(cgroup_freeze(&job, true, &err), 0);
    while (!cgroup_is_frozen(&job))
        clock_sleep_ms(1);
    assert_false(cgroup_remove(&job));
    cgroup_destroy(&job);
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    assert_int_equal(access(job.folders[CONTROL_PIDS], F_OK), -1);
    assert_true(cgroup_remove(&tree.cgroup));
    cgroup_tree_free(&tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        test_a_frozen_swarm_in_a_nested_cgroup_is_destroyed) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
