#include "gitlab/runner/quantity.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* Few enough digits that 128 bits hold them times any unit and scale. */
enum { DIGITS_MAX = 17, EXPONENT_MAX = 100 };

/* As powers of ten and of two. */
static bool read_suffix(const char *suffix, int *ret_tens, int *ret_twos)
{
    static const char decimal[] = "kMGTPE", binary[] = "KMGTPE";
    char *end = NULL;
    long exponent = *suffix && strchr("eE", *suffix) && !isspace((unsigned char)suffix[1])
                        ? strtol(suffix + 1, &end, 10)
                        : 0;
    if (end && end != suffix + 1 && !*end && exponent >= -EXPONENT_MAX && exponent <= EXPONENT_MAX)
        *ret_tens += (int)exponent;
    else if (strcmp(suffix, "m") == 0)
        *ret_tens -= 3;
    else if (strlen(suffix) == 1 && strchr(decimal, *suffix))
        *ret_tens += 3 * (int)(strchr(decimal, *suffix) - decimal + 1);
    else if (strlen(suffix) == 2 && suffix[1] == 'i' && strchr(binary, *suffix))
        *ret_twos = 10 * (int)(strchr(binary, *suffix) - binary + 1);
    else
        return !*suffix;
    return true;
}

int quantity_parse(const char *text, int64_t scale, int64_t max, int64_t *ret, struct error *err)
{
    const char *at = text + (*text == '+');
    __int128 value = 0;
    int digits = 0, tens = 0, twos = 0;
    for (bool point = false;
         digits < DIGITS_MAX && (isdigit((unsigned char)*at) || (*at == '.' && !point)); at++) {
        tens -= point;
        point |= *at == '.';
        digits += *at != '.';
        value = *at == '.' ? value : 10 * value + (*at - '0');
    }
    if (!digits || !read_suffix(at, &tens, &twos))
        return error_set(err, EINVAL, "'%.40s' is not in Kubernetes' units; write it like %s", text,
                         scale == 1 ? "512Mi, 4Gi or 4G" : "2, 0.5 or 500m");
    value = (value << twos) * scale;
    for (; tens > 0 && value <= max; tens--)
        value *= 10;
    for (; tens < 0; tens++)
        value = (value + 9) / 10;
    if (value > max)
        return error_set(err, EINVAL, "'%.40s' is more than any machine has", text);
    *ret = (int64_t)value;
    return 0;
}
