/* A hostile front's stream, through the decoder and the relay, to a warden that answers in all
 * ways. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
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

static void on_data(void *client, const char *bytes, size_t length)
{
    REQUIRE(length <= MESSAGE_DATA_MAX && !bytes[length]);
    if (!length)
        end(client);
}

static bool on_caller(UNUSED void *context, struct client *client)
{
    const struct caller *caller = client_caller(client);
    struct in6_addr address;
    REQUIRE(!caller->local &&
            (caller_is_brokered(caller) || address_parse(caller->address.text, &address)));
    REQUIRE(text_is_plain(caller->name) && text_is_plain(caller->role) &&
            text_is_plain(caller->serial) && text_is_plain(caller->issuer_id));
    REQUIRE(!strpbrk(caller->name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
    open_clients++;
    client_attach(client, &(struct client_handler){.on_gone = on_gone}, client);
    if (*caller->name)
        return true;
    end(client);
    return false;
}

/* The warden must get nothing that a caller could not have sent as JSON. */
static void check_request(const struct request *request, struct buffer *line)
{
    struct request parsed;
    struct buffer again = {0};
    struct error error;
    request_format(line, request);
    REQUIRE(request_parse(&parsed, line->data, line->length - 1, &error));
    REQUIRE(strmap_equal(&parsed.params, &request->params));
    request_format(&again, &parsed);
    REQUIRE(strcmp(line->data, again.data) == 0);
    request_free(&parsed);
    buffer_free(&again);
}

static void on_request(UNUSED void *context, struct client *client, struct request *request)
{
    static const struct client_handler uploading = {end, on_gone, on_data, end};
    struct buffer line = {0};
    REQUIRE(*client_caller(client)->name);
    check_request(request, &line);
    client_send(client, line.data, line.length);
    if (request->op == OP_CRL && client_has_room(client))
        client_attach(client, &uploading, client);
    else if (!request_waits(request))
        end(client);
    buffer_free(&line);
    request_free(request);
}

static void on_invalid(UNUSED void *context, struct client *client, const char *message)
{
    REQUIRE(strlen(message) <= sizeof(struct error));
    end(client);
}

static void on_change(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
}

static void check_round_trip(const struct message *message)
{
    struct buffer encoded = {0};
    struct message again;
    size_t size;
    message_encode(&encoded, message);
    REQUIRE(message_decode(encoded.data, encoded.length - 1, FROM_FRONT, &again, &size) ==
            DECODE_PARTIAL);
    REQUIRE(message_decode(encoded.data, encoded.length, FROM_FRONT, &again, &size) ==
            DECODE_WHOLE);
    REQUIRE(size == encoded.length && again.length == message->length &&
            memcmp(again.bytes, message->bytes, again.length) == 0 &&
            strcmp(again.caller.name, message->caller.name) == 0);
    buffer_free(&encoded);
}

void fuzz(const char *bytes, size_t length)
{
    static struct receiver receiver = {
        .handler = {.on_caller = on_caller, .on_request = on_request, .on_invalid = on_invalid}};
    if (!receiver.change)
        receiver.change = evtimer_new(event_base_new(), on_change, NULL);
    struct relay relay = {.front = &(struct ipc){.fd = -1}, .receiver = &receiver};
    struct message message;
    size_t size;
    for (size_t at = 0;
         message_decode(bytes + at, length - at, FROM_FRONT, &message, &size) == DECODE_WHOLE;
         at += size) {
        check_round_trip(&message);
        if (!relay_take(&relay, &message))
            break;
        REQUIRE(relay.count == open_clients);
    }
    relay_clear(&relay);
    REQUIRE(open_clients == 0);
}
