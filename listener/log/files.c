#include "listener/log/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"

/* Daily copies for two years. */
#define FILES_MAX 750

static bool is_copy_of(const char *name, const char *base)
{
    if (!text_starts(name, base))
        return false;
    const char *rest = name + strlen(base);
    return !rest[0] || (strchr(".-", rest[0]) && rest[1] && strchr(TEXT_DIGITS, rest[1]));
}

/* logrotate removes the plain copy only once the other is whole. */
static bool is_being_compressed(const char *name, const struct strlist *names)
{
    if (!text_ends(name, ".gz"))
        return false;
    char *plain = xstrndup(name, strlen(name) - strlen(".gz"));
    bool both = strlist_has(names, plain);
    free(plain);
    return both;
}

static void add_file(struct log_files *files, const char *path, int64_t since_at)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) != 0) {
        error_errno(&files->problem, "cannot open %s", path);
    } else if (!S_ISREG(status.st_mode)) {
        error_set(&files->problem, "%s is not a regular file", path);
    } else if ((status.st_mtime + 1) * SECOND_MS <= since_at) {
        files->has_older = files->has_older || status.st_size;
    } else if (files->count == FILES_MAX) {
        error_set(&files->problem, "the log is in more than %d files", FILES_MAX);
    } else {
        *ARRAY_PUSH(files->items, files->count) =
            (struct log_file){xstrdup(path), fd, status.st_mtime * SECOND_MS};
        return;
    }
    if (fd >= 0)
        close(fd);
}

static int newest_first(const void *a, const void *b)
{
    const struct log_file *left = a, *right = b;
    return (left->changed_at < right->changed_at) - (left->changed_at > right->changed_at);
}

void log_files_add(struct log_files *files, const char *path, int64_t since_at)
{
    char *directory = path_directory(path);
    struct strlist names = {0};
    struct error error;
    if (!directory_list(directory, &names, &error) && errno != ENOENT)
        files->problem = error;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (!is_copy_of(name, basename(path)) || is_being_compressed(name, &names))
            continue;
        char *copy = path_beside(path, name);
        add_file(files, copy, since_at);
        free(copy);
    }
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, newest_first);
    strlist_free(&names);
    free(directory);
}
