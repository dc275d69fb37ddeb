#include "listener/root/system/log.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "listener/root/system/worker.h"

#define LINE_LENGTH_MAX 1200
#define STALL_MS 500
#define RATION_BURST 100
#define RATION_PERIOD_MS (10 * SECOND_MS)

/* poll() calls a regular file ready even if its disk has stalled. */
static struct worker *file_writer;
static pid_t file_writer_owner; /* a child has no such thread */

void log_guard_against_stalls(void)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    file_writer = worker_new(NULL, STALL_MS, NULL, NULL);
    file_writer_owner = getpid();
    worker_append(file_writer, STDERR_FILENO, &(struct buffer){0}); /* before pids can run out */
}

static bool write_line(const struct buffer *line)
{
    if (file_writer && file_writer_owner == getpid())
        return worker_append(file_writer, STDERR_FILENO, line);
    /* O_NONBLOCK would change stderr for every process that shares it. */
    struct pollfd log = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&log, 1, 0) == 1 && write(STDERR_FILENO, line->data, line->length) > 0;
}

PRINTF_LIKE(2, 0) static void say(const char *level, const char *format, va_list arguments)
{
    static int64_t lost;
    int cause = errno;
    char message[LINE_LENGTH_MAX];
    vsnprintf(message, sizeof message, format, arguments);

    struct buffer line = {0};
    if (lost)
        buffer_printf(&line, "roused: %" PRId64 " log lines were lost\n", lost);
    buffer_printf(&line, "roused: %s", level);
    text_escape(&line, message, strlen(message), "");
    buffer_add_char(&line, '\n');
    lost = write_line(&line) ? 0 : lost + 1;
    buffer_free(&line);
    errno = cause;
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("ERROR: ", format, arguments);
    va_end(arguments);
}

bool ration_take(struct ration *ration)
{
    int64_t now_ms = clock_steady_ms();
    if (ration->paid_until_ms < now_ms)
        ration->paid_until_ms = now_ms;
    if (ration->paid_until_ms - now_ms >= RATION_BURST * RATION_PERIOD_MS) {
        if (!ration->dropped++)
            log_warning("too many %s; leaving some out", ration->what);
        return false;
    }
    ration->paid_until_ms += RATION_PERIOD_MS;
    if (ration->dropped)
        log_warning("left out %" PRId64 " %s", ration->dropped, ration->what);
    ration->dropped = 0;
    return true;
}

void log_send_datagram(const char *path, const char *bytes, size_t length)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t path_length = strlen(path);
    if (path_length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, path_length);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return;
    sendto(fd, bytes, length, MSG_NOSIGNAL, (const struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path_length));
    close(fd);
}
