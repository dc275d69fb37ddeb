/* The first line of a job's record: what was asked, by which command, and at what pace. */
#pragma once

#include "common/protocol/request.h"

#define RECORD_VERSION 1
/* The same format, for a job with gates or a preview, which 1.0.0 would retry without them. */
#define RECORD_VERSION_GUARDED 2

/* One that was read owns all that it points to. One that is to be written may borrow it. */
struct header {
    int64_t version;
    struct jobid job;
    int64_t created_at;
    char *boot_id; /* of the admin host */
    char *command; /* "run", "hold" and so on */
    struct request request;
    struct strmap flags;  /* the pacing flags and gates that were given, without their dashes */
    struct jobid preview; /* the job that this one applies; or empty */
    bool with_command;    /* a hold that ran a command */
    bool from_hook;       /* a --before or --after started it, so it is not what `last` means */
    char *directory;      /* in which its hooks run */
    char *file;           /* that push-crl sent */
    char *targets;        /* folded and cut short, for people */
    int64_t host_count;
};

/* Takes what makes sense of `line`, which may be NULL. False if it has no request. */
bool header_read(struct header *header, const json_t *line);
void header_format(struct buffer *out, const struct header *header);
bool header_is_from(const struct header *header, const char *command);
void header_free(struct header *header);
