#include "host/shim/alarm.h"

#include <signal.h>
#include <time.h>

static timer_t timer;
static bool has_timer;

static void do_nothing(int signal)
{
    (void)signal;
}

void alarm_put_off(int sleep_ms)
{
    struct itimerspec times = { .it_interval.tv_sec = 1,
                                .it_value = { 1 + sleep_ms / 1000, sleep_ms % 1000 * 1000000L } };
    if (has_timer)
        timer_settime(timer, 0, &times, NULL);
}

void alarm_resist_signals(void)
{
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGCONT);
    sigaction(SIGCONT, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART },
              NULL);
    sigprocmask(SIG_SETMASK, &others, NULL);
    has_timer =
        timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT },
                     &timer) == 0;
    alarm_put_off(0);
}
