/* A booking's users and groups. They are looked up once, when it is made, and kept by number. */
#include <pwd.h>
#include <unistd.h>

#include "base/os/lines.h"
#include "daemon/process/children.h"
#include "daemon/services/bookings/private.h"

enum { LOOK_UP_TIMEOUT_MS = 10000, ANSWER_MAX_BYTES = 65536 };

struct look_up {
    struct request request; /* which holds a reference to its params */
    struct strv names;
    numbered_fn *done;
    struct look_up *next;
};

static int64_t find_user(const char *name)
{
    const struct passwd *user = getpwnam(name);
    struct error ignored;
    int64_t uid;
    if (user)
        return user->pw_uid;
    return parse_integer(name, 0, UINT32_MAX - 1, &uid, &ignored) == 0 ? uid : -1;
}

/* In the forked process. */
static void write_numbers(void *argument)
{
    const struct strv *names = &((struct look_up *)argument)->names;
    json_t *numbers = json_array();
    for (char **name = names->items; *name; name++)
        json_array_append_new(
            numbers, json_integer(**name == '@' ? roster_find_group(*name + 1) : find_user(*name)));
    lines_write(STDOUT_FILENO, numbers);
}

static int check_numbers(const struct strv *names, const json_t *numbers, struct error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        bool is_group = *name == '@';
        const json_t *number = json_array_get(numbers, i);
        if (!number || json_integer_value(number) < 0)
            return error_set(err, EINVAL, "--users: this machine has no %s '%.60s'; %s",
                             is_group ? "group" : "user", name + is_group,
                             is_group ? "`getent group` lists them"
                                      : "check the name, or put @ before a group's");
    }
    return 0;
}

static void drop_look_up(struct look_up **place)
{
    struct look_up *it = *place;
    *place = it->next;
    json_decref((json_t *)it->request.params);
    strv_free(&it->names);
    free(it);
}

static void on_looked_up(void *argument, const char *failure, const struct strbuf *output)
{
    struct look_up *it = argument;
    AUTO_JSON json_t *numbers = json_parse(strbuf_text(output), output->length);
    json_t *result = NULL;
    struct error err;
    if (failure)
        error_format(&err, EIO, "looking up the users and groups %s; check the directory server",
                     failure);
    else if (check_numbers(&it->names, numbers, &err) == 0)
        it->done(&it->request, numbers, &result, &err);
    connection_answer(it->request.connection, result, &err);
    struct look_up **place = &bookings_of(it->request.daemon)->look_ups;
    while (*place != it)
        place = &(*place)->next;
    drop_look_up(place);
}

int members_look_up(const struct request *request, const struct strv *names, numbered_fn *done)
{
    struct bookings *bookings = bookings_of(request->daemon);
    struct look_up *it = xmalloc(sizeof *it);
    *it = (struct look_up){ *request, .done = done, .next = bookings->look_ups };
    bookings->look_ups = it;
    json_incref((json_t *)request->params);
    strv_add_all(&it->names, (const char *const *)names->items);
    struct child_order order = { .argv = (char *[]){ "tesseld", NULL },
                                 .function = write_numbers,
                                 .input = &(struct strbuf){ 0 },
                                 .timeout_ms = LOOK_UP_TIMEOUT_MS,
                                 .output_limit = ANSWER_MAX_BYTES };
    children_start(daemon_children(request->daemon), &order, on_looked_up, it);
    return ANSWER_DEFERRED;
}

void members_drop_look_ups(struct bookings *bookings)
{
    while (bookings->look_ups) {
        children_cancel(daemon_children(bookings->daemon), bookings->look_ups);
        drop_look_up(&bookings->look_ups);
    }
}

bool members_have(const struct stored_booking *stored, const struct identity *identity)
{
    bool found = stored->booking.made_by == identity->uid;
    for (size_t i = 0; i < stored->numbers.count && !found; i++)
        found = *stored->booking.members.items[i] == '@'
                    ? identity_has_group(identity, (gid_t)stored->numbers.items[i])
                    : stored->numbers.items[i] == identity->uid;
    return found;
}
