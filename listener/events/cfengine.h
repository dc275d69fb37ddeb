/* Finds the promises that were repaired or not kept, in the lines of `cf-agent --verbose`. */
#pragma once

#include "common/base/strmap.h"
#include "listener/events/list.h"

/* Set the first two members, and zero the rest. */
struct cfengine_log {
    struct event_list *list;
    bool dry_run;
    char type[32];           /* of the promise that began last */
    struct strmap promisers; /* the last of each type, since promises nest */

    /* Since the last promise ended. */
    enum event_status status;
    bool has_error;
    struct buffer message;
    char *file;
    int64_t line;
};

void cfengine_add_line(struct cfengine_log *log, const char *line);
void cfengine_free(struct cfengine_log *log);
