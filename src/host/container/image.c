/* Root's store holds everybody's images, private ones too. So another user gets one only once they
 * have pulled it with their own credentials, which images/UID/ in the state folder remembers. */
#include "host/container/image.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os/file.h"
#include "host/container/podman.h"
#include "host/exec/command.h"

static bool is_id(const struct strbuf *text)
{
    return text->length && strspn(text->data, "0123456789abcdef") == text->length;
}

static char *permit_path(const struct keeper *keeper, const char *id)
{
    return xasprintf("images/%u/%s", keeper->record->uid, id);
}

static bool may_use(const struct keeper *keeper, const char *image, const char *id)
{
    const struct strv *shared = keeper->launch->shared_images;
    for (size_t i = 0; i < shared->count; i++)
        if (fnmatch(shared->items[i], image, 0) == 0)
            return true;
    AUTO_FREE char *permit = permit_path(keeper, id);
    return !keeper_is_foreign(keeper) || access(permit, F_OK) == 0;
}

static void remember_permit(const struct keeper *keeper, const char *id)
{
    AUTO_FREE char *permit = permit_path(keeper, id);
    struct error ignored; /* the next job then asks the registry again */
    if (make_parent_folders(permit, 0700, &ignored) == 0)
        close(open(permit, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

static json_t *read_logins(const struct keeper *keeper, const char *variable, const char *below)
{
    const char *folder = keeper_getenv(keeper, variable);
    AUTO_FREE char *path = folder ? xasprintf("%s%s", folder, below) : NULL;
    AUTO_CLOSE int fd =
        path ? keeper_open_as_owner(keeper, path, O_RDONLY | O_NONBLOCK | O_NOCTTY) : -1;
    AUTO_STRBUF struct strbuf text = { 0 };
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) ||
        fd_read_all(fd, (size_t)MIB, &text) < 0)
        return NULL;
    AUTO_JSON json_t *json = json_loads(strbuf_text(&text), 0, NULL);
    return json_incref(json_object_get(json, "auths"));
}

/* Only the logins: the rest of such a file can name programs to run. */
static int stage_logins(const struct keeper *keeper, const char *path, struct error *err)
{
    static const char *const places[][2] = {
        { "REGISTRY_AUTH_FILE", "" },
        { "XDG_RUNTIME_DIR", "/containers/auth.json" },
        { "HOME", "/.config/containers/auth.json" },
        { "HOME", "/.docker/config.json" },
    };
    AUTO_JSON json_t *file = json_pack("{s{}}", "auths");
    json_object_update(json_object_get(file, "auths"), keeper->logins);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO_JSON json_t *logins = read_logins(keeper, places[i][0], places[i][1]);
        json_object_update_missing(json_object_get(file, "auths"), logins);
    }
    return json_dump_file(file, path, 0) < 0 ? error_set(err, EIO, "cannot write %s: %m", path) : 0;
}

/* With another HOME, root's own logins are out of podman's reach. */
static int pull_as_owner(const struct keeper *keeper, const char *image, int progress,
                         struct strbuf *ret_id, struct error *err)
{
    static const char *const homes[] = { "HOME", "XDG_CONFIG_HOME", "DOCKER_CONFIG" };
    AUTO_FREE char *logins = xasprintf("%s/auth.json", keeper->stage);
    AUTO_STRV struct strv env = { 0 };
    AUTO_STRV struct strv forced = { 0 };
    strv_add_all(&env, (const char *const *)keeper->podman_env);
    for (size_t i = 0; geteuid() == 0 && i < COUNT_OF(homes); i++)
        strv_add_owned(&forced, xasprintf("%s=%s", homes[i], keeper->stage));
    command_merge_env(&env, &forced, &(struct strv){ 0 });
    if (stage_logins(keeper, logins, err) < 0 ||
        podman_ask((const char *[]){ "podman", "pull", "--authfile", logins, image, NULL },
                   env.items, progress, ret_id, err) < 0)
        return error_result(err);
    if (is_id(ret_id))
        remember_permit(keeper, ret_id->data);
    return 0;
}

/* A .gitlab-ci.yml means what Docker would, whichever registries podman is set to search. */
static char *with_registry(const char *image)
{
    size_t first = strcspn(image, "/");
    bool has_one = image[first] && (strcspn(image, ".:") < first ||
                                    strncmp(image, "localhost/", strlen("localhost/")) == 0);
    return xasprintf("%s%s", has_one ? "" : "docker.io/", image);
}

static int pull(const struct keeper *keeper, const char *image, bool quietly, struct strbuf *ret_id,
                struct error *err)
{
    int progress = quietly ? -1 : KEEPER_STDERR_FD;
    int result = keeper_is_foreign(keeper) || keeper->logins
                     ? pull_as_owner(keeper, image, progress, ret_id, err)
                     : podman_ask((const char *[]){ "podman", "pull", image, NULL },
                                  keeper->podman_env, progress, ret_id, err);
    if (result == 0 && !is_id(ret_id))
        result = error_set(err, EIO, "podman gave no id for it");
    if (result == 0)
        return 0;
    return error_set(err, EIO, "cannot pull the image %.100s: %.180s; %s", image, err->text,
                     quietly ? "for one that is only on this machine, ask an administrator to add "
                               "it to containers.shared_images"
                     : keeper->logins ? "check its name, with its registry, and DOCKER_AUTH_CONFIG"
                                      : "check its name, with its registry, and `podman login`");
}

static int inspect(const struct keeper *keeper, const char *image, json_t **ret, struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    if (podman_ask((const char *[]){ "podman", "image", "inspect", image, NULL },
                   keeper->podman_env, -1, &text, err) < 0)
        return error_result(err);
    AUTO_JSON json_t *list = json_loads(strbuf_text(&text), 0, NULL);
    json_decref(*ret);
    *ret = json_incref(json_array_get(list, 0));
    return json_get_string(*ret, "Id")
               ? 0
               : error_set(err, EIO, "podman cannot describe %.100s", image);
}

int image_provide(struct keeper *keeper, const char *image, enum pull when, struct error *err)
{
    AUTO_JSON json_t *found = NULL;
    AUTO_STRBUF struct strbuf id = { 0 };
    int result = inspect(keeper, image, &found, err);
    if (result == -ENOSYS)
        return result;
    bool here = result == 0;
    bool usable =
        here && when != PULL_ALWAYS && may_use(keeper, image, json_get_string(found, "Id"));
    if (!usable && when == PULL_NEVER)
        return error_set(err, EIO,
                         "the image %.100s is not on this machine, or not among "
                         "containers.shared_images, and may not be pulled",
                         image);
    AUTO_FREE char *source = keeper->request ? with_registry(image) : xstrdup(image);
    if (!usable && (pull(keeper, source, here && when != PULL_ALWAYS, &id, err) < 0 ||
                    inspect(keeper, id.data, &found, err) < 0))
        return error_result(err);
    strv_add(&keeper->images, json_get_string(found, "Id"));
    json_array_append(keeper->image_configs, json_object_get(found, "Config") ?: json_null());
    return 0;
}
