#include "engine/manifest.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "base/utf8.h"
#include "engine/script.h"

#define GPU_RESOURCE "nvidia.com/gpu"
#define SCRATCH_PATH "/scratch"

/* Kubernetes would expand $(NAME) in it. NULL unless it is UTF-8. */
static json_t *literal(const char *text)
{
    AUTO_STRBUF struct strbuf out = { 0 };
    for (const char *it = text; *it; it++)
        strbuf_add(&out, *it == '$' ? "$$" : it, *it == '$' ? 2 : 1);
    return json_string(strbuf_text(&out));
}

static json_t *words_json(const struct strv *words)
{
    json_t *list = json_array();
    for (size_t i = 0; i < words->count; i++)
        json_array_append_new(list, literal(words->items[i]));
    return list;
}

static json_t *env_json(const struct strv *variables)
{
    AUTO_JSON json_t *last = json_object();
    json_t *list = json_array(), *value;
    const char *name;
    for (size_t i = 0; i < variables->count; i++) {
        AUTO_FREE char *key = xstrndup(variables->items[i], strcspn(variables->items[i], "="));
        json_object_set_new(last, key, literal(variables->items[i] + strlen(key) + 1));
    }
    json_object_foreach(last, name, value)
        json_array_append_new(list, json_pack("{ss sO}", "name", name, "value", value));
    return list;
}

static int64_t count_cards(const struct spec *spec, size_t part)
{
    int64_t count = 0;
    for (int64_t i = 0; i < spec->needs.gpus; i++)
        count += !spec->parts.count || parts_has_card(&spec->parts, part, (size_t)i);
    return count;
}

static void set_amount(json_t *amounts, const char *resource, int64_t amount, const char *unit)
{
    if (amount > 0)
        json_object_set_new(amounts, resource, json_sprintf("%" PRId64 "%s", amount, unit));
}

/* The main container has what the services leave. */
static json_t *resources_json(const struct spec *spec, size_t part)
{
    const struct needs *needs = &spec->needs;
    const struct part *own = part ? &spec->parts.items[part] : NULL;
    int64_t others_cpu = 0, others_mem = 0;
    for (size_t i = 1; i < spec->parts.count; i++) {
        others_cpu += spec->parts.items[i].cpu_milli;
        others_mem += spec->parts.items[i].mem;
    }
    int64_t cpu = own ? own->cpu_milli : needs->cpu_milli - others_cpu;
    json_t *requests = json_object(), *limits = json_object();
    set_amount(requests, "cpu", cpu, "m");
    set_amount(limits, "cpu",
               needs->exclusive_cores ? cpu
               : own                  ? 0
                                      : needs->cpu_limit_milli - others_cpu,
               "m");
    set_amount(requests, "memory", howmany(own ? own->mem : needs->mem - others_mem, MIB), "Mi");
    set_amount(limits, "memory", howmany(own ? own->mem : needs->mem_limit - others_mem, MIB),
               "Mi");
    set_amount(requests, "ephemeral-storage", own ? 0 : howmany(needs->scratch, MIB), "Mi");
    set_amount(limits, GPU_RESOURCE, count_cards(spec, part), "");
    return json_pack("{so so}", "requests", requests, "limits", limits);
}

/* Without a word, a container that asks for no card may see all. */
static json_t *container_json(const struct spec *spec, size_t part, const char *name,
                              const char *image, struct strv *variables)
{
    if (!count_cards(spec, part))
        strv_add(variables, "NVIDIA_VISIBLE_DEVICES=void");
    return json_pack("{ss ss so so}", "name", name, "image", image, "env", env_json(variables),
                     "resources", resources_json(spec, part));
}

/* Not those that lead kubectl to a cluster, nor those that the cluster sets. */
static void list_variables(const struct launch *launch, struct strv *out)
{
    AUTO_STRV struct strv all = { 0 };
    script_list_variables(launch, &all);
    for (size_t i = 0; i < all.count; i++)
        if (!variable_is_about_the_host(all.items[i], "/nowhere") &&
            !name_matches_any(all.items[i],
                              WORDS_OF("KUBECONFIG=*", "KUBECACHEDIR=*", "KUBERNETES_MASTER=*",
                                       "KUBERNETES_SERVICE_*", "KUBERNETES_PORT*")))
            strv_add(out, all.items[i]);
}

static json_t *main_json(const struct launch *launch, const char *image)
{
    const struct spec *spec = launch->spec;
    AUTO_STRV struct strv variables = { 0 };
    list_variables(launch, &variables);
    if (spec->needs.scratch)
        strv_add(&variables, "TMPDIR=" SCRATCH_PATH);
    json_t *container = container_json(spec, 0, MAIN_CONTAINER, image, &variables);
    json_object_set_new(container, "command", words_json(&spec->command));
    if (spec->needs.scratch)
        json_object_set_new(container, "volumeMounts",
                            json_pack("[{ss ss}]", "name", "scratch", "mountPath", SCRATCH_PATH));
    return container;
}

