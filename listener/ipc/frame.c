#include "listener/ipc/frame.h"

#include <stdio.h>
#include <string.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/protocol/wire.h"

/* After it come the caller's four texts, if the type has a caller, then the bytes; all end in NUL.
 */
struct header {
    uint32_t type;
    uint32_t id;
    uint64_t length; /* of all that follows */
    int64_t numbers[2];
};

#define MESSAGE_MAX sizeof(struct error)
/* Far enough ahead for any certificate, and safe to add to. */
#define NUMBER_MAX (INT64_C(1) << 53)

static const struct shape {
    enum frame_sender sender;
    bool has_caller;
    bool one_line;
    size_t length_max;
} shapes[FRAME_TYPE_COUNT] = {
    [FRAME_READY] = {.sender = FRAME_FROM_CHILD, .has_caller = true},
    [FRAME_FAILED] = {.sender = FRAME_FROM_CHILD, .length_max = MESSAGE_MAX},
    [FRAME_WARNING] = {.sender = FRAME_FROM_CHILD, .length_max = MESSAGE_MAX},
    [FRAME_ERROR] = {.sender = FRAME_FROM_CHILD, .length_max = MESSAGE_MAX},
    [FRAME_NUISANCE] = {.sender = FRAME_FROM_CHILD, .has_caller = true, .length_max = MESSAGE_MAX},
    [FRAME_UNTRUSTED] = {.sender = FRAME_FROM_CHILD, .has_caller = true, .length_max = MESSAGE_MAX},
    [FRAME_ACTIVITY] = {.sender = FRAME_FROM_CHILD},
    [FRAME_REQUEST] = {.sender = FRAME_FROM_CHILD,
                       .has_caller = true,
                       .one_line = true,
                       .length_max = WIRE_REQUEST_MAX - 1},
    [FRAME_LINE] = {.sender = FRAME_FROM_CHILD,
                    .one_line = true,
                    .length_max = WIRE_REQUEST_MAX - 1},
    [FRAME_CREDIT] = {.sender = FRAME_FROM_CHILD},
    [FRAME_GONE] = {.sender = FRAME_FROM_CHILD},
    [FRAME_CRL_PART] = {.sender = FRAME_FROM_CHILD, .length_max = FRAME_DATA_MAX},
    [FRAME_VERDICT] = {.sender = FRAME_FROM_CHILD, .length_max = MESSAGE_MAX},
    [FRAME_SERVE] = {.sender = FRAME_FROM_WARDEN},
    [FRAME_RETIRE] = {.sender = FRAME_FROM_WARDEN},
    [FRAME_REPLY] = {.sender = FRAME_FROM_WARDEN, .length_max = FRAME_DATA_MAX},
    [FRAME_WANT_LINE] = {.sender = FRAME_FROM_WARDEN},
    [FRAME_END] = {.sender = FRAME_FROM_WARDEN},
};

void frame_set_identity(struct frame *frame, const struct tls_identity *identity)
{
    struct caller *caller = &frame->caller;
    snprintf(caller->name, sizeof caller->name, "%s", identity->name);
    snprintf(caller->role, sizeof caller->role, "%s", identity->role);
    snprintf(caller->serial, sizeof caller->serial, "%s", identity->serial);
}

void frame_encode(struct buffer *out, const struct frame *frame)
{
    const struct caller *caller = &frame->caller;
    const char *texts[] = {caller->name, caller->role, caller->serial, caller->address.text};
    size_t text_count = shapes[frame->type].has_caller ? COUNT_OF(texts) : 0;
    struct header header = {
        .type = frame->type,
        .id = frame->id,
        .length = frame->length + 1,
        .numbers = {frame->numbers[0], frame->numbers[1]},
    };
    for (size_t at = 0; at < text_count; at++)
        header.length += strlen(texts[at]) + 1;

    buffer_add(out, &header, sizeof header);
    for (size_t at = 0; at < text_count; at++)
        buffer_add(out, texts[at], strlen(texts[at]) + 1);
    buffer_add(out, frame->bytes, frame->length);
    buffer_add_char(out, '\0');
}

/* Moves a text from the start of the frame's bytes into `text`. */
static bool take_text(struct frame *frame, char *text, size_t size)
{
    const char *end = memchr(frame->bytes, '\0', frame->length < size ? frame->length : size);
    if (!end)
        return false;
    size_t taken = (size_t)(end - frame->bytes) + 1;
    memcpy(text, frame->bytes, taken);
    frame->bytes += taken;
    frame->length -= taken;
    return text_is_plain(text);
}

static bool take_caller(struct frame *frame)
{
    struct caller *caller = &frame->caller;
    struct in6_addr address;
    if (!take_text(frame, caller->name, sizeof caller->name) ||
        !take_text(frame, caller->role, sizeof caller->role) ||
        !take_text(frame, caller->serial, sizeof caller->serial) ||
        !take_text(frame, caller->address.text, sizeof caller->address.text))
        return false;
    text_lower(caller->name);
    return frame->type == FRAME_READY || address_parse(caller->address.text, &address);
}

static bool header_is_sound(const struct header *header, enum frame_sender sender)
{
    if (header->type >= FRAME_TYPE_COUNT || shapes[header->type].sender != sender)
        return false;
    for (size_t at = 0; at < COUNT_OF(header->numbers); at++)
        if (header->numbers[at] < 0 || header->numbers[at] > NUMBER_MAX)
            return false;
    const struct shape *shape = &shapes[header->type];
    size_t most = (shape->has_caller ? sizeof(struct caller) : 0) + shape->length_max + 1;
    return header->length > 0 && header->length <= most;
}

enum frame_status frame_decode(const char *bytes, size_t length, enum frame_sender sender,
                               struct frame *frame, size_t *size)
{
    struct header header;
    if (length < sizeof header)
        return FRAME_PARTIAL;
    memcpy(&header, bytes, sizeof header);
    if (!header_is_sound(&header, sender))
        return FRAME_BROKEN;
    if (length - sizeof header < header.length)
        return FRAME_PARTIAL;

    const struct shape *shape = &shapes[header.type];
    *size = sizeof header + (size_t)header.length;
    *frame = (struct frame){
        .type = (enum frame_type)header.type,
        .id = header.id,
        .numbers = {header.numbers[0], header.numbers[1]},
        .bytes = bytes + sizeof header,
        .length = (size_t)header.length - 1,
    };
    if (frame->bytes[frame->length] || (shape->has_caller && !take_caller(frame)))
        return FRAME_BROKEN;
    if (frame->length > shape->length_max ||
        (shape->one_line && memchr(frame->bytes, '\n', frame->length)))
        return FRAME_BROKEN;
    return FRAME_WHOLE;
}
