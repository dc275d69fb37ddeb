#include "listener/root/keeper/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"

#define TAIL_SIZE ((size_t)64 << 10)
#define LINES_AT_LEAST 4096
#define LINES_AT_MOST 100000 /* with the largest max_output, still less than the tool will take */
#define BYTES_PER_LINE 8

bool capture_open(struct capture *capture, struct run_file *file, int64_t max_output)
{
    int64_t lines = LINES_AT_LEAST + max_output / BYTES_PER_LINE;
    *capture = (struct capture){.file = file,
                                .room = max_output,
                                .line_room = lines < LINES_AT_MOST ? lines : LINES_AT_MOST,
                                .streams = {{.fd = -1, .writer = -1}, {.fd = -1, .writer = -1}}};
    for (int i = 0; i < OUTPUT_STREAM_COUNT; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0) {
            int cause = errno;
            close(capture->streams[0].fd);
            close(capture->streams[0].writer);
            capture->streams[0] = (struct stream){.fd = -1, .writer = -1};
            errno = cause;
            return false;
        }
        capture->streams[i].fd = ends[0];
        capture->streams[i].writer = ends[1];
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
    }
    return true;
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static bool store(struct capture *capture, int index, const char *bytes, size_t length)
{
    capture->has_news = true;
    return run_file_append_output(capture->file, output_stream_names[index], bytes, length);
}

static void keep_tail(struct stream *stream)
{
    size_t excess = stream->unstored.length > TAIL_SIZE ? stream->unstored.length - TAIL_SIZE : 0;
    for (int i = 0; i < 3 && excess && continues_character(stream->unstored.data[excess]); i++)
        excess++;
    buffer_drop(&stream->unstored, excess);
    stream->skipped += (int64_t)excess;
}

static void take(struct capture *capture, int index, const char *bytes, size_t length)
{
    struct stream *stream = &capture->streams[index];
    buffer_add(&stream->unstored, bytes, length);
    if (capture->room > 0) {
        size_t wanted = stream->unstored.length;
        bool fills = (int64_t)wanted >= capture->room;
        size_t size =
            text_whole_characters(stream->unstored.data, fills ? (size_t)capture->room : wanted);
        bool stored = size && store(capture, index, stream->unstored.data, size);
        buffer_drop(&stream->unstored, stored ? size : 0);
        capture->room -= (int64_t)size;
        if (fills || (size && !stored) || --capture->line_room == 0)
            capture->room = 0;
    }
    if (stream->unstored.length > 2 * TAIL_SIZE)
        keep_tail(stream);
}

static ssize_t read_chunk(struct stream *stream, char *chunk, size_t size)
{
    ssize_t got = stream->fd < 0 ? 0 : read(stream->fd, chunk, size);
    if (stream->fd >= 0 && (got == 0 || (got < 0 && errno != EAGAIN))) {
        close(stream->fd);
        stream->fd = -1;
    }
    return got;
}

ssize_t capture_read(struct capture *capture, int index)
{
    char chunk[WIRE_CHUNK_MAX - 3]; /* a held-back part of a character goes with it */
    ssize_t got = read_chunk(&capture->streams[index], chunk, sizeof chunk);
    if (got > 0)
        take(capture, index, chunk, (size_t)got);
    return got;
}

static void drain(struct capture *capture, int index)
{
    int waiting = 0;
    ioctl(capture->streams[index].fd, FIONREAD, &waiting);
    for (ssize_t got; waiting > 0 && (got = capture_read(capture, index)) > 0;)
        waiting -= (int)got;
}

static void store_tail(struct capture *capture, int index)
{
    struct stream *stream = &capture->streams[index];
    keep_tail(stream);
    if (stream->skipped) {
        char mark[80];
        snprintf(mark, sizeof mark, "\n[rouse: %" PRId64 " bytes of output cut here]\n",
                 stream->skipped);
        store(capture, index, mark, strlen(mark));
        capture->truncated = true;
    }
    while (stream->unstored.length) {
        size_t size = stream->unstored.length <= WIRE_CHUNK_MAX
                          ? stream->unstored.length
                          : text_whole_characters(stream->unstored.data, WIRE_CHUNK_MAX);
        if (!store(capture, index, stream->unstored.data, size))
            capture->truncated = true;
        buffer_drop(&stream->unstored, size);
    }
    buffer_free(&stream->unstored);
}

void capture_finish(struct capture *capture)
{
    for (int i = 0; i < OUTPUT_STREAM_COUNT; i++) {
        close(capture->streams[i].writer);
        drain(capture, i);
        store_tail(capture, i);
    }
}

void capture_linger(struct capture *capture)
{
    struct stream *streams = capture->streams;
    while (streams[0].fd >= 0 || streams[1].fd >= 0) {
        struct pollfd waits[] = {{streams[0].fd, POLLIN, 0}, {streams[1].fd, POLLIN, 0}};
        poll(waits, OUTPUT_STREAM_COUNT, -1);
        char chunk[4096];
        for (int i = 0; i < OUTPUT_STREAM_COUNT; i++)
            read_chunk(&streams[i], chunk, sizeof chunk);
    }
}
