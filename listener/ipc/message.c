/*
 * A message is a header, a caller if its type has one, its bytes, and a NUL. A caller or a request
 * is packed from its table of fields: the name and value of each member that is present, in the
 * table's order, and then an empty name. A value is made of 64-bit numbers and NUL-ended texts.
 */
#include "listener/ipc/message.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/info.h"
#include "common/protocol/wire.h"
#include "listener/ipc/uplink.h"

struct header {
    uint32_t type;
    uint32_t id;
    uint64_t length; /* of all that follows */
    int64_t numbers[2];
};

#define TEXT_MAX sizeof(struct error)
#define PACKED_CALLER_MAX (2 * sizeof(struct caller))
/* A number takes a few more bytes here than in JSON. */
#define PACKED_REQUEST_MAX (WIRE_REQUEST_MAX + 1024)

static const struct shape {
    enum message_sender sender;
    bool has_caller;
    size_t length_max;
} shapes[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_READY] = {FROM_FRONT, true, INFO_CRLS_MAX * sizeof(struct crl_info)},
    [MESSAGE_FAILED] = {FROM_FRONT, false, TEXT_MAX},
    [MESSAGE_WARNING] = {FROM_FRONT, false, TEXT_MAX},
    [MESSAGE_ERROR] = {FROM_FRONT, false, TEXT_MAX},
    [MESSAGE_DROPPED] = {FROM_FRONT, true, TEXT_MAX},
    [MESSAGE_UNTRUSTED] = {FROM_FRONT, true, TEXT_MAX},
    [MESSAGE_ACTIVITY] = {FROM_FRONT, false, 0},
    [MESSAGE_CALLER] = {FROM_FRONT, true, 0},
    [MESSAGE_REQUEST] = {FROM_FRONT, false, PACKED_REQUEST_MAX},
    [MESSAGE_INVALID] = {FROM_FRONT, false, TEXT_MAX},
    [MESSAGE_DATA] = {FROM_FRONT, false, MESSAGE_DATA_MAX},
    [MESSAGE_BAD_DATA] = {FROM_FRONT, false, 0},
    [MESSAGE_CREDIT] = {FROM_FRONT, false, 0},
    [MESSAGE_HUNG_UP] = {FROM_FRONT, false, 0},
    [MESSAGE_GONE] = {FROM_FRONT, false, 0},
    [MESSAGE_STANDING] = {FROM_FRONT, false, 0},
    [MESSAGE_CRL_PART] = {FROM_FRONT, false, MESSAGE_DATA_MAX},
    [MESSAGE_CRL_VERDICT] = {FROM_FRONT, false, TEXT_MAX},
    [MESSAGE_SERVE] = {FROM_WARDEN, false, 0},
    [MESSAGE_RETIRE] = {FROM_WARDEN, false, 0},
    [MESSAGE_PROCEED] = {FROM_WARDEN, false, 0},
    [MESSAGE_ASK_AGAIN] = {FROM_WARDEN, false, 0},
    [MESSAGE_REPLY] = {FROM_WARDEN, false, MESSAGE_DATA_MAX},
    [MESSAGE_WANT_DATA] = {FROM_WARDEN, false, 0},
    [MESSAGE_END] = {FROM_WARDEN, false, 0},
    [MESSAGE_STANDING_QUERY] = {FROM_WARDEN, false, TEXT_MAX},
    [MESSAGE_CONNECTED] = {FROM_FRONT, false, 0},
    [MESSAGE_DISCONNECTED] = {FROM_FRONT, false, TEXT_MAX},
    [MESSAGE_LOOK_UP] = {FROM_FRONT, false, 0},
    [MESSAGE_REMEMBER] = {FROM_FRONT, false, REMEMBERED_MAX},
    [MESSAGE_FOUND] = {FROM_FRONT, false, TEXT_MAX},
    [MESSAGE_REMEMBERED] = {FROM_WARDEN, false, REMEMBERED_MAX},
    [MESSAGE_CONNECT] = {FROM_WARDEN, false, sizeof(struct uplink_order)},
    [MESSAGE_LOOKED_UP] = {FROM_WARDEN, false, TEXT_MAX},
    [MESSAGE_NAME] = {FROM_WARDEN, false, TEXT_MAX},
};

