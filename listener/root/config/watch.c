#include "listener/root/config/watch.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"

#define QUIET_MS 100
/* The longest wait for a writer to finish: half an ACL may lack the deny. */
#define PATIENCE_MS 1500
#define LINKS_MAX 16
#define SELF_EVENTS (IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF)
#define NAME_EVENTS (SELF_EVENTS | IN_CREATE | IN_DELETE | IN_MOVE)
#define FILE_EVENTS (SELF_EVENTS | IN_MODIFY | IN_CLOSE_WRITE)

struct interest {
    int descriptor;
    char *name; /* within that directory; NULL for any event */
};

struct watch {
    void (*on_change)(void *context);
    void *context;
    int fd;
    struct event *reader;
    struct event *timer;
    struct interest *interests;
    size_t interest_count;
    struct strlist paths;
    uint64_t fingerprint;
    int64_t first_event_ms;
    int writing; /* the watch of a file that is open for writing, or 0 */
    bool has_gaps;
};

static uint64_t fingerprint(const struct watch *watch)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < watch->paths.count; i++) {
        struct stat status = {0};
        stat(watch->paths.items[i], &status);
        sum = sum * 1000003 + status.st_ino + (uint64_t)status.st_size +
              (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
    }
    return sum;
}

bool watch_files_differ(const struct watch *watch)
{
    return fingerprint(watch) != watch->fingerprint;
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct watch *watch = context;
    watch->first_event_ms = 0;
    watch->writing = 0;
    watch->on_change(watch->context);
}

static bool is_interesting(const struct watch *watch, const struct inotify_event *event)
{
    for (size_t i = 0; i < watch->interest_count; i++) {
        const struct interest *interest = &watch->interests[i];
        if (interest->descriptor == event->wd &&
            (!interest->name || !event->len || strcmp(interest->name, event->name) == 0))
            return true;
    }
    return event->mask & IN_Q_OVERFLOW;
}

static void on_events(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct watch *watch = context;
    _Alignas(struct inotify_event) char events[sizeof(struct inotify_event) + NAME_MAX + 1];
    ssize_t length = read(fd, events, sizeof events);
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (!is_interesting(watch, event))
            continue;
        if (event->mask & IN_MODIFY)
            watch->writing = event->wd;
        else if ((event->mask & IN_CLOSE_WRITE) && watch->writing == event->wd)
            watch->writing = 0;
        if (!watch->first_event_ms)
            watch->first_event_ms = clock_steady_ms();
        int64_t left_ms = watch->first_event_ms + PATIENCE_MS - clock_steady_ms();
        struct timeval span =
            clock_timeval(watch->writing || left_ms < QUIET_MS ? left_ms : QUIET_MS);
        evtimer_add(watch->timer, &span);
    }
}

static void add_interest(struct watch *watch, const char *path, uint32_t events, const char *name)
{
    int descriptor = inotify_add_watch(watch->fd, path, events | IN_MASK_ADD);
    if (descriptor >= 0)
        *ARRAY_PUSH(watch->interests, watch->interest_count) =
            (struct interest){descriptor, xstrdup_or_null(name)};
    else if (errno != ENOENT)
        watch->has_gaps = true;
}

/* It may be why a file is not trusted, and mending it does not touch that file. */
static bool is_open_to_others(const struct stat *status)
{
    return (status->st_mode & (S_IWGRP | S_IWOTH)) ||
           (status->st_uid != 0 && status->st_uid != geteuid());
}

/* Watches the names that decide what `path` is: the last, a missing or open one, and links. */
static void watch_names(struct watch *watch, const char *path, struct strlist *targets)
{
    char *partial = xstrdup(path);
    for (char *name = partial + 1; *name;) {
        char *end = strchrnul(name, '/');
        char after = *end;
        *end = '\0';
        struct stat status = {0};
        bool missing = lstat(partial, &status) != 0;
        char target[PATH_MAX] = "";
        if (missing || !after || S_ISLNK(status.st_mode) || is_open_to_others(&status)) {
            char *directory = path_directory(partial);
            add_interest(watch, directory, NAME_EVENTS, name);
            free(directory);
        }
        if (S_ISLNK(status.st_mode) && readlink(partial, target, sizeof target - 1) > 0)
            strlist_take(targets, path_beside(partial, target));
        *end = after;
        name = missing || !after ? end + strlen(end) : end + 1;
    }
    free(partial);
}

static void watch_path(struct watch *watch, const char *path)
{
    struct strlist targets = {0};
    strlist_add(&targets, path);
    for (size_t i = 0; i < targets.count && i < LINKS_MAX; i++)
        watch_names(watch, targets.items[i], &targets);
    strlist_free(&targets);
    struct stat status;
    if (!text_ends(path, "/") && stat(path, &status) == 0)
        add_interest(watch, path, FILE_EVENTS | (S_ISDIR(status.st_mode) ? NAME_EVENTS : 0), NULL);
}

static void free_interests(struct watch *watch, struct interest *interests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool still_wanted = false;
        for (size_t j = 0; j < watch->interest_count; j++)
            still_wanted =
                still_wanted || watch->interests[j].descriptor == interests[i].descriptor;
        if (!still_wanted)
            inotify_rm_watch(watch->fd, interests[i].descriptor);
        free(interests[i].name);
    }
    free(interests);
}

bool watch_files(struct watch *watch, struct strlist *paths)
{
    struct interest *old = watch->interests;
    size_t old_count = watch->interest_count;
    watch->interests = NULL;
    watch->interest_count = 0;
    watch->has_gaps = false;
    strlist_free(&watch->paths);
    watch->paths = *paths;
    *paths = (struct strlist){0};
    for (size_t i = 0; i < watch->paths.count; i++)
        watch_path(watch, watch->paths.items[i]);
    free_interests(watch, old, old_count);
    watch->fingerprint = fingerprint(watch);
    return !watch->has_gaps;
}

struct watch *watch_new(struct event_base *loop, void (*on_change)(void *context), void *context)
{
    struct watch *watch = xcalloc(1, sizeof *watch);
    *watch = (struct watch){on_change, context, .fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
    watch->timer = evtimer_new(loop, on_timer, watch);
    watch->reader = event_new(loop, watch->fd, EV_READ | EV_PERSIST, on_events, watch);
    return watch;
}

void watch_pause(struct watch *watch)
{
    event_del(watch->reader);
}

void watch_resume(struct watch *watch)
{
    if (watch->fd >= 0)
        event_add(watch->reader, NULL);
}

void watch_free(struct watch *watch)
{
    watch_files(watch, &(struct strlist){0});
    event_free(watch->timer);
    event_free(watch->reader);
    if (watch->fd >= 0)
        close(watch->fd);
    free(watch);
}
