/* What the targets for the readers of events share. */
#pragma once

#include "tests/fuzz/fuzz.h"

#include "listener/events/list.h"

struct input {
    const char *bytes;
    size_t length;
};

/* In small pieces, so that lines and scalars straddle them. */
static inline ssize_t read_input(void *context, void *bytes, size_t size)
{
    struct input *input = context;
    size_t length = input->length < 61 ? input->length : 61;
    length = length < size ? length : size;
    if (length)
        memcpy(bytes, input->bytes, length);
    input->bytes += length;
    input->length -= length;
    return (ssize_t)length;
}

/* The keeper can unpack all of it, and unless it is cut the counts are those of the list. */
static inline void check_list(const struct event_list *list)
{
    struct event_counts counts = {0};
    struct resource_event event;
    size_t at = 0;
    while (event_unpack(&list->packed, &at, &event))
        event_count(&counts, &event);
    REQUIRE(at == list->packed.length);
    REQUIRE((list->reading.flags & READING_CUT) ||
            memcmp(&counts, &list->reading.counts, sizeof counts) == 0);
}
