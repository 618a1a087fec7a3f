#include "base/text/strv.h"

#include <string.h>

void strv_add_owned(struct strv *list, char *text)
{
    list->items = grow_array(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_add_owned(list, xstrdup(text));
}

void strv_add_all(struct strv *list, const char *const *texts)
{
    for (; texts && *texts; texts++)
        strv_add(list, *texts);
}

bool strv_has(const struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

void strv_free(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){ 0 };
}
