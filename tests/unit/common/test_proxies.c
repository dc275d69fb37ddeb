#include "tests/unit/unit.h"

#include "common/net/http_connect.h"
#include "common/net/socks.h"

#define BYTES(literal) (literal), sizeof(literal) - 1

static void expect_url(const char *url, const char *host, int port, const char *user,
                       const char *password)
{
    struct proxy proxy;
    struct error error;
    assert_true(proxy_parse(url, &proxy, &error));
    assert_string_equal(proxy.host, host);
    assert_int_equal(proxy.port, port);
    assert_string_equal(proxy.user ? proxy.user : "-", user);
    assert_string_equal(proxy.password ? proxy.password : "-", password);
    proxy_free(&proxy);
}

TEST(reads_urls)
{
    expect_url("socks5://localhost:1081", "localhost", 1081, "-", "-");
    expect_url("SOCKS5H://bastion.example.com/", "bastion.example.com", 1080, "-", "-");
    expect_url("http://u:p@proxy:3128/", "proxy", 3128, "u", "p");
    expect_url("socks5://[::1]:9", "::1", 9, "-", "-");
    expect_url("socks5://al%3Aice:p@ss%25:w@h", "h", 1080, "al:ice", "p@ss%:w");
}

TEST(refuses_bad_urls_without_quoting_a_password)
{
    static const char *const urls[] = {
        "",
        "localhost:1080",
        "https://u:secret@h",
        "socks4://h",
        "socks5://",
        "socks5://h:0",
        "socks5://h:65536",
        "socks5://h/x",
        "socks5://h h",
        "socks5://secret@h",
        "socks5://u:secret%@h",
        "socks5://u:secret%4@h",
        "socks5://u:secret%00@h",
        "socks5://u:secret",
        "socks5://:secret@h",
        "socks5://[::1",
    };
    for (size_t at = 0; at < COUNT_OF(urls); at++) {
        struct proxy proxy;
        struct error error;
        if (proxy_parse(urls[at], &proxy, &error))
            fail_msg("took %s", urls[at]);
        assert_null(strstr(error.text, "secret"));
        proxy_free(&proxy);
    }
}

struct talk {
    bool ok;
    bool connected;
    size_t taken;
    struct buffer sent;
    struct error error;
};

/* Feeds the proxy's side in pieces of random sizes, for as long as the client wants more. */
static struct talk talk(const char *url, const char *host, const char *replies, size_t length,
                        uint64_t seed)
{
    struct talk result = {0};
    struct proxy proxy;
    struct socks socks;
    result.ok = proxy_parse(url, &proxy, &result.error);
    socks_begin(&socks, &proxy, host, 0x1fcb, "the node", &result.sent);
    while (result.ok && socks_wanted(&socks) && result.taken < length) {
        size_t size = 1 + random_below(&seed, socks_wanted(&socks));
        size = size < length - result.taken ? size : length - result.taken;
        result.ok = socks_take(&socks, replies + result.taken, size, &result.sent, &result.error);
        result.taken += size;
    }
    result.connected = result.ok && !socks_wanted(&socks);
    proxy_free(&proxy);
    return result;
}

static void expect_connected(const char *url, const char *host, const char *replies, size_t length,
                             const char *sent, size_t sent_length)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct talk result = talk(url, host, replies, length, seed);
        assert_true(result.connected);
        assert_int_equal(result.taken, length - strlen("TLS"));
        assert_int_equal(result.sent.length, sent_length);
        assert_memory_equal(result.sent.data, sent, sent_length);
        buffer_free(&result.sent);
    }
}

TEST(connects_and_leaves_the_nodes_bytes_alone)
{
    expect_connected("socks5://p", "web", BYTES("\5\0\5\0\0\1aaaappTLS"),
                     BYTES("\5\1\0\5\1\0\3\3web\x1f\xcb"));
    expect_connected("socks5://p", "192.0.2.1", BYTES("\5\0\5\0\0\3\2nnppTLS"),
                     BYTES("\5\1\0\5\1\0\1\xc0\0\2\1\x1f\xcb"));
    expect_connected("socks5://u:pw@p", "::1", BYTES("\5\2\1\0\5\0\0\4aaaaaaaaaaaaaaaappTLS"),
                     BYTES("\5\2\0\2\1\1u\2pw\5\1\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\x1f\xcb"));
}

