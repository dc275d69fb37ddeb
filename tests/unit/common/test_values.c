/* Units, dates, job ids, addresses and wire messages. */
#include <stdio.h>
#include <stdlib.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/base/units.h"
#include "common/protocol/jobid.h"
#include "common/protocol/raw.h"
#include "common/protocol/reply.h"
#include "common/protocol/wire.h"
#include "tests/unit/unit.h"

#define REFUSED (-1)

struct reading {
    const char *text;
    int64_t value;
};

static void expect_readings(bool (*read)(const char *, int64_t *, struct error *),
                            const struct reading *reading)
{
    for (; reading->text; reading++) {
        struct error error;
        int64_t value;
        if (!read(reading->text, &value, &error)) {
            assert_contains(error.text, reading->text);
            value = REFUSED;
        }
        if (value != reading->value)
            fail_msg("\"%s\" reads as %lld", reading->text, (long long)value);
    }
}

TEST(times)
{
    static const struct reading readings[] = {
        {"90", 90000},
        {"90s", 90000},
        {"500ms", 500},
        {"5m", 300000},
        {"5 min", 300000},
        {"2H", 7200000},
        {"7d", 604800000},
        {"1.5s", 1500},
        {"1h30m", 5400000},
        {"0", 0},
        {"", REFUSED},
        {"-1", REFUSED},
        {"1h30", REFUSED},
        {"1 5", REFUSED},
        {"1,5s", REFUSED},
        {"s", REFUSED},
        {"5w", REFUSED},
        {"1e3", REFUSED},
        {"3651d", REFUSED},
        {"999999999999999d", REFUSED},
        {"99999999999999999999", REFUSED},
        {0},
    };
    expect_readings(units_duration, readings);
    assert_string_equal(units_span(350).text, "350ms");
    assert_string_equal(units_span(4250).text, "4.2s");
    assert_string_equal(units_span(310000).text, "5m10s");
    assert_string_equal(units_span(3 * HOUR_MS).text, "3h");
}

TEST(sizes)
{
    static const struct reading readings[] = {
        {"4096", 4096},
        {"64K", 65536},
        {"1.5 MiB", 1572864},
        {"2gb", INT64_C(2) << 30},
        {"1M1K", REFUSED},
        {"1,024", REFUSED},
        {"1025G", REFUSED},
        {"K", REFUSED},
        {0},
    };
    expect_readings(units_size, readings);
}

TEST(numbers_switches_and_shares)
{
    struct error error;
    int64_t number;
    assert_true(units_number("010", 1, 10, &number, &error) && number == 10);
    static const char *const not_numbers[] = {"0", "11", "+1", "1 ", "0x1", "", "1.0"};
    for (size_t i = 0; i < COUNT_OF(not_numbers); i++)
        assert_false(units_number(not_numbers[i], 1, 10, &number, &error));
    bool on;
    assert_true(units_switch("Yes", &on, &error) && on);
    assert_true(units_switch("OFF", &on, &error) && !on);
    assert_false(units_switch("ye", &on, &error));
    struct share share;
    assert_true(units_share("25%", &share, &error) && share.percent && share.amount == 25);
    assert_true(units_share("250", &share, &error) && !share.percent && share.amount == 250);
    assert_false(units_share("101%", &share, &error));
    assert_false(units_share("%", &share, &error));
}

TEST(the_calendar_agrees_with_gmtime)
{
    uint64_t seed = 4;
    for (int round = 0; round < 60000; round++) {
        /* Every day to the year 2106, and then any to 9999. */
        time_t day = round < 50000 ? round : (time_t)random_below(&seed, 2932896);
        time_t second = day * 86400 + (time_t)random_below(&seed, 86400);
        struct tm at;
        char expected[40];
        strftime(expected, sizeof expected, "%Y-%m-%dT%H:%M:%S.007Z", gmtime_r(&second, &at));
        assert_string_equal(clock_timestamp(second * 1000 + 7).text, expected);
        assert_int_equal(clock_from_calendar(at.tm_year + 1900, at.tm_mon + 1, at.tm_mday,
                                             at.tm_hour, at.tm_min, at.tm_sec),
                         second * 1000);
    }
    assert_string_equal(clock_date(INT64_MIN).text, "1970-01-01 00:00:00 UTC");
    assert_string_equal(clock_date(INT64_MAX).text, "9999-12-31 23:59:59 UTC");
}

