/* The daemon's own services, in this process, with one more that plays the clients. */
#include "unit.h"

#include <event2/event.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/lines.h"
#include "daemon/core/slices.h"
#include "daemon/services.h"

enum { CLIENTS = 2, TABLE_SIZE = 64 };

/* Each client sends its lines, and the daemon stops once it has given so many answers. */
static struct {
    const char *lines[CLIENTS];
    size_t answers_due;
    struct daemon *daemon;
    struct client {
        int socket;
        struct lines input;
        struct event *readable;
    } clients[CLIENTS];
    json_t *answers; /* in order of arrival */
    struct strbuf calls;
    bool may_finish, work_was_freed;
} play;

static void on_readable(evutil_socket_t socket, short what, void *argument)
{
    (void)what;
    struct client *client = argument;
    assert_int_equal(lines_fill(&client->input, socket, SIZE_MAX), 0);
    for (json_t *answer; lines_next(&client->input, &answer);) {
        play.may_finish |= json_member_is(answer, "id", "finish");
        json_array_append_new(play.answers, answer);
    }
    if (json_array_size(play.answers) >= play.answers_due)
        daemon_stop(play.daemon);
}

static void *create(struct daemon *daemon)
{
    play.daemon = daemon;
    strbuf_puts(&play.calls, "create ");
    return &play;
}

static json_t *resolve(const struct daemon *daemon)
{
    (void)daemon;
    return json_integer(getpid());
}

static void configure(void *context, const json_t *resolved)
{
    (void)context;
    assert_true(json_is_integer(resolved) && json_integer_value(resolved) != getpid());
    strbuf_puts(&play.calls, "configure ");
}

static void start(void *context)
{
    (void)context;
    strbuf_puts(&play.calls, "start ");
    for (size_t i = 0; i < CLIENTS; i++) {
        struct client *client = &play.clients[i];
        client->socket = socket(AF_UNIX, SOCK_STREAM, 0);
        struct sockaddr_un address = { AF_UNIX, "socket" }; /* the daemon is in its state folder */
        assert_int_equal(connect(client->socket, (struct sockaddr *)&address, sizeof address), 0);
        fd_write_all(client->socket, play.lines[i], strlen(play.lines[i]));
        client->readable = event_new(daemon_loop(play.daemon), client->socket, EV_READ | EV_PERSIST,
                                     on_readable, client);
        event_add(client->readable, NULL);
    }
}

static void on_action(void *context, const struct action *action)
{
    (void)context;
    if (action->kind == ACTION_RECORD)
        strbuf_printf(&play.calls, "%s ", job_state_name(action->state));
}

static void destroy(void *context)
{
    (void)context;
    strbuf_puts(&play.calls, "destroy");
    for (struct client *it = play.clients; it != play.clients + CLIENTS; it++) {
        event_free(it->readable);
        lines_free(&it->input);
    }
}

static int step(const struct request *request, void *state, struct strbuf *result,
                struct error *err)
{
    (void)request, (void)state, (void)err;
    play.may_finish |= daemon_is_stopping(play.daemon);
    strbuf_puts(result, play.may_finish ? "{}" : "");
    return play.may_finish ? 0 : WORK_REMAINS;
}

static void free_work(void *state)
{
    (void)state;
    play.work_was_freed = true;
}

static int request_long(const struct request *request, json_t **ret, struct error *err)
{
    (void)ret, (void)err;
    static const struct sliced_work work = { step, .free = free_work };
    return request_in_slices(request, &work, NULL);
}

static const struct service player = {
    .name = "player",
    .operations = OPERATIONS({ .name = "long", .run = request_long }),
    .create = create,
    .destroy = destroy,
    .resolve = resolve,
    .configure = configure,
    .start = start,
    .on_action = on_action,
};

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

