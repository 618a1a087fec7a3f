/* tessel-gitlab: `serve` for the daemon; or for `tessel gitlab`, an action and its arguments as
 * JSON. */
#include <string.h>

#include "base/os/file.h"
#include "gitlab/runner/serve.h"
#include "gitlab/runner/setup.h"
#include "ui/term/term.h"

static int run(int argc, char **argv, struct error *err)
{
    AUTO_JSON json_t *asked = argc == 3 ? json_loads(argv[2], 0, NULL) : NULL;
    if (argc == 2 && strcmp(argv[1], "serve") == 0)
        return gitlab_serve(err);
    if (!asked)
        return error_set(err, EINVAL,
                         "tessel-gitlab is not run by hand; see `tessel gitlab --help`");
    return (strcmp(argv[1], "register") == 0 ? setup_register
            : strcmp(argv[1], "import") == 0 ? setup_import
                                             : setup_status)(asked, err);
}

int main(int argc, char **argv)
{
    reserve_standard_fds();
    struct error err;
    if (run(argc, argv, &err) == 0)
        return EXIT_SUCCESS;
    term_say("%s", err.text);
    return err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
