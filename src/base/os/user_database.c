#include "base/os/user_database.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/text/units.h"

static void add_login_group(const char *name, struct identity *identity)
{
    const struct group *group = getgrnam(name);
    int64_t number = group ? group->gr_gid : 0;
    struct error ignored;
    if (group || parse_integer(name, 0, UINT32_MAX - 1, &number, &ignored) == 0)
        APPEND(identity->groups, identity->n_groups) = (gid_t)number;
}

int user_entry_look_up(uid_t uid, const struct strv *login_groups, struct user_entry *ret,
                       struct error *err)
{
    *ret = (struct user_entry){ 0 };
    errno = 0;
    const struct passwd *found = getpwuid(uid);
    if (!found) /* a source that is not there at all gives ENOENT */
        return errno && errno != ENOENT
                   ? error_set(err, EAGAIN, "the user database does not answer: %m")
                   : 0;
    ret->name = xstrdup(found->pw_name);
    AUTO(identity_free) struct identity listed = identity_of_login(found);
    ret->identity = (struct identity){ .uid = uid, .gid = listed.gid };
    for (size_t i = 0; i < listed.n_groups; i++)
        APPEND(ret->identity.groups, ret->identity.n_groups) = listed.groups[i];
    for (size_t i = 0; i < login_groups->count; i++)
        add_login_group(login_groups->items[i], &ret->identity);
    return 0;
}

void user_entry_free(struct user_entry *entry)
{
    free(TAKE(entry->name));
    identity_free(&entry->identity);
}

json_t *user_entry_to_json(const struct user_entry *entry)
{
    return json_pack("{so so}", "name", json_from_text(entry->name), "identity",
                     identity_to_json(&entry->identity));
}

void user_entry_from_json(const json_t *json, struct user_entry *ret)
{
    *ret = (struct user_entry){ .name = json_get_text(json, "name") };
    identity_from_json(json_object_get(json, "identity"), &ret->identity);
}

static void keep_groups(struct identity *identity, const struct identity *now, struct strbuf *lost)
{
    size_t kept = 0;
    for (size_t i = 0; i <= identity->n_groups; i++) {
        bool primary = i == identity->n_groups;
        gid_t group = primary ? identity->gid : identity->groups[i];
        if (identity_has_group(now, group)) {
            if (!primary)
                identity->groups[kept++] = group;
        } else if (primary || group != identity->gid) {
            strbuf_separate(lost, ", ");
            strbuf_printf(lost, "%u", group);
        }
    }
    identity->n_groups = kept;
    if (!identity_has_group(now, identity->gid))
        identity->gid = now->gid;
}

int user_entry_restrict(const struct user_entry *entry, const char *name, struct identity *identity,
                        struct strbuf *lost, struct error *err)
{
    AUTO_FREE char *number = xasprintf("%u", identity->uid);
    bool was_listed = name && strcmp(name, number) != 0;
    /* Directories of Windows accounts spell a name as it was asked for. */
    if (entry->name ? was_listed && strcasecmp(entry->name, name) != 0 : *identity->login)
        return error_set(
            err, EPERM, "the account of its owner, %s, has been deleted or renamed; submit it anew",
            name);
    if (!entry->name && was_listed)
        return error_set(err, EAGAIN,
                         "the user database does not list its owner, %s; if that account is gone, "
                         "cancel its jobs",
                         name);
    if (entry->name)
        keep_groups(identity, &entry->identity, lost);
    return 0;
}

int identity_renew(struct identity *identity, const char *name, const struct strv *login_groups,
                   struct error *err)
{
    if (!identity || identity->uid == geteuid())
        return 0;
    AUTO(user_entry_free) struct user_entry entry = { 0 };
    AUTO_STRBUF struct strbuf lost = { 0 };
    return user_entry_look_up(identity->uid, login_groups, &entry, err)
               ?: user_entry_restrict(&entry, name, identity, &lost, err);
}
