#include "store/files.h"

#include <sqlite3.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

/* The usual layer takes under 128 KiB at once. */
enum { GATHERED_MAX_BYTES = 96 << 10 };

/* Follows the usual layer's own data of a file. */
struct extension {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *usual;
    bool is_log;
};

static sqlite3_vfs *usual_layer;

/* At most one of these is outstanding. */
static struct {
    sqlite3_file *file;
    sqlite3_int64 offset;
    int size;
    char data[GATHERED_MAX_BYTES];
} gathered;
static struct {
    sqlite3_file *file;
    int flags;
    int failure; /* kept, since SQLite overlooks that of a checkpoint */
} owed;

static struct extension *extension_of(sqlite3_file *file)
{
    return (struct extension *)((char *)file + roundup(usual_layer->szOsFile, 8));
}

static const sqlite3_io_methods *usual(sqlite3_file *file)
{
    return extension_of(file)->usual;
}

static int write_gathered(void)
{
    sqlite3_file *file = TAKE(gathered.file);
    return file ? usual(file)->xWrite(file, gathered.data, gathered.size, gathered.offset)
                : SQLITE_OK;
}

int files_pay_sync(void)
{
    sqlite3_file *file = TAKE(owed.file);
    if (file && owed.failure == SQLITE_OK)
        owed.failure = usual(file)->xSync(file, owed.flags);
    return owed.failure;
}

static int catch_up(void)
{
    int written = write_gathered(), synced = files_pay_sync();
    return written ?: synced;
}

static int on_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    bool follows = gathered.file == file && offset == gathered.offset + gathered.size &&
                   size <= GATHERED_MAX_BYTES - gathered.size;
    if (!follows) {
        int result = catch_up();
        if (result != SQLITE_OK || !extension_of(file)->is_log || size > GATHERED_MAX_BYTES)
            return result ?: usual(file)->xWrite(file, data, size, offset);
        gathered.file = file;
        gathered.offset = offset;
        gathered.size = 0;
    }
    memcpy(gathered.data + gathered.size, data, (size_t)size);
    gathered.size += size;
    return SQLITE_OK;
}

static int on_sync(sqlite3_file *file, int flags)
{
    int result = catch_up();
    if (result != SQLITE_OK || !extension_of(file)->is_log)
        return result ?: usual(file)->xSync(file, flags);

    owed.file = file;
    owed.flags = flags;
    return SQLITE_OK;
}

static int on_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
    return write_gathered() ?: usual(file)->xRead(file, data, size, offset);
}

static int on_size(sqlite3_file *file, sqlite3_int64 *ret)
{
    return write_gathered() ?: usual(file)->xFileSize(file, ret);
}

static int on_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return catch_up() ?: usual(file)->xTruncate(file, size);
}

static int on_close(sqlite3_file *file)
{
    int result = catch_up();
    if (extension_of(file)->is_log)
        owed.failure = SQLITE_OK;
    return usual(file)->xClose(file) ?: result;
}

static int on_open(sqlite3_vfs *layer, const char *path, sqlite3_file *file, int flags,
                   int *ret_flags)
{
    int result = usual_layer->xOpen(layer, path, file, flags, ret_flags);
    if (result != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
        return result;
    struct extension *own = extension_of(file);
    *own = (struct extension){ *file->pMethods, file->pMethods, flags & SQLITE_OPEN_WAL };
    own->methods.xWrite = on_write;
    own->methods.xSync = on_sync;
    own->methods.xRead = on_read;
    own->methods.xFileSize = on_size;
    own->methods.xTruncate = on_truncate;
    own->methods.xClose = on_close;
    file->pMethods = &own->methods;
    return SQLITE_OK;
}

static int keep_path(sqlite3_vfs *layer, const char *path, int size, char *out)
{
    (void)layer;
    return snprintf(out, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

const char *files_layer(void)
{
    static sqlite3_vfs layer;
    if (!layer.zName) {
        sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* which takes a lock for each allocation */
        usual_layer = sqlite3_vfs_find(NULL);
        layer = *usual_layer;
        layer.zName = "tessel";
        layer.szOsFile = roundup(layer.szOsFile, 8) + (int)sizeof(struct extension);
        layer.xFullPathname = keep_path;
        layer.xOpen = on_open;
        sqlite3_vfs_register(&layer, 0);
    }
    return layer.zName;
}
