#include <inttypes.h>

#include "base/escape.h"
#include "cli/jobs.h"

static int print_story(void *unused, const json_t *job, struct error *err)
{
    (void)unused, (void)err;
    AUTO_FREE char *story = job_story(job);
    AUTO_FREE char *safe = escape_text(story);
    printf("job %" PRId64 " %s\n", json_get_int(job, "id"), safe);
    return 0;
}

static int add_reason(void *list, const json_t *job, struct error *err)
{
    AUTO_JSON json_t *brief =
        json_pack("{sO sO sO}", "id", json_object_get(job, "id"), "state",
                  json_object_get(job, "state"), "reason", json_object_get(job, "reason"));
    return json_list_add(list, brief, err);
}

int cmd_why(const struct args *args, struct error *err)
{
    return choice_print(args, print_story, NULL, add_reason, err);
}
