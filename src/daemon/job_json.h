/* job_json.h - jobs as clients see them; docs/json.md is the reference. */
#pragma once

#include "api/wire.h"
#include "daemon/accounts.h"

/* `outcome` may be NULL. */
json_t *job_brief_json(int64_t id, enum job_state state, int attempt, const struct reason *reason,
                       const struct outcome *outcome);

/* The reason as other users may see it: itself, unless it could quote the command. */
const struct reason *job_discreet_reason(const struct reason *reason);

/* As much as `viewer` may see. NULL if there is no such job. */
json_t *job_json(const struct daemon *daemon, struct caller viewer, int64_t id, enum job_view view);
/* In full, or with `rows` only what a table shows. */
json_t *jobs_json(const struct daemon *daemon, struct caller viewer, const struct ids *ids,
                  bool rows);

/* Wraps a brief job, which it consumes. */
json_t *job_event_json(const struct daemon *daemon, json_t *job);
