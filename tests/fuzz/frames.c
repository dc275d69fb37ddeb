/*
 * A hostile peer's messages, through a tunnel to its socket. Each is a byte of length and a frame,
 * whose checksum is made right first, so that it gets past the decoder.
 */
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/broker/tunnel.h"

#define CHECKSUM_SIZE 4

static struct tunnel *tunnel;

static void on_instance(UNUSED void *context, uint64_t instance)
{
    REQUIRE(instance);
}

static void on_end(UNUSED void *context, UNUSED enum tunnel_end end)
{
    REQUIRE(tunnel);
    tunnel = NULL;
}

static void mend_checksum(char *message, size_t length)
{
    uint64_t sum = hash_add(HASH_START, message + CHECKSUM_SIZE, length - CHECKSUM_SIZE);
    for (size_t i = CHECKSUM_SIZE; i--; sum >>= 8)
        message[i] = (char)sum;
}

/* Bytes may reach the socket only from a frame that has the next number. */
static void take(const char *message, size_t length, int fd, uint32_t *next)
{
    struct frame frame = {0};
    struct buffer again = {0};
    char got[UINT8_MAX];
    if (frame_decode(message, length, &frame)) {
        frame_encode(&again, &frame);
        REQUIRE(again.length == length && memcmp(again.data, message, length) == 0);
    }
    tunnel_take(tunnel, &(struct nats_event){NATS_MESSAGE, "", message, length});
    ssize_t count = recv(fd, got, sizeof got, 0);
    if (count > 0)
        REQUIRE(again.length && frame.sequence == (*next)++ && (size_t)count == frame.length &&
                memcmp(got, frame.bytes, frame.length) == 0);
    buffer_free(&again);
}

void fuzz(const char *bytes, size_t length)
{
    static struct tunnels tunnels;
    if (!tunnels.base) {
        tunnels.base = event_base_new();
        tunnels.client = broker_client_new(&(struct broker_client_setup){.base = tunnels.base});
    }
    int fd;
    uint32_t next = 0;
    tunnel = tunnel_open(&tunnels,
                         &(struct tunnel_setup){xstrdup("to"), xstrdup("from"),
                                                .on_instance = on_instance, .on_end = on_end},
                         &fd);
    REQUIRE(tunnel);
    for (size_t at = 0, size; tunnel && at < length; at += size) {
        size = (unsigned char)bytes[at++];
        size = size < length - at ? size : length - at;
        char *message = memcpy(xcalloc(size ? size : 1, 1), bytes + at, size);
        if (size > CHECKSUM_SIZE)
            mend_checksum(message, size);
        take(message, size, fd, &next);
        free(message);
    }
    if (tunnel)
        tunnel_close(tunnel);
    close(fd);
}