/* As sidecars, which start first and end with the job. */
static void add_services(const struct spec *spec, json_t *pod)
{
    json_t *containers = json_array(), *names = json_array();
    for (size_t i = 1; i < spec->parts.count; i++) {
        const struct part *service = &spec->parts.items[i];
        AUTO_FREE char *name = xasprintf("service-%zu", i);
        AUTO_STRV struct strv variables = { 0 };
        strv_add_all(&variables, (const char *const *)service->env.items);
        json_t *container = container_json(spec, i, name, service->image, &variables);
        json_object_update_new(container, json_pack("{ss so}", "restartPolicy", "Always", "args",
                                                    words_json(&service->command)));
        json_array_append_new(containers, container);
        json_array_append_new(names, json_string(service->alias));
    }
    json_object_update_new(pod, json_pack("{so s[{ss so}]}", "initContainers", containers,
                                          "hostAliases", "ip", "127.0.0.1", "hostnames", names));
}

static const char *find_binary(const struct strv *words)
{
    for (size_t i = 0; i < words->count; i++)
        if (!utf8_valid(words->items[i], strlen(words->items[i])))
            return words->items[i];
    return NULL;
}

static int check_variables(const struct parcel *parcel, struct error *err)
{
    AUTO_STRV struct strv variables = { 0 };
    list_variables(parcel->launch, &variables);
    const char *binary = find_binary(&variables);
    if (!binary)
        return 0;
    AUTO_FREE char *what =
        xasprintf("the variable %.*s, which is not UTF-8", (int)strcspn(binary, "="), binary);
    return engine_refuse(parcel, what, "unset it", err);
}

static const char *find_impossible(const struct spec *spec)
{
    int64_t cards = count_cards(spec, 0);
    for (size_t i = 1; i < spec->parts.count; i++) {
        const struct part *service = &spec->parts.items[i];
        if (spec->needs.exclusive_cores &&
            (!service->cpu_milli || !service->mem || service->cpu_milli % 1000))
            return "--exclusive-cores with a service that lacks whole cpus= or mem=";
        if (find_binary(&service->command) || find_binary(&service->env))
            return "a service whose command= or env= is not UTF-8";
        cards += count_cards(spec, i);
    }
    if (cards != spec->needs.gpus)
        return "a card that is in two containers, or in none";
    if (spec->needs.exclusive_cores && spec->needs.mem_limit != spec->needs.mem)
        return "--mem-limit with --exclusive-cores";
    return spec->output                  ? "-o"
           : spec->needs.n_uses          ? "--use"
           : find_binary(&spec->command) ? "an argument that is not UTF-8"
                                         : NULL;
}

int manifest_write(const struct parcel *parcel, json_t **ret, struct error *err)
{
    const struct launch *launch = parcel->launch;
    const struct spec *spec = launch->spec;
    const char *image = spec->parts.count ? spec->parts.items->image
                                          : json_get_string(parcel->engine, "image"),
               *impossible = find_impossible(spec);
    AUTO_JSON json_t *terms = json_array();
    if (impossible || !image)
        return engine_refuse(parcel, impossible ?: "a job with no image",
                             impossible ? NULL : "add --image", err);
    if (check_variables(parcel, err) < 0 || affinity_list_terms(parcel, terms, err) < 0)
        return error_result(err);
    json_t *pod = json_pack("{ss sb sI s[o]}", "restartPolicy", "Never",
                            "automountServiceAccountToken", false, "terminationGracePeriodSeconds",
                            (json_int_t)howmany(launch->kill_after_ms, SECOND_MS), "containers",
                            main_json(launch, image));
    if (engine_time_ms(parcel)) /* the Job's own would count the wait too */
        json_object_set_new(pod, "activeDeadlineSeconds",
                            json_integer(howmany(engine_time_ms(parcel), SECOND_MS)));
    if (spec->parts.count > 1)
        add_services(spec, pod);
    if (spec->needs.scratch)
        json_object_set_new(pod, "volumes", json_pack("[{ss s{}}]", "name", "scratch", "emptyDir"));
    if (json_array_size(terms))
        json_object_set_new(pod, "affinity",
                            json_pack("{s{s{sO}}}", "nodeAffinity",
                                      "requiredDuringSchedulingIgnoredDuringExecution",
                                      "nodeSelectorTerms", terms));
    AUTO_JSON json_t *labels =
        json_pack("{ss% so}", INSTALLATION_LABEL, parcel->prefix, strlen(parcel->prefix) - 1,
                  OWNER_LABEL, json_sprintf("%u", launch->owner ? launch->owner->uid : geteuid()));
    *ret = json_pack("{ss ss s{ss ss* sO} s{si s{s{sO} so}}}", "apiVersion", "batch/v1", "kind",
                     "Job", "metadata", "name", parcel->name, "namespace",
                     json_get_string(parcel->engine, "namespace"), "labels", labels, "spec",
                     "backoffLimit", 0, "template", "metadata", "labels", labels, "spec", pod);
    return 0;
}
