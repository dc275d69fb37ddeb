/*
 * Picks from an audit log the requests that change something, and their results, as `log` replies.
 * It does no I/O. The log quotes callers, and may be torn or not a log at all.
 */
#pragma once

#include "common/protocol/log_entry.h"

/* So much fits in what the tool takes from one node. */
#define SEARCH_REPLIES_MAX 100000
#define SEARCH_BYTES_MAX ((size_t)32 << 20)

/* Set the first three members, and zero the rest. */
struct search {
    int64_t since_at;
    const char *by;     /* or NULL */
    const char *action; /* or an op; or NULL */

    struct buffer replies; /* for the owner to send and empty */
    int64_t oldest_at;     /* of any line; 0 if there was none */
    size_t sound_lines;
    size_t damaged_lines;
    bool is_full; /* there is more than the limits allow */

    struct buffer line;
    size_t reply_count;
    size_t reply_bytes;
};

void search_add(struct search *search, const char *bytes, size_t length);
/* Whether the unfinished line cannot become an entry. */
bool search_is_within_rubbish(const struct search *search);
/* At the end of each file. A last line without its newline is being written, or was torn. */
void search_end_file(struct search *search);
