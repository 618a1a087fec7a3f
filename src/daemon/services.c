/* Every part of the daemon; see core/service.h. */
#include "daemon/services.h"

#include "daemon/core/accounts.h"
#include "daemon/core/attached.h"
#include "daemon/core/owners.h"
#include "daemon/core/settings.h"
#include "daemon/core/slices.h"
#include "daemon/requests/requests.h"
#include "daemon/services/bookings/bookings.h"
#include "daemon/services/budgets.h"
#include "daemon/services/dashboard.h"
#include "daemon/services/engines/engines.h"
#include "daemon/services/erasure.h"
#include "daemon/services/gitlab/runners.h"
#include "daemon/services/gpus/gpus.h"
#include "daemon/services/hooks/hooks.h"
#include "daemon/services/memory_watch.h"
#include "daemon/services/offers.h"
#include "daemon/services/outside/login_gpus.h"
#include "daemon/services/outside/outside_use.h"
#include "daemon/services/policy/policy.h"
#include "daemon/services/snapshots.h"

const struct service *const daemon_services[] = {
    /* The core needs these. */
    &accounts_service,
    &settings_service,
    &slices_service,
    &attached_service,
    &owners_service,

    /* Each of these may use those before it. */
    &hooks_service,
    &job_hooks_service,
    &offers_service,
    &waits_service,
    &reports_service,
    &retention_service,
    &erasure_service,
    &snapshots_service,
    &gpus_service,
    &outside_use_service,
    &login_gpus_service,
    &doctor_service,
    &bookings_service,
    &budgets_service,
    &memory_watch_service,
    &notices_service,
    &policy_service,
    &engines_service,
    &runners_service,
    &dashboard_service,

    /* These only answer requests. */
    &submit_service,
    &act_service,
    &list_service,
    &table_service,
    &status_service,
    &scene_service,
    &metrics_service,
    &quota_service,
    &drain_service,
    &enter_service,
    &control_service,
    NULL,
};
