#include "listener/events/puppet_logs.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/text.h"

#define SOURCES_MAX 200000
#define NAMES_MAX ((size_t)16 << 20)
/* Of all their texts. Past it a resource is still listed, without its diff or its output. */
#define TEXT_MAX ((size_t)8 << 20)
/* Leaves room in an event's message for Puppet's own words, which go first. */
#define OUTPUT_MAX (EVENT_MESSAGE_MAX * 3 / 4)

#define NO_CATALOG "Could not retrieve catalog from"

static int compare_sources(const void *a, const void *b)
{
    uint64_t left = ((const struct logged *)a)->source;
    uint64_t right = ((const struct logged *)b)->source;
    return (left > right) - (left < right);
}

static struct logged *find(const struct puppet_logs *logs, uint64_t source)
{
    struct logged **found = tfind(&(struct logged){.source = source}, &logs->tree, compare_sources);
    return found ? *found : NULL;
}

static struct logged *find_or_add(struct puppet_logs *logs, const char *source)
{
    /* A provider, such as that of augeas, logs as "Augeas[title](provider=augeas)". */
    const char *provider = text_ends(source, ")") ? strstr(source, "](provider=") : NULL;
    size_t length = provider ? (size_t)(provider - source) + 1 : strlen(source);
    uint64_t hash = hash_add(HASH_START, source, length);
    struct logged *logged = find(logs, hash);
    logs->overflowed |=
        !logged && (logs->source_count == SOURCES_MAX || logs->names_size > NAMES_MAX);
    if (logged || logs->overflowed)
        return logged;
    logged = xcalloc(1, sizeof *logged);
    logged->source = hash;
    logs->source_count++;
    if (!tsearch(logged, &logs->tree, compare_sources))
        abort(); /* only for want of memory */
    return logged;
}

/* The two lines that open a diff have times and a temporary file, which differ on every host. */
static const char *without_heading(const char *diff)
{
    if (text_starts(diff, "Binary files "))
        return "Binary files differ\n";
    const char *second = strchr(diff, '\n');
    const char *third = second ? strchr(second + 1, '\n') : NULL;
    return third && text_starts(diff, "--- ") && text_starts(second + 1, "+++ ") ? third + 1 : diff;
}

static void keep(struct puppet_logs *logs, char **place, const char *text, size_t most)
{
    if (*place)
        return;
    *place = logs->size < TEXT_MAX ? xstrndup(text, strnlen(text, most + 1)) : xstrdup("[cut]");
    logs->size += strlen(*place);
}

static void keep_output(struct puppet_logs *logs, struct buffer *output, const char *line)
{
    if (logs->size >= TEXT_MAX)
        return;
    logs->size -= output->length;
    message_add_line(output, line, OUTPUT_MAX);
    logs->size += output->length;
}

/* Errors about facts, plugins or one server of several may come before the one that counts. */
static void note_run_error(struct puppet_logs *logs, const char *message)
{
    if (logs->error && (text_starts(logs->error, NO_CATALOG) || !text_starts(message, NO_CATALOG)))
        return;
    free(logs->error);
    logs->error = xstrdup(message);
}

/* The length of the type or the class that the text opens with, as in "Apache::Vhost[x]". */
static size_t type_length(const char *text)
{
    size_t length = *text >= 'A' && *text <= 'Z' ? strspn(text, TEXT_ALNUM "_:") : 0;
    return text[length] == '[' || text[length] == '/' ? length : 0;
}

/* The end of "/Stage[main]/Web/Site[a/b]/Exec[c]"; or NULL. A title may hold any character. */
static const char *resource_in(const char *path)
{
    if (!text_starts(path, "/Stage["))
        return NULL;
    for (const char *part = path + 1;;) {
        const char *end = part + type_length(part);
        if (end == part)
            return NULL;
        if (*end == '[') {
            while ((end = strstr(end + 1, "]/")) && !type_length(end + 2))
                continue;
            if (!end)
                return part;
            end++;
        }
        part = end + 1;
    }
}

static void name_source(struct puppet_logs *logs, struct logged *logged,
                        const struct puppet_log *entry)
{
    const char *resource = logged->resource ? NULL : resource_in(entry->source);
    if (!resource)
        return;
    logged->resource = xstrndup(resource, strnlen(resource, EVENT_NAME_MAX + 1));
    logged->file = xstrdup_or_null(entry->file);
    logged->line = entry->line;
    logs->names_size += strlen(logged->resource) + (entry->file ? strlen(entry->file) : 0);
    STAILQ_INSERT_TAIL(&logs->named, logged, link);
}

void puppet_logs_open(struct puppet_logs *logs)
{
    *logs = (struct puppet_logs){0};
    STAILQ_INIT(&logs->named);
}

void puppet_logs_add(struct puppet_logs *logs, const struct puppet_log *entry)
{
    const char *level = entry->level;
    const char *source = entry->source;
    const char *message = entry->message;
    bool is_error = strcmp(level, "err") == 0;
    if (strcmp(source, "Puppet") == 0) {
        if (is_error)
            note_run_error(logs, message);
        return;
    }
    bool of_resource = text_ends(source, "]");
    bool is_output = text_ends(source, "]/returns");
    bool is_diff = !is_output && message[0] == '\n';
    bool would_refresh = of_resource && text_starts(message, "Would have triggered 'refresh'");
    bool warned = strcmp(level, "warning") == 0;
    if (!is_output && !is_diff && !would_refresh && !warned && !(is_error && of_resource))
        return;
    struct logged *logged = find_or_add(logs, source);
    if (!logged)
        return;
    if (would_refresh || (is_error && of_resource))
        name_source(logs, logged, entry);
    logged->would_refresh |= would_refresh;
    logged->warned |= warned;
    if (is_diff)
        keep(logs, &logged->diff, without_heading(message + 1), EVENT_DIFF_MAX);
    else if (is_output && !text_starts(message, "change from "))
        keep_output(logs, &logged->output, message);
    else if (is_error && of_resource)
        keep(logs, &logged->error, message, EVENT_MESSAGE_MAX);
}

const struct logged *puppet_logs_find(const struct puppet_logs *logs, const char *path,
                                      const char *property)
{
    static const struct logged nothing;
    uint64_t hash = hash_text(path);
    if (property)
        hash = hash_add(hash_add(hash, "/", 1), property, strlen(property));
    const struct logged *logged = find(logs, hash);
    return logged ? logged : &nothing;
}

void puppet_logs_note_failed_event(struct puppet_logs *logs, const char *path)
{
    struct logged *logged = find(logs, hash_text(path));
    if (logged)
        logged->has_failed_event = true;
}

void puppet_logs_list_events(const struct puppet_logs *logs, bool run_failed,
                             struct event_list *list)
{
    const struct logged *logged;
    STAILQ_FOREACH (logged, &logs->named, link) {
        struct resource_event event = {logged->resource, (char *)EVENT_REFRESH, EVENT_PENDING,
                                       .file = logged->file, .line = logged->line};
        if (logged->would_refresh)
            list_add(list, &event);
        /* As when a tidy or a purge cannot generate its resources. */
        event.property = NULL;
        event.status = EVENT_FAILED;
        event.message = logged->error;
        if (run_failed && logged->error && !logged->has_failed_event)
            list_add(list, &event);
    }
}

static void free_logged(void *memory)
{
    struct logged *logged = memory;
    free(logged->resource);
    free(logged->file);
    free(logged->error);
    free(logged->diff);
    buffer_free(&logged->output);
    free(logged);
}

void puppet_logs_free(struct puppet_logs *logs)
{
    tdestroy(logs->tree, free_logged);
    free(logs->error);
}
