/* Two TLS streams on a socket pair, with certificates that are made on the spot. */
#include "tests/unit/unit.h"

#include <mbedtls/version.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/tls/certificate.h"
#include "common/tls/encode.h"
#include "common/tls/stream.h"

#define TURNS_MAX 100000

struct party {
    struct tls_credentials *credentials;
    struct tls_endpoint *endpoint;
    struct tls_stream *stream;
    int fd;
    struct buffer lines, cause;
    enum tls_end end;
    int opened, ready, drained, eof, ended, finished;
    bool pause_on_line, free_on_line;
};

static struct event_base *base;
static struct party node, admin;
static struct buffer session;

static void on_ready(void *context)
{
    ((struct party *)context)->ready++;
}

static void on_open(void *context)
{
    ((struct party *)context)->opened++;
}

static void on_line(void *context, const char *line, size_t length)
{
    struct party *party = context;
    assert_int_equal(line[length], '\0');
    buffer_add(&party->lines, line, length);
    buffer_add_char(&party->lines, '|');
    tls_stream_pause(party->stream, party->pause_on_line);
    if (party->free_on_line) {
        tls_stream_free(party->stream);
        party->stream = NULL;
    }
}

static void on_drained(void *context)
{
    ((struct party *)context)->drained++;
}

static void on_eof(void *context)
{
    ((struct party *)context)->eof++;
}

static void on_end(void *context, enum tls_end end, const char *cause)
{
    struct party *party = context;
    party->ended++;
    party->end = end;
    buffer_add_text(&party->cause, cause);
}

static void on_finished(void *context)
{
    ((struct party *)context)->finished++;
}

static const struct tls_stream_handler eager = {
    NULL, on_open, on_line, on_drained, on_eof, on_end, .on_finished = on_finished};
static const struct tls_stream_handler stepped = {
    on_ready, on_open, on_line, on_drained, NULL, on_end, .on_finished = on_finished};

/* Runs the loop until nothing is ready. A stream that spins fails here. */
static void settle(void)
{
    for (int turn = 0, quiet = 0; quiet < 2; turn++) {
        assert_true(turn < TURNS_MAX);
        event_base_get_max_events(base, EVENT_BASE_COUNT_ACTIVE, 1);
        event_base_loop(base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
        quiet = event_base_get_max_events(base, EVENT_BASE_COUNT_ACTIVE, 0) ? 0 : quiet + 1;
    }
}

static void make_certificate(const char *name, mbedtls_pk_context *key, struct issuer *issuer,
                             struct tls_file *file)
{
    struct error error;
    struct strlist none = {0};
    int64_t now = clock_wall_ms();
    struct subject subject = {name, key,  &none,        "operator",  true,
                              true, "C0", now - DAY_MS, now + DAY_MS};
    mbedtls_pk_init(key);
    assert_int_equal(mbed_generate_key(key, 0), 0);
    *file = (struct tls_file){.name = xstrdup(name)};
    assert_true(encode_certificate(&subject, issuer, &file->bytes, &error));
}

static struct tls_credentials *make_credentials(const char *name, struct issuer *issuer,
                                                const struct tls_file *ca)
{
    struct tls_files files = {.ca = *ca, .key.name = xstrdup("key")};
    struct error error;
    mbedtls_pk_context key;
    unsigned char pem[1024];
    make_certificate(name, &key, issuer, &files.cert);
    assert_int_equal(mbedtls_pk_write_key_pem(&key, pem, sizeof pem), 0);
    buffer_add_text(&files.key.bytes, (char *)pem);
    struct tls_credentials *credentials = tls_credentials_parse(&files, NULL, &error);
    assert_non_null(credentials);
    files.ca = (struct tls_file){0};
    tls_files_free(&files);
    mbedtls_pk_free(&key);
    return credentials;
}

static int set_up(UNUSED void **state)
{
    struct issuer issuer;
    struct tls_file ca;
    struct error error;
    tls_prepare();
    make_certificate("CA", &issuer.key, NULL, &ca);
    mbedtls_x509_crt_init(&issuer.certificate);
    assert_true(certificate_parse(&issuer.certificate, &ca, &error));
    node = (struct party){.credentials = make_credentials("web01", &issuer, &ca)};
    admin = (struct party){.credentials = make_credentials("Alice", &issuer, &ca)};
    node.endpoint = tls_endpoint_new(node.credentials, TLS_SERVER, HOUR_MS);
    admin.endpoint = tls_endpoint_new(admin.credentials, TLS_CLIENT, HOUR_MS);
    base = event_base_new();
    mbedtls_x509_crt_free(&issuer.certificate);
    mbedtls_pk_free(&issuer.key);
    tls_file_free(&ca);
    return 0;
}

static void hang_up(struct party *party)
{
    tls_stream_free(party->stream);
    buffer_free(&party->lines);
    buffer_free(&party->cause);
    *party = (struct party){.credentials = party->credentials, .endpoint = party->endpoint};
}

static int tear_down(UNUSED void **state)
{
    struct party *both[] = {&node, &admin};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        hang_up(both[i]);
        tls_endpoint_free(both[i]->endpoint);
        tls_credentials_free(both[i]->credentials);
    }
    buffer_free(&session);
    event_base_free(base);
    return 0;
}

