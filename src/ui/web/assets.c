#include "ui/web/assets.h"

#include <string.h>

#include "base/alloc.h"

#define ASSET(symbol, name, path)                                                                  \
    __asm__(".pushsection .rodata\n" #symbol "_start: .incbin \"" path "\"\n" #symbol              \
            "_end:\n.popsection");                                                                 \
    __attribute__((visibility("hidden"))) extern const char symbol##_start[], symbol##_end[];
#include <assets.inc>
#undef ASSET

#define ASSET(symbol, name, path) { name, symbol##_start, symbol##_end },
static const struct asset assets[] = {
#include <assets.inc>
};

const struct asset *asset_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(assets); i++)
        if (strcmp(assets[i].name, name) == 0)
            return &assets[i];
    return NULL;
}

const char *asset_type(const struct asset *asset)
{
    static const char *const types[][2] = { { ".html", "text/html; charset=utf-8" },
                                            { ".css", "text/css; charset=utf-8" },
                                            { ".svg", "image/svg+xml" } };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strstr(asset->name, types[i][0]))
            return types[i][1];
    return "text/javascript; charset=utf-8";
}
