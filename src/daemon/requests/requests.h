/* requests.h - the services that only answer requests, and what they share. */
#pragma once

#include "daemon/core/service.h"

extern const struct service act_service, control_service, drain_service, enter_service,
    list_service, metrics_service, quota_service, scene_service, status_service, submit_service;

bool is_drained(const struct daemon *daemon, enum drain_kind kind, const char *name);
/* `tessel status --json`, but for its jobs. */
json_t *machine_status_json(const struct daemon *daemon);
json_t *quota_tree_json(struct daemon *daemon);
/* Appends the first `limit` jobs that are running, or that are waiting. */
void select_running(const struct daemon *daemon, size_t limit, struct ids *out);
void select_waiting(const struct daemon *daemon, size_t limit, struct ids *out);
