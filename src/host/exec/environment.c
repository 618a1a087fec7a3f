#include "host/exec/environment.h"

#include "host/exec/command.h"
#include "model/mark.h"

void job_environment(const struct launch *launch, const struct record *record,
                     const char *state_dir, struct strv *forced, struct strv *defaults)
{
    launch_environment(launch, forced, defaults);
    strv_add_owned(forced, mark_format(launch->id, record->shim, state_dir));
    if (!*record->scratch)
        return;
    strv_add_owned(forced, xasprintf("TMPDIR=%s", record->scratch));
    strv_add_owned(forced, xasprintf(SCRATCH_VARIABLE "%s", record->scratch));
}
