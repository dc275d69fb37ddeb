#include "listener/log/unpack.h"

#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define PIECE_SIZE 65536
#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct unpacker {
    unpack_sink *sink;
    void *context;
    bool wanted;
    z_stream stream;
    int status; /* zlib's last */
};

static void inflate_piece(struct unpacker *unpacker, unsigned char *piece, size_t length)
{
    z_stream *stream = &unpacker->stream;
    stream->next_in = piece;
    stream->avail_in = (unsigned)length;
    do {
        if (unpacker->status == Z_STREAM_END) /* gzipped files may be joined */
            inflateReset(stream);
        unsigned char plain[PIECE_SIZE];
        stream->next_out = plain;
        stream->avail_out = sizeof plain;
        unpacker->status = inflate(stream, Z_NO_FLUSH);
        unpacker->wanted =
            unpacker->sink(unpacker->context, (char *)plain, sizeof plain - stream->avail_out);
    } while (unpacker->wanted && ((unpacker->status == Z_OK && !stream->avail_out) ||
                                  (unpacker->status >= Z_OK && stream->avail_in)));
    if (unpacker->status == Z_BUF_ERROR) /* it only needs the next piece */
        unpacker->status = Z_OK;
}

bool unpack_file(int fd, unpack_sink *sink, void *context, struct error *error)
{
    struct unpacker unpacker = {sink, context, .wanted = true};
    unsigned char piece[PIECE_SIZE];
    bool gzipped = pread(fd, piece, 2, 0) == 2 && memcmp(piece, GZIP_MAGIC, 2) == 0;
    if (gzipped)
        unpacker.status = inflateInit2(&unpacker.stream, GZIP_WINDOW_BITS);
    ssize_t length = 0;
    for (off_t offset = 0; unpacker.wanted && unpacker.status >= Z_OK &&
                           (length = pread(fd, piece, sizeof piece, offset)) > 0;
         offset += length) {
        if (gzipped)
            inflate_piece(&unpacker, piece, (size_t)length);
        else
            unpacker.wanted = sink(context, (char *)piece, (size_t)length);
    }
    if (length < 0)
        error_errno(error, "cannot be read");
    if (gzipped)
        inflateEnd(&unpacker.stream);
    return length >= 0 && (!gzipped || !unpacker.wanted || unpacker.status == Z_STREAM_END ||
                           error_set(error, "is damaged or cut short"));
}
