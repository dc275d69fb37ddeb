#include "common/protocol/log_entry.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/base/text.h"

#define MEMBER(name) #name, FIELD(struct log_entry, name)

const struct field log_entry_fields[] = {
    {MEMBER(time), .type = FIELD_CHARS},   {MEMBER(event), .type = FIELD_TEXT},
    {MEMBER(caller), .type = FIELD_TEXT},  {MEMBER(op), .type = FIELD_TEXT},
    {MEMBER(job), .type = FIELD_CHARS},    {MEMBER(action), .type = FIELD_TEXT},
    {MEMBER(params), .type = FIELD_MAP},   {MEMBER(where), .type = FIELD_LIST},
    {MEMBER(diff), .type = FIELD_FLAG},    {MEMBER(enforce), .type = FIELD_FLAG},
    {MEMBER(reason), .type = FIELD_TEXT},  {MEMBER(outcome), .type = FIELD_TEXT},
    {MEMBER(message), .type = FIELD_TEXT}, {0},
};

int64_t log_time_parse(const char *time)
{
    struct tm at = {0};
    const char *rest = strptime(time, "%Y-%m-%dT%H:%M:%S.", &at);
    if (!rest || rest != time + strlen("2026-03-01T14:05:09.") || strspn(rest, TEXT_DIGITS) != 3 ||
        strcmp(rest + 3, "Z") != 0 || at.tm_year < 70)
        return 0;
    return clock_from_calendar(at.tm_year + 1900, at.tm_mon + 1, at.tm_mday, at.tm_hour, at.tm_min,
                               at.tm_sec) +
           strtol(rest, NULL, 10);
}
