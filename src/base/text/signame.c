#include "base/text/signame.h"

#include <signal.h>
#include <stdbool.h>
#include <strings.h>

#define NAMED(name) [SIG##name] = #name

static const char *const names[] = {
    NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),   NAMED(TRAP), NAMED(ABRT),
    NAMED(BUS),  NAMED(FPE),    NAMED(KILL), NAMED(USR1),  NAMED(SEGV), NAMED(USR2),
    NAMED(PIPE), NAMED(ALRM),   NAMED(TERM), NAMED(CHLD),  NAMED(CONT), NAMED(STOP),
    NAMED(TSTP), NAMED(TTIN),   NAMED(TTOU), NAMED(URG),   NAMED(XCPU), NAMED(XFSZ),
    NAMED(PROF), NAMED(VTALRM), NAMED(IO),   NAMED(WINCH), NAMED(PWR),  NAMED(SYS),
};

int parse_signal(const char *text, int *ret_signal, struct error *err)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    int64_t number = 0;
    for (size_t i = 1; i < COUNT_OF(names); i++)
        if (names[i] && strcasecmp(names[i], name) == 0)
            number = (int64_t)i;
    if (!number && parse_integer(text, 1, NSIG - 1, &number, err) < 0)
        return error_set(err, EINVAL,
                         "'%.60s' is not a signal; give a name such as TERM or USR1, or its number",
                         text);
    *ret_signal = (int)number;
    return 0;
}

struct short_text format_signal(int signal)
{
    bool named = signal > 0 && (size_t)signal < COUNT_OF(names) && names[signal];
    return named ? format_short("SIG%s", names[signal]) : format_short("signal %d", signal);
}
