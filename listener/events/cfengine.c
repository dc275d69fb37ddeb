/* A promise that is acted on ends with its verdict and an END line. Many only ever begin. */
#include "listener/events/cfengine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"

#define TYPES_MAX 64

static void forget_place(struct cfengine_log *log)
{
    free(log->file);
    log->file = NULL;
    log->line = 0;
}

/* 'promise_site_cf_7' of type "files" (pass 1) */
static void begin_promise(struct cfengine_log *log, const char *text)
{
    const char *type = strstr(text, " of type \"");
    type = type ? strchr(type, '"') + 1 : "";
    snprintf(log->type, sizeof log->type, "%.*s", (int)strcspn(type, "\""), type);
    forget_place(log);
}

/* /etc/motd' */
static void note_promiser(struct cfengine_log *log, const char *text)
{
    char *promiser = xstrndup(text, strnlen(text, EVENT_NAME_MAX + 1) - text_ends(text, "'"));
    if (log->promisers.count < TYPES_MAX || strmap_has(&log->promisers, log->type))
        strmap_set(&log->promisers, log->type, promiser);
    free(promiser);
}

/* source path '/var/cfengine/inputs/site.cf' at line 7, perhaps amid a handle and a comment */
static void note_place(struct cfengine_log *log, const char *text)
{
    static const char separator[] = "' at line ";
    const char *label = strstr(text, "source path '");
    const char *path = label ? strchr(label, '\'') + 1 : "";
    const char *end = strstr(path, separator);
    if (!end)
        return;
    forget_place(log);
    log->file = xstrndup(path, (size_t)(end - path));
    log->line = strtol(end + strlen(separator), NULL, 10);
}

static void note_verdict(struct cfengine_log *log, const char *text)
{
    if (text_starts(text, "REPAIRED"))
        log->status = log->dry_run ? EVENT_PENDING : EVENT_CHANGED;
    else if (text_starts(text, "was KEPT"))
        log->status = EVENT_UNSTATED;
    else /* in a dry run, that is also what would have been repaired */
        log->status = log->dry_run && !log->has_error ? EVENT_PENDING : EVENT_FAILED;
}

/* files promise (/etc/motd), where a long promiser is cut */
static void end_promise(struct cfengine_log *log, const char *text)
{
    char *type = xstrndup(text, strcspn(text, " "));
    const char *promiser = strmap_get(&log->promisers, type);
    /* A method only repeats the verdicts of its bundle, and a report changes nothing. */
    if (log->status && promiser && strcmp(type, "methods") != 0 && strcmp(type, "reports") != 0) {
        char *resource = xasprintf("%s[%s]", type, promiser);
        list_add(log->list, &(struct resource_event){resource, .status = log->status,
                                                     .message = log->message.data,
                                                     .file = log->file, .line = log->line});
        free(resource);
    }
    free(type);
    forget_place(log);
    buffer_free(&log->message);
    log->status = EVENT_UNSTATED;
    log->has_error = false;
}

static void note_message(struct cfengine_log *log, const char *text)
{
    static const char *const routine[] = {"Warnings encountered when", "Errors encountered when",
                                          "Executing '", "Completed execution of", "Last "};
    for (size_t i = 0; i < COUNT_OF(routine); i++)
        if (text_starts(text, routine[i]))
            return;
    message_add_line(&log->message, text, EVENT_MESSAGE_MAX);
}

static void note_error(struct cfengine_log *log, const char *text)
{
    log->has_error = true;
    note_message(log, text);
}

void cfengine_add_line(struct cfengine_log *log, const char *line)
{
    static const struct {
        const char *prefix;
        void (*take)(struct cfengine_log *log, const char *rest);
    } kinds[] = {
        {" verbose: P: BEGIN promise ", begin_promise},
        {" verbose: P:    Promiser/affected object: '", note_promiser},
        {" verbose: Additional promise info: ", note_place},
        {" verbose: A: Promise ", note_verdict},
        {" verbose: P: END ", end_promise},
        {"    info: ", note_message},
        {"  notice: ", note_message},
        {" warning: ", note_message},
        {"   error: ", note_error},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts(line, kinds[i].prefix))
            kinds[i].take(log, line + strlen(kinds[i].prefix));
}

void cfengine_free(struct cfengine_log *log)
{
    strmap_free(&log->promisers);
    buffer_free(&log->message);
    free(log->file);
}
