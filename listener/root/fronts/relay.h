/* The inside of a client, and the clients that come through a front. client.c has the code. */
#pragma once

#include <sys/queue.h>

#include "listener/ipc/ipc.h"
#include "listener/root/fronts/fronts.h"

/* Where clients are delivered. */
struct receiver {
    struct fronts_handler handler;
    void *context;
    struct event *change; /* calls on_change from the loop, so never from within client_end() */
};

/* A client arrives through a front, or on the control socket. */
struct client_transport {
    void (*send)(struct client *client, const char *bytes, size_t length);
    void (*want_data)(struct client *client);
    /* Frees the client, now or later. */
    void (*end)(struct client *client);
};

enum client_state {
    CLIENT_CONNECTED, /* its request has not come */
    CLIENT_REFUSED,   /* before that; it is waiting for its answer */
    CLIENT_SERVED,
    CLIENT_UPLOADING,
};

struct client {
    const struct client_transport *transport;
    const struct receiver *receiver;
    enum client_state state;
    struct caller caller;
    struct client_handler handler;
    void *context;
    size_t unsent; /* reply bytes that are not known to have left */
    bool wants_room;
    bool has_hung_up;
    int64_t asked_ms; /* by the front's word; 0 on the control socket */
};

/* Each of these calls a handler, which may end the client. */
void client_take_request(struct client *client, struct request *request);
void client_take_invalid(struct client *client, const char *message);
/* `bytes` is NULL for a line that carried none. */
void client_take_data(struct client *client, const char *bytes, size_t length);
void client_note_sent(struct client *client, size_t length);
void client_note_gone(struct client *client);

struct relay {
    struct ipc *front;
    const struct receiver *receiver;
    LIST_HEAD(, relayed) clients;
    size_t count;
};

/* Acts on a message about a client. False if it is of another kind, or breaks the rules. */
bool relay_take(struct relay *relay, const struct message *message);
/* Every client is gone. */
void relay_clear(struct relay *relay);
