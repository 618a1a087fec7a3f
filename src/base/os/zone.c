#include "base/os/zone.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ZONES "/zoneinfo/"

char *zone_name(void)
{
    const char *zone = getenv("TZ") ?: "/etc/localtime";
    zone += *zone == ':';
    if (*zone != '/')
        return xstrdup(*zone ? zone : "UTC");
    char target[PATH_MAX] = "";
    if (!strstr(zone, ZONES) && readlink(zone, target, sizeof target - 1) > 0)
        zone = target;
    return strstr(zone, ZONES) ? xstrdup(strstr(zone, ZONES) + strlen(ZONES)) : NULL;
}

int zone_check(const char *zone, struct error *err)
{
    if (!zone || strcmp(zone, "UTC") == 0)
        return 0;
    AUTO_FREE char *path = xasprintf("/usr/share" ZONES "%s", zone);
    struct stat file;
    bool is_listed = stat(path, &file) == 0 && S_ISREG(file.st_mode);
    /* As in CET-1CEST,M3.5.0,M10.5.0/3. */
    bool is_rule = strcspn(zone, "0123456789") < strcspn(zone, "/,");
    if (strchr("/:", *zone) || strstr(zone, "..") || !(is_listed || is_rule))
        return error_set(err, EINVAL,
                         "this machine knows no time zone '%.60s'; set TZ to one such as "
                         "Europe/Berlin, or unset it",
                         zone);
    return 0;
}

static void set_zone(const char *zone)
{
    if (zone)
        setenv("TZ", zone, 1);
    else
        unsetenv("TZ");
    tzset();
}

char *zone_enter(const char *zone)
{
    char *outer = xstrdup(getenv("TZ"));
    set_zone(zone);
    return outer;
}

void zone_leave(char **outer)
{
    set_zone(*outer);
    free(TAKE(*outer));
}
