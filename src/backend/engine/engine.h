/* engine.h - the drivers of other schedulers, and what they share.
 *
 * A driver only builds an engine's command lines and reads its answers. Timeouts, retries, logs and
 * never running a job twice are the same for all, in round.h. Wherever a `json_t *engine` appears,
 * it is one engine's settings, from config_engines(). */
#pragma once

#include "backend/engine/command.h"
#include "model/job.h"
#include "model/launch.h"

/* An attempt's name is the installation's prefix, the job's id, a hyphen and so many random
 * characters. The engine gets it as the job's name, which is how a poll finds the job again. */
enum { NAME_TAIL_BYTES = 8 };

/* One attempt, to be submitted. */
struct engine_job {
    const json_t *engine;
    const struct launch *launch; /* with no grant and no log */
    const char *name;            /* starts with `prefix` */
    const char *prefix;          /* of all this installation's names */
    const char *folder;          /* its own, in the spool */
};

/* The command that submits a job. Starts as { 0 }. */
struct submission {
    struct strv argv;
    struct strbuf input;
    json_t *manifest; /* the input as JSON, if it is that */
    json_t *secrets;  /* for send_secrets(); never shown */
};

enum listed_state { LISTED_WAITING, LISTED_HELD, LISTED_RUNNING, LISTED_SUSPENDED, LISTED_ENDED };

/* Whether something has gone wrong with the start of a job that waits. */
enum hindrance { UNHINDERED, HINDERED, HINDERED_FOR_GOOD };

/* Of the container that keeps a pod's output; see kubernetes_relay.h. */
enum relay_state { RELAY_NONE, RELAY_THERE, RELAY_LEAVING, RELAY_GONE };

/* How many times `settle` a start may go on failing, as when a registry is down. */
enum { HINDERED_SETTLES = 10 };

/* One job, as the engine lists it. What the engine does not say is 0 or NULL. */
struct listed_job {
    char *name, *id;
    enum listed_state state;
    char *text;             /* the engine's reason, for waiting or for the end */
    enum reason_code cause; /* set if the engine ended the job */
    int exit_code;          /* -1 if unknown */
    int64_t started_at, ended_at;
    bool needs_removal; /* it has ended, and stays listed until it is cancelled */
    char *uid;          /* of its Kubernetes Job */
    char *pod;          /* the uid of its pod */
    char *pod_name;
    bool gated; /* that pod waits for release() */
    enum hindrance hindrance;
    bool may_be_too_long; /* it waits for a limit of the site's, which less time might meet */
    enum relay_state relay;
    int64_t grace_ms;  /* how long stop() may take to end its command */
    json_t *successor; /* for send_successor(), if it could not start but that may */
    bool is_successor;
};

struct listing {
    struct listed_job *items;
    size_t count;
};

/* One step through a job's output. The caller fills in the first two, and frees the texts. */
struct log_part {
    char *cursor;     /* NULL at the start; it is moved on */
    int64_t log_size; /* of the log that the text is for */
    struct strbuf text;
    bool is_open;  /* more is known to follow, even if the job has ended */
    bool has_more; /* and can be had in a moment */
};

/* What an engine's commands run with, during one round. */
struct session {
    const json_t *engine;
    const char *prefix, *user; /* `user` owns the jobs, as the engine sees it */
    uid_t owner;
    struct strv env;
    const struct context *context; /* whose limits the commands get; NULL for the daemon's */
};

/* After UNCERTAIN, the job is looked for before it is sent again. Say that whenever in doubt. */
enum acceptance { ACCEPTED, REFUSED, UNCERTAIN };

/* A key of the configuration that only some engines have. Its value is text, unless flags differ.
 */
struct driver_key {
    const char *name;
    unsigned flags;
    const char *same_as; /* the common key that this is another name for, or NULL */
};

enum {
    KEY_ARGUMENTS = 1 << 0,   /* a list of arguments, with variables such as %C */
    KEY_PATH = 1 << 1,        /* relative to the configuration's folder */
    KEY_USER = 1 << 2,        /* a user that jobs are submitted as, through sudo */
    KEY_CREDENTIALS = 1 << 3, /* credentials that all the engine's members share */
    KEY_PLACE = 1 << 4,       /* jobs sent under one value cannot be found under another */
    KEY_TREE = 1 << 5,        /* any YAML mapping, which the driver's check() looks into */
};

/* Lists end with NULL or { 0 }. Those of variables hold shell patterns. */
struct driver {
    const char *kind;
    const struct driver_key *keys;   /* optional */
    const char *misplaced_key_error; /* for another kind of engine that has one of them */
    int (*check)(const json_t *engine, struct error *err); /* optional: of the settings */

    const char *const *programs;          /* that submit, then that poll */
    const char *const *cluster_variables; /* that decide which cluster those programs reach */
    const char *const *harmful_variables; /* optional: kept from those programs */
    const char *const *job_variables; /* optional: set by the engine, so no job takes them along */
    const char *id_variable;          /* has a running job's id; unused with fetch_log() */

