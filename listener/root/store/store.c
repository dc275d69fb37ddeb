#include "listener/root/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "listener/root/config/ownership.h"
#include "listener/root/system/log.h"

#define CLAIM_WAIT_MS 2000
#define HORIZON_FILE "horizon"
#define NOTE_SIZE_MAX ((size_t)1 << 20)

static const char *const shelves[] = {
    [SHELF_TOP] = "", [SHELF_OPEN] = "/open", [SHELF_DONE] = "/jobs", [SHELF_RUNS] = "/runs"};

static char *directories[PLACE_COUNT];
static int claim = -1;

void store_locate(const char *state_dir, const char *runtime_dir)
{
    directories[PLACE_DURABLE] = xstrdup(state_dir);
    directories[PLACE_VOLATILE] = xstrdup(runtime_dir);
}

const char *store_directory(enum place place)
{
    return directories[place];
}

char *store_path(enum place place, enum shelf shelf, const char *name)
{
    return xasprintf("%s%s/%s", directories[place], shelves[shelf], name);
}

/* runtime_dir is made on demand, perhaps in /dev/shm, where someone else may have been first. */
static bool is_ours(enum place place)
{
    struct error error;
    if (place == PLACE_DURABLE ||
        (access(directories[place], F_OK) == 0 && ownership_check(directories[place], &error)))
        return true;
    errno = ENOENT;
    return false;
}

static bool make_place(enum place place, struct error *error)
{
    bool ok = directory_make(directories[place], 0700, error) &&
              ownership_check(directories[place], error);
    for (enum shelf shelf = SHELF_OPEN; ok && shelf <= SHELF_RUNS; shelf++) {
        char *path = store_path(place, shelf, "");
        if (access(path, F_OK) != 0) {
            ok = directory_make(path, 0700, error);
            directory_sync(directories[place]);
        }
        free(path);
    }
    return ok;
}

bool store_claim(struct error *error)
{
    if (!make_place(PLACE_DURABLE, error))
        log_error("%s; recording in %s, which lasts only until a reboot", error->text,
                  directories[PLACE_VOLATILE]);
    claim = open(directories[PLACE_DURABLE], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* If it was missing when the configuration was checked, someone else may have made it since. */
    if (claim >= 0 && !ownership_check(directories[PLACE_DURABLE], error))
        return false;
    if (claim < 0 && !make_place(PLACE_VOLATILE, error))
        return false;
    if (claim < 0)
        claim = open(directories[PLACE_VOLATILE], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* The listener that we replace may be on its way out. */
    int64_t deadline_ms = clock_steady_ms() + CLAIM_WAIT_MS;
    while (flock(claim, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (clock_steady_ms() > deadline_ms)
            return error_set(error, "another roused is using %s; each needs its own state_dir",
                             directories[PLACE_DURABLE]);
        poll(NULL, 0, 10);
    }
    return true;
}

void store_close(void)
{
    if (claim >= 0)
        close(claim);
    claim = -1;
    for (int place = 0; place < PLACE_COUNT; place++) {
        free(directories[place]);
        directories[place] = NULL;
    }
}

int store_open(enum place place, enum shelf shelf, const char *name, int flags)
{
    struct error error;
    char *path = store_path(place, shelf, name);
    flags |= O_CLOEXEC | O_NOFOLLOW | O_NOATIME;
    int fd = is_ours(place) ? open(path, flags, 0600) : -1;
    if (fd < 0 && errno == ENOENT && (flags & O_CREAT) && make_place(place, &error))
        fd = open(path, flags, 0600);
    free(path);
    return fd;
}

void store_remove(enum place place, enum shelf shelf, const char *name)
{
    char *path = store_path(place, shelf, name);
    if (is_ours(place))
        unlink(path);
    free(path);
}

bool store_sync_shelf(enum place place, enum shelf shelf)
{
    char *path = store_path(place, shelf, "");
    bool ok = directory_sync(path) || errno == EINVAL; /* some filesystems need no such thing */
    free(path);
    return ok;
}

void store_list(enum shelf shelf, struct strlist *names)
{
    struct strlist all = {0};
    for (int place = 0; place < PLACE_COUNT; place++) {
        struct error error;
        char *path = store_path(place, shelf, "");
        if (is_ours(place) && !directory_list(path, &all, &error) && errno != ENOENT)
            log_error("%s", error.text);
        free(path);
    }
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || strcmp(all.items[i], all.items[i - 1]) != 0)
            strlist_add(names, all.items[i]);
    strlist_free(&all);
}

json_t *store_read_note(enum place place, const char *name)
{
    int fd = store_open(place, SHELF_TOP, name, O_RDONLY);
    if (fd < 0)
        return NULL;
    struct error error;
    struct buffer text = {0};
    file_read_fd(fd, name, NOTE_SIZE_MAX, &text, &error);
    json_t *note = wire_parse(buffer_text(&text), strcspn(buffer_text(&text), "\n"), &error);
    buffer_free(&text);
    close(fd);
    return note;
}

int64_t store_horizon(enum place place)
{
    json_t *horizon = store_read_note(place, HORIZON_FILE);
    int64_t created_at = wire_number(horizon, "created_at", 0);
    json_decref(horizon);
    return created_at;
}

bool store_raise_horizon(enum place place, int64_t created_at)
{
    if (created_at <= store_horizon(place))
        return true;
    struct error error;
    char *path = store_path(place, SHELF_TOP, HORIZON_FILE);
    char *text =
        xasprintf("{\"format\":%d,\"created_at\":%lld}\n", STORE_FORMAT, (long long)created_at);
    bool ok = file_replace(path, text, strlen(text), 0600, FILE_SYNCED, &error);
    free(text);
    free(path);
    return ok;
}

const char *store_boot_id(void)
{
    static char id[40];
    if (id[0])
        return id;
    struct error error;
    struct buffer text = {0};
    if (file_read("/proc/sys/kernel/random/boot_id", 64, &text, &error) && text.length)
        snprintf(id, sizeof id, "%s", text_trim(text.data));
    buffer_free(&text);
    return id;
}

bool store_is_this_boot(const char *boot_id)
{
    return boot_id && *boot_id && strcmp(boot_id, store_boot_id()) == 0;
}
