/*
 * A run's record: its keeper appends, and everyone else reads. The keeper holds a lock on it for as
 * long as it lives. If the disk fills or stalls, the record goes on in runtime_dir, and readers see
 * the two parts as one.
 */
#pragma once

#include <sys/types.h>

#include "common/protocol/name.h"
#include "listener/root/jobs/job.h"
#include "listener/root/store/places.h"

/* Whether a line of the record is for callers as it stands: output, or events. */
bool run_file_is_output(const char *line);

/* The first line. */
struct run_header {
    char action[NAME_LENGTH_MAX + 1];
    bool exclusive;
    int64_t started_at;
    int64_t kill_after_ms;
};

/* The end of a record, from its first output on. It spares the warden a read from the disk. */
struct run_copy {
    struct buffer lines;
    off_t offset;
};
/* With a line before it, it fits one atomic write to a pipe. */
#define RUN_COPY_MAX 4000

/* A record that is locked, for writing. */
struct run_file {
    const struct places *places;
    struct runid id;
    int lock_fd;      /* the first part; -1 when there is none */
    int fd;           /* the part being written: lock_fd, until that fails */
    enum place place; /* of that part */
    off_t size;
    struct worker *worker; /* a keeper's, so that a stalled disk cannot stop it */
    struct run_copy copy;  /* a keeper's. It stops growing when it is full */
};

/* Makes the record and locks it. The lock passes to a child of fork(). Sets errno. */
bool run_file_create(struct run_file *file, enum place place, const struct run_header *header);
/* Waits a moment at most. Takes over `line`. For a keeper. */
bool run_file_append(struct run_file *file, json_t *line);
bool run_file_append_output(struct run_file *file, const char *stream, const char *bytes,
                            size_t length);
bool run_file_has_whole_copy(const struct run_file *file);
void run_file_close(struct run_file *file);

struct run_reader {
    off_t offset; /* of the next line, across both parts */
    char *line;   /* the last one read, with its newline */
    size_t length;
    enum {
        READER_OK,
        READER_MISSING,
        READER_FAILED, /* for now: what has been read may not be all */
    } status;

    FILE *parts[PLACE_COUNT];
    off_t first_size;   /* where the second part takes over, if there is one */
    off_t second_start; /* of its first line that counts */
    int current;
    size_t capacity;
};
/* With `memory_only` it fails rather than touch state_dir. */
void run_reader_open(struct run_reader *reader, const struct places *places, const struct runid *id,
                     off_t offset, bool memory_only);
void run_reader_open_copy(struct run_reader *reader, const struct run_copy *copy, off_t offset);
/* Reads the next whole line. False at the present end. */
bool run_reader_next(struct run_reader *reader);
void run_reader_close(struct run_reader *reader);

/* A process of this boot, which is known by its pid and a time when it lived. */
struct recorded_process {
    pid_t pid;
    int64_t seen_at;
};

/* All of a record but its output. Free the result. */
struct run_summary {
    bool unreadable; /* for now; nothing else is known */
    bool has_keeper; /* someone holds the lock */
    bool is_of_this_boot;
    struct run_header header;
    struct recorded_process keeper;
    struct recorded_process child;
    bool quiet;
    bool withdrawn; /* the keeper left without starting anything */
    bool has_result;
    struct result result;
    off_t size;
};
/*
 * Tries the lock of `file`, whose places and id are set, and keeps it if it is free. Then it reads
 * the record, unless `only_if_free` is set and its keeper lives.
 */
struct run_summary run_file_inspect(struct run_file *file, bool only_if_free, bool memory_only);
/* Leaves the lock alone. */
struct run_summary run_file_summarise(const struct places *places, const struct runid *id,
                                      bool memory_only);
/* Adds what one line says. */
void run_summary_add(struct run_summary *summary, const char *text, size_t length);
