/*
 * The record of a run: its keeper appends, and everyone else reads. The keeper holds a lock on it
 * for as long as it lives. If the disk fills, the record goes on in the volatile place, and
 * readers see the two parts as one.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "common/protocol/jobid.h"
#include "listener/root/store/store.h"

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

/* How every line of output begins. */
#define RECORD_OUTPUT_START "{\"type\":\"output\","

struct record_reader {
    FILE *file;
    FILE *volatile_part; /* while `file` is the durable one */
    off_t offset;        /* of the next line, across both parts */
    char *line;          /* the last one read, with its newline */
    size_t length;
    size_t capacity;
};
void record_read_from(struct record_reader *reader, const struct runid *id, off_t offset);
/* Reads the next whole line. False at the present end. */
bool record_read(struct record_reader *reader);
/* That line as a new object, or NULL if it is damaged. */
json_t *record_parse_line(const struct record_reader *reader);
void record_read_done(struct record_reader *reader);

/* The last line of each type but output, in a new object keyed by type. */
json_t *record_summary(const struct runid *id);
/* A new object, or NULL if the run left no result. `size` is how much was read to find out. */
json_t *record_result(const struct runid *id, off_t *size);
