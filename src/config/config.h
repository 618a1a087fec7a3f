/* config.h - the configuration file, checked, and the machine that it describes.
 *
 * Only config_load() reads anything; hardware arrives as data. Results keep no pointer to their
 * arguments. To add a key, give it a field here and a row in schema.c. */
#pragma once

#include <stdio.h>

#include "base/text/strv.h"
#include "config/hooks.h"
#include "model/hardware.h"
#include "model/needs.h"
#include "model/prices.h"
#include "model/sched_settings.h"

enum enforcement { ENFORCEMENT_AUTO, ENFORCEMENT_ADVISORY };
enum gpu_ids { GPU_IDS_UUID, GPU_IDS_INDEX };
enum outside_use { OUTSIDE_USE_AVOID, OUTSIDE_USE_IGNORE };
enum login_gpus { LOGIN_GPUS_ALLOW, LOGIN_GPUS_DENY };
enum bookers { BOOKERS_ADMINISTRATORS, BOOKERS_MEMBERS };
enum on_error { ON_ERROR_HOLD, ON_ERROR_BUILTIN };
enum truth { TRUTH_FALSE, TRUTH_TRUE };

/* A list or a map of names, in the order written. */
struct config_list {
    void *items;
    size_t count;
    bool given; /* tells [] from a key that was left out */
};

/* Lists of int64_t: the Xids that are to be treated otherwise than by default. */
struct xid_rules {
    struct config_list ignore, drain, kill;
};

/* An entry of machine.gpus: a real card if it has a uuid, else stand-ins. 0 and NULL mean "not
 * given". */
struct gpu_entry {
    char *uuid, *name;
    int64_t capability_tenths, mem, count;
    struct config_list labels; /* of struct label */
    int line;
};

struct reserve {
    int64_t cpu_milli, mem;
    int line;
};

/* The machine as written. Outside this folder, use config_build_machine(). */
struct declared_machine {
    int64_t cpu_milli, mem; /* 0 leaves them to discovery */
    /* Of the machine-wide resources. For scratch disk, 0 stands for the space free in scratch_dir,
     * which the caller fills in. */
    int64_t totals[RESOURCE_FIRST_COUNTED];
    struct reserve reserve;
    struct config_list gpus; /* of struct gpu_entry */
};

/* An entry of partitions. CPUs and memory of 0 were left out, and stand for an equal share. */
struct partition_entry {
    char *name;
    char *gpus; /* an expression; NULL takes no card */
    int64_t cpu_milli, mem, max_time_ms;
    struct strv members;
    int line;
};

/* limits.per_user, or an entry of limits.users. What was left out is 0, and `unlimited` is
 * UNBOUNDED. For the limits of a given user, see machine_user_limits(). */
struct per_user {
    char *name;          /* only of an entry */
    int64_t max_time_ms; /* likewise */
    int64_t cpu_milli, mem, gpus;
    int64_t machine_wide[RESOURCE_FIRST_COUNTED];
    struct config_list resources; /* of struct counted */
    int64_t running_jobs, queued_jobs, connections, log_space;
    int line;
};

struct limits {
    struct per_user per_user;
    struct config_list users; /* of struct per_user */
    int64_t max_time_ms;
    int64_t processes; /* of one job, threads included; 0 leaves it to the caller */
};

/* A `quota` or a `limit`. Amounts that were left out are NOT_GIVEN; cards count in WHOLE_CARDs. */
struct amounts {
    int64_t cpu_milli, mem, gpus;
    struct config_list gpu_models, resources; /* of struct counted */
};

#define NOT_GIVEN INT64_C(-1)

/* Of an hour, in millionths of the currency; see config/prices.h. */
struct prices {
    char *currency, *since;  /* either may be NULL */
    int64_t cpu, gib;        /* or NOT_GIVEN */
    struct config_list gpus; /* of struct counted, named as for --gpu-model */
};

/* A department or a project. */
struct branch_entry {
    char *name;
    struct amounts quota, limit;
    int64_t weight_milli, max_time_ms;
    struct idle_rule idle;
    struct budget budget;
    struct strv members;
    struct config_list departments, projects; /* of struct branch_entry */
    int line;
};

/* 0 keeps all. */
struct retention {
    int64_t max_age_ms, max_size;
};

struct policy_settings {
    struct strv command; /* an argument vector; empty if there is no script */
    int64_t timeout_ms;
    enum on_error on_error;
    char *user; /* whom a root daemon that others can reach runs it as */
};

struct web_settings {
    char *listen; /* NULL for no dashboard */
    struct strv hosts;
};

/* As enum truth, where a key that is left out is inherited. */
enum maybe { MAYBE_UNSAID, MAYBE_FALSE, MAYBE_TRUE };

/* What may be said of all of a GitLab's runners, or of one. config_gitlab_runners() is how others
 * read these. */
struct runner_settings {
    char *user, *project, *executor, *image, *network, *builds_dir, *cache_dir, *environment_file;
    char *pre_get_sources_script, *post_get_sources_script, *pre_build_script, *post_build_script;
    struct strv environment, volumes, pull_policy, allowed_images, allowed_services;
    struct strv cap_add, cap_drop, credential_helpers;
    enum maybe drop_limits, preemptible, privileged;
    int64_t output_limit, limit, max_waiting;
    struct runner_needs {
        int64_t cpu_milli, mem, gpus, gpu_mem, time_ms;
        char *gpu_model, *gpu_where, *partition;
    } needs, max;
};

