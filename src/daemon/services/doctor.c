/* `tessel doctor`: tessel-doctor tries each mechanism beside the loop, with the daemon's own
 * rights. */
#include "daemon/core/request.h"
#include "daemon/services.h"
#include "daemon/services/outside/login_gpus.h"
#include "daemon/services/programs.h"

/* Those who wait for the findings subscribe to this, as if it were a job. */
enum { FINDINGS = -1, TIMEOUT_MS = 120000 };

static void *create(struct daemon *daemon)
{
    (void)daemon;
    return xcalloc(1, sizeof(bool));
}

static bool *is_examining(const struct daemon *daemon)
{
    return daemon_service(daemon, &doctor_service);
}

static json_t *real_cards_json(const struct daemon *daemon)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    json_t *cards = json_array();
    for (size_t i = 0; i < machine->n_cards; i++) {
        const struct card *card = &machine->cards[i];
        if (card->stand_in)
            continue;
        json_t *json = card_to_json(card);
        json_object_set_new(json, "shares",
                            json_from_text(enforcer_share_level(daemon_enforcer(daemon), card)));
        json_array_append_new(cards, json);
    }
    return cards;
}

static json_t *facts_json(const struct daemon *daemon)
{
    const struct enforcer *enforcer = daemon_enforcer(daemon);
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    json_t *lacks = json_object();
    for (enum control control = 0; control < CONTROL_COUNT; control++) {
        const struct lack *lack = &enforcer->tree.lacks[control];
        json_object_set_new(lacks, control_name(control),
                            json_pack("{so so}", "cause", json_from_text(lack->cause), "fix",
                                      json_from_text(lack->fix)));
    }
    return json_pack("{so so sb so sb so sI so so so}", "cgroup",
                     cgroup_to_json(enforcer_tree(enforcer)), "lacks", lacks, "advisory",
                     !enforcer->on, "config", json_from_text(daemon_paths(daemon)->config),
                     "shared", daemon_is_shared(daemon), "logout_remedy",
                     json_from_text(enforcer->logout_remedy), "cards",
                     (json_int_t)daemon_hardware(daemon)->n_cards, "gpu_problem",
                     json_from_text(machine->gpu_problem), "gpus", real_cards_json(daemon),
                     "login_gpus", login_gpus_facts(daemon));
}

static void on_done(void *argument, const char *failure, const struct strbuf *output)
{
    struct daemon *daemon = argument;
    *is_examining(daemon) = false;
    json_t *checks = failure ? NULL : json_loads(strbuf_text(output), 0, NULL);
    server_announce(daemon_server(daemon), FINDINGS,
                    json_pack("{ss so so? so}", "event", "doctor", "enforcement",
                              enforcer_to_json(daemon_enforcer(daemon)), "checks", checks,
                              "failure", json_from_text(failure)));
}

static int request_doctor(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO_FREE char *program = NULL;
    if (request_check_unattached(request, "ask that", err) < 0 ||
        program_find("tessel-doctor", &program, err) < 0)
        return error_result(err);
    connection_subscribe(request->connection, FINDINGS, FINDINGS);
    *ret = json_object();
    if (*is_examining(daemon))
        return 0;
    enforcer_mend(daemon_enforcer(daemon), err); /* the trials report what is wrong */
    program_ask(daemon, program, facts_json(daemon), TIMEOUT_MS, on_done, daemon);
    *is_examining(daemon) = true;
    return 0;
}

const struct service doctor_service = {
    .name = "doctor",
    .operations = OPERATIONS({ "doctor", request_doctor, .params = { NULL } }),
    .create = create,
    .destroy = free,
};
