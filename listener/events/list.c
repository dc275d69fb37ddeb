#include "listener/events/list.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"

/* The end of the list is kept for failures, which matter most and may come last. */
#define FAILURES_RESERVED 1000
#define FAILURES_RESERVED_SIZE ((size_t)1 << 20)

void list_add(struct event_list *list, const struct resource_event *event)
{
    bool failed = event->status == EVENT_FAILED;
    size_t before = list->packed.length;
    event_count(&list->reading.counts, event);
    event_pack(&list->packed, event);
    if (list->count < EVENTS_MAX - (failed ? 0 : FAILURES_RESERVED) &&
        list->packed.length <= EVENTS_SIZE_MAX - (failed ? 0 : FAILURES_RESERVED_SIZE)) {
        list->count++;
        return;
    }
    list->packed.length = before;
    list->packed.data[before] = '\0';
    list->reading.flags |= READING_CUT;
}

void list_note_problem(struct event_list *list, const char *format, ...)
{
    list->reading.flags |= READING_CUT;
    if (list->reading.problem[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(list->reading.problem, sizeof list->reading.problem, format, arguments);
    va_end(arguments);
}

void list_free(struct event_list *list)
{
    buffer_free(&list->packed);
    *list = (struct event_list){0};
}

void message_add_line(struct buffer *message, const char *line, size_t most)
{
    size_t length = strlen(line);
    if (length > most)
        length = text_whole_characters(line, most);
    while (message->length && message->length + 1 + length > most) {
        size_t first = strcspn(message->data, "\n");
        buffer_drop(message, first + (first < message->length));
    }
    if (message->length)
        buffer_add_char(message, '\n');
    buffer_add(message, line, length);
}
