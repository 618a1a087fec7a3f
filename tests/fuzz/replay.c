/* Stands in for libFuzzer, with any compiler: gives the target each file that is named. */
#include "base/os/file.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        AUTO_STRBUF struct strbuf input = { 0 };
        int result = file_read(argv[i], (size_t)MIB, &input);
        fprintf(stderr, "%s: %s\n", argv[i], result < 0 ? strerror(-result) : "replaying");
        if (result < 0)
            return EXIT_FAILURE;
        LLVMFuzzerTestOneInput((const uint8_t *)input.data, input.length);
    }
    return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
