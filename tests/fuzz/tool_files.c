/* What the tool reads from disk: its record of a job, and rouse.conf. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "trigger/cli/config.h"
#include "trigger/history/past.h"

static void read_record(const char *bytes, size_t length)
{
    struct past past = {0};
    struct error error;
    bool whole = past_parse(&past, bytes, length, &error);
    for (size_t host = 0; whole && host < past.hosts.count; host++) {
        struct answer answer = {0};
        past_answer(&past, host, &answer);
        REQUIRE(text_is_plain(past.hosts.items[host].name));
        REQUIRE(past.marks[host].last || outcome_kind(answer.result.outcome) != OUTCOME_KIND_GOOD);
        answer_free(&answer);
    }
    past_free(&past);
}

static void read_config(const char *bytes, size_t length)
{
    struct config config = {0};
    struct error error = {""};
    if (!config_load(&config, fuzz_file("rouse.conf", bytes, length), &error))
        REQUIRE(strstr(error.text, "rouse.conf"));
    config_free(&config);
}

void fuzz(const char *bytes, size_t length)
{
    read_record(bytes, length);
    read_config(bytes, length);
}
