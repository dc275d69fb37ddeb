#include "listener/root/fronts/relay.h"

#include <stdlib.h>

#include "listener/ipc/limits.h"
#include "listener/root/fronts/client.h"
#include "listener/root/system/log.h"

struct relayed {
    struct client client; /* first, so that a client is its relayed */
    LIST_ENTRY(relayed) link;
    struct relay *relay;
    uint32_t id;
};

static void tell(const struct relayed *relayed, enum frame_type type)
{
    conduit_send(relayed->relay->front, &(struct frame){.type = type, .id = relayed->id});
}

static void unlist(struct relayed *relayed)
{
    LIST_REMOVE(relayed, link);
    relayed->relay->count--;
}

static void send_bytes(struct client *client, const char *bytes, size_t length)
{
    const struct relayed *relayed = (struct relayed *)client;
    conduit_send_bytes(relayed->relay->front, FRAME_REPLY, relayed->id, bytes, length);
}

static void want_line(struct client *client)
{
    tell((struct relayed *)client, FRAME_WANT_LINE);
}

static void end(struct client *client)
{
    struct relayed *relayed = (struct relayed *)client;
    const struct gateway_handler *handler = relayed->relay->handler;
    tell(relayed, FRAME_END);
    unlist(relayed);
    free(relayed);
    handler->on_change();
}

static void lose(struct relayed *relayed)
{
    const struct gateway_handler *handler = relayed->relay->handler;
    unlist(relayed);
    client_note_gone(&relayed->client);
    free(relayed);
    handler->on_change();
}

static struct relayed *find(const struct relay *relay, uint32_t id)
{
    struct relayed *relayed;
    LIST_FOREACH (relayed, &relay->clients, link)
        if (relayed->id == id)
            break;
    return relayed;
}

static bool take_request(struct relay *relay, const struct frame *frame)
{
    static const struct client_transport transport = {send_bytes, want_line, end};
    if (relay->count >= SERVED_MAX || find(relay, frame->id))
        return false;
    struct relayed *relayed = xcalloc(1, sizeof *relayed);
    relayed->client.transport = &transport;
    relayed->client.caller = frame->caller;
    relayed->relay = relay;
    relayed->id = frame->id;
    LIST_INSERT_HEAD(&relay->clients, relayed, link);
    relay->count++;
    relay->handler->on_change();
    relay->handler->on_request(&relayed->client, frame->bytes, frame->length);
    return true;
}

static bool take_for_client(struct relay *relay, const struct frame *frame)
{
    struct relayed *relayed = find(relay, frame->id);
    if (!relayed)
        return true; /* it crossed our FRAME_END */
    struct client *client = &relayed->client;
    if (frame->type == FRAME_GONE)
        lose(relayed);
    else if (frame->type == FRAME_LINE && client->reads_lines)
        client_note_line(client, frame->bytes, frame->length);
    else if (frame->type == FRAME_CREDIT && (uint64_t)frame->numbers[0] <= client->unsent)
        client_note_sent(client, (size_t)frame->numbers[0]);
    else
        return false;
    return true;
}

/* Each kind has its own ration, so that noise on the port cannot hide a revoked certificate. */
static void take_complaint(const struct relay *relay, const struct frame *frame)
{
    static struct ration nuisances = {.what = "lines about dropped connections"};
    static struct ration refusals = {.what = "lines about refused certificates"};
    const char *address = frame->caller.address.text;
    if (frame->type == FRAME_NUISANCE && ration_take(&nuisances)) {
        log_warning("dropped a connection from %s: %s", address, frame->bytes);
    } else if (frame->type == FRAME_UNTRUSTED && ration_take(&refusals)) {
        log_warning("untrusted caller at %s: %s", address, frame->bytes);
        relay->handler->on_untrusted(&frame->caller, frame->bytes);
    }
}

bool relay_take(struct relay *relay, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_REQUEST:
        return take_request(relay, frame);
    case FRAME_LINE:
    case FRAME_CREDIT:
    case FRAME_GONE:
        return take_for_client(relay, frame);
    case FRAME_NUISANCE:
    case FRAME_UNTRUSTED:
        take_complaint(relay, frame);
        return true;
    case FRAME_ACTIVITY:
        relay->front_is_active = frame->numbers[0];
        relay->handler->on_change();
        return true;
    default:
        return false;
    }
}

void relay_clear(struct relay *relay)
{
    relay->front_is_active = false;
    while (!LIST_EMPTY(&relay->clients))
        lose(LIST_FIRST(&relay->clients)); /* NOLINT(clang-analyzer-unix.Malloc): it unlists */
}
