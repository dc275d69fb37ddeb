#include "listener/root/store/places.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/config/ownership.h"
#include "listener/root/system/log.h"
#include "listener/root/system/worker.h"

#define CLAIM_WAIT_MS 2000
#define LINE_FILE_MAX ((size_t)1 << 20)

static const char *const folders[] = {
    [FOLDER_TOP] = "", [FOLDER_OPEN] = "/open", [FOLDER_ENDED] = "/jobs", [FOLDER_RUNS] = "/runs"};

static bool is_in_memory(const char *directory)
{
    struct statfs filesystem = {0};
    char *path = xstrdup(directory);
    while (statfs(path, &filesystem) != 0 && strcmp(path, "/") != 0) {
        char *parent = path_directory(path);
        free(path);
        path = parent;
    }
    free(path);
    return filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC;
}

struct places places_at(const char *state_dir, const char *runtime_dir)
{
    return (struct places){{xstrdup(state_dir), xstrdup(runtime_dir)}, is_in_memory(runtime_dir)};
}

char *place_path(const struct places *places, enum place place, enum folder folder,
                 const char *name)
{
    return xasprintf("%s%s/%s", places->directories[place], folders[folder], name);
}

bool place_lacks(int number)
{
    return number == ENOENT || number == ENOTDIR;
}

/* runtime_dir is made on demand, perhaps in /dev/shm, where someone else may have been first. */
static bool is_ours(const struct places *places, enum place place)
{
    struct error error;
    const char *directory = places->directories[place];
    if (place == PLACE_DURABLE ||
        (access(directory, F_OK) == 0 && ownership_check(directory, &error)))
        return true;
    errno = ENOENT;
    return false;
}

/* It looks first, because mkdir() blocks on a frozen filesystem even if the directory exists. */
bool places_make(const struct places *places, enum place place, struct error *error)
{
    const char *top = places->directories[place];
    bool ok =
        (access(top, F_OK) == 0 || directory_make(top, 0700, error)) && ownership_check(top, error);
    for (enum folder folder = FOLDER_OPEN; ok && folder <= FOLDER_RUNS; folder++) {
        char *path = place_path(places, place, folder, "");
        if (access(path, F_OK) != 0) {
            ok = directory_make(path, 0700, error);
            directory_sync(top);
        }
        free(path);
    }
    return ok;
}

static int open_top(const struct places *places, struct error *error)
{
    const char *durable = places->directories[PLACE_DURABLE];
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int fd = open(durable, flags);
    /* If it was missing when the configuration was checked, someone else may have made it since. */
    if (fd >= 0 && !ownership_check(durable, error)) {
        close(fd);
        return -1;
    }
    if (fd >= 0 || !places_make(places, PLACE_VOLATILE, error))
        return fd;
    fd = open(places->directories[PLACE_VOLATILE], flags);
    if (fd < 0)
        error_errno(error, "%s", places->directories[PLACE_VOLATILE]);
    return fd;
}

struct making {
    struct task task;
    const struct places *places;
    bool made;
    struct error error;
};

static void run_making(struct task *task)
{
    struct making *making = (struct making *)task;
    making->made = places_make(making->places, PLACE_DURABLE, &making->error);
}

static void finish_making(struct task *task, enum task_end end)
{
    const struct making *making = (struct making *)task;
    if (end != TASK_DONE || !making->made)
        log_error("%s; recording in %s, which lasts only until a reboot",
                  end == TASK_DONE ? making->error.text : "state_dir has stalled",
                  making->places->directories[PLACE_VOLATILE]);
}

static void make_state_dir(const struct places *places)
{
    struct worker *worker = worker_new(NULL, CLAIM_WAIT_MS, NULL, NULL);
    struct making *making = xcalloc(1, sizeof *making);
    *making = (struct making){{run_making, finish_making, .release = task_free}, .places = places};
    worker_add(worker, &making->task);
    worker_free(worker);
}

int places_claim(const struct places *places, struct error *error)
{
    make_state_dir(places);
    int claim = open_top(places, error);
    /* The listener that we replace may be on its way out. */
    int64_t deadline_ms = clock_steady_ms() + CLAIM_WAIT_MS;
    while (claim >= 0 && flock(claim, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (clock_steady_ms() > deadline_ms) {
            error_set(error, "another roused is using %s; each needs its own state_dir",
                      places->directories[PLACE_DURABLE]);
            close(claim);
            return -1;
        }
        poll(NULL, 0, 10);
    }
    return claim;
}

int place_open(const struct places *places, enum place place, enum folder folder, const char *name,
               int flags)
{
    struct error error;
    char *path = place_path(places, place, folder, name);
    flags |= O_CLOEXEC | O_NOFOLLOW | O_NOATIME | O_NONBLOCK;
    int fd = is_ours(places, place) ? open(path, flags, 0600) : -1;
    if (fd < 0 && errno == ENOENT && (flags & O_CREAT) && places_make(places, place, &error))
        fd = open(path, flags, 0600);
    free(path);
    return fd;
}

bool place_replace(const struct places *places, enum place place, enum folder folder,
                   const char *name, const struct buffer *contents)
{
    struct error error;
    char *path = place_path(places, place, folder, name);
    bool ok = places_make(places, place, &error) &&
              file_replace(path, contents->data, contents->length, 0600, FILE_SYNCED, &error);
    free(path);
    return ok;
}

void place_remove(const struct places *places, enum place place, enum folder folder,
                  const char *name)
{
    int cause = errno;
    char *path = place_path(places, place, folder, name);
    if (is_ours(places, place))
        unlink(path);
    free(path);
    errno = cause;
}

bool places_list(const struct places *places, enum folder folder, struct strlist *names,
                 struct error *error)
{
    struct strlist all = {0};
    bool ok = true;
    for (int place = 0; ok && place < PLACE_COUNT; place++) {
        char *path = place_path(places, place, folder, "");
        ok = !is_ours(places, place) || directory_list(path, &all, error) || place_lacks(errno);
        free(path);
    }
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || strcmp(all.items[i], all.items[i - 1]) != 0)
            strlist_add(names, all.items[i]);
    strlist_free(&all);
    return ok;
}

json_t *place_read_line(const struct places *places, enum place place, const char *name)
{
    int fd = place_open(places, place, FOLDER_TOP, name, O_RDONLY);
    if (fd < 0)
        return NULL;
    struct error error;
    struct buffer text = {0};
    int cause = file_read_fd(fd, name, LINE_FILE_MAX, &text, &error) ? 0 : errno;
    json_t *line = wire_parse(buffer_text(&text), strcspn(buffer_text(&text), "\n"), &error);
    buffer_free(&text);
    close(fd);
    errno = cause;
    return line;
}