struct runner_entry {
    struct runner_settings settings;
    char *name, *token_file;
    struct strv tags;
    enum truth run_untagged;
    int line;
};

/* S3-compatible storage; there is none without a `url`. */
struct cache_entry {
    char *url, *bucket, *keys_file, *region, *path, *ca_file, *encryption, *encryption_key_id;
    enum maybe shared, path_style;
    int64_t max_upload;
};

struct gitlab_entry {
    struct runner_settings settings;
    char *url, *ca_file, *proxy, *no_proxy, *api_token_file;
    struct strv projects;
    int64_t check_interval_ms;
    struct cache_entry cache;
    struct config_list runners; /* of struct runner_entry */
    int line;
};

/* An engine's cards, of one model. */
struct engine_gpu {
    char *name, *type;
    int64_t capability_tenths, mem;
};

enum { DRIVER_KEYS_MAX = 32 }; /* of all drivers together */

/* config_engines() is how others read it. */
struct engine_entry {
    char *name, *kind, *spool;
    unsigned overflow;
    int64_t overflow_after_ms, poll_ms, timeout_ms, settle_ms, overhead_ms, default_time_ms;
    struct strv members, environment, arguments, extra_arguments, gpu_arguments;
    struct config_list gpus;                   /* of struct engine_gpu */
    struct strv driver_lists[DRIVER_KEYS_MAX]; /* for the drivers' keys that are lists */
    json_t *driver_trees[DRIVER_KEYS_MAX];     /* for those that are mappings */
    char *driver_texts[DRIVER_KEYS_MAX];       /* and for the others */
    int line;
};

struct config {
    char *path;
    bool found; /* whether the file exists */
    struct declared_machine machine;
    char *scratch_dir;             /* absolute */
    struct config_list resources;  /* of struct counted */
    struct config_list partitions; /* of struct partition_entry */
    struct needs_defaults defaults;
    enum enforcement enforcement;
    char *admin_group;        /* may be NULL */
    struct strv login_groups; /* that logins get, though the user database does not list them */
    struct limits limits;
    struct strv shared_images; /* patterns */
    enum gpu_ids gpu_ids;
    enum outside_use outside_gpu_use;
    enum login_gpus login_gpus;
    struct xid_rules xids;
    struct idle_rule idle;
    int64_t kill_after_ms; /* from SIGTERM to SIGKILL, when a job is cancelled or out of time */
    struct timing timing;
    struct config_list departments, projects; /* of struct branch_entry */
    int64_t grace_ms, min_runtime_ms, backoff_ms;
    enum truth by_priority;
    struct retention retention;
    struct policy_settings policy;
    enum bookers bookers;
    struct hook_settings hooks;
    struct prices prices;
    struct strv hosts; /* the lab's machines, as ssh knows them */
    struct web_settings web;
    struct config_list gitlab;  /* of struct gitlab_entry */
    struct config_list engines; /* of struct engine_entry */
};

/* A missing file gives the defaults. A mistake is EINVAL, as "PATH:LINE: cause; fix". */
int config_load(const char *path, struct config **ret, struct error *err);

/* What was discovered, overridden by what the configuration declares, less the reserve, cut into
 * one node for each partition. Finds the mistakes that only show beside the hardware, and reports
 * them as config_load() does. */
int config_build_machine(const struct config *config, const struct hardware *hardware,
                         struct machine **ret, struct error *err);

/* As matcher_check_names(), with the labels of `machine.gpus`, even of a card that is missing. */
int config_check_gpu_names(const struct config *config, const char *where, bool for_engine,
                           struct error *err);

/* Those of a user whom limits.users does not name. */
struct user_limits config_usual_limits(const struct config *config, const struct machine *machine);

/* All that the scheduler takes from it, for that machine. */
struct sched_settings config_sched_settings(const struct config *config,
                                            const struct machine *machine);

/* An array with an object for each runner: its keys as `config show --json` has them, over its
 * server's, with defaults, a `name`, absolute paths, and the `server`'s position. */
json_t *config_gitlab_runners(const struct config *config);

/* An array with an object for each engine: its keys as `config show --json` has them, but those
 * with no value; its `name`; absolute paths; and Arvados's lists as `arguments` and
 * `gpu_arguments`. */
json_t *config_engines(const struct config *config, const char *state_dir);

/* Every setting in force, defaults and discovered values included. The YAML is a valid
 * configuration for the same machine; in the JSON, sizes are bytes and spans are seconds. */
json_t *config_to_json(const struct config *config, const struct hardware *hardware);
void config_write_yaml(const struct config *config, const struct hardware *hardware, FILE *out);

/* What the cards' drivers are told (see gpu/driver.h), as JSON. The caller frees it. */
char *config_gpu_settings(const struct config *config);

/* Takes NULL. */
void config_free(struct config *config);

static inline void config_freep(struct config **config)
{
    config_free(*config);
}
