/* The parts of common/broker that do no I/O. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "common/broker/flow.h"
#include "common/broker/nats.h"
#include "common/broker/subject.h"

#define BYTES(literal) (literal), sizeof(literal) - 1
#define STEPS 2000

static void expect_event(struct nats_reader *reader, enum nats_verb verb, const char *subject,
                         const char *bytes)
{
    struct nats_event event;
    struct error error;
    assert_int_equal(nats_next(reader, &event, &error), NATS_WHOLE);
    assert_int_equal(event.verb, verb);
    assert_string_equal(event.subject, subject);
    assert_int_equal(event.length, strlen(bytes));
    assert_memory_equal(event.bytes, bytes, event.length);
}

TEST(reads_whatever_another_client_can_make_a_server_send)
{
    struct nats_reader reader = {0};
    nats_feed(&reader, BYTES("MSG a 1 re\0p\rly 6\r\nPING\r\n\r\n"
                             "MSG a\0b\t1  0\r\n\r\n"
                             "HMSG a 1 12 14\r\nNATS/1.0\r\n\r\nhi\r\n"
                             "HMSG a 1 16 16\r\nNATS/1.0 503\r\n\r\n\r\n"
                             "PING\r\n"));
    expect_event(&reader, NATS_MESSAGE, "a", "PING\r\n");
    expect_event(&reader, NATS_MESSAGE, "", "");
    expect_event(&reader, NATS_MESSAGE, "a", "");
    expect_event(&reader, NATS_NOBODY, "a", "");
    expect_event(&reader, NATS_PING, "", "");
    nats_reader_free(&reader);
}

TEST(passes_over_a_long_message_without_keeping_it)
{
    static char piece[1000];
    struct nats_reader reader = {0};
    struct nats_event event;
    struct error error;
    nats_feed(&reader, BYTES("MSG a 1 1000000\r\n"));
    expect_event(&reader, NATS_MESSAGE, "a", "");
    for (size_t i = 0; i < 1000; i++) {
        nats_feed(&reader, piece, sizeof piece);
        assert_int_equal(nats_next(&reader, &event, &error), NATS_PARTIAL);
        assert_int_equal(reader.in.length, 0);
    }
    nats_feed(&reader, BYTES("\r\nPONG\r\n"));
    expect_event(&reader, NATS_PONG, "", "");
    nats_reader_free(&reader);
}

TEST(a_name_has_one_spelling_and_stays_in_its_token)
{
    struct subject_parts parts;
    char *subject = subject_format(SUBJECT_TO_NODE, "Web01.example.com", "jo ~*>%\xc3\xa9", 0x1f);
    assert_string_equal(subject, "rouse.to-node.web01~example~com.jo%20%7e%2a%3e%25%c3%a9.1f");
    assert_true(subject_parse(subject, &parts));
    assert_string_equal(parts.node, "web01.example.com");
    assert_string_equal(parts.admin, "jo ~*>%\xc3\xa9");
    free(subject);
    static const char *const wrong[] = {
        "rouse.to-node.a.%62.1", "rouse.to-node.a.B.1",    "rouse.to-node.a.b.01",
        "rouse.to-node.a.b.0",   "rouse.to-node.a.b.*",    "rouse.to-node.a.*.1",
        "rouse.to-node..b.1",    "rouse.to-node.a.b%00.1", "rouse.to-node.a.%1b.1",
        "rouse.to-node.a.b.1.c", "rouse.to-node.a.b",      "rouse.other.a.b.1",
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        if (subject_parse(wrong[i], &parts))
            fail_msg("took %s", wrong[i]);
}

TEST(any_flipped_bit_or_cut_spoils_a_frame)
{
    struct buffer encoded = {0};
    struct frame frame;
    frame_encode(&encoded, &(struct frame){FRAME_DATA, 1, 2, 3, BYTES("some bytes")});
    assert_true(frame_decode(encoded.data, encoded.length, &frame));
    for (size_t bit = 0; bit < 8 * encoded.length; bit++) {
        ((unsigned char *)encoded.data)[bit / 8] ^= 1U << bit % 8;
        assert_false(frame_decode(encoded.data, encoded.length, &frame));
        ((unsigned char *)encoded.data)[bit / 8] ^= 1U << bit % 8;
        assert_false(frame_decode(encoded.data, bit / 8, &frame));
    }
    buffer_free(&encoded);
}

/* One direction of a stream: its sender's numbers, and what is on its way. */
struct way {
    struct flow flow;
    struct frame frames[2 * STEPS];
    size_t first, count;
};

