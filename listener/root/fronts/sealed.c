#include "listener/root/fronts/sealed.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"

#define CHUNK_SIZE 2048
#define ALL_SEALS (F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL)

static bool begin(struct sealed *sealed, const char *name)
{
    int fd = memfd_create("roused", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    *sealed = fd < 0 ? (struct sealed){0} : (struct sealed){.name = xstrdup(name), .fd = fd};
    return fd >= 0 && fchmod(fd, 0400) == 0;
}

static bool seal(struct sealed *sealed, bool filled, const char *name, struct error *error)
{
    if (filled && fcntl(sealed->fd, F_ADD_SEALS, ALL_SEALS) == 0)
        return true;
    error_errno(error, "%s", name);
    sealed_free(sealed);
    return false;
}

static bool fill(struct sealed *sealed, int source, size_t limit)
{
    char chunk[CHUNK_SIZE];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(source, chunk, sizeof chunk))) > 0) {
        sealed->size += (size_t)got;
        errno = EFBIG;
        if (sealed->size > limit || !file_write_all(sealed->fd, chunk, (size_t)got))
            break;
    }
    explicit_bzero(chunk, sizeof chunk);
    return got == 0;
}

bool sealed_from_file(struct sealed *sealed, const char *path, size_t limit, struct error *error)
{
    *sealed = (struct sealed){0};
    /* Without O_NONBLOCK, a FIFO in a file's place would stop the warden for good. */
    int source = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (source < 0)
        return error_errno(error, "%s", path);
    struct stat status;
    bool ok;
    if (fstat(source, &status) != 0 || !S_ISREG(status.st_mode))
        ok = error_set(error, "%s: not a regular file", path);
    else if ((uintmax_t)status.st_size > limit)
        ok = error_set(error, "%s: larger than the limit of %zu bytes", path, limit);
    else
        ok = seal(sealed, begin(sealed, path) && fill(sealed, source, limit), path, error);
    close(source);
    return ok;
}

bool sealed_from_bytes(struct sealed *sealed, const char *name, const void *bytes, size_t length,
                       struct error *error)
{
    bool filled = begin(sealed, name) && file_write_all(sealed->fd, bytes, length);
    sealed->size = length;
    return seal(sealed, filled, name, error);
}

bool sealed_copy(struct sealed *copy, const struct sealed *original, struct error *error)
{
    *copy = (struct sealed){0};
    if (!original->name)
        return true;
    int fd = fcntl(original->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(error, "%s", original->name);
    *copy = (struct sealed){.name = xstrdup(original->name), .fd = fd, .size = original->size};
    return true;
}

bool sealed_equal(const struct sealed *a, const struct sealed *b)
{
    if (!a->name || !b->name)
        return !a->name && !b->name;
    char chunks[2][CHUNK_SIZE];
    bool equal = a->size == b->size;
    for (size_t at = 0; equal && at < a->size; at += CHUNK_SIZE) {
        ssize_t got = pread(a->fd, chunks[0], CHUNK_SIZE, (off_t)at);
        equal = got > 0 && pread(b->fd, chunks[1], CHUNK_SIZE, (off_t)at) == got &&
                memcmp(chunks[0], chunks[1], (size_t)got) == 0;
    }
    explicit_bzero(chunks, sizeof chunks);
    return equal;
}

void sealed_free(struct sealed *sealed)
{
    if (sealed->name)
        close(sealed->fd);
    free(sealed->name);
    *sealed = (struct sealed){0};
}
