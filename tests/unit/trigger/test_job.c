/* Replies, records and spools. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "trigger/history/past.h"
#include "trigger/net/exchange.h"

#define JOB "20260301-140509-9f3a6c1d2e4b"
#define OURS "\"v\":1,\"job\":\"" JOB "\","

static const struct jobid job = {JOB};

TEST(replies_are_told_apart_or_refused)
{
    static const struct {
        const char *line;
        enum reply_type type;
        const char *refusal;
    } cases[] = {
        {"{" OURS "\"type\":\"accepted\",\"novel\":[]}", .type = REPLY_ACCEPTED},
        {"{\"v\":1,\"type\":\"novel\",\"job\":\"x\"}", .type = REPLY_OTHER},
        {"{\"v\":1,\"type\":\"result\",\"outcome\":\"denied\"}", .type = REPLY_RESULT},
        {"{\"v\":1,\"type\":\"pace\",\"parallel\":\"10%\"}", .type = REPLY_PACE},
        {"{\"v\":1,\"type\":\"pace\",\"parallel\":1}", .refusal = "malformed pace"},
        {"{\"v\":2,\"type\":\"result\",\"outcome\":\"ok\"}", .refusal = "version"},
        {"{\"v\":1,\"type\":\"accepted\"}", .refusal = "another job"},
        {"{\"v\":1,\"type\":\"result\",\"outcome\":\"ok\",\"job\":\"x\"}",
         .refusal = "another job"},
        {"{" OURS "\"type\":\"result\"}", .refusal = "without an outcome"},
        {"{" OURS "\"type\":\"result\",\"outcome\":\"ok\",\"message\":\"output\"}\tbytes",
         .refusal = "bytes after its JSON"},
        {"{" OURS "\"type\":\"output\",\"stream\":\"stdout\",\"data\":\"x\"}",
         .refusal = "malformed output"},
        {"{" OURS "\"type\":\"output\",\"stream\":\"tty\",\"data\":\"x\",\"next\":1}",
         .refusal = "neither"},
        {"[]", .refusal = "malformed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply reply;
        struct error error;
        bool ok = exchange_parse_reply(&reply, cases[i].line, strlen(cases[i].line), &job, &error);
        assert_int_equal(ok, !cases[i].refusal);
        if (cases[i].refusal)
            assert_contains(error.text, cases[i].refusal);
        else
            assert_int_equal(reply.type, cases[i].type);
        reply_free(&reply);
    }
}

#define START                                                                                      \
    "{" OURS "\"hosts\":3,\"request\":{\"op\":\"start\"}}\n"                                       \
    "{\"name\":\"a\",\"port\":1}\n{\"name\":\"b\",\"port\":1}\n{\"name\":\"c\",\"port\":1}\n"

static void assert_outcomes(const char *text, const char *expected)
{
    struct past past = {0};
    struct error error;
    struct buffer names = {0};
    assert_true(past_parse(&past, text, strlen(text), &error));
    for (size_t host = 0; host < past.hosts.count; host++) {
        struct answer answer = {0};
        bool final = past_answer(&past, host, &answer);
        buffer_printf(&names, "%s%s%s", host ? " " : "", outcome_name(answer.result.outcome),
                      final ? "" : "?");
        answer_free(&answer);
    }
    assert_string_equal(names.data, expected);
    buffer_free(&names);
    past_free(&past);
}

TEST(a_record_says_which_hosts_may_have_run)
{
    assert_outcomes(START, "skipped skipped skipped");
    assert_outcomes(START "{\"type\":\"sent\",\"n\":0}\n{\"type\":\"sent\",\"n\":1}\n"
                          "{\"type\":\"unsent\",\"n\":1}\n"
                          "{\"type\":\"result\",\"n\":2,\"outcome\":\"started\"}\n",
                    "unknown? skipped started?");
    assert_outcomes(START "{\"type\":\"result\",\"n\":0,\"outcome\":\"running\"}\n"
                          "{\"type\":\"result\",\"n\":0,\"outcome\":\"failed\"}\n",
                    "failed skipped skipped");
}

TEST(a_damaged_record_never_says_skipped)
{
    assert_outcomes(START "{\"type\":\"se", "unknown? unknown? unknown?");
    assert_outcomes(START "{\"type\":\"sent\",\"n\":3}\n", "unknown? unknown? unknown?");
}

TEST(a_record_without_its_hosts_is_refused)
{
    for (size_t length = 0; length < strlen(START); length++) {
        struct past past = {0};
        struct error error;
        assert_false(past_parse(&past, START, length, &error));
        past_free(&past);
    }
}

static void assert_holds(const struct spool *spool, const struct buffer *expected)
{
    size_t at = 0;
    for (struct spool_reader reader = {.spool = spool}; spool_read(&reader); at += reader.length) {
        assert_memory_equal(reader.piece, expected->data + at, reader.length);
        assert_int_not_equal((unsigned char)reader.piece[0] & 0xc0, 0x80);
    }
    assert_int_equal(at, expected->length);
}

TEST(spools_give_back_their_bytes_from_disk_in_whole_characters)
{
    static const char *const characters[] = {"a", "\n", "\xc3\xa9", "\xe2\x82\xac",
                                             "\xf0\x9f\x90\xa7"};
    uint64_t seed = 7;
    struct buffer text = {0};
    while (text.length < (size_t)5 << 20)
        buffer_add_text(&text, characters[random_below(&seed, COUNT_OF(characters))]);
    struct spool spools[3] = {0};
    for (size_t i = 0; i < COUNT_OF(spools); i++) {
        for (size_t at = 0, size; at < text.length; at += size) {
            size = 1 + random_below(&seed, 40000);
            size = size < text.length - at ? size : text.length - at;
            assert_true(spool_add(&spools[i], text.data + at, size));
        }
        assert_holds(&spools[i], &text);
    }
    assert_int_equal(spools[0].extent_count, 0);
    assert_int_not_equal(spools[2].extent_count, 0);
    assert_int_equal(spool_compare(&spools[0], &spools[2]), 0);
    spools[0].tail.data[100000] ^= 1; /* other bytes under the same checksum */
    assert_int_not_equal(spool_compare(&spools[0], &spools[2]), 0);
    struct spool forged = spools[0];
    forged.tail = text;
    assert_int_not_equal(spool_compare(&spools[0], &forged), 0);
    spool_free(&spools[1]);
    assert_holds(&spools[2], &text);
    spool_free(&spools[0]);
    spool_free(&spools[2]);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_are_told_apart_or_refused),
        cmocka_unit_test(a_record_says_which_hosts_may_have_run),
        cmocka_unit_test(a_damaged_record_never_says_skipped),
        cmocka_unit_test(a_record_without_its_hosts_is_refused),
        cmocka_unit_test(spools_give_back_their_bytes_from_disk_in_whole_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