static void put(struct way *way, enum frame_type type)
{
    struct frame *frame = &way->frames[way->count++];
    *frame = (struct frame){type, .length = type == FRAME_DATA};
    flow_stamp(&way->flow, frame);
}

/* Returns whether a gap was found. `loses` is the step from which one frame of data is dropped. */
static bool play(uint64_t seed, size_t loses)
{
    struct way *ways = xcalloc(2, sizeof *ways);
    uint32_t start = UINT32_MAX - 50; /* so that the numbers wrap */
    ways[0].flow = ways[1].flow = (struct flow){start, start, start, start, start, 0};
    bool gap = false;
    for (size_t step = 0; step < STEPS && !gap; step++) {
        size_t side = random_below(&seed, 2), deed = random_below(&seed, 16);
        struct way *own = &ways[side], *other = &ways[1 - side];
        if (deed == 0) {
            put(own, FRAME_KEEPALIVE);
        } else if (deed < 7 && flow_has_credit(&own->flow)) {
            put(own, FRAME_DATA);
            if (step >= loses) {
                own->count--;
                loses = SIZE_MAX;
            }
        } else if (other->first < other->count) {
            bool again = other->first && deed == 15;
            const struct frame *frame =
                &other->frames[again ? random_below(&seed, other->first) : other->first++];
            uint32_t expected = own->flow.received;
            enum flow_verdict verdict = flow_judge(&own->flow, frame, (int64_t)step * 10);
            gap = verdict == FLOW_GAP;
            assert_int_not_equal(verdict, FLOW_FLOOD);
            assert_true(verdict != FLOW_NEXT || (!again && frame->sequence == expected));
            own->flow.delivered = own->flow.received;
            if (flow_owes_credit(&own->flow))
                put(own, FRAME_KEEPALIVE);
        }
        assert_true(own->flow.sent - other->flow.delivered <= FLOW_WINDOW);
    }
    assert_true(gap || ways[0].flow.received - start > 10 * FLOW_WINDOW);
    free(ways);
    return gap;
}

TEST(a_stream_outlasts_repeats_and_finds_every_loss)
{
    for (uint64_t seed = 1; seed <= 100; seed++) {
        assert_false(play(seed, SIZE_MAX));
        assert_true(play(seed, seed * 10));
    }
}

TEST(data_without_credit_and_endless_keepalives_are_floods)
{
    struct flow flow = {0};
    for (uint32_t i = 0; i <= FLOW_WINDOW; i++)
        assert_int_equal(flow_judge(&flow, &(struct frame){FRAME_DATA, i, .length = 1}, 0),
                         i < FLOW_WINDOW ? FLOW_NEXT : FLOW_FLOOD);
    flow = (struct flow){0};
    for (int i = 0; i <= FLOW_IDLE_BURST; i++)
        assert_int_equal(flow_judge(&flow, &(struct frame){.type = FRAME_KEEPALIVE}, 0),
                         i < FLOW_IDLE_BURST ? FLOW_NOTHING : FLOW_FLOOD);
}

TEST(credit_for_what_was_never_sent_is_ignored)
{
    struct flow flow = {.sent = FLOW_WINDOW};
    flow_judge(&flow, &(struct frame){FRAME_KEEPALIVE, .delivered = FLOW_WINDOW + 1}, 0);
    assert_false(flow_has_credit(&flow));
    flow_judge(&flow, &(struct frame){FRAME_KEEPALIVE, .delivered = 1}, 0);
    assert_true(flow_has_credit(&flow));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_whatever_another_client_can_make_a_server_send),
        cmocka_unit_test(passes_over_a_long_message_without_keeping_it),
        cmocka_unit_test(a_name_has_one_spelling_and_stays_in_its_token),
        cmocka_unit_test(any_flipped_bit_or_cut_spoils_a_frame),
        cmocka_unit_test(a_stream_outlasts_repeats_and_finds_every_loss),
        cmocka_unit_test(data_without_credit_and_endless_keepalives_are_floods),
        cmocka_unit_test(credit_for_what_was_never_sent_is_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
