/* The two clocks, and dates for people. All dates are UTC: no time zone file is ever opened. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

struct date_text {
    char text[40];
};

/* Since 1970. For what is stored or shown. */
int64_t clock_wall_ms(void);
/* Since boot, and never set. For deadlines. */
int64_t clock_steady_ms(void);
/*
 * Names this boot, within which steady times compare; "" if the kernel does not say. The first
 * call reads it, so make that one before starting threads.
 */
const char *clock_boot_id(void);
/* False for NULL, and whenever either boot is unknown. */
bool clock_is_this_boot(const char *boot_id);
/* For libevent's timers. A negative span is zero. */
struct timeval clock_timeval(int64_t span_ms);

struct tm clock_to_calendar(int64_t wall_ms);
int64_t clock_from_calendar(int year, int month, int day, int hour, int minute, int second);

/* "2026-03-01 14:05:09 UTC" */
struct date_text clock_date(int64_t wall_ms);
/* "2026-03-01T14:05:09.123Z" */
struct date_text clock_timestamp(int64_t wall_ms);
