/*
 * The checksum is no defence: that is the TLS inside. It keeps a damaged message from reaching the
 * handshake, where it would look like a bad certificate.
 */
#include "common/broker/frame.h"

#include "common/base/hash.h"

#define VERSION 1
#define CHECKSUM_SIZE 4

static void put(char **at, uint64_t number, size_t size)
{
    while (size--)
        *(*at)++ = (char)(number >> 8 * size);
}

static uint64_t take(const char **at, size_t size)
{
    uint64_t number = 0;
    while (size--)
        number = number << 8 | (unsigned char)*(*at)++;
    return number;
}

static uint32_t checksum_of(const char *frame, size_t length)
{
    return (uint32_t)hash_add(HASH_START, frame + CHECKSUM_SIZE, length - CHECKSUM_SIZE);
}

void frame_encode(struct buffer *out, const struct frame *frame)
{
    char header[FRAME_HEADER_SIZE] = {0};
    char *at = header + CHECKSUM_SIZE;
    put(&at, VERSION, 1);
    put(&at, frame->type, 1);
    put(&at, frame->sequence, sizeof frame->sequence);
    put(&at, frame->delivered, sizeof frame->delivered);
    put(&at, frame->instance, sizeof frame->instance);
    size_t start = out->length;
    buffer_add(out, header, sizeof header);
    buffer_add(out, frame->bytes, frame->length);
    at = out->data + start;
    put(&at, checksum_of(at, out->length - start), CHECKSUM_SIZE);
}

bool frame_decode(const char *bytes, size_t length, struct frame *frame)
{
    const char *at = bytes;
    if (length < FRAME_HEADER_SIZE || length > FRAME_HEADER_SIZE + FRAME_DATA_MAX ||
        take(&at, CHECKSUM_SIZE) != checksum_of(bytes, length) || take(&at, 1) != VERSION)
        return false;
    uint64_t type = take(&at, 1);
    if (type > FRAME_BUSY)
        return false;
    frame->type = (enum frame_type)type;
    frame->sequence = (uint32_t)take(&at, sizeof frame->sequence);
    frame->delivered = (uint32_t)take(&at, sizeof frame->delivered);
    frame->instance = take(&at, sizeof frame->instance);
    frame->bytes = at;
    frame->length = length - FRAME_HEADER_SIZE;
    return type == FRAME_LAST || (type == FRAME_DATA) == (frame->length > 0);
}
