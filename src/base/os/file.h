/* file.h - whole reads and writes, folders and descriptors. Unless they take an error, these
 * return 0 or -errno. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text/strbuf.h"

/* Append everything up to the end of file to `out`; -EFBIG if that is over `limit` bytes. */
int fd_read_all(int fd, size_t limit, struct strbuf *out);
int file_read(const char *path, size_t limit, struct strbuf *out);

int fd_write_all(int fd, const void *data, size_t size);

/* A descriptor from which to read `content`, or -errno. Unlike a pipe, it cannot fill and block. */
int file_in_memory(const struct strbuf *content);

/* Writes `text` to a file that exists, such as one in /proc. */
int file_write_existing(const char *path, const char *text);

/* Like mkdir -p. */
int make_folders(const char *path, mode_t mode, struct error *err);
/* The same for the folder that an absolute path lies in. */
int make_parent_folders(const char *path, mode_t mode, struct error *err);

/* Closes every descriptor from `first` upwards. */
void close_from(int first);

/* Opens /dev/null on whichever of 0, 1 and 2 is closed, so that no later file lands there. They
 * are close-on-exec: a command that this process runs finds them closed, as its caller had them. */
void reserve_standard_fds(void);

static inline void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

/* Makes a new file's name survive a power cut: syncs each folder that leads to it, up to the
 * working directory or the top of its file system. One that cannot be read is passed over. */
void sync_parent_folders(const char *path);