/* Returns the ids of the answers, with ! after an error's. The caller frees it. */
static char *serve(const char *first, const char *second, size_t answers_due)
{
    const struct service *services[TABLE_SIZE] = { 0 };
    size_t count = 0;
    for (; daemon_services[count]; count++)
        services[count] = daemon_services[count];
    services[count] = &player;

    char folder[] = "/tmp/tessel-daemon-XXXXXX";
    AUTO_FREE char *config = xasprintf("%s/config.yaml", mkdtemp(folder));
    FILE *file = fopen(config, "w");
    fputs("enforcement: advisory\nmachine: {gpus: []}\n", file);
    fclose(file);
    strbuf_free(&play.calls);
    play = (typeof(play)){ { first, second }, answers_due, .answers = json_array() };
    struct error err;
    if (daemon_serve(&(struct paths){ config, folder }, services, -1, &err) < 0)
        fail_msg("%s", err.text);
    for (size_t i = 0; i < CLIENTS; i++)
        close(play.clients[i].socket);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

    struct strbuf ids = { 0 };
    for (size_t i = 0; i < json_array_size(play.answers); i++) {
        const json_t *answer = json_array_get(play.answers, i);
        strbuf_separate(&ids, " ");
        strbuf_printf(&ids, "%s%s", json_get_string(answer, "id"),
                      json_object_get(answer, "error") ? "!" : "");
    }
    json_decref(play.answers);
    return strbuf_take(&ids);
}

#define ASK(id, op, params)                                                                        \
    "{\"v\": 1, \"id\": \"" id "\", \"op\": \"" op "\", \"params\": {" params "}}\n"

static void test_hooks_follow_a_reload_and_a_job(void **state)
{
    (void)state;
    AUTO_FREE char *ids =
        serve(ASK("a", "reload", "")
                  ASK("b", "submit", "\"command\": [\"true\"], \"cwd\": \"/\", \"hold\": true")
                      ASK("c", "cancel", "\"select\": {\"last\": true}"),
              "", 3);
    assert_string_equal(ids, "a b c");
    assert_string_equal(play.calls.data, "create configure start configure cancelled destroy");
}

static void test_long_work_holds_up_only_its_own_connection(void **state)
{
    (void)state;
    AUTO_FREE char *ids =
        serve(ASK("long", "long", "") ASK("behind", "ping", ""), ASK("finish", "status", ""), 3);
    assert_string_equal(ids, "finish long behind");
}

static void test_work_is_finished_at_a_stop(void **state)
{
    (void)state;
    AUTO_FREE char *ids = serve(ASK("before", "ping", "") ASK("long", "long", ""), "", 1);
    assert_string_equal(ids, "before");
    assert_true(play.may_finish && play.work_was_freed);
}

static void test_unknown_operations_and_parameters_are_refused(void **state)
{
    (void)state;
    AUTO_FREE char *ids = serve(ASK("a", "short", "") ASK("b", "long", "\"very\": true"), "", 2);
    assert_string_equal(ids, "a! b!");
}

static void test_no_two_services_share_a_name_or_an_operation(void **state)
{
    (void)state;
    AUTO_JSON json_t *names = json_object();
    AUTO_JSON json_t *operations = json_object();
    for (const struct service *const *service = daemon_services; *service; service++) {
        assert_null(json_object_get(names, (*service)->name));
        json_object_set(names, (*service)->name, json_true());
        assert_int_equal(!(*service)->create, !(*service)->destroy);
        for (const struct operation *it = (*service)->operations; it && it->name; it++) {
            assert_null(json_object_get(operations, it->name));
            json_object_set(operations, it->name, json_true());
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hooks_follow_a_reload_and_a_job),
        cmocka_unit_test(test_long_work_holds_up_only_its_own_connection),
        cmocka_unit_test(test_work_is_finished_at_a_stop),
        cmocka_unit_test(test_unknown_operations_and_parameters_are_refused),
        cmocka_unit_test(test_no_two_services_share_a_name_or_an_operation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
