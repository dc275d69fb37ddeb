/* What the tool hears from the network: a node's lines, and a SOCKS proxy's answers. */
#include "tests/fuzz/fuzz.h"

#include "common/protocol/wire.h"
#include "trigger/job/reply.h"
#include "trigger/job/result.h"
#include "trigger/net/socks.h"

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

static void check_result(const json_t *line)
{
    struct result result = {0};
    json_t *shown = json_object();
    result_from_json(&result, line);
    result_to_json(&result, shown);
    /* Success is never made up. */
    if (outcome_kind(result.outcome) == OUTCOME_KIND_GOOD)
        REQUIRE(strcmp(wire_text(line, "outcome"), outcome_name(result.outcome)) == 0);
    json_decref(shown);
    result_free(&result);
}

static void hear_node(const char *bytes, size_t length)
{
    struct jobid job;
    struct reply reply;
    struct error error;
    REQUIRE(jobid_parse("20260301-140509-9f3a6c1d2e4b", &job));
    if (reply_parse(&reply, bytes, length, &job, &error)) {
        if (reply.about_job)
            REQUIRE(strcmp(wire_text(reply.line, "job"), job.text) == 0);
        if (reply.type == REPLY_OUTPUT)
            check_output(&reply.output.bytes);
        if (reply.type == REPLY_RESULT)
            check_result(reply.line);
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
    socks_begin(&socks, &proxy, "web01", WIRE_PORT, &out);
    for (size_t at = 0, wanted; at < length && (wanted = socks_wanted(&socks)); at += wanted)
        if (!socks_take(&socks, bytes + at, wanted < length - at ? wanted : length - at, &out,
                        &error))
            break;
    buffer_free(&out);
    proxy_free(&proxy);
}

void fuzz(const char *bytes, size_t length)
{
    hear_node(bytes, length);
    hear_proxy(bytes, length);
}
