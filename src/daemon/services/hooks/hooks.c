/* Events: telling each to the administrator's command once. */
#include "daemon/services/hooks/hooks.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/file.h"
#include "base/os/lines.h"
#include "daemon/core/outage.h"
#include "daemon/process/children.h"
#include "daemon/services/hooks/order.h"
#include "daemon/services/timer.h"

/* An empty file for each event that has been told and is not over; a full disk has room for that.
 */
#define TOLD_FOLDER "events"

enum { RUNNING_MAX = 8, QUEUED_MAX = 1000, KEY_MAX_BYTES = 200 };
#define CONFIRM_WITHIN_MS MINUTE_MS

struct hooks {
    struct daemon *daemon;
    /* These two outlast a rebuild, which is how an outage begins. */
    json_t *open;  /* by key: true, or false if it has not been raised again since the start */
    json_t *queue; /* of {"key", "event"} */
    size_t running;
    char *failure; /* of the last to run; NULL if that succeeded */
    struct timer *expiry, *wake;
};

/* It is also the name of a file. */
static char *key_of(const char *event, const char *subject)
{
    char *key = xasprintf("%s.%.*s", event, KEY_MAX_BYTES, subject ?: "");
    for (char *at = key; *at; at++)
        if (*at == '/' || *at < ' ' || *at > '~')
            *at = '_';
    return key;
}

static void set_told(const char *key, bool told)
{
    AUTO_FREE char *path = xasprintf(TOLD_FOLDER "/%s", key);
    if (told)
        mknod(path, S_IFREG | 0600, 0);
    else
        unlink(path);
}

void hooks_raise(struct daemon *daemon, const char *event, const char *subject, const char *text,
                 json_t *details)
{
    AUTO_JSON json_t *consumed = details;
    struct hooks *hooks = daemon_service(daemon, &hooks_service);
    if (!hook_is_set(daemon, HOOK_ON_EVENT))
        return;
    AUTO_FREE char *key = key_of(event, subject);
    bool is_new = !json_object_get(hooks->open, key);
    if (is_new && json_array_size(hooks->queue) >= QUEUED_MAX)
        log_line("the on_event hook is too far behind to be told: %s", text);
    json_object_set_new(hooks->open, key, json_true());
    if (!is_new || json_array_size(hooks->queue) >= QUEUED_MAX)
        return;
    json_t *input = json_pack("{ss so}", "event", event, "text", json_from_text(text));
    json_object_update_missing(input, consumed);
    json_array_append_new(hooks->queue, json_pack("{ss so}", "key", key, "event", input));
    timer_set(hooks->wake, 0); /* this turn's commit may be past */
}

static void forget(struct hooks *hooks, const char *key)
{
    set_told(key, false);
    json_object_del(hooks->open, key);
}

void hooks_clear(struct daemon *daemon, const char *event, const char *subject)
{
    struct hooks *hooks = daemon_service(daemon, &hooks_service);
    AUTO_FREE char *key = json_object_size(hooks->open) ? key_of(event, subject) : NULL;
    if (key && json_object_get(hooks->open, key))
        forget(hooks, key);
}

/* They have ended while no daemon ran. */
static void forget_unconfirmed(void *argument)
{
    struct hooks *hooks = argument;
    AUTO_JSON json_t *all = json_copy(hooks->open);
    JSON_FOREACH_MEMBER(key, confirmed, all)
        if (json_is_false(confirmed))
            forget(hooks, key);
}

/* This failure is no event, or a command that always fails would run for ever. */
static void on_told(void *argument, const char *failure, const struct strbuf *output)
{
    struct hooks *hooks = argument;
    hooks->running--;
    if (failure)
        log_line("tessel-hook %s", failure);
    free(hooks->failure);
    hooks->failure = xstrdup(failure ?: output->length ? output->data : NULL);
}

