#include "listener/events/puppet_logs.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/text.h"

#define SOURCES_MAX 200000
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
    logs->overflowed |= !logged && logs->source_count == SOURCES_MAX;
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

void puppet_logs_add(struct puppet_logs *logs, const char *level, const char *source,
                     const char *message)
{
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

static void free_logged(void *memory)
{
    struct logged *logged = memory;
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
