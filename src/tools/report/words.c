#include "tools/report/words.h"

#include <string.h>
#include <strings.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum field { FIELD_NAME, FIELD_USER, FIELD_PROJECT, FIELD_TAG, FIELD_ID, FIELD_STATE, FIELD_ANY };

static const char *const prefixes[FIELD_ANY] = { "name:", "user:", "project:",
                                                 "tag:",  "id:",   "state:" };

struct word {
    enum field field;
    pcre2_code *pattern; /* NULL after id: and state: */
    bool states[JOB_STATE_COUNT];
    struct ids ids;
    /* For each field with text: what was last tried, since the next job mostly has the same. */
    struct strbuf tried[FIELD_ID];
    bool found[FIELD_ID];
};

struct words {
    struct word items[SEARCH_WORDS_MAX];
    size_t count;
    pcre2_match_data *scratch;
};

static int read_id_or_state(const char *text, enum field field, struct word *word,
                            struct error *err)
{
    int64_t id;
    enum job_state state;
    if (field != FIELD_STATE && parse_integer(text + (*text == '#'), 1, JOB_ID_MAX, &id, err) == 0)
        APPEND(word->ids.items, word->ids.count) = id;
    else if (field != FIELD_ID && job_state_parse(text, &state, err) == 0)
        word->states[state] = true;
    else
        return error_result(err);
    return 0;
}

static int read_word(char *text, struct word *word, struct error *err)
{
    while (word->field < FIELD_ANY &&
           strncasecmp(text, prefixes[word->field], strlen(prefixes[word->field])) != 0)
        word->field++;
    text += word->field < FIELD_ANY ? strlen(prefixes[word->field]) : 0;
    if (!*text) /* it is still being typed */
        word->field = FIELD_ANY;
    if (word->field == FIELD_ID || word->field == FIELD_STATE) {
        for (char *item; (item = strsep(&text, ","));)
            if (*item && read_id_or_state(item, word->field, word, err) < 0)
                return error_result(err);
        return 0;
    }
    bool is_part = word->field == FIELD_ANY || word->field == FIELD_NAME;
    if (word->field == FIELD_ANY)
        read_id_or_state(text, FIELD_ANY, word, &(struct error){ 0 });
    word->pattern =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                      PCRE2_LITERAL | PCRE2_CASELESS | PCRE2_UTF | PCRE2_MATCH_INVALID_UTF |
                          (is_part ? 0 : PCRE2_ANCHORED | PCRE2_ENDANCHORED),
                      &(int){ 0 }, &(PCRE2_SIZE){ 0 }, NULL);
    if (!word->pattern)
        return error_set(err, EINVAL, "a search must be in UTF-8");
    pcre2_jit_compile(word->pattern, PCRE2_JIT_COMPLETE);
    return 0;
}

/* Takes the next from *text. */
static char *cut_word(const char **text)
{
    struct strbuf word = { 0 };
    for (bool quoted = false; **text && (quoted || !strchr(" \t\r\n", **text)); ++*text)
        if (**text == '"')
            quoted = !quoted;
        else
            strbuf_put(&word, **text);
    return strbuf_take(&word);
}

int words_parse(const char *text, struct words **ret, struct error *err)
{
    struct words *words = xcalloc(1, sizeof *words);
    words->scratch = pcre2_match_data_create(1, NULL);
    int result = 0;
    while (result == 0 && *(text += strspn(text, " \t\r\n"))) {
        AUTO_FREE char *word = cut_word(&text);
        result = words->count < SEARCH_WORDS_MAX
                     ? read_word(word, &words->items[words->count++], err)
                     : error_set(err, EINVAL, "a search has up to %d words; drop some",
                                 SEARCH_WORDS_MAX);
    }
    if (result < 0)
        words_free(words);
    else
        *ret = words;
    return result;
}

void words_free(struct words *words)
{
    if (!words)
        return;
    for (struct word *it = words->items; it != words->items + words->count; it++) {
        pcre2_code_free(it->pattern);
        ids_free(&it->ids);
        for (enum field field = 0; field < FIELD_ID; field++)
            strbuf_free(&it->tried[field]);
    }
    pcre2_match_data_free(words->scratch);
    free(words);
}

static bool is_in(const struct words *words, struct word *word, enum field field, const char *text)
{
    struct strbuf *tried = &word->tried[field];
    if (word->field != field && word->field != FIELD_ANY)
        return false;
    if (!tried->data || strcmp(tried->data, text) != 0) {
        tried->length = 0;
        strbuf_puts(tried, text);
        word->found[field] = pcre2_match(word->pattern, (PCRE2_SPTR)text, tried->length, 0, 0,
                                         words->scratch, NULL) >= 0;
    }
    return word->found[field];
}

static bool has_id(const struct word *word, int64_t id)
{
    for (size_t i = 0; i < word->ids.count; i++)
        if (word->ids.items[i] == id)
            return true;
    return false;
}

/* A bare word is not looked for in the project `default`, which a machine with no projects hides.
 */
static bool word_matches(const struct words *words, struct word *word,
                         const struct job_summary *job)
{
    if (word->states[job->state] || has_id(word, job->id) ||
        is_in(words, word, FIELD_NAME, job->name) || is_in(words, word, FIELD_USER, job->user) ||
        (is_in(words, word, FIELD_PROJECT, job->project) &&
         (word->field == FIELD_PROJECT || strcmp(job->project, DEFAULT_PROJECT) != 0)))
        return true;
    for (size_t i = 0; i < job->tags->count; i++)
        if (is_in(words, word, FIELD_TAG, job->tags->items[i]))
            return true;
    return false;
}

bool words_match(struct words *words, const struct job_summary *job)
{
    for (size_t i = 0; i < words->count; i++)
        if (!word_matches(words, &words->items[i], job))
            return false;
    return true;
}

bool words_name_id(const struct words *words, int64_t id)
{
    for (size_t i = 0; i < words->count; i++)
        if (has_id(&words->items[i], id))
            return true;
    return false;
}
