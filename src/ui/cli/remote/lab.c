#include "ui/cli/remote/lab.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/os/paths.h"
#include "base/os/spawn.h"
#include "ui/cli/machine/handover.h"
#include "ui/cli/remote/near.h"
#include "ui/cli/remote/request.h"
#include "ui/term/job_words.h"
#include "ui/term/term.h"

/* tesseld reads it, so that the client need not link the configuration's libraries. */
static int read_hosts(const char *config, struct strv *out, struct error *err)
{
    AUTO_FREE char *program = NULL;
    AUTO_STRBUF struct strbuf text = { 0 };
    if (program_find("tesseld", &program, err) < 0)
        return error_result(err);
    bool succeeded = spawn_and_read(ARGV(program, "hosts", config, "json"), environ, &text);
    AUTO_JSON json_t *answer = json_parse(strbuf_text(&text), text.length);
    if (!succeeded && answer)
        return wire_error_from_json(json_object_get(answer, "error"), err);
    AUTO_STRV struct strv hosts = { 0 };
    if (!json_to_strv(answer, &hosts))
        return error_set(err, EIO, "cannot read the hosts of %s: %.300s", config,
                         strbuf_text(&text));
    for (size_t i = 0; i < hosts.count; i++) {
        if (host_check(hosts.items[i], err) < 0)
            return error_prefix(err, "%s: hosts", config);
        if (!strv_has(out, hosts.items[i]))
            strv_add(out, hosts.items[i]);
    }
    return 0;
}

int lab_find_hosts(struct strv *out, struct error *err)
{
    AUTO(paths_free) struct paths paths = { 0 };
    if (paths_find(&paths, err) < 0)
        return error_result(err);
    AUTO_FREE char *personal = paths_are_system(&paths) ? paths_personal_config() : NULL;
    if ((personal && read_hosts(personal, out, err) < 0) ||
        (!out->count && read_hosts(paths.config, out, err) < 0))
        return error_result(err);
    return out->count
               ? 0
               : error_set(err, EINVAL, "no hosts are listed; put `hosts: [gpu1, gpu2]` in %s",
                           personal ?: paths.config);
}

struct given_option *lab_ask_for_json(struct args *args)
{
    struct given_option *given = xcalloc(args->n_given + 1, sizeof *given);
    size_t count = 0;
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++)
        if (it->option != &options[OPT_COLUMNS] && it->option != &options[OPT_CSV] &&
            it->option != &options[OPT_LIMIT])
            given[count++] = *it;
    given[count++] = (struct given_option){ &options[OPT_JSON], NULL };
    args->n_given = count;
    return args->given = given;
}

/* `option` may be NULL. */
static int ask_each(const struct strv *hosts, const struct args *args, const json_t *request,
                    const char *option, struct answers *ret, struct error *err)
{
    struct args asked = *args;
    AUTO_FREE struct given_option *given = lab_ask_for_json(&asked);
    for (size_t i = 0; i < hosts->count; i++)
        answers_add(ret, hosts->items[i],
                    request_for(request, hosts->items[i], &asked, ARGV(option)));
    return gather(ret, GATHER_PROMPT, err);
}

static int exit_status(const struct answers *answers)
{
    int worst = 0;
    for (const struct answer *it = answers->items; it != answers->items + answers->count; it++)
        worst = MAX(worst, it->exit_status < 0 ? EXIT_UNREACHED : it->exit_status);
    return worst;
}

int lab_ask_all(struct args *args, struct error *err)
{
    command_fn *run = args->command->run;
    if (run != cmd_status && run != cmd_ls && run != cmd_report)
        return error_set(err, EINVAL, "`-H all` is for status, ls and report; for %s, %s",
                         args->command->name,
                         request_submits(args) && run != cmd_slurm ? "name a host, or `-H any`"
                                                                   : "name one host");
    int64_t asked = 0, shown = 0;
    AUTO_STRV struct strv hosts = { 0 };
    AUTO_JSON json_t *request = NULL;
    AUTO(answers_free) struct answers answers = { 0 };
    if ((run == cmd_ls && lab_check_ls(args, err) < 0) ||
        (run == cmd_report && lab_plan_report(args, &asked, &shown, err) < 0) ||
        lab_find_hosts(&hosts, err) < 0 || request_make(args, &request, err) < 0 ||
        ask_each(&hosts, args, request, asked ? format_short("--limit=%" PRId64, asked).text : NULL,
                 &answers, err) < 0)
        return error_result(err);
    if (run == cmd_status)
        lab_print_status(args, &answers);
    else if (run == cmd_ls)
        lab_print_jobs(args, &answers);
    else if (lab_print_report(args, &answers, shown, err) < 0)
        return error_result(err);
    return exit_status(&answers);
}

/* 0 for at once, and NEVER if nobody can tell. */
static int64_t start_of(const json_t *forecast)
{
    const json_t *reason = json_object_get(forecast, "reason");
    if (json_get_bool(forecast, "starts_now"))
        return 0;
    return job_time(reason, "expected_start") ?: job_time(reason, "estimated_start") ?: NEVER;
}

static int refuse_for_all(struct answers *answers, struct error *err)
{
    int code = answers->items->failure.code;
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++)
        code = it->failure.code == code ? code : EIO;
    answers_tell(answers);
    return error_set(err, code, "no host takes the job, so nothing was submitted");
}

/* Of equals, the first that is listed. */
static int choose_host(struct answers *answers, const char **ret, struct error *err)
{
    int64_t soonest = NEVER;
    *ret = NULL;
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++) {
        AUTO_JSON json_t *forecast = answer_json(it);
        if (forecast && (!*ret || start_of(forecast) < soonest)) {
            *ret = it->session.host;
            soonest = start_of(forecast);
        }
    }
    if (!*ret)
        return refuse_for_all(answers, err);
    for (const struct answer *it = answers->items; it != answers->items + answers->count; it++)
        if (it->exit_status < 0)
            answer_tell(it);
    if (soonest == NEVER)
        term_say("chose %s, the first that takes the job; none can say when it would start", *ret);
    else if (soonest)
        term_say("chose %s, where the job would start first, in about %s", *ret,
                 format_span(MAX(soonest - clock_wall_ms(), SECOND_MS)).text);
    else
        term_say("chose %s, where the job can start at once", *ret);
    return 0;
}

int lab_submit_to_any(struct args *args, struct error *err)
{
    if (!request_submits(args) || args->command->run == cmd_slurm)
        return error_set(err, EINVAL, "`-H any` is for submit, run and shell; for %s, name a host",
                         args->command->name);
    if (args_has(args, OPT_KEY))
        return error_set(
            err, EINVAL,
            "--key holds on one machine, and `-H any` may choose another; name a host");
    AUTO_STRV struct strv hosts = { 0 };
    AUTO_JSON json_t *request = NULL;
    AUTO(answers_free) struct answers answers = { 0 };
    const char *host;
    if (lab_find_hosts(&hosts, err) < 0 || request_make(args, &request, err) < 0 ||
        ask_each(&hosts, args, request, "--dry-run", &answers, err) < 0 ||
        choose_host(&answers, &host, err) < 0)
        return error_result(err);
    return near_run(host, args, request, err);
}
