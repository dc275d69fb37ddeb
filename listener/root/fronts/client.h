/* One caller's connection, for one request and its replies. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "listener/ipc/caller.h"

struct client;

/* Any member may be NULL. None is called from within a client_*() function. */
struct client_handler {
    /* After client_has_room() said no, there is room again. */
    void (*on_room)(void *context);
    /* The peer has gone, and the client with it. Not called after client_end(). */
    void (*on_gone)(void *context);
    /* The next bytes of an upload. Attaching a handler that has this starts reading them. */
    void (*on_data)(void *context, const char *bytes, size_t length);
    /* A line of the upload carried no bytes in a valid form. */
    void (*on_bad_data)(void *context);
};

const struct caller *client_caller(const struct client *client);
/* When its request reached this node, on the steady clock. */
int64_t client_asked_ms(const struct client *client);
/* Whether it closed its side before any reply. It may still be listening. */
bool client_has_hung_up(const struct client *client);
/* Copies `handler`. NULL detaches. */
void client_attach(struct client *client, const struct client_handler *handler, void *context);
/* Queues formatted lines, with their newlines, room or not. */
void client_send(struct client *client, const char *bytes, size_t length);
/* Whoever has much to send asks this between lines, so a slow reader costs bounded memory. */
bool client_has_room(struct client *client);
/* Closes the connection once all is sent, and frees the client. */
void client_end(struct client *client);
