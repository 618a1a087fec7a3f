#include <inttypes.h>

#include "ui/term/job_words.h"
#include "ui/top/top.h"

enum { ESCAPE = 27, CONTROL_L = 12 };

/* How far down a key moves; 0 for one that does not. */
static int steps_of(int key)
{
    int page = MAX(LINES / 2, 1);
    switch (key) {
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_NPAGE:
    case ' ':
        return page;
    case KEY_PPAGE:
        return -page;
    case KEY_END:
    case 'G':
        return FARTHEST;
    case KEY_HOME:
    case 'g':
        return -FARTHEST;
    default:
        return 0;
    }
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
        feed_set_news(&top->feed, xstrdup("that needs the daemon"));
    return top->feed.client;
}

static void follow_log(struct top *top)
{
    struct error err;
    if (!check_daemon(top))
        return;
    show(top, VIEW_LOG);
    if (tail_open(&top->tail, top->subject, &err) < 0)
        feed_set_news(&top->feed, xstrdup(err.text));
}

static void ask_to_cancel(struct top *top)
{
    const json_t *job = scene_find(top->feed.scene, top->subject);
    if (job && job_state_is_final(job_state_of(job)))
        feed_set_news(&top->feed, xasprintf("job %" PRId64 " has already ended", top->subject));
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

void top_take_key(struct top *top, int key)
{
    if (key == KEY_RESIZE)
        return;
    feed_set_news(&top->feed, NULL);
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
        feed_hurry(&top->feed);
    } else {
        act_on_job(top, key);
    }
}