#define MEMBER(name) #name, FIELD(struct caller, name)
static const struct field caller_fields[] = {
    {MEMBER(name), .type = FIELD_CHARS},
    {MEMBER(role), .type = FIELD_CHARS},
    {MEMBER(serial), .type = FIELD_CHARS},
    {MEMBER(issuer_id), .type = FIELD_CHARS},
    {MEMBER(expires_at), .type = FIELD_NUMBER},
    {MEMBER(address), .type = FIELD_CHARS},
    {0},
};

static void put_number(struct buffer *out, int64_t number)
{
    buffer_add(out, &number, sizeof number);
}

static void put_text(struct buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text) + 1);
}

static void put_value(struct buffer *out, const struct field *field, const void *member)
{
    const struct strlist *list = member;
    const struct strmap *map = member;
    switch (field->type) {
    case FIELD_FLAG:
        break;
    case FIELD_MAYBE_FLAG:
    case FIELD_CHOICE:
        put_number(out, *(const int *)member);
        break;
    case FIELD_NUMBER:
        put_number(out, *(const int64_t *)member);
        break;
    case FIELD_MAYBE_NUMBER:
        put_number(out, ((const struct maybe_number *)member)->value);
        break;
    case FIELD_TEXT:
        put_text(out, *(char *const *)member);
        break;
    case FIELD_CHARS:
        put_text(out, member);
        break;
    case FIELD_LIST:
        put_number(out, (int64_t)list->count);
        for (size_t i = 0; i < list->count; i++)
            put_text(out, list->items[i]);
        break;
    case FIELD_MAP:
        put_number(out, (int64_t)map->count);
        for (size_t i = 0; i < map->count; i++) {
            put_text(out, map->items[i].name);
            put_text(out, map->items[i].value);
        }
        break;
    default:
        abort(); /* a request has no nested structs */
    }
}

static void pack(struct buffer *out, const struct field *fields, const void *source)
{
    for (const struct field *field = fields; field->name; field++) {
        if (!field_is_present(field, source))
            continue;
        put_text(out, field->name);
        put_value(out, field, (const char *)source + field->offset);
    }
    put_text(out, "");
}

/* After a failure it yields only zeros and empty texts, so one check at the end is enough. */
struct reader {
    const char *at;
    size_t left;
    bool failed;
};

static bool require(struct reader *reader, bool condition)
{
    reader->failed |= !condition;
    return !reader->failed;
}

static const char *take(struct reader *reader, size_t size)
{
    reader->left -= size;
    reader->at += size;
    return reader->at - size;
}

static int64_t take_number(struct reader *reader, int64_t most)
{
    int64_t number = 0;
    if (require(reader, reader->left >= sizeof number))
        memcpy(&number, take(reader, sizeof number), sizeof number);
    return require(reader, number >= 0 && number <= most) ? number : 0;
}

static const char *take_text(struct reader *reader, size_t size_max)
{
    size_t length = strnlen(reader->at, reader->left);
    bool ok = length < reader->left && length < size_max && text_is_utf8(reader->at, length);
    return require(reader, ok) ? take(reader, length + 1) : "";
}

static int64_t last_choice(const struct field *field)
{
    int64_t last = 0;
    while (field->names[last + 1])
        last++;
    return last;
}

static void take_value(struct reader *reader, const struct field *field, void *member)
{
    const char *text;
    switch (field->type) {
    case FIELD_FLAG:
        *(bool *)member = true;
        break;
    case FIELD_MAYBE_FLAG:
        *(int *)member = (int)take_number(reader, MAYBE_TRUE);
        break;
    case FIELD_CHOICE:
        *(int *)member = (int)take_number(reader, last_choice(field));
        break;
    case FIELD_NUMBER:
        *(int64_t *)member = take_number(reader, WIRE_NUMBER_MAX);
        break;
    case FIELD_MAYBE_NUMBER:
        *(struct maybe_number *)member = KNOWN_NUMBER(take_number(reader, WIRE_NUMBER_MAX));
        break;
    case FIELD_TEXT:
        *(char **)member = xstrdup(take_text(reader, SIZE_MAX));
        break;
    case FIELD_CHARS:
        text = take_text(reader, field->size);
        if (require(reader, text_is_plain(text)))
            memcpy(member, text, strlen(text) + 1);
        break;
    case FIELD_LIST:
        for (int64_t left = take_number(reader, field->most); left; left--)
            strlist_add(member, take_text(reader, SIZE_MAX));
        break;
    case FIELD_MAP:
        for (int64_t left = take_number(reader, field->most); left; left--) {
            text = take_text(reader, SIZE_MAX);
            if (require(reader, !strmap_has(member, text)))
                strmap_add(member, text, take_text(reader, SIZE_MAX));
        }
        break;
    default:
        require(reader, false);
    }
}

