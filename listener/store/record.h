/*
 * The record of a run: its keeper appends, and everyone else reads. The keeper holds a lock on it
 * for as long as it lives. If the disk fills, the record goes on in the volatile place, and
 * readers see the two parts as one.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "common/jobid.h"
#include "listener/store/store.h"

/* Its first job's id and a random part, since listeners on one machine see the same job ids. */
struct runid {
    char text[JOBID_LENGTH + 10];
};
struct runid runid_new(const struct jobid *job);
bool runid_parse(const char *text, struct runid *id);

struct record {
    struct runid id;
    int lock_fd; /* the first part, locked */
    int fd;      /* the part being written: lock_fd, until that fails */
    enum place place;
};

/* Makes the record and locks it. The lock passes to a child of fork(). */
bool record_create(struct record *record, const struct runid *id, const json_t *header);
/* Takes the lock of an existing record. Fails while its keeper lives, and if there is none. */
bool record_take(struct record *record, const struct runid *id);
bool record_has_keeper(const struct runid *id);
/* Releases `line`. */
bool record_append(struct record *record, json_t *line);
void record_close(struct record *record);

struct record_reader {
    FILE *file;
    FILE *volatile_part; /* while `file` is the durable one */
    off_t offset;        /* of the next line, across both parts */
};
void record_read_from(struct record_reader *reader, const struct runid *id, off_t offset);
/* A new object, or NULL at the present end. */
json_t *record_read(struct record_reader *reader);
void record_read_done(struct record_reader *reader);

/* The last line of each type but output, in a new object keyed by type. */
json_t *record_summary(const struct runid *id);
