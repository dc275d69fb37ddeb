/*
 * Clients, and the relay between them and a front. The front is distrusted: its messages are well
 * formed by now, and here their order, their ids and each request are checked.
 */
#include "listener/root/fronts/client.h"

#include <stdlib.h>

#include "listener/ipc/limits.h"
#include "listener/root/fronts/relay.h"

const struct caller *client_caller(const struct client *client)
{
    return &client->caller;
}

int64_t client_asked_ms(const struct client *client)
{
    int64_t now_ms = clock_steady_ms();
    return client->asked_ms && client->asked_ms < now_ms ? client->asked_ms : now_ms;
}

bool client_has_hung_up(const struct client *client)
{
    return client->has_hung_up;
}

void client_attach(struct client *client, const struct client_handler *handler, void *context)
{
    client->handler = handler ? *handler : (struct client_handler){0};
    client->context = context;
    if (client->handler.on_data && client->state == CLIENT_SERVED) {
        client->state = CLIENT_UPLOADING;
        client->transport->want_data(client);
    }
}

void client_send(struct client *client, const char *bytes, size_t length)
{
    client->unsent += length;
    client->transport->send(client, bytes, length);
}

bool client_has_room(struct client *client)
{
    client->wants_room = client->unsent >= CLIENT_WINDOW;
    return !client->wants_room;
}

void client_end(struct client *client)
{
    client_attach(client, NULL, NULL);
    client->transport->end(client);
}

void client_take_invalid(struct client *client, const char *message)
{
    client->state = CLIENT_SERVED;
    client->receiver->handler.on_invalid(client->receiver->context, client, message);
}

void client_take_request(struct client *client, struct request *request)
{
    struct error error;
    if (!request_check(request, &error)) {
        request_free(request);
        client_take_invalid(client, error.text);
        return;
    }
    client->state = CLIENT_SERVED;
    client->receiver->handler.on_request(client->receiver->context, client, request);
}

void client_take_data(struct client *client, const char *bytes, size_t length)
{
    client->transport->want_data(client);
    if (bytes && client->handler.on_data)
        client->handler.on_data(client->context, bytes, length);
    else if (!bytes && client->handler.on_bad_data)
        client->handler.on_bad_data(client->context);
}

void client_note_sent(struct client *client, size_t length)
{
    client->unsent -= length;
    if (client->wants_room && client_has_room(client) && client->handler.on_room)
        client->handler.on_room(client->context);
}

void client_note_gone(struct client *client)
{
    if (client->handler.on_gone)
        client->handler.on_gone(client->context);
}

struct relayed {
    struct client client; /* first, so that a pointer to it points to this */
    LIST_ENTRY(relayed) link;
    struct relay *relay;
    uint32_t id;
};

static void tell(const struct relayed *relayed, enum message_type type)
{
    ipc_send(relayed->relay->front, &(struct message){.type = type, .id = relayed->id});
}

static void send_bytes(struct client *client, const char *bytes, size_t length)
{
    const struct relayed *relayed = (struct relayed *)client;
    ipc_send_bytes(relayed->relay->front, MESSAGE_REPLY, relayed->id, bytes, length);
}

static void want_data(struct client *client)
{
    tell((struct relayed *)client, MESSAGE_WANT_DATA);
}

static void forget(struct relayed *relayed)
{
    LIST_REMOVE(relayed, link);
    relayed->relay->count--;
    event_active(relayed->relay->receiver->change, EV_TIMEOUT, 0);
    client_note_gone(&relayed->client); /* client_end() has detached the handler */
    free(relayed);
}

static void end(struct client *client)
{
    tell((struct relayed *)client, MESSAGE_END);
    forget((struct relayed *)client);
}

static void take_caller(struct relay *relay, const struct message *message)
{
    static const struct client_transport transport = {send_bytes, want_data, end};
    const struct receiver *receiver = relay->receiver;
    struct relayed *relayed = xcalloc(1, sizeof *relayed);
    relayed->client =
        (struct client){.transport = &transport, .receiver = receiver, .caller = message->caller};
    relayed->relay = relay;
    relayed->id = message->id;
    LIST_INSERT_HEAD(&relay->clients, relayed, link);
    relay->count++;
    event_active(receiver->change, EV_TIMEOUT, 0);
    relayed->client.state = CLIENT_REFUSED;
    if (!receiver->handler.on_caller(receiver->context, &relayed->client))
        return;
    relayed->client.state = CLIENT_CONNECTED;
    if (!message->numbers[1])
        tell(relayed, MESSAGE_PROCEED);
}

static bool take_for_client(struct relayed *relayed, const struct message *message)
{
    struct client *client = &relayed->client;
    enum message_type type = message->type;
    struct request request = {0};
    if (type == MESSAGE_REQUEST && client->state == CLIENT_CONNECTED &&
        message_unpack_request(message, &request)) {
        client->asked_ms = message->numbers[0];
        client_take_request(client, &request);
    } else if (type == MESSAGE_INVALID && client->state == CLIENT_CONNECTED) {
        client_take_invalid(client, message->bytes);
    } else if ((type == MESSAGE_DATA || type == MESSAGE_BAD_DATA) &&
               client->state == CLIENT_UPLOADING) {
        client_take_data(client, type == MESSAGE_DATA ? message->bytes : NULL, message->length);
    } else if (type == MESSAGE_CREDIT && (uint64_t)message->numbers[0] <= client->unsent) {
        client_note_sent(client, (size_t)message->numbers[0]);
    } else if (type == MESSAGE_HUNG_UP) {
        client->has_hung_up = true;
    } else if (type == MESSAGE_GONE) {
        forget(relayed);
    } else {
        request_free(&request);
        return client->state == CLIENT_REFUSED;
    }
    return true;
}

bool relay_take(struct relay *relay, const struct message *message)
{
    struct relayed *relayed;
    LIST_FOREACH (relayed, &relay->clients, link)
        if (relayed->id == message->id)
            break;
    if (message->type == MESSAGE_CALLER) {
        if (relayed || relay->count >= PENDING_MAX + SERVED_MAX)
            return false;
        take_caller(relay, message);
        return true;
    }
    if (message->type < MESSAGE_REQUEST || message->type > MESSAGE_GONE)
        return false;
    /* An unknown id is no offence: the front may have sent this before it saw MESSAGE_END. */
    return !relayed || take_for_client(relayed, message);
}

void relay_clear(struct relay *relay)
{
    while (!LIST_EMPTY(&relay->clients))
        forget(LIST_FIRST(&relay->clients)); /* NOLINT(clang-analyzer-unix.Malloc): it unlists */
}
