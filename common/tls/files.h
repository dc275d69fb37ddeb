/*
 * The TLS files as bytes. Reading is apart from parsing because the front parses them where it
 * can open nothing.
 */
#pragma once

#include <stdbool.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/config/tls_paths.h"

struct tls_file {
    char *name; /* heap; for messages */
    struct buffer bytes;
};

struct tls_files {
    struct tls_file ca;
    struct tls_file cert; /* may be followed by its intermediates */
    struct tls_file key;
    struct tls_file crl;        /* no name: revocation is off. No bytes: a broken CRL */
    struct tls_file pushed_crl; /* optional; lists in it that no CA signed are ignored */
    bool leaf_only;             /* see struct tls_paths */
};

enum tls_part {
    TLS_PART_CA,
    TLS_PART_CERT,
    TLS_PART_KEY,
    TLS_PART_CRL,
};

struct tls_fingerprint {
    char text[65];
};

/* Reads without leaving stray copies in memory. `name` is set even after a failure. */
bool tls_file_read(struct tls_file *file, const char *path, size_t limit, struct error *error);
/* Wipes the bytes too. */
void tls_file_free(struct tls_file *file);

/* Reads the four files of `paths`, and stops at the first failure. Free the result either way. */
bool tls_files_read(struct tls_files *files, const struct tls_paths *paths, struct error *error);
/* The file at which tls_files_read() stopped. */
enum tls_part tls_files_last_read(const struct tls_files *files);
/* SHA-256 over the contents of all, in hexadecimal. Saved sessions are void once it changes. */
struct tls_fingerprint tls_files_fingerprint(const struct tls_files *files);
void tls_files_free(struct tls_files *files);
