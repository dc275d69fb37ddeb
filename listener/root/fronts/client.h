/* The inside of a client, for the two ways that one can arrive: a front, or the control socket. */
#pragma once

#include "listener/root/fronts/gateway.h"

struct client_transport {
    void (*send)(struct client *client, const char *bytes, size_t length);
    void (*want_line)(struct client *client);
    /* Frees the client, now or later. */
    void (*end)(struct client *client);
};

struct client {
    const struct client_transport *transport;
    struct caller caller;
    struct client_handler handler;
    void *context;
    size_t unsent; /* reply bytes that are not known to have left */
    bool wants_room;
    bool reads_lines;
};

/* Each of these calls the handler, which may end the client. */
void client_note_sent(struct client *client, size_t length);
void client_note_line(struct client *client, const char *line, size_t length);
void client_note_gone(struct client *client);
