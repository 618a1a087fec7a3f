#include "ui/cli/remote/several.h"

#include <string.h>
#include <sys/utsname.h>
#include <sysexits.h>

#include "ui/cli/machine/handover.h"
#include "ui/cli/remote/lab.h"
#include "ui/cli/remote/request.h"

static int check_command(const struct args *args, struct error *err)
{
    command_fn *run = args->command->run;
    if (run == cmd_exec || run == cmd_attach || run == cmd_events || args_has(args, OPT_FOLLOW))
        return error_set(err, EINVAL, "`%s%s` takes the jobs of one host; run it for each",
                         args->command->name, args_has(args, OPT_FOLLOW) ? " -f" : "");
    return 0;
}

static void add_json(struct answer *answer, json_t *list)
{
    AUTO_JSON json_t *printed = answer_json(answer);
    if (json_is_object(printed))
        json_array_append(list, printed);
    size_t first = json_array_size(list) - json_is_object(printed);
    json_array_extend(list, printed);
    for (size_t i = first; i < json_array_size(list); i++)
        answer_label(answer, json_array_get(list, i), "id");
}

static void print_answers(const struct args *args, struct answers *answers)
{
    AUTO_JSON json_t *list = json_array();
    bool printed = false;
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++) {
        if (args_has(args, OPT_JSON)) {
            add_json(it, list);
        } else if (it->output.length) {
            if (printed && args->command->run == cmd_show)
                putchar('\n');
            fwrite(it->output.data, 1, it->output.length, stdout);
            printed = true;
        }
        answer_tell(it);
    }
    if (args_has(args, OPT_JSON) && json_array_size(list))
        json_print(json_incref(args_has(args, OPT_ANY) ? json_array_get(list, 0) : list));
}

/* As for several jobs here: only bad usage and a timeout keep their own. */
static int exit_status(const struct args *args, const struct answers *answers)
{
    int worst = 0;
    for (const struct answer *it = answers->items; it != answers->items + answers->count; it++) {
        int status = it->exit_status;
        if (status < 0 && it->failure.code)
            return EXIT_UNREACHED;
        bool is_kept = args->command->run != cmd_wait || args_has(args, OPT_ANY) ||
                       (args_has(args, OPT_TIMEOUT) && status == EX_TEMPFAIL);
        worst = MAX(worst, is_kept ? status : status > 0);
    }
    return worst;
}

/* Two may end at once. */
static void keep_only_first(struct answers *answers)
{
    bool found = false;
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++) {
        if (found || it->exit_status < 0) {
            strbuf_free(&it->output);
            strbuf_free(&it->errors);
            it->exit_status = -1;
        }
        found |= it->exit_status >= 0;
    }
}

int several_run(struct args *args, const struct parties *parties, struct error *err)
{
    AUTO_JSON json_t *request = NULL;
    AUTO(answers_free) struct answers answers = { 0 };
    struct utsname own;
    uname(&own);
    bool lists = args->command->run == cmd_ls;
    struct args asked = *args;
    AUTO_FREE struct given_option *given = lists ? lab_ask_for_json(&asked) : NULL;
    if (check_command(args, err) < 0 || (lists && lab_check_ls(args, err) < 0) ||
        request_make(args, &request, err) < 0)
        return error_result(err);
    for (const struct party *it = parties->items; it != parties->items + parties->count; it++) {
        struct args part = party_args(it, &asked);
        const char *host = it->host ?: own.nodename;
        answers_add(&answers, host, request_for(request, host, &part, ARGV(NULL)));
    }
    bool any = args_has(args, OPT_ANY);
    if (gather(&answers, lists ? GATHER_PROMPT : any ? GATHER_FIRST : GATHER_PATIENT, err) < 0)
        return error_result(err);
    if (any)
        keep_only_first(&answers);
    if (lists)
        lab_print_jobs(args, &answers);
    else
        print_answers(args, &answers);
    return exit_status(args, &answers);
}
