#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF_LIKE(1, 0) static struct error formatted(const char *format, va_list arguments)
{
    struct error result;
    vsnprintf(result.text, sizeof result.text, format, arguments);
    return result;
}

bool error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *error = formatted(format, arguments);
    va_end(arguments);
    return false;
}

bool error_errno(struct error *error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    struct error what = formatted(format, arguments);
    va_end(arguments);
    error_set(error, "%s: %s", what.text, strerror(cause));
    errno = cause;
    return false;
}

bool error_at(struct error *error, const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct error what = formatted(format, arguments);
    va_end(arguments);
    return error_set(error, "%s:%d: %s", file, line, what.text);
}

bool error_is_shortage(int number)
{
    return number == EMFILE || number == ENFILE || number == ENOMEM || number == EAGAIN;
}