static void join(const struct tls_stream_handler *handler, const char *name, size_t line_max)
{
    int fds[2];
    hang_up(&node);
    hang_up(&admin);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    node.fd = fds[0];
    admin.fd = fds[1];
    node.stream = tls_stream_new(&(struct tls_stream_setup){base, node.endpoint, node.fd, line_max,
                                                            handler, .context = &node});
    admin.stream = tls_stream_new(
        &(struct tls_stream_setup){base, admin.endpoint, admin.fd, line_max, &eager, &admin, name,
                                   session.data, .session_length = session.length});
}

static void say(struct party *party, const char *text)
{
    tls_stream_send(party->stream, text, strlen(text));
    settle();
}

TEST(lines_arrive_whole_however_they_are_cut)
{
    uint64_t seed = 1;
    struct buffer sent = {0};
    join(&eager, "web01", 40001);
    for (int line = 0; line < 60; line++) {
        for (size_t left = random_below(&seed, line % 3 ? 9 : 40000); left; left--)
            buffer_add_char(&sent, (char)('a' + random_below(&seed, 26)));
        buffer_add_char(&sent, '\n');
    }
    for (size_t at = 0, step; at < sent.length; at += step) {
        step = 1 + random_below(&seed, 30000);
        tls_stream_send(admin.stream, sent.data + at,
                        step < sent.length - at ? step : sent.length - at);
        if (random_below(&seed, 2))
            settle();
    }
    say(&admin, "unfinished");
    for (char *at = sent.data; (at = strchr(at, '\n'));)
        *at = '|';
    assert_string_equal(buffer_text(&node.lines), sent.data);
    assert_string_equal(tls_stream_peer(node.stream)->name, "alice");
    assert_string_equal(tls_stream_peer(node.stream)->role, "operator");
    assert_string_equal(tls_stream_peer(node.stream)->serial, "C0");
    buffer_free(&sent);
}

TEST(the_limit_counts_the_newline_and_leaves_room_to_answer)
{
    join(&eager, "web01", 5);
    say(&admin, "1234\n12345");
    assert_string_equal(buffer_text(&node.lines), "1234|");
    assert_int_equal(node.end, TLS_END_OVERLONG);
    say(&node, "no\n");
    tls_stream_finish(node.stream);
    settle();
    assert_string_equal(buffer_text(&admin.lines), "no|");
    assert_int_equal(admin.eof, 1);
    assert_int_equal(node.finished, 0);
    hang_up(&admin);
    settle();
    assert_int_equal(node.finished, 1);
    assert_int_equal(node.ended, 1);
}

TEST(a_pause_holds_lines_back_and_the_sender_feels_it)
{
    static char big[1 << 20];
    join(&eager, "web01", sizeof big);
    node.pause_on_line = true;
    say(&admin, "a\nb\n");
    assert_string_equal(buffer_text(&node.lines), "a|");
    tls_stream_pause(node.stream, false);
    settle();
    assert_string_equal(buffer_text(&node.lines), "a|b|");

    int drained = admin.drained;
    big[sizeof big - 1] = '\n';
    tls_stream_send(admin.stream, big, sizeof big);
    settle();
    assert_true(tls_stream_pending(admin.stream) > 0);
    assert_int_equal(admin.drained, drained);
    tls_stream_pause(node.stream, false);
    settle();
    assert_int_equal(tls_stream_pending(admin.stream), 0);
    assert_int_equal(admin.drained, drained + 1);
    assert_int_equal(node.lines.length, strlen("a|b|") + sizeof big);
}

TEST(a_half_closed_peer_is_still_answered_and_a_gone_one_noticed)
{
    join(&eager, "web01", 99);
    say(&admin, "ask\n");
    shutdown(admin.fd, SHUT_WR);
    settle();
    assert_int_equal(node.eof, 1);
    say(&node, "answer\n");
    assert_string_equal(buffer_text(&admin.lines), "answer|");
    assert_int_equal(node.ended, 0);
    hang_up(&admin);
    say(&node, "more\n");
    assert_int_equal(node.ended, 1);
    assert_int_equal(node.end, TLS_END_DROPPED);
}

TEST(a_handler_may_free_its_stream)
{
    join(&eager, "web01", 99);
    node.free_on_line = true;
    say(&admin, "a\nb\n");
    assert_string_equal(buffer_text(&node.lines), "a|");
}

