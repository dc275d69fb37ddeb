/* The events of one run as they are found: all are counted, and those within the limits kept. */
#pragma once

#include <sys/types.h>

#include "listener/ipc/reading.h"

/* Start from {0}. */
struct event_list {
    struct events_reading reading;
    struct buffer packed;
    size_t count;
};

/* Where a parser gets its input. `read` is like read(2). */
struct source {
    ssize_t (*read)(void *context, void *bytes, size_t size);
    void *context;
};

void list_add(struct event_list *list, const struct resource_event *event);
/* Marks the list as cut. The first problem is the one that is kept. */
void list_note_problem(struct event_list *list, const char *format, ...) PRINTF_LIKE(2, 3);
void list_free(struct event_list *list);

/* Adds a line to a message, dropping its first lines to stay within `most` bytes. */
void message_add_line(struct buffer *message, const char *line, size_t most);
