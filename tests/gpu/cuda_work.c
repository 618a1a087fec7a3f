/* cuda-work MIB: holds that much memory on its first visible card and keeps it busy, until killed.
 *
 * It prints the UUID of every card that CUDA shows it, then "working". It needs only the driver. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static const char program[] = ".version 6.4\n.target sm_50\n.address_size 64\n"
                              ".visible .entry spin(.param .u64 out) {\n"
                              "  .reg .pred %more;\n  .reg .u32 %i;\n  .reg .u64 %at;\n"
                              "  ld.param.u64 %at, [out];\n  mov.u32 %i, 0;\n"
                              "again:\n"
                              "  st.volatile.global.u32 [%at], %i;\n  add.u32 %i, %i, 1;\n"
                              "  setp.lt.u32 %more, %i, 1000000;\n  @%more bra again;\n"
                              "  ret;\n}\n";

static void *find(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        printf("%s\n", dlerror());
        exit(2);
    }
    return function;
}

static void check(const char *name, int code)
{
    if (code) {
        printf("%s failed with %d\n", name, code);
        exit(1);
    }
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `types` is a list of parameters */
#define CALL(name, types, ...) check(#name, ((int(*) types)find(#name))(__VA_ARGS__))

static void print_cards(void)
{
    int count = 0;
    CALL(cuDeviceGetCount, (int *), &count);
    for (int card = 0; card < count; card++) {
        unsigned char uuid[16];
        CALL(cuDeviceGetUuid_v2, (unsigned char *, int), uuid, card);
        for (size_t i = 0; i < sizeof uuid; i++)
            printf("%02x", uuid[i]);
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    void *context, *module, *kernel;
    uint64_t memory;
    size_t bytes = strtoul(argc > 1 ? argv[1] : "1", NULL, 10) << 20;
    setvbuf(stdout, NULL, _IOLBF, 0);
    CALL(cuInit, (unsigned), 0);
    print_cards();
    CALL(cuCtxCreate_v2, (void **, unsigned, int), &context, 0, 0);
    CALL(cuMemAlloc_v2, (uint64_t *, size_t), &memory, bytes);
    CALL(cuMemsetD8_v2, (uint64_t, unsigned char, size_t), memory, 1, bytes);
    CALL(cuModuleLoadData, (void **, const void *), &module, program);
    CALL(cuModuleGetFunction, (void **, void *, const char *), &kernel, module, "spin");
    puts("working");
    for (;;) {
        CALL(cuLaunchKernel,
             (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
              void **, void **),
             kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &memory }, NULL);
        CALL(cuStreamSynchronize, (void *), NULL);
    }
}