TEST(the_owner_paces_the_handshake)
{
    join(&stepped, "web01", 99);
    say(&admin, "a\n");
    for (int flight = 1; flight <= 2; flight++) {
        assert_int_equal(node.ready, flight);
        assert_int_equal(node.opened, 0);
        tls_stream_step(node.stream);
        settle();
    }
    assert_string_equal(buffer_text(&node.lines), "a|");
    hang_up(&admin);
    settle();
    assert_int_equal(node.ended, 1);
}

TEST(nothing_is_sent_to_the_wrong_node)
{
    join(&eager, "web02", 99);
    say(&admin, "secret\n");
    assert_int_equal(admin.end, TLS_END_REFUSED);
    assert_contains(buffer_text(&admin.cause), "it is for web01, not web02");
    assert_false(tls_stream_has_sent(admin.stream));
    assert_int_equal(node.end, TLS_END_REJECTED);
    assert_int_equal(node.opened + admin.opened, 0);
}

TEST(a_dropped_or_garbled_handshake_is_not_a_refusal)
{
    join(&eager, "web01", 99);
    hang_up(&node);
    settle();
    assert_int_equal(admin.ended, 1);
    assert_int_equal(admin.end, TLS_END_DROPPED);

    join(&eager, "web01", 99);
    assert_int_equal(write(admin.fd, "GET / HTTP/1.0\r\n\r\n", 18), 18);
    settle();
    assert_int_equal(node.ended, 1);
    assert_int_equal(node.end, TLS_END_DROPPED);
}

static bool resumes(const char *name)
{
    join(&eager, name, 99);
    settle();
    assert_int_equal(tls_stream_resumed(admin.stream), tls_stream_resumed(node.stream));
    return tls_stream_resumed(admin.stream);
}

TEST(a_saved_session_is_good_for_one_name_and_only_undamaged)
{
    int64_t until;
    join(&eager, "web01", 99);
    say(&node, "a\n");
    bool can = strcmp(tls_stream_version(admin.stream), "TLSv1.2") == 0 ||
               mbedtls_version_get_number() >= 0x03060600;
    assert_int_equal(tls_stream_save_session(admin.stream, &session, &until), can);
    assert_int_equal(resumes("web01"), can);
    assert_string_equal(tls_stream_peer(node.stream)->role, "operator");
    assert_string_equal(tls_stream_peer(admin.stream)->name, "web01");
    assert_false(tls_stream_save_session(admin.stream, &session, &until));
    assert_false(resumes("web02"));
    assert_int_equal(admin.end, TLS_END_REFUSED);
    for (size_t at = 0; at < session.length; at += 50) {
        session.data[at] ^= 1;
        assert_false(resumes("web01"));
        assert_int_equal(admin.opened, 1);
        session.data[at] ^= 1;
    }
    tls_credentials_refuse_all(node.credentials, "no CRL");
    join(&eager, "web01", 99);
    say(&admin, "a\n");
    assert_int_equal(node.end, TLS_END_REFUSED);
    assert_int_equal(node.lines.length, 0);
}

static void hello_of_a_child(unsigned char hello[1024])
{
    int fds[2], status;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    pid_t child = fork();
    if (!child) {
        struct event_base *own = event_base_new();
        tls_stream_new(&(struct tls_stream_setup){own, admin.endpoint, fds[0], 99, &eager, &admin,
                                                  .name = "web01"});
        event_base_loop(own, EVLOOP_NONBLOCK);
        _exit(0);
    }
    close(fds[0]);
    assert_true(read(fds[1], hello, 1024) > 100);
    assert_int_equal(waitpid(child, &status, 0), child);
    close(fds[1]);
}

TEST(forked_workers_share_no_randomness)
{
    static const unsigned char p256_share[] = {0x00, 0x33, 0, 71, 0, 69, 0x00, 0x17, 0, 65};
    unsigned char first[1024] = {0}, second[1024] = {0};
    hello_of_a_child(first);
    hello_of_a_child(second);
    assert_memory_not_equal(first + 15, second + 15, 28);
    const unsigned char *share = memmem(first, sizeof first, p256_share, sizeof p256_share);
    assert_int_equal(share != NULL, mbedtls_version_get_number() >= 0x03000000);
    if (share)
        assert_memory_not_equal(share, second + (share - first), sizeof p256_share + 32);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(lines_arrive_whole_however_they_are_cut),
        CASE(the_limit_counts_the_newline_and_leaves_room_to_answer),
        CASE(a_pause_holds_lines_back_and_the_sender_feels_it),
        CASE(a_half_closed_peer_is_still_answered_and_a_gone_one_noticed),
        CASE(a_handler_may_free_its_stream),
        CASE(the_owner_paces_the_handshake),
        CASE(nothing_is_sent_to_the_wrong_node),
        CASE(a_dropped_or_garbled_handshake_is_not_a_refusal),
        CASE(a_saved_session_is_good_for_one_name_and_only_undamaged),
        CASE(forked_workers_share_no_randomness),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
