/*
 * The admin host's record of a job: one file of JSON lines under state_dir/jobs, which only grows
 * and is flocked while the job's process lives. A host is marked before its request leaves, so
 * whenever that process dies, the record tells the hosts that may have run from those that cannot.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"
#include "common/jobid.h"
#include "common/strlist.h"
#include "trigger/job/result.h"
#include "trigger/targets/host.h"

struct record;

struct past_host {
    bool sent; /* the request may have left */
    bool is_volatile;
    json_t *result; /* the last one recorded, or NULL */
};

/* A record as read back. Start from {0}. */
struct past {
    struct jobid job;
    json_t *header;
    struct hosts hosts;
    struct past_host *fates; /* one for each host */
    bool alive;              /* its process is still at work */
    bool ended;
    bool doubtful; /* damaged, or cut short by a reboot, so marks may be missing */
};

/* `header` has `command`, `request`, `targets` and `flags`; the rest is added here. */
struct record *record_create(const char *state_dir, const struct jobid *job, json_t *header,
                             const struct hosts *hosts, struct error *error);
/* For adding what the nodes say later. NULL if that cannot be done, which loses nothing. */
struct record *record_reopen(const char *state_dir, const struct jobid *job);

/* These take a NULL record, and then do nothing. Hosts are numbered as in the header. */
bool record_sent(struct record *record, size_t host, struct error *error);
void record_unsent(struct record *record, size_t host);
void record_volatile(struct record *record, size_t host);
void record_result(struct record *record, size_t host, const struct result *result);
void record_close(struct record *record);

/* Distrusts the bytes. Free the result either way. */
bool past_parse(struct past *past, const char *bytes, size_t length, struct error *error);
/* errno is ENOENT if there is no such record. Free the result either way. */
bool past_load(struct past *past, const char *state_dir, const struct jobid *job,
               struct error *error);
/* All that the record alone can say. `result` starts from {0}. Returns whether that is final. */
bool past_result(const struct past *past, size_t host, struct result *result);
/* Whether the record has all of that host's output. */
bool past_has_output(const struct past *past, size_t host);
void past_free(struct past *past);

/* The ids of the newest records, `most` at most, the oldest of them first. */
void records_list(const char *state_dir, size_t most, struct strlist *ids);
/* A new reference, or NULL. */
json_t *records_header(const char *state_dir, const char *id);
bool records_alive(const char *state_dir, const char *id);
/* Removes old records. It looks at most once an hour. */
void records_prune(const char *state_dir, int64_t keep_for_ms);
