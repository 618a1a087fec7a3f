#include "host/shim/asking.h"

#include <unistd.h>

/* The command comes first. Services are not asked, since it may need them to save its work. */
static void list_main_container(const struct shim *shim, struct processes *out)
{
    struct process init;
    if (!process_find(shim->containers.init, &init))
        return;
    process_list_children(&init, out);
    process_add_descendants(out, 0);
}

static void list_on_host(const struct shim *shim, const struct processes *guests,
                         struct processes *out)
{
    const struct processes *members = &shim->family.members;
    for (size_t i = 0; i < members->count; i++)
        if (!processes_have(guests, members->items[i].id.pid))
            APPEND(out->items, out->count) = members->items[i];
}

static void keep_first(const struct shim *shim, struct processes *job)
{
    if (shim->record.n_parts)
        job->count = shim->first_ended ? 0 : MIN(job->count, 1);
    else if (job->count)
        job->count = process_find(shim->record.first, &job->items[0]);
}

bool ask_job(struct shim *shim, struct request *request, struct occasion occasion, bool by_owner)
{
    const struct spec *spec = shim->launch->spec;
    if (spec->gitlab || (shim->record.n_parts && !shim->containers.init.pid))
        return false;
    int64_t only_user = by_owner && shim->record.uid != geteuid() ? (int64_t)shim->record.uid : -1;
    family_refresh(&shim->family);

    /* What came in by `tessel exec` has no bearing on how the job itself is asked. */
    AUTO(processes_free) struct processes guests = { 0 };
    for (size_t i = 0; i < shim->family.guests.count; i++)
        APPEND(guests.items, guests.count) = shim->family.guests.items[i];
    process_add_descendants(&guests, 0);

    AUTO(processes_free) struct processes job = { 0 };
    if (shim->record.n_parts)
        list_main_container(shim, &job);
    else
        list_on_host(shim, &guests, &job);
    if (spec->signal_first)
        keep_first(shim, &job);
    request_make(request, &job, occasion, only_user);
    if (request->last.launchers.count && shim->client >= 0 && !shim->record.n_parts)
        lines_send(shim->client, json_pack("{ss}", "event", "asked"));
    if (!spec->signal_first)
        request_signal(request, &guests);
    return true;
}
