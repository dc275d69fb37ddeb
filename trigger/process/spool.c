#include "trigger/process/spool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "common/base/files.h"
#include "common/base/text.h"

#define MEMORY_BUDGET ((size_t)8 << 20)
/* Smaller pieces would cost more in bookkeeping than they free. */
#define EXTENT_MIN ((size_t)4 << 10)

struct spool_extent {
    off_t at;
    size_t length;
};

static const char *overflow_directory;
static int overflow_fd = -1;
static size_t in_memory;

void spool_set_directory(const char *directory)
{
    overflow_directory = directory;
}

static bool open_overflow(void)
{
    /* /tmp comes last, as it is often memory itself. */
    const char *places[] = {overflow_directory, getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; overflow_fd < 0 && i < COUNT_OF(places); i++) {
        if (!places[i] || !*places[i])
            continue;
        char *path = xasprintf("%s/.rouse-output-XXXXXX", places[i]);
        overflow_fd = mkostemp(path, O_CLOEXEC);
        if (overflow_fd >= 0)
            unlink(path);
        free(path);
    }
    return overflow_fd >= 0;
}

static bool move_to_disk(struct spool *spool)
{
    off_t at = open_overflow() ? lseek(overflow_fd, 0, SEEK_END) : -1;
    if (at < 0 || !file_append(overflow_fd, spool->tail.data, spool->tail.length))
        return false;
    *ARRAY_PUSH(spool->extents, spool->extent_count) =
        (struct spool_extent){at, spool->tail.length};
    in_memory -= spool->tail.length;
    buffer_free(&spool->tail);
    return true;
}

bool spool_add(struct spool *spool, const char *bytes, size_t length)
{
    if (!length) /* zlib would take a null pointer as an order to start again */
        return true;
    if (in_memory > MEMORY_BUDGET && spool->tail.length >= EXTENT_MIN && !move_to_disk(spool))
        return false;
    buffer_add(&spool->tail, bytes, length);
    in_memory += length;
    spool->checksum = crc32_z(spool->checksum, (const Bytef *)bytes, length);
    spool->length += length;
    return true;
}

void spool_park(struct spool *spool)
{
    if (in_memory > MEMORY_BUDGET / 2 && spool->tail.length)
        move_to_disk(spool); /* or else it stays where it is */
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

bool spool_read(struct spool_reader *reader)
{
    const struct spool *spool = reader->spool;
    size_t skip = reader->offset;
    size_t filled = 0;
    for (size_t i = 0; i < spool->extent_count && filled < SPOOL_PIECE_SIZE; i++) {
        const struct spool_extent *extent = &spool->extents[i];
        size_t skipped = least(skip, extent->length);
        size_t wanted = least(extent->length - skipped, SPOOL_PIECE_SIZE - filled);
        skip -= skipped;
        if (wanted && pread(overflow_fd, reader->piece + filled, wanted,
                            extent->at + (off_t)skipped) != (ssize_t)wanted)
            return false;
        filled += wanted;
    }
    if (skip < spool->tail.length) {
        size_t wanted = least(spool->tail.length - skip, SPOOL_PIECE_SIZE - filled);
        memcpy(reader->piece + filled, spool->tail.data + skip, wanted);
        filled += wanted;
    }
    bool last = reader->offset + filled == spool->length;
    reader->length = last ? filled : text_whole_characters(reader->piece, filled);
    reader->offset += reader->length;
    return reader->length > 0;
}

struct buffer spool_contents(const struct spool *spool)
{
    struct buffer contents = {0};
    if (!spool->length)
        return contents;
    for (struct spool_reader reader = {.spool = spool}; spool_read(&reader);)
        buffer_add(&contents, reader.piece, reader.length);
    return contents;
}

static int compare_pieces(const struct spool *a, const struct spool *b)
{
    struct spool_reader left = {.spool = a};
    struct spool_reader right = {.spool = b};
    int order = 0;
    while (!order && spool_read(&left) && spool_read(&right)) {
        order = memcmp(left.piece, right.piece, least(left.length, right.length));
        left.offset = right.offset = least(left.offset, right.offset);
    }
    return order;
}

int spool_compare(const struct spool *a, const struct spool *b)
{
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    if (a->checksum != b->checksum)
        return a->checksum < b->checksum ? -1 : 1;
    /* A node can forge the checksum, to hide among the others. */
    if (a->extent_count || b->extent_count)
        return compare_pieces(a, b);
    return memcmp(buffer_text(&a->tail), buffer_text(&b->tail), a->length);
}

void spool_free(struct spool *spool)
{
    /* Where the filesystem cannot punch holes, the room comes back at exit. */
    for (size_t i = 0; i < spool->extent_count; i++)
        fallocate(overflow_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, spool->extents[i].at,
                  (off_t)spool->extents[i].length);
    free(spool->extents);
    in_memory -= spool->tail.length;
    buffer_free(&spool->tail);
    *spool = (struct spool){0};
}
