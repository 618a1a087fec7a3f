/* prices.h - money, and what a project may spend. */
#pragma once

#include "base/time_unit.h"

/* Money is counted in millionths of the currency. */
#define MONEY_SCALE INT64_C(1000000)

struct budget {
    int64_t amount; /* 0 for none */
    enum time_unit per;
};

/* To the nearest cent: "12.50". */
struct short_text format_money(int64_t money);
