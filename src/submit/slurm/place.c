/* Where a job runs, and on whose account. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "api/client.h"
#include "base/text/text.h"
#include "model/booking.h"
#include "model/need_table.h"
#include "submit/slurm/private.h"
#include "submit/slurm/values.h"

static int ask(const char *op, json_t *params, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *held = params;
    AUTO_CLIENT struct client *client = NULL;
    return client_open(CLIENT_START_DAEMON, &client, err)
               ?: client_call_retrying(client, op, TAKE(held), ret, err);
}

int site_ask(struct slurm_options *options, struct error *err)
{
    return options->status ? 0
                           : ask("status", json_pack("{si}", "limit", 1), &options->status, err);
}

static int check_count(const struct slurm_value *value, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(value->text);
    char *most = copy, *least = strsep(&most, "-");
    int64_t min, max;
    if (parse_integer(least, 0, INT_MAX, &min, err) < 0 ||
        (most && parse_integer(most, min, INT_MAX, &max, err) < 0))
        return slurm_refuse(value, "Invalid node count specification", err,
                            "'%.60s' is not like 1 or 1-4", value->text);
    if (min <= 1)
        return 0;
    return slurm_refuse(value, SUBMISSION_FAILED "Node count specification invalid", err,
                        "the job asks for %" PRId64 " nodes, but tessel runs on one; write -N 1, "
                        "and ask for all its tasks and cards there",
                        min);
}

/* A list with a slash in it is a file's name. */
static int read_hosts(const struct slurm_value *value, struct strv *out, struct error *err)
{
    AUTO_STRBUF struct strbuf file = { 0 };
    bool is_file = strchr(value->text, '/') || strcmp(value->option->name, "nodefile") == 0;
    if ((is_file &&
         text_read(value->text, (struct text_limit){ MIB, "name one node" }, &file, err) < 0) ||
        slurm_parse_hosts(is_file ? file.data : value->text, out, err) < 0)
        return slurm_refuse(value, NULL, err, "%s", err->text);
    return 0;
}

static int check_hosts(const struct slurm_value *value, bool wanted, struct error *err)
{
    AUTO_STRV struct strv hosts = { 0 };
    if (!value)
        return 0;
    if (read_hosts(value, &hosts, err) < 0)
        return error_result(err);
    const char *node = slurm_node_name();
    for (size_t i = 0; i < hosts.count; i++) {
        char *host = hosts.items[i];
        *strchrnul(host, '.') = '\0';
        bool is_this = strcasecmp(host, node) == 0 || strcmp(host, "localhost") == 0;
        if (is_this && !wanted)
            return slurm_refuse(value, NO_SUCH_NODES, err, "%s is the only node; leave it out",
                                node);
        if (!is_this && wanted)
            return slurm_refuse(value, SUBMISSION_FAILED "Invalid node name specified", err,
                                "there is no node '%.60s', only %s; leave it out", host, node);
    }
    return 0;
}

static int check_clusters(const struct slurm_value *value, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(value->text);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));)
        if (strcasecmp(name, SLURM_CLUSTER) == 0 || strcasecmp(name, "all") == 0)
            return 0;
    return slurm_refuse(value, NULL, err,
                        "there is no cluster '%.60s', only " SLURM_CLUSTER "; leave it out",
                        value->text);
}

static const char *find_partition(const json_t *partitions, const char *name)
{
    JSON_FOREACH(it, partitions)
        if (strcasecmp(json_get_string(it, "name") ?: "", name) == 0)
            return json_get_string(it, "name");
    return NULL;
}

/* A job goes to one partition, or to any. */
static int choose_partition(struct translation *job, const struct slurm_value *value,
                            struct error *err)
{
    if (site_ask(job->options, err) < 0)
        return error_result(err);
    const json_t *partitions = json_object_get(job->options->status, "partitions");
    AUTO_FREE char *copy = xstrdup(value->text);
    AUTO_STRV struct strv names = { 0 };
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        const char *found = find_partition(partitions, name);
        if (!json_array_size(partitions) && strcmp(name, SLURM_PARTITION) == 0)
            return 0;
        if (found && !strv_has(&names, found))
            strv_add(&names, found);
    }
    if (names.count > 1 && names.count == json_array_size(partitions))
        return 0;
    if (names.count > 1)
        slurm_warn(value, "only the first of these is used; leave it out for any that fits",
                   job->warnings);
    if (names.count) {
        job->spec->needs.partition = xstrdup(names.items[0]);
        return 0;
    }
    AUTO_STRBUF struct strbuf known = { 0 };
    JSON_FOREACH(it, partitions) {
        strbuf_separate(&known, ", ");
        strbuf_puts(&known, json_show(it, "name").text);
    }
    return slurm_refuse(value, SUBMISSION_FAILED "Invalid partition name specified", err,
                        "there is no partition '%.60s', only %s; name %s, or leave it out",
                        value->text, known.length ? known.data : SLURM_PARTITION,
                        json_array_size(partitions) > 1 ? "one of those" : "that");
}

/* Without projects it is only a label, as it is in a Slurm that enforces no accounts. */
static int choose_project(struct translation *job, const struct slurm_value *value,
                          struct error *err)
{
    struct slurm_options *options = job->options;
    if (!options->quota && ask("quota", NULL, &options->quota, err) < 0)
        return error_result(err);
    JSON_FOREACH(it, json_object_get(options->quota, "tree"))
        if (!json_member_is(it, "name", DEFAULT_PROJECT))
            return option_read_text(value->text, PROJECT_MAX_BYTES, &job->spec->needs.project,
                                    err) < 0
                       ? slurm_refuse(value, NULL, err, "%s", err->text)
                       : 0;
    return 0;
}

static int choose_booking(struct translation *job, const struct slurm_value *value,
                          struct error *err)
{
    if (strchr(value->text, ','))
        return slurm_refuse(value, NULL, err, "a job runs in one booking; name one of these");
    return option_read_text(value->text, BOOKING_NAME_MAX_BYTES, &job->spec->needs.booking, err) < 0
               ? slurm_refuse(value, NULL, err, "%s", err->text)
               : 0;
}

/* An empty value is none, as a template leaves it. */
static const struct slurm_value *find_filled(const struct slurm_options *options, const char *name)
{
    const struct slurm_value *value = slurm_find(options, name);
    return value && *value->text ? value : NULL;
}

int translate_place(struct translation *job, struct error *err)
{
    const struct slurm_options *options = job->options;
    const struct slurm_value *it;
    if (((it = slurm_find(options, "nodes")) && check_count(it, err) < 0) ||
        check_hosts(slurm_find(options, "nodelist"), true, err) < 0 ||
        check_hosts(slurm_find(options, "nodefile"), true, err) < 0 ||
        check_hosts(slurm_find(options, "exclude"), false, err) < 0 ||
        ((it = find_filled(options, "clusters")) && check_clusters(it, err) < 0) ||
        ((it = find_filled(options, "partition")) && choose_partition(job, it, err) < 0) ||
        ((it = find_filled(options, "reservation")) && choose_booking(job, it, err) < 0) ||
        ((it = find_filled(options, "account")) && choose_project(job, it, err) < 0))
        return error_result(err);
    if ((it = find_filled(options, "qos")) && strcasecmp(it->text, "normal") != 0)
        slurm_warn(it, "is only a label, since tessel's limits and quotas go by user and project",
                   job->warnings);
    return 0;
}
