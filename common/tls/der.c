/* See der.h. The bytes may come from a stranger's certificate. */
#include "common/tls/der.h"

#include <string.h>

#define LENGTH_BYTES_MAX 4

struct der der_of(const struct buffer *buffer)
{
    return (struct der){(const unsigned char *)buffer->data, buffer->length};
}

struct der der_of_text(const char *text)
{
    return (struct der){(const unsigned char *)text, strlen(text)};
}

bool der_equal(struct der a, struct der b)
{
    return a.length == b.length && (!a.length || memcmp(a.bytes, b.bytes, a.length) == 0);
}

bool der_next(struct der *from, int *tag, struct der *contents)
{
    if (from->length < 2)
        return false;
    size_t header = 2, length = from->bytes[1];
    if (length & 0x80) {
        size_t count = length & 0x7f;
        if (!count || count > LENGTH_BYTES_MAX || count > from->length - header)
            return false;
        for (length = 0; count; count--)
            length = length << 8 | from->bytes[header++];
    }
    if (length > from->length - header)
        return false;
    *tag = from->bytes[0];
    const unsigned char *start = from->bytes + header;
    *from = (struct der){start + length, from->length - header - length};
    *contents = (struct der){start, length};
    return true;
}

bool der_take(struct der *from, int tag, struct der *contents)
{
    return from->length && from->bytes[0] == tag && der_next(from, &tag, contents);
}

bool der_number(struct der contents, int64_t *number)
{
    if (!contents.length || contents.length > sizeof *number || contents.bytes[0] & 0x80)
        return false;
    *number = 0;
    for (size_t i = 0; i < contents.length; i++)
        *number = *number << 8 | contents.bytes[i];
    return true;
}

int der_find_extension(struct der extensions, struct der oid, struct der *value)
{
    struct der list;
    if (!extensions.length)
        return 0;
    if (!der_take(&extensions, DER_SEQUENCE, &list))
        return -1;
    int found = 0;
    while (list.length) {
        struct der extension, name, contents;
        if (!der_take(&list, DER_SEQUENCE, &extension) || !der_take(&extension, DER_OID, &name))
            return -1;
        der_take(&extension, DER_BOOLEAN, &contents);
        if (!der_take(&extension, DER_OCTETS, &contents))
            return -1;
        if (der_equal(name, oid) && !found++)
            *value = contents;
    }
    return found;
}
