/* tessel-top: the machine and its queue, live in a terminal. `tessel top` starts it. */
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "ui/term/term.h"
#include "ui/top/top.h"

enum { QUEUE_LENGTH = 100 };

static volatile sig_atomic_t ending_signal;

static void on_signal(int number)
{
    ending_signal = number;
}

static void catch_ending_signals(void)
{
    static const int numbers[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){ .sa_handler = on_signal }, NULL);
}

/* Returns false once the terminal is gone, which need not come with a signal. */
static bool await_anything(const struct top *top)
{
    struct pollfd sources[] = {
        { .fd = STDIN_FILENO, .events = POLLIN },
        { .fd = feed_socket(&top->feed), .events = POLLIN },
        { .fd = top->tail.fd, .events = POLLIN },
    };
    poll(sources, COUNT_OF(sources), feed_timeout_ms(&top->feed));
    return !(sources[0].revents & (POLLHUP | POLLERR | POLLNVAL));
}

static void run(struct top *top)
{
    do {
        /* Keys first, since they are about what was on the screen. */
        for (int key; (key = getch()) != ERR;)
            top_take_key(top, key);
        feed_advance(&top->feed, QUEUE_LENGTH);
        lists_move(&top->lists, top->feed.scene, 0);
        tail_read(&top->tail);
        top_draw(top);
    } while (!top->quit && !ending_signal && await_anything(top));
}

static int open_and_run(struct top *top, struct error *err)
{
    if (feed_open(&top->feed, err) < 0)
        return error_result(err);
    catch_ending_signals();
    if (screen_open(err) < 0)
        return error_result(err);
    run(top);
    screen_close();
    return 0;
}

int main(void)
{
    struct top top = { .tail = TAIL_CLOSED };
    struct error err;
    int result = open_and_run(&top, &err);
    tail_close(&top.tail);
    projects_free(&top.projects);
    feed_close(&top.feed);
    if (result < 0)
        term_say("%s", err.text);
    if (ending_signal) {
        signal(ending_signal, SIG_DFL);
        raise(ending_signal);
    }
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