static void expect_refusal(const char *url, const char *replies, size_t length, const char *cause)
{
    struct talk result = talk(url, "web", replies, length, 1);
    assert_false(result.ok);
    assert_contains(result.error.text, cause);
    buffer_free(&result.sent);
}

TEST(names_each_refusal)
{
    expect_refusal("socks5://p", BYTES("HTTP/1.1 400"), "does not speak SOCKS5");
    expect_refusal("socks5://p", BYTES("\5\xff"), "wants a login");
    expect_refusal("socks5://p", BYTES("\5\2"), "wants a login");
    expect_refusal("socks5://u:pw@p", BYTES("\5\2\1\1"), "refused the user name or password");
    expect_refusal("socks5://p", BYTES("\5\0\5\5"), "connection refused");
    expect_refusal("socks5://p", BYTES("\5\0\5\xff"), "no reason given");
    expect_refusal("socks5://p", BYTES("\5\0\5\0\0\7aaaapp"), "malformed");
}

TEST(comes_to_an_end_on_any_replies)
{
    uint64_t seed = 6;
    for (int round = 0; round < 5000; round++) {
        char replies[2 * SOCKS_REPLY_MAX] = "\5\2\1\0\5\0\0\3\xff";
        for (int change = 0; change < 2; change++)
            replies[random_below(&seed, 12)] = (char)(random_below(&seed, 8) - 1);
        struct talk result = talk("socks5://u:pw@p", "web", replies, sizeof replies, seed);
        assert_true(result.connected || !result.ok);
        buffer_free(&result.sent);
    }
}

static struct talk talk_http(const char *url, const char *host, const char *reply)
{
    struct talk result = {.ok = true};
    struct proxy proxy;
    struct http_connect http;
    assert_true(proxy_parse(url, &proxy, &result.error));
    http_connect_begin(&http, &proxy, host, 4222, "the broker", &result.sent);
    while (result.ok && reply[result.taken] && http_connect_wanted(&http))
        result.ok = http_connect_take(&http, reply[result.taken++], &result.error);
    result.connected = !http_connect_wanted(&http);
    proxy_free(&proxy);
    return result;
}

TEST(connects_by_http_and_leaves_the_hosts_bytes_unread)
{
    static const char reply[] = "HTTP/1.0 200 Connection established\r\nVia: x\r\n\r\nINFO {}";
    struct talk result = talk_http("http://Aladdin:open%20sesame@h", "::1", reply);
    assert_true(result.connected);
    assert_string_equal(reply + result.taken, "INFO {}");
    assert_string_equal(result.sent.data,
                        "CONNECT [::1]:4222 HTTP/1.1\r\nHost: [::1]:4222\r\n"
                        "Proxy-Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==\r\n\r\n");
    buffer_free(&result.sent);
}

TEST(explains_an_http_proxys_refusal)
{
    static char endless[2 * HTTP_REPLY_MAX];
    memset(endless, 'x', sizeof endless - 1);
    static const char *const cases[][2] = {
        {"HTTP/1.1 403 No\033[2J\r\n", "does not connect to the broker: 403 No\\x1b[2J"},
        {"HTTP/1.1 407 Who\r\n", "wants a login"},
        {"HTTP/1.1 2000\r\n", "does not speak HTTP"},
        {"SSH-2.0-OpenSSH\r\n", "does not speak HTTP"},
        {"\n", "does not speak HTTP"},
        {endless, "more than 16384 bytes"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        struct talk result = talk_http("http://h", "broker", cases[at][0]);
        assert_false(result.ok || result.connected);
        assert_contains(result.error.text, cases[at][1]);
        buffer_free(&result.sent);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connects_by_http_and_leaves_the_hosts_bytes_unread),
        cmocka_unit_test(explains_an_http_proxys_refusal),
        cmocka_unit_test(reads_urls),
        cmocka_unit_test(refuses_bad_urls_without_quoting_a_password),
        cmocka_unit_test(connects_and_leaves_the_nodes_bytes_alone),
        cmocka_unit_test(names_each_refusal),
        cmocka_unit_test(comes_to_an_end_on_any_replies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
