#include "config/config.h"

#include "config/schema.h"

int config_load(const char *path, struct config **ret, struct error *err)
{
    AUTO(doc_value_freep) struct doc_value *document = NULL;
    if (document_load(path, &document, err) < 0)
        return error_result(err);

    AUTO(config_freep) struct config *config = xcalloc(1, sizeof *config);
    config->path = xstrdup(path);
    config->found = document != NULL;
    setting_set_defaults(&config_schema, config);
    if (document && setting_read(&config_schema, document, path, config, err) < 0)
        return error_result(err);
    if (config_check_gpu_names(config, config->defaults.gpu_where, false, err) < 0)
        return error_set(err, EINVAL, "%s: defaults.gpu_where: %s", path, err->text);
    *ret = TAKE(config);
    return 0;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    setting_free(&config_schema, config);
    free(config->path);
    free(config);
}
