#include <ctype.h>
#include <string.h>

#include "base/base64.h"
#include "engine/kubernetes.h"

/* The API server takes 1 MiB of values in a Secret, and 1.5 MiB in all. */
enum { SECRET_BYTES = 512 * 1024, KEY_MAX_BYTES = 253 };

/* The Secret that is being filled. */
struct filling {
    json_t *secrets;
    const char *job;
    json_t *data; /* NULL before the first */
    const char *name;
    size_t bytes;
};

bool secrets_take_name(const char *name)
{
    return engine_is_plain(name, "_.-") && !isdigit((unsigned char)*name) && *name != '.' &&
           strlen(name) <= KEY_MAX_BYTES;
}

/* Returns whether it has begun another Secret. */
static bool put(struct filling *filling, const char *key, json_t *encoded)
{
    size_t bytes = strlen(key) + json_string_length(encoded);
    bool begins = !filling->data || filling->bytes + bytes > SECRET_BYTES;
    if (begins) {
        json_t *name = json_sprintf("%s-%zu", filling->job, json_array_size(filling->secrets));
        *filling = (struct filling){ filling->secrets, filling->job, json_object(),
                                     .name = json_string_value(name) };
        json_array_append_new(filling->secrets,
                              json_pack("{ss ss s{so} sb so}", "apiVersion", "v1", "kind", "Secret",
                                        "metadata", "name", name, "immutable", true, "data",
                                        filling->data));
    }
    json_object_set_new(filling->data, key, json_incref(encoded));
    filling->bytes += bytes;
    return begins;
}

/* An object of the values in base64, by name. */
static json_t *encode(const struct strv *variables)
{
    json_t *values = json_object();
    for (size_t i = 0; i < variables->count; i++) {
        AUTO_FREE char *name = xstrndup(variables->items[i], strcspn(variables->items[i], "="));
        const char *value = variables->items[i] + strlen(name) + 1;
        AUTO_STRBUF struct strbuf encoded = { 0 };
        base64_encode(value, strlen(value), &encoded);
        json_object_set_new(values, name, json_string(strbuf_text(&encoded)));
    }
    return values;
}

/* `envFrom` makes a variable of every key. A name that cannot be a key gets a number for one, in
 * other Secrets, and an entry of its own in `env`. Kubernetes expands $(NAME) in neither. */
void secrets_add(json_t *secrets, const char *job, const struct strv *variables, json_t *container)
{
    AUTO_JSON json_t *values = encode(variables);
    struct filling named = { secrets, .job = job }, numbered = named;
    json_t *env = json_object_get(container, "env"), *value;
    const char *name;
    json_object_foreach(values, name, value) {
        if (!secrets_take_name(name)) {
            AUTO_FREE char *key = xasprintf("%zu", json_array_size(env));
            put(&numbered, key, value);
            json_array_append_new(env,
                                  json_pack("{ss s{s{ss ss}}}", "name", name, "valueFrom",
                                            "secretKeyRef", "name", numbered.name, "key", key));
        } else if (put(&named, name, value)) {
            json_array_append_new(json_object_get(container, "envFrom"),
                                  json_pack("{s{ss}}", "secretRef", "name", named.name));
        }
    }
}

json_t *secret_bind(const json_t *secret, const json_t *job, const char *job_uid)
{
    const json_t *owner = json_object_get(job, "metadata");
    json_t *bound = json_deep_copy(secret);
    json_object_update_new(json_object_get(bound, "metadata"),
                           json_pack("{sO s[{sO sO sO ss}]}", "labels",
                                     json_object_get(owner, "labels"), "ownerReferences",
                                     "apiVersion", json_object_get(job, "apiVersion"), "kind",
                                     json_object_get(job, "kind"), "name",
                                     json_object_get(owner, "name"), "uid", job_uid));
    return bound;
}
