/* Puppet writes `status`, then `logs`, then `resource_statuses`, so one pass is enough. */
#include "listener/events/puppet.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/units.h"
#include "listener/events/document.h"
#include "listener/events/puppet_logs.h"

#define WORD_MAX 64
#define PATH_LENGTH_MAX ((size_t)64 << 10)
/* More than an event takes, so that event_pack() sees that it has to mark them as cut. */
#define NAME_READ_MAX (EVENT_NAME_MAX + 1)
#define MESSAGE_READ_MAX (EVENT_MESSAGE_MAX + 1)
#define LOG_READ_MAX (2 * EVENT_DIFF_MAX)

struct report {
    struct document document;
    struct event_list *list;
    struct puppet_logs logs;
    char *status;
};

struct resource {
    char *name;
    char *file;
    char *line;
    char *skipped;
    char *failed_to_restart;
    struct buffer path;   /* as the source of its logs: "/Stage[main]/Web/File[/etc/motd]" */
    size_t parent_length; /* of the part that is its class's path */
    bool has_failure;
};

static bool is(const char *text, const char *word)
{
    return text && strcmp(text, word) == 0;
}

/* 0 if there is none. */
static int64_t line_number(const char *text)
{
    int64_t line;
    struct error ignored;
    return text && units_number(text, 0, INT32_MAX, &line, &ignored) ? line : 0;
}

static void read_log(struct report *report)
{
    struct puppet_log entry = {0};
    char *line = NULL;
    const struct wanted wanted[] = {{"level", &entry.level, WORD_MAX},
                                    {"source", &entry.source, PATH_LENGTH_MAX},
                                    {"message", &entry.message, LOG_READ_MAX},
                                    {"file", &entry.file, NAME_READ_MAX},
                                    {"line", &line, WORD_MAX},
                                    {0}};
    document_read_mapping(&report->document, wanted);
    entry.line = line_number(line);
    if (entry.level && entry.source && entry.message)
        puppet_logs_add(&report->logs, &entry);
    document_free_wanted(wanted);
}

static const struct logged *logged_by(const struct report *report, const struct resource *resource,
                                      const char *property)
{
    return puppet_logs_find(&report->logs, buffer_text(&resource->path), property);
}

static void add_event(struct report *report, struct resource *resource, struct resource_event event)
{
    event.resource = resource->name;
    event.file = resource->file;
    event.line = line_number(resource->line);
    resource->has_failure |= event.status == EVENT_FAILED;
    if (event_is_whole(&event))
        list_add(report->list, &event);
}

/* An audit changes nothing, and is left out. */
static enum event_status status_of(const char *word)
{
    if (is(word, "success"))
        return EVENT_CHANGED;
    if (is(word, "noop"))
        return EVENT_PENDING;
    return is(word, "failure") ? EVENT_FAILED : EVENT_UNSTATED;
}

static char *find_diff(const struct report *report, const struct resource *resource,
                       const char *property)
{
    char *diff = logged_by(report, resource, property)->diff;
    /* With `source`, a file whose checksum is a time reports its content under that name. */
    if (!diff && is(property, "content"))
        diff = logged_by(report, resource, "source")->diff;
    return diff || !resource->name ? diff
                                   : puppet_logs_find(&report->logs, resource->name, NULL)->diff;
}

/* The values before and after are never read: Puppet has redacted the message where it must. */
static void read_event(struct report *report, struct resource *resource)
{
    char *property = NULL;
    char *name = NULL;
    char *status = NULL;
    char *message = NULL;
    const struct wanted wanted[] = {{"property", &property, NAME_READ_MAX},
                                    {"name", &name, WORD_MAX},
                                    {"status", &status, WORD_MAX},
                                    {"message", &message, MESSAGE_READ_MAX},
                                    {0}};
    document_read_mapping(&report->document, wanted);
    struct resource_event event = {
        .property = property, .status = status_of(status), .message = message};
    if (property)
        event.diff = find_diff(report, resource, property);
    else if (is(name, EVENT_REFRESH) || is(resource->failed_to_restart, "true"))
        event.property = (char *)EVENT_REFRESH;

    const struct buffer *output = &logged_by(report, resource, "returns")->output;
    struct buffer with_output = {0};
    if (event.status == EVENT_FAILED && output->length) {
        message_add_line(&with_output, message ? message : "",
                         EVENT_MESSAGE_MAX - output->length - 1);
        message_add_line(&with_output, output->data, EVENT_MESSAGE_MAX);
        event.message = with_output.data;
    }
    add_event(report, resource, event);
    buffer_free(&with_output);
    document_free_wanted(wanted);
}

