/* A hostile front's stream, through the decoder and the relay, to a warden that answers in all
 * ways.
 */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "listener/root/fronts/relay.h"

static size_t open_clients;

static void on_gone(UNUSED void *context)
{
    open_clients--;
}

static void end(void *client)
{
    open_clients--;
    client_end(client);
}

static void on_line(void *client, const char *line, size_t length)
{
    REQUIRE(length < WIRE_REQUEST_MAX && !memchr(line, '\n', length) && !line[length]);
    if (!length)
        end(client);
}

static void check_caller(const struct caller *caller, UNUSED const char *cause)
{
    struct in6_addr address;
    REQUIRE(!caller->local && address_parse(caller->address.text, &address));
    REQUIRE(text_is_plain(caller->name) && text_is_plain(caller->role) &&
            text_is_plain(caller->serial));
    REQUIRE(!strpbrk(caller->name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
}

static void on_request(struct client *client, const char *line, size_t length)
{
    static const struct client_handler handler = {end, on_line, on_gone};
    check_caller(client_caller(client), NULL);
    open_clients++;
    client_attach(client, &handler, client);
    json_t *reply = wire_string(line, length);
    json_t *message = json_pack("{so}", "echo", reply);
    client_send(client, message);
    json_decref(message);
    if (length % 2 && client_has_room(client))
        client_read_lines(client);
    on_line(client, line, length);
}

static void on_change(void)
{
}

static void check_round_trip(const struct frame *frame, size_t size)
{
    struct buffer encoded = {0};
    struct frame again;
    size_t size_again;
    frame_encode(&encoded, frame);
    REQUIRE(frame_decode(encoded.data, size - 1, FRAME_FROM_CHILD, &again, &size_again) ==
            FRAME_PARTIAL);
    REQUIRE(frame_decode(encoded.data, encoded.length, FRAME_FROM_CHILD, &again, &size_again) ==
            FRAME_WHOLE);
    REQUIRE(size_again == size && again.length == frame->length &&
            memcmp(again.bytes, frame->bytes, again.length) == 0);
    buffer_free(&encoded);
}

void fuzz(const char *bytes, size_t length)
{
    static const struct gateway_handler handler = {on_request, check_caller, on_change};
    struct relay relay = {.front = &(struct conduit){.fd = -1}, .handler = &handler};
    struct frame frame;
    size_t size;
    for (size_t at = 0;
         frame_decode(bytes + at, length - at, FRAME_FROM_CHILD, &frame, &size) == FRAME_WHOLE;
         at += size) {
        check_round_trip(&frame, size);
        if (!relay_take(&relay, &frame))
            break;
        REQUIRE(relay.count == open_clients);
    }
    relay_clear(&relay);
    REQUIRE(open_clients == 0);
}
