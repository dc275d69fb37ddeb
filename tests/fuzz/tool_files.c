/* What the tool reads from disk: its record of a job, and rouse.conf. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "trigger/config.h"
#include "trigger/job/past.h"

static void read_record(const char *bytes, size_t length)
{
    struct past past = {0};
    struct error error;
    bool whole = past_parse(&past, bytes, length, &error);
    for (size_t host = 0; whole && host < past.hosts.count; host++) {
        struct result result = {0};
        past_result(&past, host, &result);
        REQUIRE(text_is_plain(past.hosts.items[host].name));
        REQUIRE(past.fates[host].result || outcome_kind(result.outcome) != OUTCOME_KIND_GOOD);
        result_free(&result);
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
