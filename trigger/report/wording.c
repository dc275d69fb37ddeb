#include "trigger/report/wording.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "trigger/report/lines.h"

/* How much of the end of the output is searched for a cause, and how much of it is quoted. */
#define SEARCHED_MAX ((size_t)8 << 10)
#define QUOTED_MAX 200

static enum colour colour_of(enum outcome outcome)
{
    if (outcome == OUTCOME_SKIPPED || outcome == OUTCOME_UNMATCHED)
        return COLOUR_FAINT;
    if (outcome == OUTCOME_CHANGED)
        return COLOUR_CHANGED;
    if (outcome_kind(outcome) == OUTCOME_KIND_GOOD)
        return COLOUR_GOOD;
    return outcome_kind(outcome) == OUTCOME_KIND_FAILED ? COLOUR_BAD : COLOUR_DOUBT;
}

static struct buffer *next_part(struct buffer *detail)
{
    buffer_add_text(detail, detail->length ? "; " : "");
    return detail;
}

static void add_resources(struct buffer *detail, json_t *resources)
{
    bool first = true;
    const char *kind;
    json_t *count;
    json_object_foreach (resources, kind, count) {
        int64_t number = json_integer_value(count);
        if (!number)
            continue;
        if (first)
            buffer_printf(next_part(detail), "%" PRId64 " resource%s %s", number,
                          wording_plural((size_t)number), kind);
        else
            buffer_printf(detail, ", %" PRId64 " %s", number, kind);
        first = false;
    }
}

char *wording_detail(const struct result *result)
{
    struct buffer detail = {0};
    if (result->message)
        text_escape(&detail, result->message, strlen(result->message), "");
    else if (result->has_exit_code && outcome_kind(result->outcome) != OUTCOME_KIND_GOOD)
        buffer_printf(&detail, "exit %" PRId64, result->exit_code);
    add_resources(&detail, result->resources);
    if (result->passes > 1)
        buffer_printf(next_part(&detail), "%" PRId64 " passes", result->passes);
    if (result->truncated)
        buffer_add_text(next_part(&detail), "output cut");
    if (result->is_volatile && !strstr(buffer_text(&detail), "reboot"))
        buffer_add_text(next_part(&detail), "the node's record lasts only until a reboot");
    return buffer_take(&detail);
}

/* The first line that opens with "Error", since later ones follow from it; or else the last. */
static char *telling_line(const struct tape *tape)
{
    struct tape_reader reader = {.tape = tape};
    reader.offset = tape->length > SEARCHED_MAX ? tape->length - SEARCHED_MAX : 0;
    if (!tape_read(&reader))
        return NULL;
    struct buffer text = {0};
    text_escape(&text, reader.piece, reader.length, "\n\r\t");
    char *chosen = NULL;
    char *rest = text.data;
    for (char *line; (line = strsep(&rest, "\n\r")) && !(chosen && text_starts(chosen, "Error"));)
        if (*text_trim(line))
            chosen = text_trim(line);
    for (char *tab = chosen; tab && (tab = strchr(tab, '\t'));)
        *tab = ' ';
    struct buffer quoted = {0};
    if (chosen)
        lines_clip(&quoted, chosen, QUOTED_MAX);
    buffer_free(&text);
    return quoted.data;
}

char *wording_cause(const struct result *result)
{
    char *detail = wording_detail(result);
    if (result->outcome != OUTCOME_FAILED)
        return detail;
    char *line = telling_line(&result->output[CHANNEL_ERR]);
    if (!line)
        line = telling_line(&result->output[CHANNEL_OUT]);
    if (!line || strstr(detail, line)) {
        free(line);
        return detail;
    }
    char *cause = xasprintf("%s%s%s", detail, *detail ? ": " : "", line);
    free(detail);
    free(line);
    return cause;
}

void wording_add_line(struct buffer *out, enum channel channel, const char *hosts,
                      enum outcome outcome, const char *detail, size_t width)
{
    buffer_printf(out, "%s: ", hosts);
    console_paint(out, channel, colour_of(outcome), outcome_name(outcome));
    size_t used = lines_width(hosts) + strlen(outcome_name(outcome)) + 2 * strlen(": ");
    if (*detail && used < width) {
        buffer_add_text(out, ": ");
        lines_clip(out, detail, width - used);
    }
    buffer_add_char(out, '\n');
}

enum outcome wording_order(size_t place)
{
    /* `unknown` is 0 in the enumeration, and follows `running` in the manual. */
    if (place < OUTCOME_RUNNING)
        return (enum outcome)(place + 1);
    return place == OUTCOME_RUNNING ? OUTCOME_UNKNOWN : (enum outcome)place;
}

void wording_add_counts(struct buffer *out, enum channel channel,
                        const size_t counts[OUTCOME_COUNT])
{
    const char *separator = "";
    for (size_t place = 0; place < OUTCOME_COUNT; place++) {
        enum outcome outcome = wording_order(place);
        if (!counts[outcome])
            continue;
        buffer_printf(out, "%s%zu ", separator, counts[outcome]);
        console_paint(out, channel, colour_of(outcome), outcome_name(outcome));
        separator = ", ";
    }
}

const char *wording_plural(size_t count)
{
    return count == 1 ? "" : "s";
}
