#include "base/json/json.h"
#include "ui/cli/cli.h"
#include "ui/cli/machine/handover.h"

int cmd_gitlab(const struct args *args, struct error *err)
{
    enum { STATUS, REGISTER };
    static const char *const actions[] = {
        [STATUS] = "status", [REGISTER] = "register", "import", NULL
    };
    int action = args->n_words ? args_action(args, actions, 1, err) : STATUS;
    if (action < 0)
        return action;
    AUTO_JSON json_t *asked = json_pack("{s[] s[]}", "words", "class");
    if (args->n_words > 1)
        json_array_append_new(json_object_get(asked, "words"), json_from_text(args->words[1]));
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++) {
        if (action != REGISTER && it->option != &options[OPT_JSON])
            return error_set(err, EINVAL, "--%s is for `tessel gitlab register`", it->option->name);
        if (it->option == &options[OPT_CLASS])
            json_array_append_new(json_object_get(asked, "class"), json_from_text(it->value));
        else
            json_object_set_new(asked, it->option->name, json_from_text(it->value ?: ""));
    }
    AUTO_FREE char *text = json_dumps(asked, JSON_COMPACT);
    return hand_over(ARGV("tessel-gitlab", actions[action], text), err);
}
