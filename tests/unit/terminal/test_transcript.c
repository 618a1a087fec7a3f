#include "host/terminal/transcript.h"
#include "unit.h"

static const struct sample {
    const char *name, *shown, *logged;
} samples[] = {
    { "lines", "a\r\n\tb é\r\n", "a\n\tb é\n" },
    { "a progress bar", "1%\r2%\r\r\n", "1%\r2%\n" },
    { "bash's prompt", "\033[?2004h$ ls\r\n\033[?2004l\rfile\r\n", "$ ls\nfile\n" },
    { "colours and a bell", "\033[1;38;5;208;48;5;100;4;7mred\033(B\033[m\a", "red" },
    { "titles", "\033]0;one\aa\033ktwo\033\\b", "ab" },
    { "a title with no end", "\033]0;stray\r\nseen\r\n", "\nseen\n" },
    { "a full-screen program", "a\r\n\033[?1049hsecret\r\n\033[?1049lb\r\n", "a\nb\n" },
    { "one that crashed, and then reset", "\033[?1049hx\033cb", "b" },
};

/* A byte at a time, as a sequence may be split anywhere. */
static void test_sample(void **state)
{
    const struct sample *row = *state;
    struct transcript transcript = { 0 };
    AUTO_STRBUF struct strbuf log = { 0 };
    for (const char *at = row->shown; *at; at++)
        transcript_add(&transcript, at, 1, &log);
    assert_string_equal(strbuf_text(&log), row->logged);
}

int main(void)
{
    int failures = 0;
    RUN_TABLE(failures, test_sample, samples);
    return failures;
}
