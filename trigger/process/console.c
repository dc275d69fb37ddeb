#include "trigger/process/console.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "trigger/process/signals.h"
#include "trigger/process/stall.h"

#define DEFAULT_WIDTH 80
/* A write that takes longer than this has stalled. */
#define STALL_MS 100
/* How long a reader gets once the tool was told to leave. */
#define URGENT_PATIENCE_MS 500

static bool closed[OUTPUT_STREAM_COUNT];
static bool known[OUTPUT_STREAM_COUNT]; /* whether it is a terminal */
static bool terminal[OUTPUT_STREAM_COUNT];
static bool lost_output;

static size_t footer_lines;

static int descriptor(enum output_stream stream)
{
    return stream == OUTPUT_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
}

/* Returns 0, or the errno that ends this stream. */
static int write_all(int fd, const char *bytes, size_t length)
{
    struct pollfd writable = {.fd = fd, .events = POLLOUT};
    while (length) {
        bool urgent = signals_urgent();
        if (urgent && poll(&writable, 1, URGENT_PATIENCE_MS) == 0)
            return EPIPE;
        ssize_t written = write(fd, bytes, urgent && length > PIPE_BUF ? PIPE_BUF : length);
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&writable, 1, URGENT_PATIENCE_MS);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

static void put(enum output_stream stream, const char *bytes, size_t length)
{
    if (closed[stream])
        return;
    stall_total_ms(); /* counts any stall that came before this write */
    int64_t began_ms = clock_steady_ms();
    int failure = write_all(descriptor(stream), bytes, length);
    if (clock_steady_ms() - began_ms > STALL_MS)
        stall_note_since(began_ms);
    closed[stream] = failure != 0;
    if (stream == OUTPUT_STDOUT && failure && failure != EPIPE) {
        lost_output = true;
        dprintf(STDERR_FILENO, "rouse: cannot write the output: %s\n", strerror(failure));
    }
}

void console_set_footer(const char *lines)
{
    struct buffer text = {0};
    for (size_t i = 0; i < footer_lines; i++)
        buffer_add_text(&text, i ? "\033[A\033[K" : "\r\033[K");
    buffer_add_text(&text, lines);
    footer_lines = *lines != '\0';
    for (const char *at = lines; *at; at++)
        footer_lines += *at == '\n';
    put(OUTPUT_STDERR, text.data, text.length);
    buffer_free(&text);
}

void console_write(enum output_stream stream, const char *bytes, size_t length)
{
    if (!length)
        return;
    if (footer_lines && console_is_terminal(stream))
        console_set_footer("");
    put(stream, bytes, length);
}

void console_flush(enum output_stream stream, struct buffer *text)
{
    console_write(stream, text->data, text->length);
    buffer_free(text);
}

void console_note(const char *format, ...)
{
    char *note;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&note, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort(); /* only for want of memory */
    struct buffer line = {0};
    buffer_add_text(&line, "rouse: ");
    text_escape(&line, note, (size_t)length, "");
    buffer_add_char(&line, '\n');
    console_flush(OUTPUT_STDERR, &line);
    free(note);
}

bool console_is_terminal(enum output_stream stream)
{
    if (!known[stream]) {
        const char *kind = getenv("TERM");
        terminal[stream] = isatty(descriptor(stream)) && !(kind && strcmp(kind, "dumb") == 0);
        known[stream] = true;
    }
    return terminal[stream];
}

void console_redirect(int fd)
{
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        dup2(fd, descriptor(stream));
        closed[stream] = known[stream] = false;
    }
}

size_t console_width(enum output_stream stream)
{
    struct winsize size;
    if (!console_is_terminal(stream))
        return SIZE_MAX;
    bool told = ioctl(descriptor(stream), TIOCGWINSZ, &size) == 0 && size.ws_col;
    return told ? size.ws_col : DEFAULT_WIDTH;
}

void console_paint(struct buffer *out, enum output_stream stream, enum colour colour,
                   const char *text)
{
    static const char *const codes[] = {
        [COLOUR_GOOD] = "32",  [COLOUR_CHANGED] = "36", [COLOUR_BAD] = "1;31",
        [COLOUR_DOUBT] = "33", [COLOUR_FAINT] = "2",
    };
    const char *refused = getenv("NO_COLOR");
    if (colour == COLOUR_NONE || !console_is_terminal(stream) || (refused && *refused))
        buffer_add_text(out, text);
    else
        buffer_printf(out, "\033[%sm%s\033[0m", codes[colour], text);
}

/* Standard input may have carried the targets, with the person still at the terminal. */
static int open_keyboard(void)
{
    if (isatty(STDIN_FILENO))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return isatty(STDERR_FILENO) ? open("/dev/tty", O_RDWR | O_CLOEXEC) : -1;
}

bool console_can_ask(void)
{
    int keyboard = open_keyboard();
    if (keyboard >= 0)
        close(keyboard);
    return keyboard >= 0;
}

bool console_confirm(const char *question)
{
    int keyboard = open_keyboard();
    if (keyboard < 0)
        return false;
    /* With stderr sent to a file, a question there would look like a hang. */
    bool shown = !isatty(STDERR_FILENO) && dprintf(keyboard, "%s [y/N] ", question) > 0;
    if (!shown)
        dprintf(STDERR_FILENO, "%s [y/N] ", question);
    char typed[64] = "";
    ssize_t length = read(keyboard, typed, sizeof typed - 1);
    close(keyboard);
    const char *answer = text_lower(text_trim(typed));
    return length > 0 && (strcmp(answer, "y") == 0 || strcmp(answer, "yes") == 0);
}

bool console_lost_output(void)
{
    return lost_output;
}
