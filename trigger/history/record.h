/*
 * The admin host's record of a job: one file of JSON lines under state_dir/jobs, which only grows
 * and is flocked while the job's process lives. A host is marked before its request leaves, so
 * whenever that process dies, the record tells the hosts that may have run from those that cannot.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"
#include "common/protocol/jobid.h"
#include "trigger/history/past.h"
#include "trigger/net/answer.h"
#include "trigger/targets/host.h"

struct record;

/* For a job that is resumed: what its new record takes over from the old one, which it replaces. */
struct record_seed {
    const struct past *past;
    const size_t *places; /* for each host of the new one; PAST_NOWHERE starts it afresh */
};

/*
 * The job is that of the header's request. Its time, boot id and count are set here. `seed` may be
 * NULL.
 */
struct record *record_create(const char *state_dir, const struct header *header,
                             const struct hosts *hosts, const struct record_seed *seed,
                             struct error *error);
/* For adding what the nodes say later. NULL if that cannot be done, which loses nothing. */
struct record *record_reopen(const char *state_dir, const struct jobid *job);

/* If the job's process dies, the job counts as alive while a fork of it keeps this open. */
int record_lock_descriptor(const struct record *record);

/* These take a NULL record, and then do nothing. Hosts are numbered as in the header. */
bool record_sent(struct record *record, size_t host, uint64_t instance, struct error *error);
void record_unsent(struct record *record, size_t host);
void record_accepted(struct record *record, size_t host, bool is_volatile);
void record_answer(struct record *record, size_t host, const struct answer *answer);
void record_cancelled(struct record *record);
/* Whether history_ask_to_pause() was called since the record was created. */
bool record_is_paused(const struct record *record);
void record_close(struct record *record);
