#include "trigger/job/tape.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"

#define MEMORY_BUDGET ((size_t)8 << 20)
/* Smaller pieces would cost more in bookkeeping than they free. */
#define EXTENT_MIN ((size_t)4 << 10)
#define FNV_PRIME UINT64_C(0x100000001b3)

struct tape_extent {
    off_t at;
    size_t length;
};

static const char *spool_directory;
static int spool = -1;
static size_t in_memory;

void tape_spool_in(const char *directory)
{
    spool_directory = directory;
}

static bool open_spool(void)
{
    /* /tmp comes last, as it is often memory itself. */
    const char *places[] = {spool_directory, getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; spool < 0 && i < COUNT_OF(places); i++) {
        if (!places[i] || !*places[i])
            continue;
        char *path = xasprintf("%s/.rouse-output-XXXXXX", places[i]);
        spool = mkostemp(path, O_CLOEXEC);
        if (spool >= 0)
            unlink(path);
        free(path);
    }
    return spool >= 0;
}

static bool move_to_disk(struct tape *tape)
{
    off_t at = open_spool() ? lseek(spool, 0, SEEK_END) : -1;
    if (at < 0 || !file_append(spool, tape->tail.data, tape->tail.length))
        return false;
    *ARRAY_PUSH(tape->extents, tape->extent_count) = (struct tape_extent){at, tape->tail.length};
    in_memory -= tape->tail.length;
    buffer_free(&tape->tail);
    return true;
}

bool tape_add(struct tape *tape, const char *bytes, size_t length)
{
    if (in_memory > MEMORY_BUDGET && tape->tail.length >= EXTENT_MIN && !move_to_disk(tape))
        return false;
    buffer_add(&tape->tail, bytes, length);
    in_memory += length;
    tape->length += length;
    uint64_t hash = tape->hash;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * FNV_PRIME;
    tape->hash = hash;
    return true;
}

void tape_park(struct tape *tape)
{
    if (in_memory > MEMORY_BUDGET / 2 && tape->tail.length)
        move_to_disk(tape); /* or else it stays where it is */
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

bool tape_read(struct tape_reader *reader)
{
    const struct tape *tape = reader->tape;
    size_t skip = reader->offset;
    size_t filled = 0;
    for (size_t i = 0; i < tape->extent_count && filled < TAPE_PIECE_SIZE; i++) {
        const struct tape_extent *extent = &tape->extents[i];
        size_t skipped = least(skip, extent->length);
        size_t wanted = least(extent->length - skipped, TAPE_PIECE_SIZE - filled);
        skip -= skipped;
        if (wanted && pread(spool, reader->piece + filled, wanted, extent->at + (off_t)skipped) !=
                          (ssize_t)wanted)
            return false;
        filled += wanted;
    }
    if (skip < tape->tail.length) {
        size_t wanted = least(tape->tail.length - skip, TAPE_PIECE_SIZE - filled);
        memcpy(reader->piece + filled, tape->tail.data + skip, wanted);
        filled += wanted;
    }
    bool last = reader->offset + filled == tape->length;
    reader->length = last ? filled : text_whole_characters(reader->piece, filled);
    reader->offset += reader->length;
    return reader->length > 0;
}

int tape_compare(const struct tape *a, const struct tape *b)
{
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    if (!a->length)
        return 0;
    /* A node can forge the hash, to hide among the others. */
    struct tape_reader left = {.tape = a};
    struct tape_reader right = {.tape = b};
    int order = 0;
    while (!order && tape_read(&left) && tape_read(&right))
        order = left.length != right.length ? (left.length < right.length ? -1 : 1)
                                            : memcmp(left.piece, right.piece, left.length);
    return order;
}

void tape_free(struct tape *tape)
{
    /* Where the filesystem cannot punch holes, the room comes back at exit. */
    for (size_t i = 0; i < tape->extent_count; i++)
        fallocate(spool, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, tape->extents[i].at,
                  (off_t)tape->extents[i].length);
    free(tape->extents);
    in_memory -= tape->tail.length;
    buffer_free(&tape->tail);
    *tape = (struct tape){0};
}
