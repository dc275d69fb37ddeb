#include "certs/output.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/tls/key.h"
#include "common/tls/pem.h"

struct buffer *outputs_add(struct outputs *outputs, const char *directory, const char *stem,
                           const char *ending, struct error *error)
{
    struct output *output = ARRAY_PUSH(outputs->items, outputs->count);
    struct stat status;
    bool here = strcmp(directory, ".") == 0;
    output->path = xasprintf("%s%s%s%s", here ? "" : directory,
                             here || text_ends(directory, "/") ? "" : "/", stem, ending);
    if (outputs->replace || lstat(output->path, &status) != 0)
        return &output->bytes;
    error_set(error, "%s exists already; move it away, or replace it with --force", output->path);
    return NULL;
}

bool outputs_add_key(struct outputs *outputs, const char *directory, const char *stem,
                     int64_t rsa_bits, mbedtls_pk_context *key, struct error *error)
{
    struct buffer *pem = outputs_add(outputs, directory, stem, ".key", error);
    if (!pem)
        return false;
    outputs->items[outputs->count - 1].secret = true;
    return key_generate(key, (int)rsa_bits, pem, error);
}

static bool write_one(const struct output *output, bool replace, struct error *error)
{
    const struct buffer *bytes = &output->bytes;
    mode_t mode = output->secret ? 0600 : 0644;
    if (replace)
        return file_replace(output->path, bytes->data, bytes->length, mode, FILE_SYNCED, error);
    int fd = open(output->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    bool ok = fd >= 0 && fchmod(fd, mode) == 0 && file_write_all(fd, bytes->data, bytes->length) &&
              fsync(fd) == 0;
    if (!ok)
        error_errno(error, "cannot write %s", output->path);
    if (fd >= 0)
        close(fd);
    if (fd >= 0 && !ok)
        unlink(output->path);
    return ok;
}

bool outputs_write(const struct outputs *outputs, struct error *error)
{
    size_t done = 0;
    while (done < outputs->count && write_one(&outputs->items[done], outputs->replace, error))
        done++;
    if (done == outputs->count)
        return true;
    while (!outputs->replace && done)
        unlink(outputs->items[--done].path);
    return false;
}

void outputs_free(struct outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++) {
        free(outputs->items[i].path);
        secret_free(&outputs->items[i].bytes);
    }
    free(outputs->items);
}
