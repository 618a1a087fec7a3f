#include "base/os/identity.h"

#include <grp.h>
#include <linux/keyctl.h>
#include <pwd.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text/units.h"

int identity_of_peer(int socket, struct identity *ret)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    size = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) < 0 && errno != ERANGE)
        return -errno;
    AUTO_FREE gid_t *groups = xmalloc(size);
    if (size && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return -errno;
    *ret = (struct identity){ peer.uid, peer.gid, TAKE(groups), .n_groups = size / sizeof(gid_t) };
    return 0;
}

struct identity identity_of_login(const struct passwd *entry)
{
    struct identity identity = { .uid = entry->pw_uid, .gid = entry->pw_gid };
    AUTO_FREE char *name = xstrdup(entry->pw_name);
    int count = 1;
    do
        identity.groups = xreallocarray(identity.groups, (size_t)count, sizeof(gid_t));
    while (getgrouplist(name, identity.gid, identity.groups, &count) < 0);
    identity.n_groups = (size_t)count;
    return identity;
}

int identity_look_up(const char *user, struct identity *ret, struct error *err)
{
    int64_t number;
    const struct passwd *entry = getpwnam(user);
    if (!entry && parse_integer(user, 0, UINT32_MAX - 1, &number, err) == 0)
        entry = getpwuid((uid_t)number);
    if (!entry)
        return error_set(err, ENOENT, "there is no user '%s'", user);
    *ret = identity_of_login(entry);
    return 0;
}

bool identity_has_group(const struct identity *identity, gid_t group)
{
    for (size_t i = 0; i < identity->n_groups; i++)
        if (identity->groups[i] == group)
            return true;
    return identity->gid == group;
}

bool identity_local_name(uid_t uid, char **ret)
{
    FILE *users = fopen("/etc/passwd", "re");
    *ret = NULL;
    if (!users)
        return false;
    for (const struct passwd *entry; !*ret && (entry = fgetpwent(users));)
        if (entry->pw_uid == uid)
            *ret = xstrdup(entry->pw_name);
    bool read = !ferror(users);
    fclose(users);
    return read;
}

void identity_note_login(struct identity *identity)
{
    AUTO_FREE char *name = NULL;
    if (identity->uid != geteuid() && identity_local_name(identity->uid, &name) && name &&
        strlen(name) < sizeof identity->login)
        memcpy(identity->login, name, strlen(name) + 1);
}

static long join_new_keyring(void)
{
    return syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
}

int identity_assume(const struct identity *identity)
{
    if (!identity || geteuid() != 0)
        return 0;
    uid_t uid = identity->uid;
    /* Or all would share the daemon's keys. First as root, since the user may be out of quota. */
    if (uid != 0 && join_new_keyring() < 0 && errno != ENOSYS && errno != EPERM)
        return -errno;
    /* Root in a user namespace may be barred from setgroups(), and loses nothing by that. */
    if ((setgroups(identity->n_groups, identity->groups) < 0 && uid != 0) ||
        setresgid(identity->gid, identity->gid, identity->gid) < 0 || setresuid(uid, uid, uid) < 0)
        return -errno;
    if (uid != 0 && join_new_keyring() >= 0)
        syscall(SYS_keyctl, KEYCTL_LINK, KEY_SPEC_USER_KEYRING, KEY_SPEC_SESSION_KEYRING);
    return uid != 0 && setuid(0) == 0 ? -EPERM : 0;
}

void identity_borrow(uid_t uid, gid_t gid)
{
    if (geteuid() != 0 || uid == 0)
        return;
    setgroups(0, NULL);
    setfsgid(gid);
    setfsuid(uid);
}

void identity_return(void)
{
    setfsuid(geteuid());
    setfsgid(getegid());
}

json_t *identity_to_json(const struct identity *identity)
{
    json_t *groups = json_array();
    for (size_t i = 0; i < identity->n_groups; i++)
        json_array_append_new(groups, json_integer(identity->groups[i]));
    return json_pack("{sI sI so so*}", "uid", (json_int_t)identity->uid, "gid",
                     (json_int_t)identity->gid, "groups", groups, "login",
                     *identity->login ? json_from_text(identity->login) : NULL);
}

bool identity_from_json(const json_t *json, struct identity *ret)
{
    json_int_t uid, gid;
    json_t *groups;
    if (json_unpack((json_t *)json, "{sI sI so}", "uid", &uid, "gid", &gid, "groups", &groups) < 0)
        return false;
    *ret = (struct identity){ .uid = (uid_t)uid, .gid = (gid_t)gid };
    json_copy_text(json, "login", ret->login, sizeof ret->login);
    JSON_FOREACH(group, groups)
        APPEND(ret->groups, ret->n_groups) = (gid_t)json_integer_value(group);
    return true;
}

void identity_free(struct identity *identity)
{
    free(TAKE(identity->groups));
    identity->n_groups = 0;
}