/* Fills a zeroed struct. */
static bool unpack(struct reader *reader, const struct field *fields, void *target)
{
    const char *name = take_text(reader, SIZE_MAX);
    for (const struct field *field = fields; field->name; field++) {
        if (strcmp(name, field->name) != 0)
            continue;
        take_value(reader, field, (char *)target + field->offset);
        name = take_text(reader, SIZE_MAX);
    }
    return require(reader, !*name);
}

void message_pack_request(struct buffer *out, const struct request *request)
{
    pack(out, request_fields, request);
}

bool message_unpack_request(const struct message *message, struct request *request)
{
    struct reader reader = {.at = message->bytes, .left = message->length};
    *request = (struct request){0};
    return unpack(&reader, request_fields, request) && !reader.left;
}

static int64_t in_range(int64_t number)
{
    return number < 0 ? 0 : number < WIRE_NUMBER_MAX ? number : WIRE_NUMBER_MAX;
}

void message_encode(struct buffer *out, const struct message *message)
{
    struct header header = {
        .type = message->type,
        .id = message->id,
        .numbers = {in_range(message->numbers[0]), in_range(message->numbers[1])},
    };
    size_t start = out->length;
    buffer_add(out, &header, sizeof header);
    if (shapes[message->type].has_caller)
        pack(out, caller_fields, &message->caller);
    buffer_add(out, message->bytes, message->length);
    buffer_add_char(out, '\0');
    header.length = out->length - start - sizeof header;
    memcpy(out->data + start, &header, sizeof header);
}

static bool take_caller(struct reader *reader, struct message *message)
{
    struct in6_addr address;
    if (!unpack(reader, caller_fields, &message->caller))
        return false;
    text_lower(message->caller.name);
    return message->type == MESSAGE_READY || caller_is_brokered(&message->caller) ||
           address_parse(message->caller.address.text, &address);
}

static bool header_is_sound(const struct header *header, enum message_sender sender)
{
    if (header->type >= MESSAGE_TYPE_COUNT || shapes[header->type].sender != sender)
        return false;
    const struct shape *shape = &shapes[header->type];
    size_t most = (shape->has_caller ? PACKED_CALLER_MAX : 0) + shape->length_max + 1;
    return header->length > 0 && header->length <= most &&
           header->numbers[0] == in_range(header->numbers[0]) &&
           header->numbers[1] == in_range(header->numbers[1]);
}

enum decode_status message_decode(const char *bytes, size_t length, enum message_sender sender,
                                  struct message *message, size_t *size)
{
    struct header header;
    if (length < sizeof header)
        return DECODE_PARTIAL;
    memcpy(&header, bytes, sizeof header);
    if (!header_is_sound(&header, sender))
        return DECODE_BROKEN;
    if (length - sizeof header < header.length)
        return DECODE_PARTIAL;

    const struct shape *shape = &shapes[header.type];
    struct reader body = {.at = bytes + sizeof header, .left = (size_t)header.length - 1};
    *size = sizeof header + (size_t)header.length;
    *message = (struct message){
        .type = (enum message_type)header.type,
        .id = header.id,
        .numbers = {header.numbers[0], header.numbers[1]},
    };
    if (body.at[body.left] || (shape->has_caller && !take_caller(&body, message)) ||
        body.left > shape->length_max)
        return DECODE_BROKEN;
    message->bytes = body.at;
    message->length = body.left;
    return DECODE_WHOLE;
}
