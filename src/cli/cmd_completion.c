#include "base/json.h"
#include "cli/complete.h"

/* CMake makes these of the files in scripts/. */
extern const char script_bash[], script_zsh[], script_fish[];

int cmd_completion(const struct args *args, struct error *err)
{
    enum { WORDS = 3 };
    static const char *const actions[] = { "bash", "zsh", "fish", [WORDS] = "words", NULL };
    static const char *const scripts[WORDS] = { script_bash, script_zsh, script_fish };
    if (args->n_words > 1 && args_action(args, actions, args->n_words, err) == WORDS) {
        complete(args->words + 1, args->n_words - 1);
        return 0;
    }
    int action = args_action(args, actions, 0, err);
    if (action < 0)
        return action;
    if (action == WORDS)
        complete((char *[]){ "" }, 1);
    else if (args_has(args, OPT_JSON))
        json_print(json_pack("{ss}", "script", scripts[action]));
    else
        fputs(scripts[action], stdout);
    return 0;
}
