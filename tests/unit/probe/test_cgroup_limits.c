/* Quotas and memory limits, read from made-up /proc and cgroup trees. */
#include "base/text/units.h"
#include "host/probe/cgroup_limits.h"
#include "scratch.h"
#include "unit.h"

#define NONE CGROUP_UNLIMITED
#define V1_NO_LIMIT "9223372036854771712\n"
#define V2_MOUNT(root, point) "30 20 0:26 " root " " point " rw shared:4 - cgroup2 cgroup2 rw\n"
#define V1_MOUNT(root, point, names) "31 20 0:27 " root " " point " rw - cgroup none rw," names "\n"

static const struct limits_case {
    const char *name;
    const char *cgroup, *mountinfo;
    struct {
        const char *path, *text;
    } files[8];
    struct cgroup_limits expect;
} cases[] = {
    {
        "v2: own limits",
        "0::/a/b\n",
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n" V2_MOUNT("/", "/cg"),
        { { "cg/a/b/cpu.max", "150000 100000\n" }, { "cg/a/b/memory.max", "1073741824\n" } },
        { 1500, GIB },
    },
    {
        "v2: max is no limit",
        "0::/a\n",
        V2_MOUNT("/", "/cg"),
        { { "cg/a/cpu.max", "max 100000\n" }, { "cg/a/memory.max", "max\n" } },
        { NONE, NONE },
    },
    {
        "v2: the tightest ancestor counts, and no sibling",
        "0::/a/b/c\n",
        V2_MOUNT("/", "/cg"),
        { { "cg/a/cpu.max", "25000 50000\n" },
          { "cg/a/b/c/cpu.max", "200000 100000\n" },
          { "cg/a/memory.max", "4096000\n" },
          { "cg/a/b/memory.max", "1048576\n" },
          { "cg/a/other/memory.max", "4096\n" } },
        { 500, MIB },
    },
    {
        "v2: the root of a cgroup namespace",
        "0::/\n",
        V2_MOUNT("/", "/cg"),
        { { "cg/cpu.max", "200000 100000\n" }, { "cg/memory.max", "1048576\n" } },
        { 2000, MIB },
    },
    {
        "v2: outside the namespace, its root is no ancestor",
        "0::/../other\n",
        V2_MOUNT("/", "/cg"),
        { { "cg/memory.max", "1048576\n" } },
        { NONE, NONE },
    },
    {
        "v2: escapes in mounts, but not in the cgroup's path",
        "0::/my pod/a:b\\x2dc\n",
        V2_MOUNT("/my\\040pod", "/c\\040g\\134"),
        { { "c g\\/a:b\\x2dc/memory.max", "1048576\n" } },
        { NONE, MIB },
    },
    {
        "v2: a second mount shows more ancestors",
        "0::/a/b\n",
        V2_MOUNT("/a/b", "/own") V2_MOUNT("/", "/host"),
        { { "own/memory.max", "1073741824\n" }, { "host/a/memory.max", "1048576\n" } },
        { NONE, MIB },
    },
    {
        "v2: a tiny quota is not none",
        "0::/\n",
        V2_MOUNT("/", "/cg"),
        { { "cg/cpu.max", "1 1000000\n" } },
        { 1, NONE },
    },
    {
        "v1: each hierarchy has its own path",
        "5:cpuset:/s\n4:memory:/m/n\n3:cpuacct,cpu:/c\n",
        V1_MOUNT("/", "/set", "cpuset") V1_MOUNT("/", "/cpu", "cpuacct,cpu")
            V1_MOUNT("/", "/mem", "memory"),
        { { "cpu/c/cpu.cfs_quota_us", "250000\n" },
          { "cpu/c/cpu.cfs_period_us", "100000\n" },
          { "mem/m/n/memory.limit_in_bytes", V1_NO_LIMIT },
          { "mem/m/memory.limit_in_bytes", "1073741824\n" },
          { "mem/c/memory.limit_in_bytes", "4096\n" } },
        { 2500, GIB },
    },
    {
        "v1: no limits",
        "4:memory:/\n3:cpu:/\n",
        V1_MOUNT("/", "/cpu", "cpu") V1_MOUNT("/", "/mem", "memory"),
        { { "cpu/cpu.cfs_quota_us", "-1\n" },
          { "cpu/cpu.cfs_period_us", "100000\n" },
          { "mem/memory.limit_in_bytes", V1_NO_LIMIT } },
        { NONE, NONE },
    },
    {
        "v1: a container's root is bind-mounted",
        "4:memory:/docker/abc\n",
        V1_MOUNT("/docker/abc", "/cg/mem", "memory"),
        { { "cg/mem/memory.limit_in_bytes", "1073741824\n" },
          { "cg/mem/docker/abc/memory.limit_in_bytes", "4096\n" },
          { "cg/memory.limit_in_bytes", "4096\n" } },
        { NONE, GIB },
    },
    {
        "v1: a mount of a cgroup with a shorter name",
        "4:memory:/docker/abcdef\n",
        V1_MOUNT("/docker/abc", "/mem", "memory"),
        { { "mem/memory.limit_in_bytes", "4096\n" }, { "memdef/memory.limit_in_bytes", "4096\n" } },
        { NONE, NONE },
    },
    {
        "hybrid: memory on v1 and CPU on v2",
        "0::/u\n4:memory:/m\n1:name=systemd:/s\n",
        V2_MOUNT("/", "/unified") V1_MOUNT("/", "/mem", "memory"),
        { { "unified/u/cpu.max", "300000 100000\n" },
          { "unified/u/memory.max", "4096\n" },
          { "mem/m/memory.limit_in_bytes", "1073741824\n" } },
        { 3000, GIB },
    },
    {
        "nonsense sets no limit",
        "\nx\n1:y\n0::/a/b\n",
        "\n - \n1 2 - cgroup2\n" V2_MOUNT("/", "/cg"),
        { { "cg/a/b/cpu.max", "5000\n" }, { "cg/a/cpu.max", "5000 0\n" }, { "cg/memory.max", "" } },
        { NONE, NONE },
    },
    { .name = "no /proc", .expect = { NONE, NONE } },
};

static void test_limits(void **state)
{
    const struct limits_case *c = *state;
    const char *root = scratch_reset();
    if (c->cgroup) {
        scratch_write("proc/self/cgroup", c->cgroup);
        scratch_write("proc/self/mountinfo", c->mountinfo);
    }
    for (size_t i = 0; c->files[i].path; i++)
        scratch_write(c->files[i].path, c->files[i].text);

    struct cgroup_limits limits = cgroup_limits_read(root);
    assert_int_equal(limits.cpu_milli, c->expect.cpu_milli);
    assert_int_equal(limits.mem, c->expect.mem);
}

int main(void)
{
    int failures = 0;
    RUN_TABLE(failures, test_limits, cases);
    return failures;
}
