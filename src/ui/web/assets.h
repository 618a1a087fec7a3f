/* assets.h - the files of page/, and Chart.js, as they were when this was built. */
#pragma once

struct asset {
    const char *name, *start, *end;
};

/* NULL if there is none of that name. */
const struct asset *asset_find(const char *name);
const char *asset_type(const struct asset *asset);
