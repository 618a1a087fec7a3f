/* screen.h - showing a job's terminal in the user's own, through a tmux client. */
#pragma once

#include "base/error.h"

/* Fails unless stdin and stdout are a terminal that tmux could draw on. */
int screen_check(const char *command, struct error *err);

enum screen_end { SCREEN_DETACHED, SCREEN_CLOSED };

/* Returns an enum screen_end, with the user's terminal as it was. */
int screen_attach(const char *socket, struct error *err);
