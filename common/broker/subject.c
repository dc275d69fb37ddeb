#include "common/broker/subject.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

#define HEX_DIGITS TEXT_DIGITS "abcdef"

static const char *const prefixes[] = {
    [SUBJECT_TO_NODE] = "rouse.to-node.",
    [SUBJECT_TO_ADMIN] = "rouse.to-admin.",
    [SUBJECT_ROLL_CALL] = "rouse.roll-call.",
};

/* A dot would end the token, so "web01.example.com" becomes "web01~example~com". */
static void add_name(struct buffer *out, const char *name)
{
    char *lower = text_lower(xstrdup(name));
    for (const char *at = lower; *at; at++)
        if (*at == '.')
            buffer_add_char(out, '~');
        else if (strchr(TEXT_LOWER TEXT_DIGITS "-_", *at))
            buffer_add_char(out, *at);
        else
            buffer_printf(out, "%%%02x", (unsigned char)*at);
    free(lower);
}

char *subject_format(enum subject_kind kind, const char *node, const char *admin, uint64_t id)
{
    struct buffer out = {0};
    const char *names[] = {node, admin};
    buffer_add_text(&out, prefixes[kind]);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i])
            add_name(&out, names[i]);
        buffer_add_text(&out, names[i] ? "." : "*.");
    }
    if (id)
        buffer_printf(&out, "%" PRIx64, id);
    else
        buffer_add_char(&out, '*');
    return buffer_take(&out);
}

/* Returns what follows the name and its dot, or NULL. */
static const char *take_name(const char *at, char name[TLS_NAME_SIZE])
{
    size_t length = 0;
    for (; *at && *at != '.' && length < TLS_NAME_SIZE - 1; at++) {
        name[length] = (char)(*at == '~' ? '.' : *at);
        if (*at == '%' && strspn(at + 1, HEX_DIGITS) >= 2) {
            name[length] = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        length++;
    }
    name[length] = '\0';
    return *at == '.' && *name && text_is_plain(name) ? at + 1 : NULL;
}

bool subject_parse(const char *subject, struct subject_parts *parts)
{
    size_t kind = 0;
    while (kind < COUNT_OF(prefixes) && !text_starts(subject, prefixes[kind]))
        kind++;
    if (kind == COUNT_OF(prefixes))
        return false;
    const char *at = take_name(subject + strlen(prefixes[kind]), parts->node);
    if (!at || !(at = take_name(at, parts->admin)))
        return false;
    parts->kind = (enum subject_kind)kind;
    parts->id = strtoull(at, NULL, 16);
    /* With a second spelling of a name, one client could pass for another. */
    char *again = subject_format(parts->kind, parts->node, parts->admin, parts->id);
    bool ok = parts->id && strcmp(again, subject) == 0;
    free(again);
    return ok;
}
