/* A roused.conf, with its actions. */
#include "tests/fuzz/fuzz.h"

#include "listener/root/config/config.h"

/* glibc's regcomp() needs memory exponential in nested repeats, and only root writes this file. */
static bool has_costly_pattern(const char *bytes, size_t length)
{
    size_t cost = 0;
    for (size_t at = 0; at < length && cost <= 6; at++) {
        bool counted = bytes[at] == '{' && at + 1 < length && strchr("0123456789,", bytes[at + 1]);
        if (bytes[at] == '\n')
            cost = 0;
        else if (counted)
            cost += strspn(memchr(bytes + at, '}', length - at) ? bytes + at + 1 : "",
                           "0123456789,") > 3
                        ? 7
                        : 4;
        else
            cost += bytes[at] == '+' || bytes[at] == '*' || bytes[at] == '?';
    }
    return cost > 6;
}

void fuzz(const char *bytes, size_t length)
{
    if (has_costly_pattern(bytes, length))
        return;
    struct strlist sources = {0};
    struct error error = {""};
    struct config *config = config_load(fuzz_file("roused.conf", bytes, length), &sources, &error);
    REQUIRE(config || *error.text);
    for (size_t at = 0; config && at < config->policy.action_count; at++) {
        const struct action *action = &config->policy.actions[at];
        REQUIRE((action->engine || action->command.count) && action->timeout_ms > 0);
    }
    if (config)
        config_free(config);
    strlist_free(&sources);
}
