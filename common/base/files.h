/* Whole files and paths. After a failure errno holds the cause too. Returned paths are heap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/strlist.h"

/* Adds the contents to `out`. More than `limit` bytes is an error. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
/* The same, but never waits on a FIFO or a device: those fail with EINVAL. */
bool file_read_regular(const char *path, size_t limit, struct buffer *out, struct error *error);
bool file_read_fd(int fd, const char *name, size_t limit, struct buffer *out, struct error *error);
bool file_write_all(int fd, const void *bytes, size_t length);
/* Appends all of the bytes or none: a full disk leaves no half line. One writer at a time. */
bool file_append(int fd, const void *bytes, size_t length);
/* Closes every descriptor above standard error, except those in `keep`. */
void file_close_others(const int *keep, size_t keep_count);

enum file_durability {
    FILE_CACHED,
    FILE_SYNCED,
};
/* Readers see the old contents or the new, never a part. The umask does not narrow `mode`. */
bool file_replace(const char *path, const void *bytes, size_t length, mode_t mode,
                  enum file_durability durability, struct error *error);
/* Makes a new name in this directory survive a power cut. */
bool directory_sync(const char *path);
/* Makes missing parents too, with mode 0755. */
bool directory_make(const char *path, mode_t mode, struct error *error);
/* Adds the names that do not start with a dot, sorted. */
bool directory_list(const char *path, struct strlist *names, struct error *error);

char *path_directory(const char *path);
char *path_absolute(const char *path);
/* Resolves `path` as written in `file`: relative to that file's directory, or to ~/. */
char *path_beside(const char *file, const char *path);