TEST(job_ids_carry_a_real_date_and_nothing_else)
{
    struct jobid id;
    assert_true(jobid_parse("20240229-140509-9f3a6c1d2e4b", &id));
    assert_string_equal(clock_date(jobid_created_ms(&id)).text, "2024-02-29 14:05:09 UTC");
    static const char *const bad[] = {
        NULL,
        "",
        "20230229-140509-9f3a6c1d2e4b",
        "20241301-140509-9f3a6c1d2e4b",
        "20240229-240000-9f3a6c1d2e4b",
        "20240229-140509-9F3A6C1D2E4B",
        "20240229/140509-9f3a6c1d2e4b",
        "20240229-140509-../../../etc",
        "../../../../../.9f3a6c1d2e4b",
        "20240229-140509-9f3a6c1d2e4b0",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(jobid_parse(bad[i], &id));
    int64_t before = clock_wall_ms();
    struct jobid first = jobid_new();
    struct jobid second = jobid_new();
    assert_true(jobid_parse(first.text, &id));
    assert_in_range(jobid_created_ms(&id), before - SECOND_MS, clock_wall_ms());
    assert_false(jobid_equal(&first, &second));
}

static void expect_split(const char *text, const char *expected_host, int expected_port)
{
    char *host = NULL;
    int port = 8139;
    struct error error;
    assert_int_equal(address_split(text, &host, &port, &error), expected_host != NULL);
    if (host)
        assert_string_equal(host, expected_host);
    assert_int_equal(port, expected_port);
    free(host);
}

TEST(hosts_and_ports)
{
    expect_split("web01", "web01", 8139);
    expect_split("web01:22", "web01", 22);
    expect_split("2001:db8::22", "2001:db8::22", 8139);
    expect_split("[::1]", "::1", 8139);
    expect_split("[::1]:22", "::1", 22);
    static const char *const bad[] = {"a:", "a:0", "a:65536", "a:ssh", "[::1", "[::1]22"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        expect_split(bad[i], NULL, 8139);
}

static bool contains(const char *network_text, const char *address_text)
{
    struct network network;
    struct in6_addr address;
    struct error error;
    assert_true(network_parse(network_text, &network, &error));
    assert_true(address_parse(address_text, &address));
    return network_contains(&network, &address);
}

TEST(networks_end_at_their_bit)
{
    for (int bits = 0; bits <= 32; bits++) {
        for (int flipped = 0; flipped < 32; flipped++) {
            uint32_t other = 0xc0000207U ^ (0x80000000U >> flipped);
            char network[32];
            char address[32];
            snprintf(network, sizeof network, "192.0.2.7/%d", bits);
            snprintf(address, sizeof address, "%s%u.%u.%u.%u", bits % 2 ? "::ffff:" : "",
                     other >> 24, other >> 16 & 255, other >> 8 & 255, other & 255);
            assert_int_equal(contains(network, address), flipped >= bits);
        }
    }
    assert_true(contains("2001:db8::/33", "2001:db8:7fff::1"));
    assert_false(contains("2001:db8::/33", "2001:db8:8000::1"));
    assert_false(contains("0.0.0.0/0", "2001:db8::1"));
    assert_false(contains("::/0", "192.0.2.7"));
    static const char *const bad[] = {"", "10.1", "10.0.0.0/33", "10.0.0.0/", "::/129", "host/8"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(network_parse(bad[i], &(struct network){0}, &(struct error){0}));
}

static void expect_round_trip(const char *bytes, size_t length)
{
    json_t *sent = json_object();
    wire_set_bytes(sent, bytes, length);
    struct buffer line = {0};
    wire_format(&line, sent);
    assert_ptr_equal(strchr(line.data, '\n'), line.data + line.length - 1);
    assert_in_range(line.length, 1, WIRE_REQUEST_MAX);
    json_t *received = wire_parse(line.data, line.length, &(struct error){0});
    struct buffer out = {0};
    assert_true(wire_get_bytes(received, &out));
    assert_int_equal(out.length, length);
    assert_memory_equal(buffer_text(&out), bytes, length);
    buffer_free(&out);
    buffer_free(&line);
    json_decref(received);
    json_decref(sent);

    struct reply reply;
    buffer_add_text(&line, "{\"v\":1,\"type\":\"output\",\"next\":9,\"stream\":\"stdout\"}\t");
    raw_encode(&line, bytes, length);
    assert_int_equal(strcspn(line.data, "\n"), line.length);
    assert_true(reply_parse(&reply, line.data, line.length, &(struct error){0}));
    assert_int_equal(reply.bytes.length, length);
    assert_memory_equal(buffer_text(&reply.bytes), bytes, length);
    reply_free(&reply);
    buffer_add_text(&line, length % 2 ? "\\" : "\\t");
    assert_false(reply_parse(&reply, line.data, line.length, &(struct error){0}));
    reply_free(&reply);
    buffer_free(&line);
}

TEST(any_bytes_cross_the_wire_exactly_and_a_chunk_fits_a_line)
{
    static const char alphabet[] = "ab\"\\\n\x01{[\x7f\xc3\xa9\xff";
    static char bytes[WIRE_CHUNK_MAX];
    uint64_t seed = 5;
    for (int round = 0; round < 3000; round++) {
        size_t length = round % 50 ? random_below(&seed, 40) : sizeof bytes;
        size_t variety = 1 + random_below(&seed, sizeof alphabet); /* the last is NUL */
        for (size_t i = 0; i < length; i++)
            bytes[i] = alphabet[random_below(&seed, variety)];
        expect_round_trip(bytes, length);
    }
    memset(bytes, '\x01', sizeof bytes);
    expect_round_trip(bytes, sizeof bytes);
}

TEST(doubtful_messages_are_refused)
{
    static const char *const cases[][2] = {
        {"[]", "not a JSON object"},      {"{\"a\":1,\"a\":2}", "duplicate"},
        {"{\"a\":\"\\u0000\"}", "NUL"},   {"{} {}", "not JSON"},
        {"{\"a\":\"\xff\"}", "not JSON"}, {"{\"\\\"\":[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]}", "nested"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(wire_parse(cases[i][0], strlen(cases[i][0]), &error));
        assert_contains(error.text, cases[i][1]);
    }
    json_t *odd =
        json_pack("{ss sI sf}", "base64", "*", "huge", (json_int_t)INT64_MAX, "real", 1.0);
    assert_false(wire_get_bytes(odd, &(struct buffer){0}));
    assert_int_equal(wire_number(odd, "huge", 7), 7);
    assert_int_equal(wire_number(odd, "real", 7), 7);
    wire_set_text(odd, "text", "a\xffz");
    assert_string_equal(wire_text(odd, "text"), "a\xef\xbf\xbdz");
    json_decref(odd);
}

TEST(nesting_is_counted_whatever_the_strings_hold)
{
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        size_t depth = 1 + random_below(&seed, 24);
        json_t *message = json_null();
        for (size_t level = 0; level < depth; level++) {
            char key[8] = "";
            for (size_t at = random_below(&seed, sizeof key); at-- > 0;)
                key[at] = "\"\\{}[]a"[random_below(&seed, 7)];
            message = json_pack("{so}", key, message);
        }
        struct buffer line = {0};
        wire_format(&line, message);
        json_t *parsed = wire_parse(line.data, line.length, &(struct error){0});
        assert_int_equal(json_equal(parsed, message), depth <= 16);
        json_decref(parsed);
        json_decref(message);
        buffer_free(&line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times),
        cmocka_unit_test(sizes),
        cmocka_unit_test(numbers_switches_and_shares),
        cmocka_unit_test(the_calendar_agrees_with_gmtime),
        cmocka_unit_test(job_ids_carry_a_real_date_and_nothing_else),
        cmocka_unit_test(hosts_and_ports),
        cmocka_unit_test(networks_end_at_their_bit),
        cmocka_unit_test(any_bytes_cross_the_wire_exactly_and_a_chunk_fits_a_line),
        cmocka_unit_test(doubtful_messages_are_refused),
        cmocka_unit_test(nesting_is_counted_whatever_the_strings_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
