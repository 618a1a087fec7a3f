#include <ctype.h>

#include "match/evaluate.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { HEAP_LIMIT_KIB = 4096, BYTES_PER_STEP = 64 };

static const char too_costly[] = "takes too many steps to match; simplify the pattern";

static uint32_t option_flags(struct slice options)
{
    uint32_t flags = 0;
    for (size_t i = 0; i < options.length; i++) {
        int letter = tolower((unsigned char)options.data[i]);
        flags |= letter == 'i'   ? PCRE2_CASELESS
                 : letter == 'm' ? PCRE2_MULTILINE
                 : letter == 's' ? PCRE2_DOTALL
                 : letter == 'x' ? PCRE2_EXTENDED
                                 : 0;
    }
    return flags;
}

/* Called before each item of the pattern, which may scan the whole subject or copy every capture.
 * PCRE2's own match limit would start afresh at each position of each search. */
static int charge_step(pcre2_callout_block *block, void *data)
{
    int64_t *steps_left = data;
    *steps_left -= (int64_t)(block->capture_top + block->subject_length / BYTES_PER_STEP);
    return *steps_left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

static int run_search(const pcre2_code *code, struct slice subject, int64_t *steps_left)
{
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_match_data *found = pcre2_match_data_create(1, NULL);
    int result = PCRE2_ERROR_NOMEMORY;
    if (context && found) {
        pcre2_set_callout(context, charge_step, steps_left);
        pcre2_set_heap_limit(context, HEAP_LIMIT_KIB);
        result = pcre2_match(code, (PCRE2_SPTR)subject.data, subject.length, 0, 0, found, context);
    }
    pcre2_match_data_free(found);
    pcre2_match_context_free(context);
    return result;
}

static struct value pattern_error(const char *cause, int code)
{
    struct value error = value_error(cause);
    error.fault.pattern_code = code;
    return error;
}

struct value pattern_search(struct slice pattern, struct slice subject, struct slice options,
                            int64_t *steps_left)
{
    if (*steps_left < 0)
        return value_error(too_costly);
    int result;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.length,
                      option_flags(options) | PCRE2_AUTO_CALLOUT, &result, &offset, NULL);
    if (!code)
        return pattern_error("has a broken pattern", result);

    /* Counted repeats let a short pattern compile to a great deal. */
    size_t size = 0;
    pcre2_pattern_info(code, PCRE2_INFO_SIZE, &size);
    *steps_left -= (int64_t)size / 2;

    result = run_search(code, subject, steps_left);
    pcre2_code_free(code);
    if (result >= 0 || result == PCRE2_ERROR_NOMATCH)
        return value_boolean(result >= 0);
    if (result == PCRE2_ERROR_MATCHLIMIT)
        return value_error(too_costly);
    return pattern_error("cannot be matched", result);
}

void pattern_explain(int code, struct strbuf *out)
{
    PCRE2_UCHAR text[160] = { 0 };
    pcre2_get_error_message(code, text, sizeof text);
    strbuf_puts(out, (const char *)text);
}
