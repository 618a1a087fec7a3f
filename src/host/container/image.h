/* image.h - finding or pulling an image, for somebody who may have it. */
#pragma once

#include "host/container/keeper.h"

enum pull { PULL_ALWAYS, PULL_IF_MISSING, PULL_NEVER };

/* Appends its id to keeper->images. A pull shows its progress on the job's stderr. */
int image_provide(struct keeper *keeper, const char *image, enum pull when, struct error *err);
