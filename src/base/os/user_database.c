#include "base/os/user_database.h"

#include <grp.h>
#include <pwd.h>
#include <regex.h>
#include <string.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/units.h"

static bool lists(const struct identity *identity, gid_t group)
{
    for (size_t i = 0; i < identity->n_groups; i++)
        if (identity->groups[i] == group)
            return true;
    return false;
}

/* Its primary group follows the others. */
static gid_t group_at(const struct identity *identity, size_t i)
{
    return i < identity->n_groups ? identity->groups[i] : identity->gid;
}

void identity_add_groups(struct identity *identity, const struct identity *more)
{
    for (size_t i = 0; i <= more->n_groups; i++)
        if (!lists(identity, group_at(more, i)))
            APPEND(identity->groups, identity->n_groups) = group_at(more, i);
}

static void add_login_group(const char *name, struct identity *identity)
{
    const struct group *group = getgrnam(name);
    int64_t number = group ? group->gr_gid : 0;
    struct error ignored;
    if (group || parse_integer(name, 0, UINT32_MAX - 1, &number, &ignored) == 0)
        APPEND(identity->groups, identity->n_groups) = (gid_t)number;
}

static void add_listed_groups(const struct passwd *user, struct identity *identity)
{
    AUTO(identity_free) struct identity listed = identity_of_login(user);
    identity_add_groups(identity, &listed);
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
    ret->identity = (struct identity){ .uid = uid, .gid = found->pw_gid };
    add_listed_groups(found, &ret->identity);
    for (size_t i = 0; i < login_groups->count; i++)
        add_login_group(login_groups->items[i], &ret->identity);
    return 0;
}

/* Then a group that is not found has surely been deleted. */
static bool all_groups_are_local(void)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    regex_t local;
    if (file_read("/etc/nsswitch.conf", (size_t)MIB, &text) == -ENOENT)
        return true;
    if (regcomp(&local, "^group:(files|systemd|\\[[^]]*]|[ \t])*(#|$)",
                REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&local, strbuf_text(&text), 0, NULL, 0) == 0;
    regfree(&local);
    return matches;
}

void user_entry_ask_about(struct user_entry *entry, const struct identity *claimed)
{
    bool any_found = false;
    for (size_t i = 0; entry->name && i <= claimed->n_groups; i++) {
        gid_t group = group_at(claimed, i);
        if (identity_has_group(&entry->identity, group))
            continue;
        if (getgrgid(group))
            any_found = true;
        else if (!all_groups_are_local())
            APPEND(entry->in_doubt.groups, entry->in_doubt.n_groups) = group;
    }
    /* An outage may have ended since the first listing. */
    struct passwd user = { .pw_name = entry->name, .pw_gid = entry->identity.gid };
    if (any_found)
        add_listed_groups(&user, &entry->identity);
}

void user_entry_free(struct user_entry *entry)
{
    identity_free(&entry->in_doubt);
    free(TAKE(entry->name));
    identity_free(&entry->identity);
}

json_t *user_entry_to_json(const struct user_entry *entry)
{
    return json_pack("{so so so}", "name", json_from_text(entry->name), "identity",
                     identity_to_json(&entry->identity), "in_doubt",
                     identity_to_json(&entry->in_doubt));
}

void user_entry_from_json(const json_t *json, struct user_entry *ret)
{
    *ret = (struct user_entry){ .name = json_get_text(json, "name") };
    identity_from_json(json_object_get(json, "identity"), &ret->identity);
    identity_from_json(json_object_get(json, "in_doubt"), &ret->in_doubt);
}

static void keep_groups(struct identity *identity, const struct identity *now, struct strbuf *lost)
{
    size_t kept = 0;
    for (size_t i = 0; i <= identity->n_groups; i++) {
        bool primary = i == identity->n_groups;
        gid_t group = group_at(identity, i);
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
    for (size_t i = 0; i <= identity->n_groups; i++) {
        gid_t group = group_at(identity, i);
        if (lists(&entry->in_doubt, group) && !identity_has_group(&entry->identity, group))
            return error_set(
                err, EAGAIN,
                "the user database does not give group %u, which %s submitted a job with, as when "
                "a directory server is down. If that group is gone, cancel such jobs and submit "
                "them from a new login; or `sudo groupadd -g %u gone-%u` lets them run without it",
                group, entry->name, group, group);
    }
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
    if (user_entry_look_up(identity->uid, login_groups, &entry, err) < 0)
        return error_result(err);
    user_entry_ask_about(&entry, identity);
    return user_entry_restrict(&entry, name, identity, &lost, err);
}
