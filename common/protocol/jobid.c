#include "common/protocol/jobid.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define STAMP_LENGTH 16

uint64_t jobid_random(void)
{
    uint64_t bits;
    if (TEMP_FAILURE_RETRY(getrandom(&bits, sizeof bits, 0)) != sizeof bits) {
        perror("getrandom");
        abort();
    }
    return bits;
}

static struct jobid spell(int64_t wall_ms, uint64_t bits)
{
    struct tm at = clock_to_calendar(wall_ms);
    struct jobid id;
    snprintf(id.text, sizeof id.text, "%04d%02d%02d-%02d%02d%02d-%012" PRIx64, at.tm_year + 1900,
             at.tm_mon + 1, at.tm_mday, at.tm_hour, at.tm_min, at.tm_sec, bits >> 16);
    return id;
}

struct jobid jobid_new(void)
{
    return spell(clock_wall_ms(), jobid_random());
}

static int digits(const char *text, int count)
{
    int number = 0;
    while (count--)
        number = number * 10 + *text++ - '0';
    return number;
}

int64_t jobid_created_ms(const struct jobid *id)
{
    const char *text = id->text;
    return clock_from_calendar(digits(text, 4), digits(text + 4, 2), digits(text + 6, 2),
                               digits(text + 9, 2), digits(text + 11, 2), digits(text + 13, 2));
}

bool jobid_parse(const char *text, struct jobid *id)
{
    struct jobid parsed;
    if (!text || strlen(text) != JOBID_LENGTH ||
        !text_made_of(text + STAMP_LENGTH, TEXT_DIGITS "abcdef"))
        return false;
    memcpy(parsed.text, text, sizeof parsed.text);
    /* Only a real date reads back as it was written. */
    if (memcmp(spell(jobid_created_ms(&parsed), 0).text, text, STAMP_LENGTH) != 0)
        return false;
    *id = parsed;
    return true;
}

bool jobid_equal(const struct jobid *a, const struct jobid *b)
{
    return strcmp(a->text, b->text) == 0;
}
