/* What the files of --report say about each host, kept as the hosts answer. */
#pragma once

#include <stdio.h>

#include "trigger/output/changes.h"

struct digest_host {
    enum outcome outcome;
    int64_t duration_ms;
    char *cause;       /* as wording_cause() gives it; NULL until the host has answered */
    bool by_resource;  /* `text` lists its events, and is not the end of its output */
    struct spool text; /* safe to print */
};

/* A whole job, for a writer. All is borrowed. */
struct digest {
    const struct jobid *job; /* may be NULL */
    const struct hosts *hosts;
    const struct digest_host *entries; /* one for each host */
    const size_t *counts;              /* of each outcome */
    const struct event_counts *totals;
    const struct changes *changes; /* arranged */
    int64_t duration_ms;
};

/* The files of one invocation. Start from {0}. */
struct report_files {
    struct report_file *items;
    size_t count;
    struct digest_host *entries;
    size_t host_count;
};

/* Whether the name says which format is wanted. */
bool report_files_check_name(const char *path, struct error *error);
/* Empties them now, so that an earlier job's cannot pass for this one's. Free them either way. */
bool report_files_open(struct report_files *files, const struct strlist *paths, size_t host_count,
                       struct error *error);
void report_files_add(struct report_files *files, const struct hosts *hosts, size_t host,
                      const struct answer *answer);
/* Sets the digest's entries itself. */
bool report_files_write(struct report_files *files, struct digest digest, struct error *error);
void report_files_free(struct report_files *files);
