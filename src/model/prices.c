#include "model/prices.h"

#include <inttypes.h>

struct short_text format_money(int64_t money)
{
    int64_t cent = MONEY_SCALE / 100, cents = (money + cent / 2) / cent;
    return format_short("%" PRId64 ".%02" PRId64, cents / 100, cents % 100);
}
