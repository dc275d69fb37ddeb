#include "common/base/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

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

/* libc's calendar has a lock of its own, which a child of fork() must not inherit while held. */
static pthread_mutex_t calendar_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_calendar(void)
{
    pthread_mutex_lock(&calendar_lock);
}

static void unlock_calendar(void)
{
    pthread_mutex_unlock(&calendar_lock);
}

/*
 * The first gmtime_r() or timegm() of a process reads the time zone. The confined front can open
 * no file, and a zone with leap seconds would shift even these. So libc is told "UTC" before
 * main(), in a way that leaves the environment as it was for the programs that we start.
 */
__attribute__((constructor)) static void set_up_calendar(void)
{
    char zone[] = "TZ=UTC0";
    char **original = environ;
    environ = (char *[]){zone, NULL};
    tzset();
    environ = original;
    pthread_atfork(lock_calendar, unlock_calendar, unlock_calendar);
}

int64_t clock_from_calendar(int year, int month, int day, int hour, int minute, int second)
{
    struct tm at = {.tm_year = year - 1900,
                    .tm_mon = month - 1,
                    .tm_mday = day,
                    .tm_hour = hour,
                    .tm_min = minute,
                    .tm_sec = second};
    lock_calendar();
    time_t seconds = timegm(&at);
    unlock_calendar();
    return seconds * SECOND_MS;
}

static int64_t within_calendar(int64_t wall_ms)
{
    if (wall_ms < 0)
        return 0;
    return wall_ms > LAST_DATE_MS ? LAST_DATE_MS : wall_ms;
}

struct tm clock_to_calendar(int64_t wall_ms)
{
    time_t seconds = within_calendar(wall_ms) / SECOND_MS;
    struct tm at = {0};
    lock_calendar();
    gmtime_r(&seconds, &at);
    unlock_calendar();
    return at;
}

struct date_text clock_date(int64_t wall_ms)
{
    struct tm at = clock_to_calendar(wall_ms);
    struct date_text date;
    strftime(date.text, sizeof date.text, "%F %T UTC", &at);
    return date;
}

struct date_text clock_timestamp(int64_t wall_ms)
{
    struct tm at = clock_to_calendar(wall_ms);
    struct date_text date;
    size_t length = strftime(date.text, sizeof date.text, "%FT%T", &at);
    snprintf(date.text + length, sizeof date.text - length, ".%03dZ",
             (int)(within_calendar(wall_ms) % SECOND_MS));
    return date;
}
