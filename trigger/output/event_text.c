#include "trigger/output/event_text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/output/lines.h"

#define CAUSE_RESOURCE_WIDTH 28
#define CAUSE_WIDTH 300
#define CHECKSUM_DIGITS_SHOWN 8
#define HOST_MASK "<host>"
/* How a text ends if the node sent only its start. */
#define CUT_ENDING "[cut]"

static void add_escaped(struct buffer *out, const char *text)
{
    text_escape(out, text, strlen(text), "");
}

void event_text_add_label(struct buffer *out, const struct resource_event *event, bool with_status)
{
    add_escaped(out, event->resource);
    if (event->status == EVENT_FAILED) {
        buffer_add_text(out, event_is_refresh(event) ? " failed to restart" : " failed");
    } else if (event->status == EVENT_SKIPPED) {
        buffer_add_text(out, " skipped");
    } else if (event_is_refresh(event)) {
        buffer_add_text(out, event->status == EVENT_PENDING ? " would restart" : " restarted");
    } else {
        buffer_add_text(out, event->property ? " " : "");
        add_escaped(out, event->property ? event->property : "");
        if (with_status)
            buffer_printf(out, " (%s)", event_status_names[event->status]);
    }
}

void event_text_add_place(struct buffer *out, const struct resource_event *event)
{
    /* Most modules have an init.pp, and most roles a main.yml. */
    static const char *const collections[] = {"/modules/", "/site-modules/", "/roles/"};
    if (!event->file)
        return;
    const char *slash = strrchr(event->file, '/');
    const char *shown = slash ? slash + 1 : event->file;
    for (size_t i = 0; i < COUNT_OF(collections); i++)
        if (strstr(event->file, collections[i]))
            shown = strstr(event->file, collections[i]) + strlen(collections[i]);
    add_escaped(out, shown);
    if (event->line)
        buffer_printf(out, ":%" PRId64, event->line);
}

static void add_lines(struct buffer *out, const char *text, const char *dropped_starts)
{
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, "\n");
        if (length && !strchr(dropped_starts, *text)) {
            text_escape(out, text, length, "\t");
            buffer_add_char(out, '\n');
        } else if (!text[length] && text_ends(text, CUT_ENDING)) {
            buffer_add_text(out, CUT_ENDING "\n");
        }
    }
}

/* What Puppet puts before the cause of a failure. It would fill a narrow line by itself. */
static const char *without_preamble(const char *message)
{
    static const char *const preambles[] = {
        "Could not retrieve catalog from remote server: ",
        "Error 500 on SERVER: ",
        "Server Error: ",
        "Evaluation Error: ",
        "Error while evaluating a Function Call, ",
        "Error while evaluating a Resource Statement, ",
        "Failed to call refresh: ",
    };
    static const struct {
        const char *start;
        const char *end;
    } open_ended[] = {{"change from ", " failed: "}, {"Could not parse for environment ", ": "}};
    for (size_t i = 0; i < COUNT_OF(preambles); i++)
        if (text_starts(message, preambles[i]))
            message += strlen(preambles[i]);
    for (size_t i = 0; i < COUNT_OF(open_ended); i++)
        if (text_starts(message, open_ended[i].start) && strstr(message, open_ended[i].end))
            message = strstr(message, open_ended[i].end) + strlen(open_ended[i].end);
    return message;
}

static bool continues_name(char character)
{
    return character && strchr(TEXT_ALNUM "-_", character);
}

/* The length of the host's name if the text has it at `at` as a word of its own, or 0. */
static size_t name_at(const char *text, const char *at, const struct host *host)
{
    if (!host || (at > text && continues_name(at[-1])))
        return 0;
    const char *name = host_certname(host);
    size_t length = strlen(name);
    return strncmp(at, name, length) == 0 && !continues_name(at[length]) ? length : 0;
}

/* The length of a checksum's digits if they start at `at`, as in "{sha256}2e60...", or 0. */
static size_t checksum_at(const char *text, const char *at)
{
    size_t length = at > text && at[-1] == '}' ? strspn(at, TEXT_DIGITS "abcdef") : 0;
    return length >= 32 ? length : 0;
}

/* The message with less in it that a person would read past. The caller frees it. */
static char *tidy_message(const struct resource_event *event, const struct host *host)
{
    static const char noop[] = " (noop)";
    bool failed = event->status == EVENT_FAILED;
    const char *text = event->message ? event->message : "";
    text = failed ? without_preamble(text) : text;
    struct buffer out = {0};
    for (const char *at = text; *at;) {
        size_t name = name_at(text, at, failed ? host : NULL);
        size_t checksum = checksum_at(text, at);
        if (name) {
            buffer_add_text(&out, HOST_MASK);
            at += name;
        } else if (checksum) {
            buffer_add(&out, at, CHECKSUM_DIGITS_SHOWN);
            at += checksum;
        } else if (*at == ' ' && event->status == EVENT_PENDING && text_starts(at, noop)) {
            at += strlen(noop);
        } else {
            buffer_add_char(&out, *at++);
        }
    }
    return buffer_take(&out);
}

void event_text_add_detail(struct buffer *out, const struct resource_event *event,
                           const struct host *host)
{
    bool failed = event->status == EVENT_FAILED;
    if (event->diff && !failed) {
        /* Line numbers and context differ between hosts on which the change is the same. */
        add_lines(out, event->diff, text_starts(event->diff, "@@ ") ? "@ " : "");
    } else if (failed || !event_is_refresh(event)) {
        char *message = tidy_message(event, host);
        add_lines(out, message, "");
        free(message);
    }
}

void event_text_add_cause(struct buffer *out, const struct resource_event *event,
                          const struct host *host)
{
    char *resource = lines_escaped(event->resource);
    char *message = tidy_message(event, host);
    /* Of a command's output, the last line is the likeliest to say what went wrong. */
    const char *text = text_trim(message);
    const char *newline = strrchr(text, '\n');
    char *last = lines_escaped(newline ? newline + 1 : text);
    lines_clip(out, resource, *last ? CAUSE_RESOURCE_WIDTH : CAUSE_WIDTH);
    buffer_add_text(out, *last ? ": " : " failed");
    lines_clip(out, text_trim(last), CAUSE_WIDTH);
    free(last);
    free(message);
    free(resource);
}

static void add_number(struct buffer *out, const char *before, int64_t count, const char *noun)
{
    buffer_printf(out, "%s%" PRId64 " %s%s", before, count, noun, count == 1 ? "" : "s");
}

/* Returns the separator for the next part. */
static const char *add_part(struct buffer *out, const char *before, int64_t changes,
                            int64_t restarts, const char *state)
{
    if (!changes && !restarts)
        return before;
    if (changes)
        add_number(out, before, changes, "change");
    if (restarts)
        add_number(out, changes ? " and " : before, restarts, "restart");
    buffer_printf(out, " %s", state);
    return "; ";
}

void event_text_add_counts(struct buffer *out, const struct event_counts *counts)
{
    const char *before = add_part(out, "", counts->changed, counts->restarts, "made");
    before = add_part(out, before, counts->pending, counts->pending_restarts, "pending");
    if (counts->failed)
        add_number(out, before, counts->failed, "failure");
    if (counts->skipped) {
        add_number(out, counts->failed ? "; " : before, counts->skipped, "resource");
        buffer_add_text(out, " skipped");
    }
}