static void read_path(struct document *document, struct resource *resource)
{
    while (document_has_more(document)) {
        char *part = document_text(document, PATH_LENGTH_MAX);
        if (part && resource->path.length < PATH_LENGTH_MAX) {
            resource->parent_length = resource->path.length;
            buffer_printf(&resource->path, "/%s", part);
        }
        free(part);
    }
}

/*
 * Puppet also skips what --tags or a schedule leaves out, which is no news. Only for a failure does
 * it warn: at the resource or, with merge_dependency_warnings, at its class.
 */
static bool is_skipped_for_failure(const struct report *report, const struct resource *resource)
{
    if (!is(resource->skipped, "true") || !is(report->status, "failed"))
        return false;
    char *parent = xstrndup(buffer_text(&resource->path), resource->parent_length);
    bool warned = logged_by(report, resource, NULL)->warned ||
                  puppet_logs_find(&report->logs, parent, NULL)->warned;
    free(parent);
    return warned;
}

static void read_resource(struct report *report)
{
    struct document *document = &report->document;
    struct resource resource = {0};
    const struct wanted wanted[] = {{"resource", &resource.name, NAME_READ_MAX},
                                    {"file", &resource.file, NAME_READ_MAX},
                                    {"line", &resource.line, WORD_MAX},
                                    {"skipped", &resource.skipped, WORD_MAX},
                                    {"failed_to_restart", &resource.failed_to_restart, WORD_MAX},
                                    {0}};
    if (!document_enter_mapping(document))
        return;
    for (char *key; (key = document_next_key(document, wanted)); free(key)) {
        if (!is(key, "containment_path") && !is(key, "events"))
            document_skip(document);
        else if (!document_enter_sequence(document))
            continue;
        else if (is(key, "containment_path"))
            read_path(document, &resource);
        else
            while (document_has_more(document))
                read_event(report, &resource);
    }
    if (resource.has_failure)
        puppet_logs_note_failed_event(&report->logs, buffer_text(&resource.path));
    else if (is_skipped_for_failure(report, &resource))
        add_event(report, &resource, (struct resource_event){.status = EVENT_SKIPPED});
    buffer_free(&resource.path);
    document_free_wanted(wanted);
}

static void read_part(struct report *report, const char *key)
{
    struct document *document = &report->document;
    if (is(key, "logs")) {
        for (bool more = document_enter_sequence(document); more && document_has_more(document);)
            read_log(report);
    } else if (is(key, "resource_statuses")) {
        for (bool more = document_enter_mapping(document); more && document_has_more(document);) {
            document_skip(document);
            read_resource(report);
        }
    } else {
        document_skip(document);
    }
}

static void conclude(struct report *report, bool noop)
{
    struct event_list *list = report->list;
    bool failed = is(report->status, "failed");
    puppet_logs_list_events(&report->logs, failed, list);
    if (failed && !list->reading.counts.failed && report->logs.error)
        list_add(list, &(struct resource_event){(char *)READING_CATALOG, .status = EVENT_FAILED,
                                                report->logs.error});
    if (report->logs.overflowed)
        list_note_problem(list, "the log has too many sources, so restarts may be missing");
    list->reading.flags |=
        READING_WHOLE | (failed ? READING_FAILED : 0) | (noop ? READING_NOOP : 0);
}

void puppet_read_report(struct event_list *list, struct source source, const char *job)
{
    struct report report = {.list = list};
    struct document *document = &report.document;
    char *noop = NULL;
    char *job_id = NULL;
    const struct wanted wanted[] = {{"status", &report.status, WORD_MAX},
                                    {"noop", &noop, WORD_MAX},
                                    {"job_id", &job_id, WORD_MAX},
                                    {0}};
    puppet_logs_open(&report.logs);
    document_open(document, source);
    if (document_enter_mapping(document))
        for (char *key; (key = document_next_key(document, wanted)); free(key))
            read_part(&report, key);

    if (document->failed || !report.status) {
        list_free(list);
        list_note_problem(list, "%.200s",
                          document->failed ? document->error.text : "it has no status");
    } else if (!is(job_id, job)) {
        list_free(list);
        list_note_problem(list, "it is that of another run");
        list->reading.flags |= READING_FOREIGN;
    } else {
        conclude(&report, is(noop, "true"));
    }
    document_close(document);
    document_free_wanted(wanted);
    puppet_logs_free(&report.logs);
}
