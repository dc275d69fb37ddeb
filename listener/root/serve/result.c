#include "listener/root/serve/result.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/protocol/wire.h"

#define MESSAGE_LENGTH_MAX 2048

json_t *result_new(enum outcome outcome)
{
    return json_pack("{ss ss}", "type", "result", "outcome", outcome_name(outcome));
}

json_t *result_line(enum outcome outcome, const char *format, ...)
{
    char message[MESSAGE_LENGTH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_t *result = result_new(outcome);
    wire_set_text(result, "message", message);
    return result;
}

enum outcome result_outcome(const json_t *result)
{
    enum outcome outcome = OUTCOME_UNKNOWN;
    outcome_parse(wire_text(result, "outcome"), &outcome);
    return outcome;
}