static void tell(struct hooks *hooks, json_t *event)
{
    AUTO_JSON json_t *order = order_for_event(hooks->daemon, event);
    AUTO_STRBUF struct strbuf input = { 0 };
    AUTO_FREE char *program = NULL;
    struct error ignored; /* starting it then fails, and says so */
    program_find("tessel-hook", &program, &ignored);
    lines_encode(&input, order);
    struct child_order child = {
        .argv = (char *[]){ program ?: "/tessel-hook", (char *)hook_name(HOOK_ON_EVENT), NULL },
        .env = environ,
        .input = &input,
        .timeout_ms = daemon_config(hooks->daemon)->hooks.timeout_ms + MINUTE_MS,
        .output_limit = (size_t)MIB,
        .shares_log = true,
    };
    hooks->running++;
    children_start(daemon_children(hooks->daemon), &child, on_told, hooks);
}

/* An outage begins and ends with a rebuild. A daemon may start on a disk that is still full. */
static void start(void *context)
{
    struct hooks *hooks = context;
    struct daemon *daemon = hooks->daemon;
    const struct error *outage = daemon_outage(daemon);
    AUTO_FREE char *text = outage ? xasprintf("the daemon %s", outage->text) : NULL;
    AUTO_FREE char *key = key_of("disk_full", "state");
    if (outage)
        hooks_raise(daemon, "disk_full", "state", text,
                    json_pack("{so}", "folder", json_from_text(daemon_paths(daemon)->state)));
    else if (json_object_get(hooks->open, key) && outage_disk_takes_writes())
        forget(hooks, key);
}

static void after_commit(void *context)
{
    struct hooks *hooks = context;
    if (!hook_is_set(hooks->daemon, HOOK_ON_EVENT))
        json_array_clear(hooks->queue);
    while (hooks->running < RUNNING_MAX && json_array_size(hooks->queue)) {
        const json_t *next = json_array_get(hooks->queue, 0);
        const char *key = json_get_string(next, "key");
        tell(hooks, json_object_get(next, "event"));
        set_told(key, json_object_get(hooks->open, key));
        json_array_remove(hooks->queue, 0);
    }
}

static void *create(struct daemon *daemon)
{
    json_t *lasting = daemon_lasting(daemon);
    json_object_update_missing_new(lasting, json_pack("{s{} s[]}", "open_events", "queued_events"));
    struct hooks *hooks = xmalloc(sizeof *hooks);
    *hooks = (struct hooks){ daemon, json_object_get(lasting, "open_events"),
                             json_object_get(lasting, "queued_events"),
                             .expiry = timer_new(daemon_loop(daemon), forget_unconfirmed, hooks),
                             .wake = timer_new(daemon_loop(daemon), NULL, NULL) };
    JSON_FOREACH_MEMBER(key, confirmed, hooks->open)
        json_object_set_new(hooks->open, key, json_false());
    AUTO(close_folder) DIR *folder = opendir(TOLD_FOLDER);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (*entry->d_name != '.')
            json_object_set_new(hooks->open, entry->d_name, json_false());
    if (json_object_size(hooks->open)) /* a hook that hangs takes this long to fail again */
        timer_set(hooks->expiry,
                  CONFIRM_WITHIN_MS + hook_settings_span(&daemon_config(daemon)->hooks));
    return hooks;
}

static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct hooks *hooks = context;
    free(TAKE(hooks->failure));
    if (hook_is_set(hooks->daemon, HOOK_ON_EVENT)) /* while there is room for it */
        mkdir(TOLD_FOLDER, 0700);
}

static void destroy(void *context)
{
    struct hooks *hooks = context;
    timer_free(hooks->expiry);
    timer_free(hooks->wake);
    free(hooks->failure);
    free(hooks);
}

void hooks_add_note(json_t *notes, enum hook_kind kind, const char *failure, const char *effect)
{
    AUTO_FREE char *note = xasprintf("the %s hook %.*s%s; " DAEMON_LOG_FILE " says more",
                                     hook_name(kind), (int)strcspn(failure, ":"), failure, effect);
    json_array_append_new(notes, json_from_text(note));
}

static void add_notes(const void *context, json_t *notes)
{
    const struct hooks *hooks = context;
    if (hooks->failure)
        hooks_add_note(notes, HOOK_ON_EVENT, hooks->failure, "");
}

const struct service hooks_service = {
    .name = "hooks",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .start = start,
    .after_commit = after_commit,
    .add_notes = add_notes,
};
