#include "host/cgroup/devices.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/cgroup/files.h"

/* The name by which a later process knows the filter of devices_forbid_users(). */
#define USERS_FILTER "tessel_logins"
/* The kernel's limit for one cgroup. */
enum { FILTERS_MAX = 64 };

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

/* BPF_ALU64 copies the whole register, and BPF_ALU 32 bits of it. */
#define COPY(width, to, from) ((struct bpf_insn){ (width) | BPF_MOV | BPF_X, (to), (from), 0, 0 })

/* Gives `verdict` unless register 2 passes this test against `value`. */
static void unless(struct program *program, uint8_t test, int value, int verdict)
{
    add(program, (struct bpf_insn){ BPF_JMP | test, BPF_REG_2, 0, 2, value });
    add(program, (struct bpf_insn){ BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, verdict });
    add(program, (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT });
}

static struct program write_filter(const struct devices *devices, bool spares_root)
{
    enum { DENY, ALLOW, ACCESS_SHIFT = 16 };
    struct program program = { 0 };
    if (spares_root) { /* by the real uid on the host, so a container's root is not spared */
        add(&program, COPY(BPF_ALU64, BPF_REG_6, BPF_REG_1));
        add(&program, (struct bpf_insn){ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_uid_gid });
        add(&program, COPY(BPF_ALU64, BPF_REG_1, BPF_REG_6));
        add(&program, COPY(BPF_ALU, BPF_REG_2, BPF_REG_0)); /* the uid is the lower half */
        unless(&program, BPF_JNE, 0, ALLOW);
    }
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

/* The kernel wants all of a request that it does not use to be zero. */
#define BLANK_REQUEST(name)                                                                        \
    union bpf_attr name;                                                                           \
    memset(&(name), 0, sizeof(name))

static int call_bpf(enum bpf_cmd command, union bpf_attr *request)
{
    return (int)syscall(SYS_bpf, command, request, sizeof *request);
}

static int change_filter(enum bpf_cmd command, const char *folder, int filter)
{
    AUTO_CLOSE int target = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    BLANK_REQUEST(request);
    request.target_fd = (uint32_t)target;
    request.attach_bpf_fd = (uint32_t)filter;
    request.attach_type = BPF_CGROUP_DEVICE;
    request.attach_flags = command == BPF_PROG_ATTACH ? BPF_F_ALLOW_MULTI : 0;
    return target < 0 ? -1 : call_bpf(command, &request);
}

/* The filter lasts as long as the cgroup, and none beneath it can undo a denial. */
static int attach_filter(const char *folder, const struct devices *devices, bool for_users,
                         struct error *err)
{
    struct program program = write_filter(devices, for_users);
    BLANK_REQUEST(request);
    request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    request.insns = (uintptr_t)program.code;
    request.insn_cnt = (uint32_t)program.count;
    request.license = (uintptr_t) "MIT";
    if (for_users)
        memcpy(request.prog_name, USERS_FILTER, sizeof USERS_FILTER);
    AUTO_CLOSE int filter = call_bpf(BPF_PROG_LOAD, &request);
    int cause = errno;
    free(program.code);
    if (filter < 0)
        return error_set(err, cause, "cannot load a device filter: %s", strerror(cause));
    if (change_filter(BPF_PROG_ATTACH, folder, filter) < 0)
        return error_set(err, errno, "cannot attach a device filter to %s: %m", folder);
    return 0;
}

/* -1 if that program is gone, or is another. */
static int open_users_filter(uint32_t id)
{
    BLANK_REQUEST(request);
    request.prog_id = id;
    int filter = call_bpf(BPF_PROG_GET_FD_BY_ID, &request);
    struct bpf_prog_info info;
    memset(&info, 0, sizeof info);
    BLANK_REQUEST(question);
    question.info.bpf_fd = (uint32_t)filter;
    question.info.info_len = sizeof info;
    question.info.info = (uintptr_t)&info;
    if (call_bpf(BPF_OBJ_GET_INFO_BY_FD, &question) < 0 || strcmp(info.name, USERS_FILTER) != 0)
        drop_fd(&filter);
    return filter;
}

/* Returns how many descriptors it gives. A folder that is missing, or is no v2 cgroup, has none. */
static size_t open_users_filters(const char *folder, int ret[FILTERS_MAX])
{
    AUTO_CLOSE int target = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint32_t ids[FILTERS_MAX] = { 0 };
    BLANK_REQUEST(request);
    request.query.target_fd = (uint32_t)target;
    request.query.attach_type = BPF_CGROUP_DEVICE;
    request.query.prog_ids = (uintptr_t)ids;
    request.query.prog_cnt = FILTERS_MAX;
    size_t found = call_bpf(BPF_PROG_QUERY, &request) < 0 ? 0 : request.query.prog_cnt, count = 0;
    for (size_t i = 0; i < found; i++)
        if ((ret[count] = open_users_filter(ids[i])) >= 0)
            count++;
    return count;
}

/* The new filter comes before the old one goes, so that there is no gap. */
int devices_forbid_users(const char *folder, const struct devices *devices, struct error *err)
{
    int old[FILTERS_MAX];
    size_t count = open_users_filters(folder, old);
    int result = devices->count ? attach_filter(folder, devices, true, err) : 0;
    for (size_t i = 0; i < count; i++) {
        if (result == 0 && change_filter(BPF_PROG_DETACH, folder, old[i]) < 0 && errno != ENOENT)
            result = error_set(err, errno, "cannot take the device filter off %s: %m", folder);
        close(old[i]);
    }
    return result;
}

bool devices_are_forbidden_to_users(const char *folder)
{
    int filters[FILTERS_MAX];
    size_t count = open_users_filters(folder, filters);
    for (size_t i = 0; i < count; i++)
        close(filters[i]);
    return count;
}

int devices_forbid(const struct cgroup *cgroup, const struct devices *devices, struct error *err)
{
    const char *folder = cgroup->folders[CONTROL_DEVICES];
    if (!folder || !devices->count)
        return 0;
    if (cgroup_is_v2(cgroup, CONTROL_DEVICES))
        return attach_filter(folder, devices, false, err);
    /* One by one: on v1, denying a whole major cannot be undone for one minor. */
    for (size_t i = 0; i < devices->count; i++)
        if (cgroup_write(folder, "devices.deny", err, "c %d:%d rw", devices->items[i].major,
                         devices->items[i].minor) < 0)
            return error_result(err);
    return 0;
}
