#include "listener/root/store/prune.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/jobid.h"
#include "listener/root/store/store.h"

#define BLOCK_BYTES 4096

struct entry {
    char *name;
    enum shelf shelf;
    int64_t changed_at;
    int64_t weight;
};

struct census {
    enum place place;
    int64_t started_at;
    struct entry *entries;
    size_t count;
    int64_t weight;
    struct strlist forgettable;
    int64_t horizon;
};

int64_t prune_weight(int64_t size)
{
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static void count_file(struct census *census, enum shelf shelf, const char *name)
{
    struct stat status;
    struct jobid id;
    char *path = store_path(census->place, shelf, name);
    bool exists = lstat(path, &status) == 0;
    free(path);
    if (!exists)
        return;
    int64_t changed_at = status.st_mtim.tv_sec * SECOND_MS + status.st_mtim.tv_nsec / 1000000;
    if (shelf == SHELF_DONE && status.st_size == 0) {
        int64_t created_at = jobid_parse(name, &id) ? jobid_created_ms(&id) : INT64_MAX;
        if (created_at >= census->started_at - STORE_MEMORY_MS)
            return;
        strlist_add(&census->forgettable, name);
        census->horizon = created_at > census->horizon ? created_at : census->horizon;
    } else if (changed_at < census->started_at - SECOND_MS) { /* newer ones may be in use by now */
        *ARRAY_PUSH(census->entries, census->count) =
            (struct entry){xstrdup(name), shelf, changed_at, prune_weight(status.st_size)};
        census->weight += prune_weight(status.st_size);
    }
}

static void count_shelf(struct census *census, enum shelf shelf, const struct strlist *in_use)
{
    struct error error;
    struct strlist names = {0};
    char *directory = store_path(census->place, shelf, "");
    directory_list(directory, &names, &error);
    for (size_t i = 0; i < names.count; i++)
        if (!strlist_has(in_use, names.items[i]))
            count_file(census, shelf, names.items[i]);
    strlist_free(&names);
    free(directory);
}

static int older_first(const void *a, const void *b)
{
    int64_t first = ((const struct entry *)a)->changed_at;
    int64_t second = ((const struct entry *)b)->changed_at;
    return (first > second) - (first < second);
}

static void drop(enum place place, const struct entry *entry)
{
    if (entry->shelf == SHELF_RUNS) {
        store_remove(place, SHELF_RUNS, entry->name);
        return;
    }
    int fd = store_open(place, SHELF_DONE, entry->name, O_WRONLY | O_TRUNC);
    if (fd >= 0)
        close(fd);
}

void prune_store(int64_t keep_for_ms, int64_t keep_size, const struct strlist *in_use)
{
    int64_t now = clock_wall_ms();
    for (int place = 0; place < PLACE_COUNT; place++) {
        struct census census = {.place = place, .started_at = now};
        count_shelf(&census, SHELF_RUNS, in_use);
        count_shelf(&census, SHELF_DONE, in_use);
        if (census.count)
            qsort(census.entries, census.count, sizeof *census.entries, older_first);
        for (size_t i = 0; i < census.count; i++) {
            struct entry *entry = &census.entries[i];
            if (entry->changed_at < now - keep_for_ms || census.weight > keep_size / 4 * 3) {
                drop(place, entry);
                census.weight -= entry->weight;
            }
            free(entry->name);
        }
        /* The horizon first: it is what bars these ids if the clock is set back. */
        if (census.forgettable.count && store_raise_horizon(place, census.horizon))
            for (size_t i = 0; i < census.forgettable.count; i++)
                store_remove(place, SHELF_DONE, census.forgettable.items[i]);
        strlist_free(&census.forgettable);
        free(census.entries);
    }
}
