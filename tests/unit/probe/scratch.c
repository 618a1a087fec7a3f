#include "scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "base/os/file.h"
#include "unit.h"

static char *folder;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

__attribute__((destructor)) static void remove_folder(void)
{
    if (folder)
        nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(TAKE(folder));
}

const char *scratch_reset(void)
{
    remove_folder();
    char path[] = "/tmp/tessel-test-probe-XXXXXX";
    assert_non_null(mkdtemp(path));
    folder = xstrdup(path);
    return folder;
}

static void write_bytes(const char *name, const char *data, size_t size)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_FREE char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    struct error err;
    assert_int_equal(make_folders(parent, 0700, &err), 0);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    assert_int_equal(fd_write_all(fd, data, size), 0);
}

void scratch_write(const char *name, const char *text)
{
    write_bytes(name, text, strlen(text));
}

void scratch_copy(const char *name, const char *source)
{
    AUTO_STRBUF struct strbuf content = { 0 };
    assert_int_equal(file_read(source, SIZE_MAX, &content), 0);
    write_bytes(name, content.data, content.length);
}
