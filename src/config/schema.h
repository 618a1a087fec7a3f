/* schema.h - every key of the configuration file. Defaults, reading, advice on unknown keys, JSON,
 * YAML and freeing all follow from these rows. */
#pragma once

#include "config/setting.h"

/* Its owner is a struct config. */
extern const struct setting config_schema;
/* Of a struct xid_rules alone. */
extern const struct setting xids_row;

#define AT(owner, field) .offset = offsetof(struct owner, field)
#define WORDS(...) .type = &scalar_word, .words = ((const char *const[]){ __VA_ARGS__, NULL })
#define MAPPING(rows) .shape = SHAPE_MAPPING, .members = (rows)
#define LIST_OF(element, row) .shape = SHAPE_LIST, .item = &(row), .item_size = sizeof(element)
#define NAMED(element, row, name_check)                                                            \
    .shape = SHAPE_NAMED, .item = &(row), .item_size = sizeof(element), .check_name = (name_check)

#define TRUTH .type = &scalar_truth, .words = ((const char *const[]){ "false", "true", NULL })

/* Such a name needs no quotes on a command line, and cannot be taken for an option. */
int check_plain_name(const char *name, const char *what, struct error *err);
int check_resource_name(const char *name, struct error *err);

/* schema_quotas.c */

extern const struct setting department_row, project_row;
int check_branch_name(const char *name, struct error *err);
int check_member(const char *name, struct error *err);
int check_members(const void *storage, struct error *err);

enum { MEMBERS_MAX = 10000 };

#define MEMBERS                                                                                    \
    .shape = SHAPE_TEXTS, .max = MEMBERS_MAX, .check = check_members, .example = "[u1, '@vision']"
#define MAX_TIME .type = &scalar_span, .positive = true

extern const struct setting idle_keys[];
int check_idle_rule(const void *storage, struct error *err);

#define IDLE_RULE                                                                                  \
    MAPPING(idle_keys), .check = check_idle_rule, .one_line = true, .lifted = "off",               \
                        .example = "{warn: 30m, stop: 1h}"

#define PROJECT_EXAMPLE "{quota: {gpus: 4}, members: [u1, '@vision']}"
#define DEPARTMENT_EXAMPLE "{quota: {gpus: 6}, projects: {vision: {quota: {gpus: 4}}}}"

/* The two keys that hold the tree, in `owner`. */
#define BRANCH_KEYS(owner)                                                                         \
    { "departments", AT(owner, departments),                                                       \
      NAMED(struct branch_entry, department_row, check_branch_name), .max = QUOTA_NODES_MAX,       \
      .example = "{cs: " DEPARTMENT_EXAMPLE "}" },                                                 \
    {                                                                                              \
        "projects", AT(owner, projects),                                                           \
            NAMED(struct branch_entry, project_row, check_branch_name),                            \
            .max = QUOTA_NODES_MAX, .example = "{vision: " PROJECT_EXAMPLE "}"                     \
    }

/* schema_gitlab.c */

enum { GITLAB_SERVERS_MAX = 64 };
extern const struct setting gitlab_row;
int check_servers(const void *storage, struct error *err);

#define LINE .type = &scalar_line, .max = PATH_MAX
#define MAYBE .type = &scalar_maybe, .words = ((const char *const[]){ "false", "true", NULL })
/* A limit of 0 is refused, since some would read it as "nothing" and some as "no limit". */
#define SOME(most) .type = &scalar_count, .positive = true, .max = (most)

#define RUNNER_EXAMPLE "{token_file: small.token, tags: [cpu=1]}"
#define GITLAB_EXAMPLE "{url: 'https://gitlab.example.com', runners: [" RUNNER_EXAMPLE "]}"

/* Lays what is given of one setting's JSON over another's, and consumes it. */
void settings_overlay(json_t *base, json_t *over);
/* Makes the path under that key absolute, if there is one. */
void settings_anchor_path(json_t *settings, const char *key, const char *config_path);
int check_environment(const void *storage, struct error *err);

/* schema_cache.c */

#define CACHE_EXAMPLE "{url: 'https://s3.example.com', bucket: caches, keys_file: cache.keys}"
extern const struct setting cache_keys[];
int check_cache(const void *storage, struct error *err);
int check_caches_apart(const struct config_list *servers, struct error *err);
/* Gives the `cache` of a runner's JSON its defaults and absolute paths, or removes an empty one. */
void cache_complete(json_t *runner, const char *config_path);

/* schema_hooks.c */

extern const struct setting hooks_keys[];

/* schema_prices.c */

extern const struct setting prices_keys[], budget_keys[];
int check_budget(const void *storage, struct error *err);

/* schema_engines.c */

enum { ENGINES_MAX = 64 };
extern const struct setting engine_row;
int check_engine_name(const char *name, struct error *err);
