/* Finds and opens the audit log and its rotated copies. It reads none, so root may do it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

struct log_file {
    char *name;
    int fd;
    int64_t changed_at;
};

/* Newest first. Start from {0}. */
struct log_files {
    struct log_file *items;
    size_t count;
    bool has_older;       /* than `since_at`; those are left out */
    struct error problem; /* with the last file that had to be passed over; or empty */
};

/* Adds `path`, and beside it "path.1", "path.2.gz", "path-20260301.gz" and their like. */
void log_files_add(struct log_files *files, const char *path, int64_t since_at);
