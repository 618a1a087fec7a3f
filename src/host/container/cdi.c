#include "host/container/cdi.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <yaml.h>

#include "base/os/file.h"

#define CDI_FILES "{/etc,/var/run}/cdi/*.{json,yaml}"
enum { CDI_MAX_BYTES = 16 << 20 };

static const char *text_at(yaml_document_t *document, int index)
{
    const yaml_node_t *node = yaml_document_get_node(document, index);
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static const char *member(yaml_document_t *document, const yaml_node_t *mapping, const char *name)
{
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair != mapping->data.mapping.pairs.top; pair++)
        if (strcasecmp(text_at(document, pair->key), name) == 0)
            return text_at(document, pair->value);
    return "";
}

/* A hook has a path too, but not in /dev. */
static void mask_if_denied(const struct keeper *keeper, const char *path, const char *on_host,
                           struct strv *out)
{
    if (!*path || (!*on_host && strncmp(path, "/dev/", strlen("/dev/")) != 0))
        return;
    AUTO_CLOSE int fd = keeper_open_as_owner(keeper, *on_host ? on_host : path, O_PATH | O_RDWR);
    if (fd < 0)
        strv_add_owned(out, xasprintf("--security-opt=mask=%s", path));
}

/* JSON is YAML too. */
static bool scan(const struct keeper *keeper, const char *file, struct strv *out)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    yaml_parser_t parser;
    yaml_document_t document;
    if (file_read(file, CDI_MAX_BYTES, &text) < 0 || !yaml_parser_initialize(&parser))
        return false;
    yaml_parser_set_input_string(&parser, (const unsigned char *)strbuf_text(&text), text.length);
    bool loaded = yaml_parser_load(&parser, &document);
    yaml_parser_delete(&parser);
    if (!loaded)
        return false;
    for (const yaml_node_t *node = document.nodes.start; node != document.nodes.top; node++)
        if (node->type == YAML_MAPPING_NODE)
            mask_if_denied(keeper, member(&document, node, "path"),
                           member(&document, node, "hostPath"), out);
    yaml_document_delete(&document);
    return true;
}

int cdi_list_masks(const struct keeper *keeper, struct strv *out, struct error *err)
{
    AUTO(globfree) glob_t files = { 0 };
    glob(CDI_FILES, GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        if (!scan(keeper, files.gl_pathv[i], out))
            return error_set(err, EIO,
                             "cannot read %.200s; an administrator must mend or remove it",
                             files.gl_pathv[i]);
    return 0;
}
