/* engine.h - what tessel must know of each kind of engine. Its settings are an entry of
 * config_engines(). */
#pragma once

#include "engine/command.h"
#include "model/job.h"
#include "model/launch.h"

/* An attempt's name is the installation's prefix, the job's id, a hyphen and so many random
 * characters. */
enum { NAME_TAIL_BYTES = 8 };

/* One attempt, to be submitted. */
struct parcel {
    const json_t *engine;
    const struct launch *launch; /* with no grant and no log */
    const char *name;            /* starts with `prefix` */
    const char *prefix;          /* of all this installation's names */
    const char *folder;          /* its own, in the spool */
};

/* The command that submits it. Starts as { 0 }. */
struct submission {
    struct strv argv;
    struct strbuf input;
    json_t *manifest; /* what that holds, if it is one */
    json_t *secrets;  /* for send_secrets(); never shown */
};

enum sight { SIGHT_WAITING, SIGHT_HELD, SIGHT_RUNNING, SIGHT_SUSPENDED, SIGHT_OVER };

/* One job, as the engine lists it. 0 and NULL are for what it does not say. */
struct sighting {
    char *name, *id;
    enum sight sight;
    char *text;               /* the engine's reason, for waiting or for the end */
    enum reason_code verdict; /* if it has not just let the job end */
    int exit_code;            /* -1 if unknown */
    int64_t started_at, ended_at;
    bool lingers; /* it is over, and stays there until it is removed */
    char *uid;    /* of its Kubernetes Job */
    char *pod;    /* the uid of its pod */
};

struct sightings {
    struct sighting *items;
    size_t count;
};

/* For the commands of one round: see round.h. */
struct session {
    const json_t *engine;
    const char *prefix, *user; /* whose jobs the engine takes them for */
    uid_t owner;
    struct strv env;
    const struct context *context; /* whose limits they get; NULL for the daemon's */
};

enum acceptance { ACCEPTED, REFUSED, UNCERTAIN };

struct driver {
    const char *kind;
    /* Pure. Fails with ERANGE, naming the option, at a need that the engine cannot be told. */
    int (*translate)(const struct parcel *parcel, struct submission *ret, struct error *err);
    /* What the submitting command's answer means. *ret_id is the caller's to free. */
    enum acceptance (*judge)(const struct response *response, const char *name, char **ret_id);
    /* All of the user's jobs with the prefix, in one command. */
    int (*poll)(const struct session *session, struct sightings *out, struct error *err);
    /* For jobs that a poll no longer shows. May be NULL. */
    int (*recall)(const struct session *session, const struct strv *names, struct sightings *out,
                  struct error *err);
    /* Appends the words of the command that takes the ids of jobs to end or remove. */
    void (*cancel)(const struct session *session, struct strv *out);
    /* NULL where jobs write to the spool themselves. Otherwise appends a job's output after
     * *cursor, and moves that on. */
    int (*fetch_log)(const struct session *session, const char *name, char **cursor,
                     struct strbuf *out, struct error *err);
    /* What decides which cluster its commands reach: the programs that submit and poll, and
     * patterns of variables. Each list ends with NULL. */
    const char *const *programs, *const *locators;
    /* Adds to `settings` what its commands would otherwise look up each time. May be NULL. */
    int (*pin)(const struct session *session, json_t *settings, struct error *err);
    /* NULL where one command submits a job. Otherwise judge() gives the job's uid, its id is its
     * name, and it cannot start until this has given it its environment. Safe to repeat. */
    enum acceptance (*send_secrets)(const struct session *session,
                                    const struct submission *submission, const char *uid,
                                    struct response *ret);
};

extern const struct driver lsf_driver, slurm_driver, htcondor_driver, kubernetes_driver;

const struct driver *engine_driver(const json_t *engine);
/* Whether its commands run as the daemon does, on behalf of its members. */
bool engine_lends_identity(const json_t *engine);
/* Fails with EPERM unless this user may use it. */
int engine_check_member(const json_t *engine, const char *name, const struct identity *identity,
                        struct error *err);
/* The job's, or else the engine's usual one; 0 for none. */
int64_t engine_time_ms(const struct parcel *parcel);

/* The driver's translate(), after what no engine can do has been refused. */
int engine_translate(const struct parcel *parcel, struct submission *ret, struct error *err);
/* Whether it is only letters, digits and `signs`, and so no part of an engine's syntax. */
bool engine_is_plain(const char *word, const char *signs);
/* Fails with ERANGE if an argument or a variable would send the job where polls do not look. */
int engine_refuse_detour(const struct parcel *parcel, const struct strv *words,
                         const char *const *patterns, struct error *err);
/* Fails with ERANGE. */
int engine_refuse(const struct parcel *parcel, const char *option, const char *fix,
                  struct error *err);

/* Appends the engine's names for the models in its `gpus` that the job accepts, and fails if there
 * are none. */
int engine_list_gpu_types(const struct parcel *parcel, struct strv *out, struct error *err);

void submission_free(struct submission *submission);
/* Appends one with that name, if it has the prefix; else gives NULL. */
struct sighting *sightings_add(struct sightings *list, const char *prefix, const char *name,
                               const char *id);
void sightings_free(struct sightings *list);

/* The folder in its spool for the attempt of that name. */
char *engine_folder(const json_t *engine, const char *name);
