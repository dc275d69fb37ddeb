/* What a NATS server says, and the subjects in it. The first byte is the size of each read. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "common/broker/nats.h"
#include "common/broker/subject.h"

static void check_subject(const char *subject)
{
    struct subject_parts parts;
    if (!subject_parse(subject, &parts))
        return;
    REQUIRE(parts.id && text_is_plain(parts.node) && text_is_plain(parts.admin));
    /* An answer goes to these names, so they must not end a token or a line, or be a wildcard. */
    char *answer = subject_format(SUBJECT_TO_ADMIN, parts.node, parts.admin, parts.id);
    REQUIRE(text_made_of(answer, TEXT_LOWER TEXT_DIGITS "-_~%."));
    struct subject_parts again;
    REQUIRE(subject_parse(answer, &again) && again.id == parts.id &&
            strcmp(again.node, parts.node) == 0 && strcmp(again.admin, parts.admin) == 0);
    free(answer);
}

/* Adds a record of all that was understood to `heard`. */
static void read_in_pieces(const char *bytes, size_t length, size_t piece, struct buffer *heard)
{
    struct nats_reader reader = {0};
    struct nats_event event;
    struct error error;
    enum nats_status status = NATS_PARTIAL;
    for (size_t at = 0; at < length && status == NATS_PARTIAL; at += piece) {
        nats_feed(&reader, bytes + at, piece < length - at ? piece : length - at);
        while ((status = nats_next(&reader, &event, &error)) == NATS_WHOLE) {
            REQUIRE(event.length <= NATS_PAYLOAD_KEPT_MAX);
            check_subject(event.subject);
            buffer_printf(heard, "%d %s %zu ", event.verb, event.subject, event.length);
            buffer_add(heard, event.bytes, event.length);
        }
        REQUIRE(status == NATS_BROKEN ||
                reader.in.length <= NATS_LINE_MAX + NATS_PAYLOAD_KEPT_MAX + 2);
    }
    buffer_add_text(heard, status == NATS_BROKEN ? error.text : "");
    nats_reader_free(&reader);
}

void fuzz(const char *bytes, size_t length)
{
    if (length < 2)
        return;
    struct buffer whole = {0}, cut = {0};
    read_in_pieces(bytes + 1, length - 1, length, &whole);
    read_in_pieces(bytes + 1, length - 1, (size_t)(unsigned char)bytes[0] + 1, &cut);
    REQUIRE(whole.length == cut.length && memcmp(whole.data, cut.data, whole.length) == 0);
    buffer_free(&whole);
    buffer_free(&cut);
}
