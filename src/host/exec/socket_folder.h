/* socket_folder.h - where the tmux and screen of one attempt keep their sockets.
 *
 * In their usual folders they would find the user's own servers, which run outside the grant. tmux
 * goes back to those unless the folder exists, so a shim keeps one, and uses it again for as long
 * as no job has touched it. It is in /tmp, since the path of a socket must be short. */
#pragma once

#include "base/text/strv.h"
#include "host/exec/record.h"

/* Starts as { 0 }. */
struct socket_folder {
    char path[SOCKET_FOLDER_SIZE]; /* empty if there is none */
    uid_t uid;
    gid_t gid;
};

/* Names one of the owner's in the record, unless /tmp takes none. Returns a descriptor that keeps
 * systemd-tmpfiles from clearing it, or -1. */
int socket_folder_take(struct socket_folder *folder, struct record *record);
/* Once the attempt's processes are gone. Takes that descriptor. */
void socket_folder_give_back(struct socket_folder *folder, int lock);
void socket_folder_remove(struct socket_folder *folder);

/* Appends the variables that lead there. With no folder, tmux and screen refuse to start. */
void socket_folder_environment(const struct record *record, struct strv *forced);
/* Whether a "NAME=value" is one of those. */
bool socket_folder_is_named_by(const char *variable);

/* What a job of `tessel shell` has in its folder, beside its socket. */
#define TERMINAL_TMUX "tmux"         /* a link to the server's program, as its clients must match */
#define TERMINAL_ATTACHED "attached" /* exists once somebody has */

/* The name of that socket. The caller frees it. */
char *socket_folder_terminal_name(const char *state_dir, int64_t job);

/* The path of that socket, if it is the caller's own and a server listens there; else NULL. It asks
 * no daemon. The caller frees it. */
char *socket_folder_find_terminal(const char *state_dir, int64_t job);
