#include "gitlab/common/glob.h"

#include <fnmatch.h>
#include <string.h>

enum { PATTERN_MAX_BYTES = 4096, BRACES_MAX = 64 };

static int add_plain(struct globs *globs, const char *pattern, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(pattern);
    AUTO_STRV struct strv names = { 0 };
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
        if (*name && strcmp(name, ".") != 0)
            strv_add(&names, name);
    if (names.count > GLOB_NAMES_MAX || globs->count == GLOBS_MAX)
        return error_set(err, EINVAL, "a pattern may be %d folders deep, and there may be %d",
                         GLOB_NAMES_MAX, GLOBS_MAX);
    APPEND(globs->items, globs->count) = (struct glob){ names };
    names = (struct strv){ 0 };
    return 0;
}

/* The next of `wanted` that is neither escaped nor within further braces; NULL if there is none. */
static const char *find_outside(const char *at, const char *wanted)
{
    for (int depth = 0; *at; at += at[0] == '\\' && at[1] ? 2 : 1) {
        if (!depth && strchr(wanted, *at))
            return at;
        depth += *at == '{' ? 1 : *at == '}' && depth ? -1 : 0;
    }
    return NULL;
}

/* `opened` pairs of braces have been written out so far. Those with one choice add no pattern, so
 * the limit on patterns does not bound their work. */
static int add_choices(struct globs *globs, const char *pattern, int opened, struct error *err)
{
    const char *open = find_outside(pattern, "{"),
               *close = open ? find_outside(open + 1, "}") : NULL;
    if (!close)
        return add_plain(globs, pattern, err);
    if (opened == BRACES_MAX)
        return error_set(err, EINVAL, "a pattern may have %d pairs of braces", BRACES_MAX);
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = find_outside(start, ",}") ?: close;
        AUTO_FREE char *choice = xasprintf("%.*s%.*s%s", (int)(open - pattern), pattern,
                                           (int)(end - start), start, close + 1);
        if (add_choices(globs, choice, opened + 1, err) < 0)
            return error_result(err);
    }
    return 0;
}

int globs_add(struct globs *globs, const char *pattern, struct error *err)
{
    if (strlen(pattern) > PATTERN_MAX_BYTES)
        return error_set(err, EINVAL, "a pattern may be %d bytes long", PATTERN_MAX_BYTES);
    return add_choices(globs, pattern, 0, err);
}

void globs_free(struct globs *globs)
{
    for (size_t i = 0; i < globs->count; i++)
        strv_free(&globs->items[i].names);
    free(globs->items);
}

static bool crosses(const struct glob *glob, size_t at)
{
    return strcmp(glob->names.items[at], "**") == 0;
}

/* Bit N of `places` says that the path so far can be matched by the first N names. */
static uint64_t skip_crossings(const struct glob *glob, uint64_t places)
{
    for (size_t i = 0; i < glob->names.count; i++)
        places |= (uint64_t)(places >> i & 1 && crosses(glob, i)) << (i + 1);
    return places;
}

static enum glob_fit fit(const struct glob *glob, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    uint64_t places = skip_crossings(glob, 1);
    for (char *rest = *copy ? copy : NULL, *name; places && (name = strsep(&rest, "/"));) {
        uint64_t next = 0;
        for (size_t i = 0; i < glob->names.count; i++)
            if (places >> i & 1 && fnmatch(glob->names.items[i], name, 0) == 0)
                next |= UINT64_C(1) << (i + !crosses(glob, i));
        places = skip_crossings(glob, next);
    }
    return places >> glob->names.count & 1 ? GLOB_YES : places ? GLOB_BELOW : GLOB_NO;
}

enum glob_fit globs_fit(const struct globs *globs, const char *path)
{
    enum glob_fit best = GLOB_NO;
    for (size_t i = 0; i < globs->count && best != GLOB_YES; i++) {
        enum glob_fit own = fit(&globs->items[i], path);
        best = own > best ? own : best;
    }
    return best;
}
