#include "common/tls/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "common/tls/mbed.h"
#include "common/tls/pem.h"

/* More than any key needs, so that a key from a pipe is not moved while it is read either. */
#define ROOM_MIN ((size_t)16 << 10)

bool tls_file_read(struct tls_file *file, const char *path, size_t limit, struct error *error)
{
    struct stat status;
    size_t room = ROOM_MIN;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size <= limit)
        room = (size_t)status.st_size + 1;
    *file = (struct tls_file){xstrdup(path), {.data = xcalloc(room, 1), .capacity = room}};
    if (file_read(path, limit, &file->bytes, error))
        return true;
    secret_free(&file->bytes);
    return false;
}

void tls_file_free(struct tls_file *file)
{
    free(file->name);
    secret_free(&file->bytes);
    *file = (struct tls_file){0};
}

static bool read_as(const char *what, struct tls_file *file, const char *path, size_t limit,
                    struct error *error)
{
    return tls_file_read(file, path, limit, error) ||
           error_set(error, "cannot read the %s: %s", what, error->text);
}

bool tls_files_read(struct tls_files *files, const struct tls_paths *paths, struct error *error)
{
    *files = (struct tls_files){.leaf_only = paths->leaf_only};
    return read_as("CA certificate", &files->ca, paths->ca, TLS_FILE_MAX, error) &&
           read_as("certificate", &files->cert, paths->cert, TLS_FILE_MAX, error) &&
           read_as("key", &files->key, paths->key, TLS_FILE_MAX, error) &&
           (strcmp(paths->crl, SETTING_NONE) == 0 ||
            read_as("CRL", &files->crl, paths->crl, TLS_CRL_FILE_MAX, error));
}

enum tls_part tls_files_last_read(const struct tls_files *files)
{
    if (files->key.name)
        return files->crl.name ? TLS_PART_CRL : TLS_PART_KEY;
    return files->cert.name ? TLS_PART_CERT : TLS_PART_CA;
}

struct tls_fingerprint tls_files_fingerprint(const struct tls_files *files)
{
    const struct tls_file *all[] = {&files->ca, &files->cert, &files->key, &files->crl,
                                    &files->pushed_crl};
    unsigned char each[COUNT_OF(all)][MBED_SHA256_SIZE] = {0}, whole[MBED_SHA256_SIZE];
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i]->name)
            mbed_sha256(buffer_text(&all[i]->bytes), all[i]->bytes.length, each[i]);
    mbed_sha256(each, sizeof each, whole);
    whole[0] ^= files->leaf_only; /* a session from then may rest on a revoked CA */
    struct tls_fingerprint fingerprint;
    for (size_t i = 0; i < sizeof whole; i++)
        snprintf(fingerprint.text + 2 * i, 3, "%02x", whole[i]);
    return fingerprint;
}

void tls_files_free(struct tls_files *files)
{
    tls_file_free(&files->ca);
    tls_file_free(&files->cert);
    tls_file_free(&files->key);
    tls_file_free(&files->crl);
    tls_file_free(&files->pushed_crl);
}
