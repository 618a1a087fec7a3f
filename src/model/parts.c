#include "model/parts.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* podman would take these from this host's files, with its own rights. */
static bool names_a_transport(const char *image)
{
    static const char *const transports[] = {
        "atomic:",        "containers-storage:",
        "dir:",           "docker-archive:",
        "docker-daemon:", "oci:",
        "oci-archive:",   "ostree:",
        "sif:",           "tarball:",
    };
    for (size_t i = 0; i < COUNT_OF(transports); i++)
        if (strncmp(image, transports[i], strlen(transports[i])) == 0)
            return true;
    return false;
}

static int check_image(char *image, struct error *err)
{
    static const char prefix[] = "docker://";
    if (image && strncmp(image, prefix, strlen(prefix)) == 0)
        memmove(image, image + strlen(prefix), strlen(image) - strlen(prefix) + 1);
    if (!image || !isalnum((unsigned char)*image) || strlen(image) > IMAGE_MAX_BYTES ||
        image[strspn(image, LETTERS_AND_DIGITS "._-/:@")] || names_a_transport(image))
        return error_set(
            err, EINVAL,
            "'%.100s' is not an image in a registry; name one like docker.io/library/python:3.12",
            image ?: "");
    return 0;
}

/* "postgres" for docker.io/library/postgres:16. */
static char *default_alias(const char *image)
{
    const char *slash = strrchr(image, '/'), *name = slash ? slash + 1 : image;
    return xstrndup(name, MIN(strcspn(name, ":@"), ALIAS_MAX_BYTES));
}

static int check_service(const struct parts *parts, size_t at, struct error *err)
{
    const struct part *service = &parts->items[at];
    const char *alias = service->alias;
    if (!isalnum((unsigned char)*alias) || strlen(alias) > ALIAS_MAX_BYTES ||
        alias[strspn(alias, LETTERS_AND_DIGITS "._-")])
        return error_set(
            err, EINVAL,
            "'%.70s' cannot be a host name; give alias= up to %d letters, digits, '.', '_' and '-'",
            alias, ALIAS_MAX_BYTES);
    for (size_t i = 1; i < at; i++)
        if (strcasecmp(parts->items[i].alias, alias) == 0)
            return error_set(err, EINVAL, "two services are called %s; give one an alias=", alias);
    for (size_t i = 0; i < service->env.count; i++)
        if (!strchr(service->env.items[i], '=') || *service->env.items[i] == '=')
            return error_set(err, EINVAL, "the service %s has an env that is not NAME=VALUE",
                             alias);
    if (service->exclusive_cores && (!service->cpu_milli || service->cpu_milli % 1000))
        return error_set(err, EINVAL, "the service %s needs whole cpus= for exclusive-cores",
                         alias);
    return 0;
}

int parts_validate(struct parts *parts, struct error *err)
{
    if (parts->count && !parts->items[0].image)
        return error_set(err, EINVAL,
                         "--service and --cards are for a job in a container; add --image");
    if (parts->count > 1 + SERVICES_MAX)
        return error_set(err, EINVAL, "a job can have %d services; give fewer", SERVICES_MAX);
    for (size_t i = 0; i < parts->count; i++) {
        struct part *part = &parts->items[i];
        if (check_image(part->image, err) < 0)
            return error_result(err);
        if (i && !part->alias)
            part->alias = default_alias(part->image);
        if (i && check_service(parts, i, err) < 0)
            return error_result(err);
    }
    return 0;
}

static struct part sum_services(const struct parts *parts)
{
    struct part sum = { 0 };
    for (size_t i = 1; i < parts->count; i++) {
        sum.cpu_milli += parts->items[i].cpu_milli;
        sum.mem += parts->items[i].mem;
        sum.exclusive_cores |= parts->items[i].exclusive_cores;
    }
    return sum;
}

void parts_raise_needs(const struct parts *parts, struct needs *needs)
{
    struct part services = sum_services(parts);
    needs->exclusive_cores |= services.exclusive_cores;
    if (!needs->cpu_milli && services.cpu_milli)
        needs->cpu_milli = MIN(
            1000 + roundup(services.cpu_milli, needs->exclusive_cores ? 1000 : 1), CPU_LIMIT_MILLI);
}

int parts_settle_needs(const struct parts *parts, struct needs *needs, struct error *err)
{
    struct part services = sum_services(parts);
    if (services.cpu_milli >= needs->cpu_milli)
        return error_set(
            err, EINVAL,
            "the services take %s of the job's %s CPUs, which leaves its command none; raise -c",
            format_milli(services.cpu_milli).text, format_milli(needs->cpu_milli).text);
    if (needs->mem_limit && services.mem >= needs->mem_limit)
        return error_set(
            err, EINVAL,
            "the services take %s of the job's %s, which leaves its command none; raise -m",
            format_size(services.mem).text, format_size(needs->mem_limit).text);
    if (!needs->mem_limit)
        needs->mem = MIN(needs->mem + services.mem, SIZE_LIMIT);
    for (const struct part *part = parts->items; part != parts->items + parts->count; part++)
        for (size_t i = 0; i < part->n_cards; i++)
            if (part->cards[i] >= needs->gpus)
                return error_set(err, EINVAL,
                                 "card %d is named, but the job has %" PRId64
                                 ", counted from 0; raise -g",
                                 part->cards[i], needs->gpus);
    return 0;
}

int64_t parts_cpu_milli(const struct parts *parts, const struct needs *needs, size_t part)
{
    return part ? parts->items[part].cpu_milli ?: 1000
                : needs->cpu_milli - sum_services(parts).cpu_milli;
}

int64_t parts_mem(const struct parts *parts, const struct needs *needs, size_t part)
{
    int64_t of_services = sum_services(parts).mem;
    if (part)
        return parts->items[part].mem;
    return needs->mem_limit && of_services ? needs->mem_limit - of_services : 0;
}

static bool names_card(const struct part *part, size_t position)
{
    for (size_t i = 0; i < part->n_cards; i++)
        if ((size_t)part->cards[i] == position)
            return true;
    return false;
}

bool parts_has_card(const struct parts *parts, size_t part, size_t position)
{
    if (part || parts->items[0].n_cards)
        return names_card(&parts->items[part], position);
    for (size_t i = 1; i < parts->count; i++)
        if (names_card(&parts->items[i], position))
            return false;
    return true;
}

void part_free(struct part *part)
{
    free(part->image);
    free(part->alias);
    free(part->cards);
    strv_free(&part->command);
    strv_free(&part->env);
    *part = (struct part){ 0 };
}

void parts_free(struct parts *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        part_free(&parts->items[i]);
    free(parts->items);
    *parts = (struct parts){ 0 };
}
