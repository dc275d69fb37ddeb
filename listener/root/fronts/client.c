#include "listener/root/fronts/client.h"

#include "common/protocol/wire.h"
#include "listener/ipc/limits.h"

const struct caller *client_caller(const struct client *client)
{
    return &client->caller;
}

void client_attach(struct client *client, const struct client_handler *handler, void *context)
{
    client->handler = handler ? *handler : (struct client_handler){0};
    client->context = context;
}

void client_send_line(struct client *client, const struct buffer *line)
{
    client->unsent += line->length;
    client->transport->send(client, line->data, line->length);
}

void client_send(struct client *client, const json_t *message)
{
    struct buffer line = {0};
    wire_format(&line, message);
    client_send_line(client, &line);
    buffer_free(&line);
}

bool client_has_room(struct client *client)
{
    client->wants_room = client->unsent >= CLIENT_WINDOW;
    return !client->wants_room;
}

void client_read_lines(struct client *client)
{
    if (client->reads_lines)
        return;
    client->reads_lines = true;
    client->transport->want_line(client);
}

void client_end(struct client *client)
{
    client_attach(client, NULL, NULL);
    client->transport->end(client);
}

void client_note_sent(struct client *client, size_t length)
{
    client->unsent -= length;
    if (client->wants_room && client_has_room(client) && client->handler.on_room)
        client->handler.on_room(client->context);
}

void client_note_line(struct client *client, const char *line, size_t length)
{
    client->transport->want_line(client);
    if (client->handler.on_line)
        client->handler.on_line(client->context, line, length);
}

void client_note_gone(struct client *client)
{
    if (client->handler.on_gone)
        client->handler.on_gone(client->context);
}