    /* Pure. Fails through engine_refuse() at a need that the engine cannot be told. */
    int (*translate)(const struct engine_job *job, struct submission *ret, struct error *err);
    /* Reads the submitting command's answer. The caller frees *ret_id. */
    enum acceptance (*judge)(const struct response *response, char **ret_id);
    /* Lists all of the user's jobs in one command. It must fail if the engine does not answer,
     * since an empty list means that the jobs are gone. */
    int (*poll)(const struct session *session, struct listing *out, struct error *err);
    /* Appends the command that ends or removes jobs; their ids will follow. */
    void (*cancel)(const struct session *session, struct strv *out);

    /* Optional: looks up jobs that poll() no longer shows. Each name has an id, which is empty
     * unless the engine is known to have taken the job. */
    int (*poll_history)(const struct session *session, const struct strv *names,
                        const struct strv *ids, struct listing *out, struct error *err);
    /* Optional: asks the site what translate() must know for this job, unless `settings` say, and
     * adds that to them. ENOENT refuses the job; after another failure it waits. */
    int (*ask_site)(const struct session *session, const struct needs *needs, json_t *settings,
                    struct error *err);
    /* For a driver that sets `may_be_too_long`: like cancel(), but spares jobs that have started.
     */
    void (*withdraw)(const struct session *session, struct strv *out);
    /* Optional: fits a submission to the cluster, just before it is sent. */
    enum acceptance (*adapt)(const struct session *session, struct submission *submission,
                             struct response *ret);
    /* Optional, for jobs that cannot write to the spool and so run without script.h: gets a job's
     * output after the cursor, with a note where some may be lost. Fails with EPERM for good. */
    int (*fetch_log)(const struct session *session, const struct listed_job *job,
                     struct log_part *part, struct error *err);
    /* Optional: appends the command that ends the jobs in pods with a relay, and keeps their
     * output; the pods' names will follow. */
    void (*stop)(const struct session *session, struct strv *out);
    /* Optional: submits a listed job's `successor`. Must be safe to repeat. EINVAL means that it
     * will never be taken. */
    int (*send_successor)(const struct session *session, const json_t *job, struct error *err);
    /* Optional: appends the command that lets `gated` pods start; their names will follow. */
    void (*release)(const struct session *session, struct strv *out);
    /* Optional: whether the engine may still be trying to start a job that is HINDERED, going by
     * its texts in two polls in a row. */
    bool (*may_be_trying)(const char *before, const char *now);
    /* Optional: adds to `settings` the user's present defaults, which the job then keeps. */
    int (*pin_settings)(const struct session *session, json_t *settings, struct error *err);
    /* Optional, for a job that cannot start until a second command has sent its environment.
     * judge() then gives the job's uid, and its id is its name. Must be safe to repeat. */
    enum acceptance (*send_secrets)(const struct session *session,
                                    const struct submission *submission, const char *uid,
                                    struct response *ret);
};

extern const struct driver *const engine_drivers[]; /* up to a NULL */

/* NULL if its kind is missing or unknown. */
const struct driver *engine_driver(const json_t *engine);
/* Never NULL: the list is empty for a driver with no keys, and for no driver. */
const struct driver_key *driver_keys(const struct driver *driver);
/* Checks the settings against the driver, and copies each `same_as` key to its common name. */
int engine_normalize(json_t *engine, struct error *err);
/* The name of the first of its driver's keys that is set and has one of the flags, or NULL. */
const char *engine_find_key(const json_t *engine, unsigned flags);
/* Whether its commands run with the daemon's rights, on behalf of its members. */
bool engine_lends_identity(const json_t *engine);
/* Whether the jobs that were sent under one's settings can be found under the other's. */
bool engine_is_same_place(const json_t *a, const json_t *b);
/* Fails with EPERM unless this user may use the engine. */
int engine_check_member(const json_t *engine, const char *name, const struct identity *identity,
                        struct error *err);
/* The path of the folder in its spool for the attempt of that name. The caller frees it. */
char *engine_folder(const json_t *engine, const char *name);
/* Refuses what no engine can do, and then calls the driver's translate(). */
int engine_translate(const struct engine_job *job, struct submission *ret, struct error *err);
void submission_free(struct submission *submission);

/* For drivers. */

/* The job's time limit, or else the engine's default; 0 for none. */
int64_t engine_time_ms(const struct engine_job *job);
/* Whether it has only letters, digits and `signs`, and so none of an engine's syntax. */
bool engine_is_plain(const char *word, const char *signs);
/* Fails with ERANGE, saying that the engine cannot be given `option`. `fix` may be NULL. */
int engine_refuse(const struct engine_job *job, const char *option, const char *fix,
                  struct error *err);
/* The same for a word that matches a pattern, and so would send the job where polls do not look. */
int engine_refuse_other_cluster(const struct engine_job *job, const struct strv *words,
                                const char *const *patterns, struct error *err);
/* Appends the engine's names for those of its `gpus` that the job accepts. Fails if none does. */
int engine_list_gpu_types(const struct engine_job *job, struct strv *out, struct error *err);

/* Appends a job and returns it, if its name has the prefix. Otherwise returns NULL. */
struct listed_job *listing_add(struct listing *list, const char *prefix, const char *name,
                               const char *id);
void listing_free(struct listing *list);
