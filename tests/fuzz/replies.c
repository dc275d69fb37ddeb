/* What the tool hears from the network: a node's lines, and a proxy's answers. */
#include "tests/fuzz/fuzz.h"

#include "common/net/http_connect.h"
#include "common/net/socks.h"
#include "common/protocol/wire.h"
#include "trigger/net/exchange.h"
#include "trigger/rollout/terms.h"

static void check_output(const struct buffer *bytes)
{
    json_t *line = json_object();
    struct buffer text = {0};
    struct buffer again = {0};
    struct error error;
    wire_set_bytes(line, buffer_text(bytes), bytes->length);
    wire_format(&text, line);
    json_decref(line);
    line = wire_parse(text.data, text.length - 1, &error);
    REQUIRE(wire_get_bytes(line, &again) && again.length == bytes->length &&
            memcmp(buffer_text(&again), buffer_text(bytes), again.length) == 0);
    json_decref(line);
    buffer_free(&text);
    buffer_free(&again);
}

static void check_result(struct reply *reply, const char *bytes, size_t length)
{
    struct answer answer = {0};
    struct error error;
    json_t *line = wire_parse(bytes, length, &error);
    json_t *shown = json_object();
    answer_take_result(&answer, &reply->result);
    answer_to_json(&answer, shown);
    /* Success is never made up, and a node never supplies what the tool itself says. */
    if (outcome_kind(answer.result.outcome) == OUTCOME_KIND_GOOD)
        REQUIRE(strcmp(wire_text(line, "outcome"), wire_text(shown, "outcome")) == 0);
    REQUIRE(!json_object_get(shown, "host") && !json_object_get(shown, "type") &&
            !json_object_get(shown, "job") && !json_object_get(shown, "n"));
    json_decref(shown);
    json_decref(line);
    answer_free(&answer);
}

/* What a node says of a job's pace never becomes a command, a check or a window of 0. */
static void check_terms(const struct reply *reply)
{
    struct terms terms = {0};
    struct pacing pacing = {0};
    struct share window = {1, false};
    struct error error;
    terms_merge(&terms, &reply->pace, &reply->where);
    terms_impose(&terms, &pacing, 1, 1);
    pacing_share(&pacing, PACING_PARALLEL, &window);
    REQUIRE(window.amount > 0);
    for (int key = 0; key < PACING_COUNT; key++)
        REQUIRE(!pacing_is_gate(key) || !pacing_has(&pacing, key));
    for (size_t i = 0; i < terms.where.count; i++)
        REQUIRE(request_check_condition(terms.where.items[i], &error));
    pacing_free(&pacing);
    terms_free(&terms);
}

static void hear_node(const char *bytes, size_t length)
{
    struct jobid job;
    struct reply reply;
    struct error error;
    REQUIRE(jobid_parse("20260301-140509-9f3a6c1d2e4b", &job));
    if (exchange_parse_reply(&reply, bytes, length, &job, &error)) {
        if (reply.type != REPLY_OTHER && reply.job.text[0])
            REQUIRE(jobid_equal(&reply.job, &job));
        if (reply.type == REPLY_ACCEPTED)
            check_terms(&reply);
        if (reply.type == REPLY_OUTPUT)
            check_output(&reply.bytes);
        if (reply.type == REPLY_RESULT)
            check_result(&reply, bytes, length);
    }
    reply_free(&reply);
}

static void hear_proxy(const char *bytes, size_t length)
{
    struct proxy proxy = {0};
    struct socks socks;
    struct buffer out = {0};
    struct error error;
    REQUIRE(proxy_parse("socks5://user:secret@bastion", &proxy, &error));
    socks_begin(&socks, &proxy, "web01", WIRE_PORT, "the node", &out);
    for (size_t at = 0, wanted; at < length && (wanted = socks_wanted(&socks)); at += wanted)
        if (!socks_take(&socks, bytes + at, wanted < length - at ? wanted : length - at, &out,
                        &error))
            break;
    struct http_connect http;
    http_connect_begin(&http, &proxy, "web01", WIRE_PORT, "the node", &out);
    for (size_t at = 0; at < length && http_connect_wanted(&http); at++)
        if (!http_connect_take(&http, bytes[at], &error))
            break;
    REQUIRE(http_connect_wanted(&http) || bytes[strlen("HTTP/1.1 ")] == '2' ||
            memchr(bytes, '\r', sizeof "HTTP/1.1 "));
    buffer_free(&out);
    proxy_free(&proxy);
}

void fuzz(const char *bytes, size_t length)
{
    hear_node(bytes, length);
    hear_proxy(bytes, length);
}
