/* tessel-top: the machine and its queue, live in a terminal. `tessel top` starts it. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "ui/term/job_words.h"
#include "ui/term/term.h"
#include "ui/top/top.h"

enum { QUEUE_LENGTH = 100, ESCAPE = 27, CONTROL_L = 12 };

/* How far down a key moves; 0 for one that does not. */
static int steps_of(int key)
{
    int page = MAX(LINES / 2, 1);
    const struct {
        int key, other_key, steps;
    } moves[] = {
        { KEY_DOWN, 'j', 1 },       { KEY_UP, 'k', -1 },
        { KEY_NPAGE, ' ', page },   { KEY_PPAGE, KEY_PPAGE, -page },
        { KEY_END, 'G', FARTHEST }, { KEY_HOME, 'g', -FARTHEST },
    };
    for (size_t i = 0; i < COUNT_OF(moves); i++)
        if (key == moves[i].key || key == moves[i].other_key)
            return moves[i].steps;
    return 0;
}

static void move_by(struct top *top, int steps)
{
    if (top->view == VIEW_MACHINE) {
        lists_move(&top->lists, top->feed.scene, steps);
    } else {
        top->first_line = MAX(MIN(top->first_line + steps, FARTHEST), 0);
        top->at_end &= steps > 0;
    }
}

static void show(struct top *top, enum view view)
{
    tail_close(&top->tail);
    top->view = view;
    top->first_line = 0;
    top->at_end = true;
}

/* `tessel logs` would start a daemon that was stopped. */
static bool check_daemon(struct top *top)
{
    if (!top->feed.client)
        feed_set_message(&top->feed, xstrdup("that needs the daemon"));
    return top->feed.client;
}

static void follow_log(struct top *top)
{
    struct error err;
    if (!check_daemon(top))
        return;
    show(top, VIEW_LOG);
    if (tail_open(&top->tail, top->subject, &err) < 0)
        feed_set_message(&top->feed, xstrdup(err.text));
}

static void ask_to_cancel(struct top *top)
{
    const json_t *job = scene_find(top->feed.scene, top->subject);
    if (job && job_state_is_final(job_state_of(job)))
        feed_set_message(&top->feed, xasprintf("job %" PRId64 " has already ended", top->subject));
    else if (check_daemon(top))
        show(top, VIEW_CONFIRM);
}

static void take_answer(struct top *top, int key)
{
    if ((key == 'y' || key == 'Y') && check_daemon(top))
        feed_cancel(&top->feed, top->subject);
    show(top, VIEW_MACHINE);
}

static void act_on_job(struct top *top, int key)
{
    if (top->view == VIEW_MACHINE)
        top->subject = top->lists.selected;
    if (!top->subject || top->view == VIEW_HELP)
        return;
    if (key == '\n' || key == KEY_ENTER || key == 'w')
        show(top, VIEW_JOB);
    else if (key == 'l')
        follow_log(top);
    else if (key == 'c')
        ask_to_cancel(top);
}

static void top_take_key(struct top *top, int key)
{
    if (key == KEY_RESIZE)
        return;
    feed_set_message(&top->feed, NULL);
    if (top->view == VIEW_CONFIRM) {
        take_answer(top, key);
    } else if (steps_of(key)) {
        move_by(top, steps_of(key));
    } else if (key == 'q' || key == ESCAPE) {
        top->quit |= key == 'q' && top->view == VIEW_MACHINE;
        show(top, VIEW_MACHINE);
    } else if (key == '?' || key == 'h') {
        show(top, VIEW_HELP);
    } else if (key == 'r' || key == CONTROL_L) {
        clearok(curscr, key == CONTROL_L);
        feed_refresh(&top->feed);
    } else {
        act_on_job(top, key);
    }
}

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
