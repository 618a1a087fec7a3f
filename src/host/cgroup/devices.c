#include "host/cgroup/devices.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/cgroup/files.h"

struct program {
    struct bpf_insn *code;
    size_t count;
};

static void add(struct program *program, struct bpf_insn instruction)
{
    APPEND(program->code, program->count) = instruction;
}

/* Into register 2, a field of the request that register 1 points to. */
static void load(struct program *program, size_t offset)
{
    add(program,
        (struct bpf_insn){ BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, (short)offset, 0 });
}

/* Gives `verdict` unless register 2 passes this test against `value`. */
static void unless(struct program *program, uint8_t test, int value, int verdict)
{
    add(program, (struct bpf_insn){ BPF_JMP | test, BPF_REG_2, 0, 2, value });
    add(program, (struct bpf_insn){ BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, verdict });
    add(program, (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT });
}

static struct program write_filter(const struct devices *devices)
{
    enum { DENY, ALLOW, ACCESS_SHIFT = 16 };
    struct program program = { 0 };
    load(&program, offsetof(struct bpf_cgroup_dev_ctx, access_type));
    unless(&program, BPF_JSET, BPF_DEVCG_DEV_CHAR, ALLOW);
    unless(&program, BPF_JNE, BPF_DEVCG_ACC_MKNOD << ACCESS_SHIFT | BPF_DEVCG_DEV_CHAR, ALLOW);
    for (size_t i = 0; i < devices->count; i++) {
        enum { REST_OF_THE_TEST = 4 };
        load(&program, offsetof(struct bpf_cgroup_dev_ctx, major));
        add(&program, (struct bpf_insn){ BPF_JMP | BPF_JNE, BPF_REG_2, 0, REST_OF_THE_TEST,
                                         devices->items[i].major });
        load(&program, offsetof(struct bpf_cgroup_dev_ctx, minor));
        unless(&program, BPF_JNE, devices->items[i].minor, DENY);
    }
    add(&program, (struct bpf_insn){ BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, ALLOW });
    add(&program, (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT });
    return program;
}

/* The filter lasts as long as the cgroup, and none beneath it can undo a denial. */
static int attach_filter(const char *folder, const struct devices *devices, struct error *err)
{
    struct program program = write_filter(devices);
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    request.insns = (uintptr_t)program.code;
    request.insn_cnt = (uint32_t)program.count;
    request.license = (uintptr_t) "MIT";
    AUTO_CLOSE int filter = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request);
    int cause = errno;
    free(program.code);
    if (filter < 0)
        return error_set(err, cause, "cannot load a device filter: %s", strerror(cause));

    AUTO_CLOSE int target = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    memset(&request, 0, sizeof request);
    request.target_fd = (uint32_t)target;
    request.attach_bpf_fd = (uint32_t)filter;
    request.attach_type = BPF_CGROUP_DEVICE;
    request.attach_flags = BPF_F_ALLOW_MULTI;
    if (target < 0 || syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof request) < 0)
        return error_set(err, errno, "cannot attach a device filter to %s: %m", folder);
    return 0;
}

int devices_forbid(const struct cgroup *cgroup, const struct devices *devices, struct error *err)
{
    const char *folder = cgroup->folders[CONTROL_DEVICES];
    if (!folder || !devices->count)
        return 0;
    if (cgroup_is_v2(cgroup, CONTROL_DEVICES))
        return attach_filter(folder, devices, err);
    /* One by one: on v1, denying a whole major cannot be undone for one minor. */
    for (size_t i = 0; i < devices->count; i++)
        if (cgroup_write(folder, "devices.deny", err, "c %d:%d rw", devices->items[i].major,
                         devices->items[i].minor) < 0)
            return error_result(err);
    return 0;
}
