#include "base/log.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

int log_open(const char *state_dir, struct error *err)
{
    int fd = open(DAEMON_LOG_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return fd < 0 ? error_set(err, EIO, "cannot write to %s/" DAEMON_LOG_FILE ": %m", state_dir)
                  : fd;
}

void log_line(const char *fmt, ...)
{
    char text[2048];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    dprintf(STDERR_FILENO, "%s %s[%d]: %s\n", format_timestamp(clock_wall_ms()).text,
            program_invocation_short_name, getpid(), text);
}
