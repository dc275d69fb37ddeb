/* $ROUSE_EVENTS, as JSON or as cf-agent's lines; and the reader's answer, as a keeper takes it. */
#include "tests/fuzz/events.h"

#include "common/protocol/wire.h"
#include "listener/events/action.h"

/* Whatever the keeper accepts fits a reply, and reaches the tool as an event. */
static void unpack(const char *bytes, size_t length)
{
    struct buffer packed = {0};
    struct resource_event event;
    buffer_add(&packed, bytes, length);
    for (size_t at = 0; event_unpack(&packed, &at, &event);) {
        json_t *list = json_pack("[o]", event_to_json(&event));
        struct buffer again = {0};
        REQUIRE(at <= length && events_pack_json(&again, list));
        wire_format(&again, list);
        REQUIRE(again.length < WIRE_REPLY_MAX);
        buffer_free(&again);
        json_decref(list);
    }
    buffer_free(&packed);
}

void fuzz(const char *bytes, size_t length)
{
    struct event_list list = {0};
    action_read_events(&list, (struct source){read_input, &(struct input){bytes, length}});
    check_list(&list);
    unpack(list.packed.data, list.packed.length);
    list_free(&list);
    unpack(bytes, length);
}
