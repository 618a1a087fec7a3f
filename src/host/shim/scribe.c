#include "host/shim/scribe.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "host/exec/samples.h"
#include "host/exec/scratch.h"

enum { LINES_WAITING_MAX = 64 };

/* Returns false once it has closed. */
static bool work_through_inbox(struct scribe *scribe)
{
    pthread_mutex_lock(&scribe->lock);
    struct inbox inbox = scribe->inbox;
    scribe->inbox = (struct inbox){ 0 };
    pthread_mutex_unlock(&scribe->lock);

    for (size_t i = 0; i < inbox.lines.count; i++)
        output_say(&scribe->output, inbox.lines.items[i]);
    strv_free(&inbox.lines);
    if (inbox.figures)
        samples_write(&scribe->samples_fd, scribe->samples_path, inbox.figures);
    if (!inbox.closing)
        return true;
    output_close(&scribe->output);
    scribe->log_is_safe = true;
    drop_fd(&scribe->samples_fd);
    if (scribe->running && *scribe->record->scratch)
        unshare(CLONE_FS); /* removing a tree changes the working directory */
    scratch_remove(scribe->record);
    return false;
}

static void *write_until_closed(void *argument)
{
    struct scribe *scribe = argument;
    while (work_through_inbox(scribe)) {
        output_pump_until(&scribe->output, scribe->wake);
        eventfd_read(scribe->wake, &(eventfd_t){ 0 });
    }
    eventfd_write(scribe->done, 1);
    return NULL;
}

/* Where a user is out of processes, the shim does the work itself, and tries again next time. */
static bool start(struct scribe *scribe)
{
    if (scribe->running)
        return true;
    scribe->wake = eventfd(0, EFD_CLOEXEC);
    scribe->done = eventfd(0, EFD_CLOEXEC);
    scribe->running = true;
    if (scribe->wake >= 0 && scribe->done >= 0 &&
        pthread_create(&scribe->thread, NULL, write_until_closed, scribe) == 0)
        return true;
    drop_fd(&scribe->wake);
    drop_fd(&scribe->done);
    return scribe->running = false;
}

static void unlock_and_wake(struct scribe *scribe)
{
    pthread_mutex_unlock(&scribe->lock);
    if (start(scribe))
        eventfd_write(scribe->wake, 1);
    else
        work_through_inbox(scribe);
}

int scribe_descriptor(const struct scribe *scribe)
{
    return scribe->running ? -1 : scribe->output.pipe;
}

void scribe_on_ready(struct scribe *scribe, int events)
{
    if (!scribe->running && !(events & POLLIN && start(scribe)))
        output_pump(&scribe->output);
}

void scribe_say(struct scribe *scribe, const char *text)
{
    pthread_mutex_lock(&scribe->lock);
    if (scribe->inbox.lines.count < LINES_WAITING_MAX)
        strv_add(&scribe->inbox.lines, text);
    unlock_and_wake(scribe);
}

void scribe_save(struct scribe *scribe, json_t *figures)
{
    pthread_mutex_lock(&scribe->lock);
    json_decref(scribe->inbox.figures);
    scribe->inbox.figures = figures;
    unlock_and_wake(scribe);
}

int scribe_close(struct scribe *scribe)
{
    if (!scribe->running && !output_waiting(&scribe->output) && !*scribe->record->scratch) {
        scribe->inbox.closing = true;
        work_through_inbox(scribe);
        return -1;
    }
    pthread_mutex_lock(&scribe->lock);
    scribe->inbox.closing = true;
    unlock_and_wake(scribe);
    return scribe->done;
}

void scribe_free(struct scribe *scribe)
{
    if (scribe->running)
        pthread_join(scribe->thread, NULL);
    drop_fd(&scribe->wake);
    drop_fd(&scribe->done);
}
