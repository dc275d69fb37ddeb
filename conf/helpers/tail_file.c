/*
 * tail-file PATH LINES BYTES ALLOWED...: the end of a log file, for the stock action "logs".
 * It runs as root, on a caller's PATH, in directories that a service's own user may be changing.
 * So each step is taken from a descriptor, no link is followed, and the file is judged before it
 * is opened for reading: merely opening a device can act on it.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"

#define BYTES_MAX (16 << 20)

static bool is_plain_path(const char *path)
{
    return path[0] == '/' && !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../") &&
           !text_ends(path, "/") && !text_ends(path, "/.") && !text_ends(path, "/..");
}

/* The length of the longest allowed path that is `path` or a directory above it, or -1. */
static int allowed_length(const char *path, char *const *allowed)
{
    int longest = -1;
    for (; *allowed; allowed++) {
        int length = (int)strlen(*allowed) - text_ends(*allowed, "/");
        if (**allowed == '/' && length > longest && strncmp(path, *allowed, (size_t)length) == 0 &&
            (path[length] == '/' || !path[length]))
            longest = length;
    }
    return longest;
}

/* Whether only root can have put a name into this directory. */
static bool only_root_writes(int directory)
{
    struct stat status;
    return fstat(directory, &status) == 0 && status.st_uid == 0 &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/*
 * A descriptor that names the file without opening it. The allowed directory may itself be root's
 * link, as where /var/log has moved to another disk. Below it no link is followed.
 */
static int walk(const char *path, int allowed)
{
    char copy[PATH_MAX];
    if (snprintf(copy, sizeof copy, "%s", path) >= (int)sizeof copy)
        errx(1, "the path is too long");
    int at = open("/", O_PATH);
    for (char *rest = copy + 1; rest;) {
        const char *name = strsep(&rest, "/");
        int end = (int)(name - copy) + (int)strlen(name);
        bool follows = rest && end <= allowed && only_root_writes(at);
        int next = openat(at, name, O_PATH | (follows ? 0 : O_NOFOLLOW));
        struct stat status;
        if (next < 0 || fstat(next, &status) != 0)
            err(1, "%.*s", end, path);
        if (S_ISLNK(status.st_mode))
            errx(1, "%.*s is a symbolic link; name the file itself", end, path);
        close(at);
        at = next;
    }
    return at;
}

static int open_log(const char *path, int handle, off_t *size)
{
    struct stat status;
    if (fstat(handle, &status) != 0 || !S_ISREG(status.st_mode))
        errx(1, "%s is not a regular file", path);
    if (status.st_nlink > 1)
        errx(1, "%s has a second hard link, which may lie outside the allowed paths", path);
    char self[40];
    char now[PATH_MAX] = "";
    snprintf(self, sizeof self, "/proc/self/fd/%d", handle);
    int fd = open(self, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || readlink(self, now, sizeof now - 1) < 0)
        err(1, "%s", path);
    /* A hard link that was removed after the walk leaves a count of one, too. */
    if (text_ends(now, " (deleted)"))
        errx(1, "%s was removed just now", path);
    *size = status.st_size;
    return fd;
}

/* Where the last `lines` lines start, or NULL if there are no more than that. */
static const char *find_last_lines(const char *text, size_t length, int64_t lines)
{
    const char *end = text + length - (length > 0);
    while (end && lines--)
        end = memrchr(text, '\n', (size_t)(end - text));
    return end ? end + 1 : NULL;
}

static void print_end(const char *path, int fd, off_t size, int64_t lines, int64_t bytes)
{
    off_t from = size > bytes ? size - bytes : 0;
    char *text = xcalloc(1, (size_t)bytes);
    ssize_t length = pread(fd, text, (size_t)(size - from), from);
    if (length < 0)
        err(1, "%s", path);
    const char *start = find_last_lines(text, (size_t)length, lines);
    if (!start && from)
        warnx("only the last %lld bytes of %s are shown", (long long)bytes, path);
    start = start ? start : text;
    if (!file_write_all(STDOUT_FILENO, start, (size_t)(text + length - start)))
        err(1, "cannot write");
    free(text);
}

int main(int argc, char **argv)
{
    int64_t lines;
    int64_t bytes;
    struct error error;
    if (argc < 4)
        errx(2, "usage: tail-file PATH LINES BYTES ALLOWED...");
    if (!units_number(argv[2], 1, INT_MAX, &lines, &error) ||
        !units_number(argv[3], 1, BYTES_MAX, &bytes, &error))
        errx(2, "%s", error.text);

    const char *path = argv[1];
    if (!is_plain_path(path))
        errx(1, "write the file's full path, without \".\", \"..\" or \"//\"");
    int allowed = allowed_length(path, argv + 4);
    if (allowed < 0)
        errx(1, "%s is outside the paths that this node allows", path);
    if (text_ends(path, ".gz") || text_ends(path, ".xz") || text_ends(path, ".zst") ||
        text_ends(path, ".bz2"))
        errx(1, "%s is compressed", path);
    /* Its end would show any unit's messages, to a caller who is allowed files only. */
    if (text_ends(path, ".journal") || text_ends(path, ".journal~"))
        errx(1, "%s is part of the journal; give unit= instead", path);

    off_t size;
    int fd = open_log(path, walk(path, allowed), &size);
    print_end(path, fd, size, lines, bytes);
    return 0;
}
