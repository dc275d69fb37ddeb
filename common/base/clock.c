#include "common/base/clock.h"

#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#include "common/base/files.h"
#include "common/base/text.h"

#define LAST_DATE_MS INT64_C(253402300799999) /* the end of the year 9999 */

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

int64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_steady_ms(void)
{
    return read_ms(CLOCK_BOOTTIME);
}

const char *clock_boot_id(void)
{
    static char id[40];
    if (id[0])
        return id;
    struct error ignored;
    struct buffer text = {0};
    if (file_read("/proc/sys/kernel/random/boot_id", 64, &text, &ignored) && text.length)
        snprintf(id, sizeof id, "%s", text_trim(text.data));
    buffer_free(&text);
    return id;
}

bool clock_is_this_boot(const char *boot_id)
{
    return boot_id && *boot_id && strcmp(boot_id, clock_boot_id()) == 0;
}

struct timeval clock_timeval(int64_t span_ms)
{
    if (span_ms < 0)
        span_ms = 0;
    return (struct timeval){.tv_sec = span_ms / 1000, .tv_usec = span_ms % 1000 * 1000};
}

static int64_t leap_days_before(int64_t year)
{
    return (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
}

int64_t clock_from_calendar(int year, int month, int day, int hour, int minute, int second)
{
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
    if (month < 1 || month > 12)
        return 0;
    bool past_february = month > 2;
    int64_t days = (year - INT64_C(1970)) * 365 + days_before[month - 1] + day - 1 +
                   leap_days_before(year + past_february) - leap_days_before(1970);
    return days * DAY_MS + hour * HOUR_MS + minute * MINUTE_MS + second * SECOND_MS;
}

static int64_t within_calendar(int64_t wall_ms)
{
    if (wall_ms < 0)
        return 0;
    return wall_ms > LAST_DATE_MS ? LAST_DATE_MS : wall_ms;
}

struct tm clock_to_calendar(int64_t wall_ms)
{
    wall_ms = within_calendar(wall_ms);
    int year = 1970 + (int)(wall_ms / (366 * DAY_MS));
    while (clock_from_calendar(year + 1, 1, 1, 0, 0, 0) <= wall_ms)
        year++;
    int month = 12;
    while (clock_from_calendar(year, month, 1, 0, 0, 0) > wall_ms)
        month--;
    int64_t rest_ms = wall_ms - clock_from_calendar(year, month, 1, 0, 0, 0);
    return (struct tm){
        .tm_year = year - 1900,
        .tm_mon = month - 1,
        .tm_mday = (int)(rest_ms / DAY_MS) + 1,
        .tm_hour = (int)(rest_ms % DAY_MS / HOUR_MS),
        .tm_min = (int)(rest_ms % HOUR_MS / MINUTE_MS),
        .tm_sec = (int)(rest_ms % MINUTE_MS / SECOND_MS),
    };
}

static struct date_text spell(int64_t wall_ms, char separator, const char *ending)
{
    struct tm at = clock_to_calendar(wall_ms);
    struct date_text date;
    snprintf(date.text, sizeof date.text, "%04d-%02d-%02d%c%02d:%02d:%02d%s", at.tm_year + 1900,
             at.tm_mon + 1, at.tm_mday, separator, at.tm_hour, at.tm_min, at.tm_sec, ending);
    return date;
}

struct date_text clock_date(int64_t wall_ms)
{
    return spell(wall_ms, ' ', " UTC");
}

struct date_text clock_timestamp(int64_t wall_ms)
{
    char ending[8];
    snprintf(ending, sizeof ending, ".%03dZ", (int)(within_calendar(wall_ms) % 1000));
    return spell(wall_ms, 'T', ending);
}
