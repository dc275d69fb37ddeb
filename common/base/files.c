#include "common/base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"

bool file_read_fd(int fd, const char *name, size_t limit, struct buffer *out, struct error *error)
{
    char chunk[4096];
    size_t total = 0;
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0) {
        total += (size_t)got;
        if (total > limit)
            break;
        buffer_add(out, chunk, (size_t)got);
    }
    explicit_bzero(chunk, sizeof chunk); /* it may have been a key */
    if (got > 0) {
        error_set(error, "%s: larger than the limit of %zu bytes", name, limit);
        errno = EFBIG;
        return false;
    }
    return got == 0 || error_errno(error, "%s", name);
}

bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(error, "%s", path);
    bool ok = file_read_fd(fd, path, limit, out, error);
    close(fd);
    return ok;
}

static bool is_regular(int fd, const char *path, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_errno(error, "%s", path);
    if (S_ISREG(status.st_mode))
        return true;
    if (S_ISDIR(status.st_mode)) {
        errno = EISDIR;
        return error_errno(error, "%s", path);
    }
    error_set(error, "%s: not a regular file", path);
    errno = EINVAL;
    return false;
}

bool file_read_regular(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(error, "%s", path);
    bool ok = is_regular(fd, path, error) && file_read_fd(fd, path, limit, out, error);
    close(fd);
    return ok;
}

bool file_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool file_append(int fd, const void *bytes, size_t length)
{
    off_t end = lseek(fd, 0, SEEK_END);
    if (file_write_all(fd, bytes, length))
        return true;
    int cause = errno;
    if (end >= 0 && lseek(fd, 0, SEEK_END) > end && ftruncate(fd, end) != 0)
        return false;
    errno = cause;
    return false;
}

void file_close_others(const int *keep, size_t keep_count)
{
    int highest = STDERR_FILENO;
    for (size_t i = 0; i < keep_count; i++)
        highest = keep[i] > highest ? keep[i] : highest;
    closefrom(highest + 1);
    /* One by one, because close_range() needs Linux 5.9, and containers may forbid it. */
    for (int fd = STDERR_FILENO + 1; fd < highest; fd++) {
        bool kept = false;
        for (size_t i = 0; i < keep_count; i++)
            kept |= keep[i] == fd;
        if (!kept)
            close(fd);
    }
}

bool directory_sync(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok = fsync(fd) == 0;
    close(fd);
    return ok;
}

bool file_replace(const char *path, const void *bytes, size_t length, mode_t mode,
                  enum file_durability durability, struct error *error)
{
    char *directory = path_directory(path);
    char *draft = xasprintf("%s/.rouse-XXXXXX", directory);
    int fd = mkostemp(draft, O_CLOEXEC);
    bool ok = fd >= 0 && fchmod(fd, mode) == 0 && file_write_all(fd, bytes, length) &&
              (durability == FILE_CACHED || fsync(fd) == 0) && rename(draft, path) == 0 &&
              (durability == FILE_CACHED || directory_sync(directory));
    int cause = errno;
    if (!ok)
        error_errno(error, "cannot write %s", path);
    if (!ok && fd >= 0)
        unlink(draft);
    if (fd >= 0)
        close(fd);
    free(draft);
    free(directory);
    errno = cause;
    return ok;
}

bool directory_make(const char *path, mode_t mode, struct error *error)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    if (errno != ENOENT || !*path)
        return error_errno(error, "cannot make %s", path);
    char *partial = xstrdup(path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        if (!slash[strspn(slash, "/")])
            break;
        *slash = '\0';
        mkdir(partial, 0755); /* a failure shows below */
        *slash = '/';
    }
    free(partial);
    return mkdir(path, mode) == 0 || errno == EEXIST || error_errno(error, "cannot make %s", path);
}

bool directory_list(const char *path, struct strlist *names, struct error *error)
{
    DIR *directory = opendir(path);
    if (!directory)
        return error_errno(error, "%s", path);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            strlist_add(names, entry->d_name);
    closedir(directory);
    strlist_sort(names);
    return true;
}

char *path_directory(const char *path)
{
    char *copy = xstrdup(path);
    char *directory = xstrdup(dirname(copy));
    free(copy);
    return directory;
}

static char *path_under(const char *directory, const char *path)
{
    while (text_starts(path, "./"))
        path += 2;
    if (strcmp(directory, ".") == 0)
        return xstrdup(path);
    return xasprintf("%s%s%s", directory, text_ends(directory, "/") ? "" : "/", path);
}

char *path_absolute(const char *path)
{
    char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = here ? path_under(here, path) : xstrdup(path);
    free(here);
    return absolute;
}

char *path_beside(const char *file, const char *path)
{
    const char *home = getenv("HOME");
    if (path[0] == '/')
        return xstrdup(path);
    if (text_starts(path, "~/") && home && *home)
        return path_under(home, path + 2);
    char *directory = path_directory(file);
    char *resolved = path_under(directory, path);
    free(directory);
    return resolved;
}
