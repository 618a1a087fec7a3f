/* crash.h - named points at which tests have a process die, to prove that it recovers. */
#pragma once

/* Raises SIGKILL if TESSEL_CRASH_AT is `point`. A daemon started on demand has no such variable,
 * so this concerns only `tessel daemon run` and its shims. */
void crash_point(const char *point);
