/* spool.h - an attempt's folder, from this machine: script.h says what the job leaves there.
 * tessel's own marks:
 *
 *   tried   when it was last about to be submitted
 *   id      what the engine answered
 *   uid     of its Kubernetes Job, which from then on is never created again. Until there is an
 *           `id` too, the Job may lack its Secrets
 *   pod     the uid of the pod that has started
 *   cursor  how far its log has been fetched
 */
#pragma once

#include "base/strbuf.h"
#include "model/job.h"

struct spool_news {
    bool tried, revoked, again, has_uid;
    char id[128], claimant[128], pod[128]; /* empty if there is none */
    int64_t started_at;                    /* 0 unless it has been claimed */
    bool ended, signalled, late;
    struct outcome outcome;
};

/* Whether the job's own word is all that there is to know. After a signal, only the engine can say
 * why it came. */
static inline bool spool_is_conclusive(const struct spool_news *news)
{
    return news->ended && (news->late || (!news->signalled && news->outcome.exit_code <= 128));
}

/* Each takes the open folder, or -1 for one that is not there. */

struct spool_news spool_read(int folder);
/* The caller frees it; NULL if there is none. */
char *spool_get(int folder, const char *mark);
/* On to the disk. Returns whether it is. */
bool spool_set(int folder, const char *mark, const char *text);
/* Whether it is now certain that the job has not run, and never will. If so, its environment is
 * removed. */
bool spool_revoke(int folder);
bool spool_write(int folder, const char *name, const struct strbuf *text, int flags, mode_t mode);
/* The last line that the engine has logged for it, such as why the script would not run. */
void spool_last_words(int folder, struct strbuf *out);
/* Removes all but its logs, `claim` and `pod`. */
void spool_tidy(int folder);
/* Removes the folder of an attempt that has been revoked. */
void spool_remove(int spool, const char *name, int folder);
/* Opens it, and all that is made in it from then on, to one more user. Returns whether it could. */
bool spool_share(int folder, uid_t guest);
