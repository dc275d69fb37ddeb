#include "listener/root/store/prune.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/jobid.h"
#include "common/protocol/schema.h"
#include "common/protocol/wire.h"

#define BLOCK_BYTES 4096
#define HORIZON_FILE "horizon"
/* Format 1 had one span, from the beginning of time. A clock that strayed ahead then barred all. */
#define HORIZON_FORMAT 2
#define SPANS_MAX 256
#define SPAN_GAP_MS MINUTE_MS

struct entry {
    char *name;
    enum folder folder;
    int64_t changed_at;
    int64_t weight;
};

struct census {
    const struct places *places;
    enum place place;
    int64_t started_at;
    struct entry *entries;
    size_t count;
    int64_t weight;
    struct strlist forgettable;
};

static const struct field span_fields[] = {
    {"since_at", FIELD(struct span, since_at), FIELD_NUMBER, .required = VARIANT_ALL},
    {"created_at", FIELD(struct span, created_at), FIELD_NUMBER, .required = VARIANT_ALL},
    {0},
};

/* The newest span stands at the top of the file, beside this list of the others. */
static const struct field horizon_fields[] = {
    {"earlier", FIELD_NESTED(struct horizon, spans), FIELD_OBJECTS, .fields = span_fields},
    {0},
};

bool horizon_read(struct horizon *horizon, const struct places *places, enum place place)
{
    json_t *line = place_read_line(places, place, HORIZON_FILE);
    if (!line)
        return !errno || place_lacks(errno);
    struct horizon own = {0};
    schema_read(horizon_fields, VARIANT_ALL, line, &own);
    schema_read(span_fields, VARIANT_ALL, line, ARRAY_PUSH(own.spans, own.count));
    for (size_t i = 0; i < own.count; i++)
        *ARRAY_PUSH(horizon->spans, horizon->count) = own.spans[i];
    free(own.spans);
    json_decref(line);
    return true;
}

int64_t horizon_covers(const struct horizon *horizon, int64_t at)
{
    for (size_t i = 0; i < horizon->count; i++)
        if (at >= horizon->spans[i].since_at && at <= horizon->spans[i].created_at)
            return horizon->spans[i].created_at;
    return 0;
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int earlier_first(const void *a, const void *b)
{
    return compare(((const struct span *)a)->since_at, ((const struct span *)b)->since_at);
}

/* Joins spans that are close. Past the limit it joins the oldest, which real time has passed. */
static void merge_spans(struct horizon *horizon)
{
    qsort(horizon->spans, horizon->count, sizeof *horizon->spans, earlier_first);
    struct span *spans = horizon->spans;
    size_t kept = 1;
    for (size_t i = 1; i < horizon->count; i++) {
        struct span *last = &spans[kept - 1];
        if (spans[i].since_at > last->created_at + SPAN_GAP_MS)
            spans[kept++] = spans[i];
        else if (spans[i].created_at > last->created_at)
            last->created_at = spans[i].created_at;
    }
    size_t excess = kept > SPANS_MAX ? kept - SPANS_MAX : 0;
    spans[excess].since_at = spans[0].since_at;
    horizon->count = kept - excess;
    memmove(spans, spans + excess, horizon->count * sizeof *spans);
}

static bool extend_horizon(const struct census *census)
{
    struct horizon horizon = {0};
    bool ok = horizon_read(&horizon, census->places, census->place);
    for (size_t i = 0; i < census->forgettable.count; i++) {
        struct jobid id;
        jobid_parse(census->forgettable.items[i], &id);
        *ARRAY_PUSH(horizon.spans, horizon.count) =
            (struct span){jobid_created_ms(&id), jobid_created_ms(&id)};
    }
    merge_spans(&horizon);
    json_t *line = json_pack("{si}", "format", HORIZON_FORMAT);
    schema_write(span_fields, VARIANT_ALL, &horizon.spans[--horizon.count], line);
    schema_write(horizon_fields, VARIANT_ALL, &horizon, line);
    struct buffer text = {0};
    wire_format(&text, line);
    ok = ok && place_replace(census->places, census->place, FOLDER_TOP, HORIZON_FILE, &text);
    buffer_free(&text);
    json_decref(line);
    free(horizon.spans);
    return ok;
}

int64_t prune_weight(int64_t size)
{
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static void count_file(struct census *census, enum folder folder, const char *name)
{
    struct stat status;
    struct jobid id;
    char *path = place_path(census->places, census->place, folder, name);
    bool exists = lstat(path, &status) == 0;
    free(path);
    if (!exists)
        return;
    int64_t changed_at = status.st_mtim.tv_sec * SECOND_MS + status.st_mtim.tv_nsec / 1000000;
    /* A new one may be in use by now. One from the far future is of a clock that was wrong. */
    bool is_new =
        changed_at >= census->started_at - SECOND_MS && changed_at < census->started_at + HOUR_MS;
    if (folder == FOLDER_ENDED && status.st_size == 0) {
        if (jobid_parse(name, &id) && jobid_created_ms(&id) < census->started_at - PRUNE_MEMORY_MS)
            strlist_add(&census->forgettable, name);
    } else if (!is_new) {
        *ARRAY_PUSH(census->entries, census->count) =
            (struct entry){xstrdup(name), folder, changed_at < census->started_at ? changed_at : 0,
                           prune_weight(status.st_size)};
        census->weight += prune_weight(status.st_size);
    }
}

static void count_folder(struct census *census, enum folder folder, const struct strlist *in_use)
{
    struct error error;
    struct strlist names = {0};
    char *directory = place_path(census->places, census->place, folder, "");
    directory_list(directory, &names, &error);
    for (size_t i = 0; i < names.count; i++)
        if (!strlist_has(in_use, names.items[i]))
            count_file(census, folder, names.items[i]);
    strlist_free(&names);
    free(directory);
}

static int older_first(const void *a, const void *b)
{
    return compare(((const struct entry *)a)->changed_at, ((const struct entry *)b)->changed_at);
}

static void drop(const struct census *census, const struct entry *entry)
{
    if (entry->folder == FOLDER_RUNS) {
        place_remove(census->places, census->place, FOLDER_RUNS, entry->name);
        return;
    }
    int fd =
        place_open(census->places, census->place, FOLDER_ENDED, entry->name, O_WRONLY | O_TRUNC);
    if (fd >= 0)
        close(fd);
}

void prune_store(const struct places *places, enum place place, int64_t keep_for_ms,
                 int64_t keep_size, const struct strlist *in_use)
{
    int64_t now = clock_wall_ms();
    struct census census = {.places = places, .place = place, .started_at = now};
    count_folder(&census, FOLDER_RUNS, in_use);
    count_folder(&census, FOLDER_ENDED, in_use);
    if (census.count)
        qsort(census.entries, census.count, sizeof *census.entries, older_first);
    for (size_t i = 0; i < census.count; i++) {
        struct entry *entry = &census.entries[i];
        if ((entry->changed_at && entry->changed_at < now - keep_for_ms) ||
            census.weight > keep_size / 4 * 3) {
            drop(&census, entry);
            census.weight -= entry->weight;
        }
        free(entry->name);
    }
    /* The horizon first: it is what bars these ids if the clock is set back. */
    if (census.forgettable.count && extend_horizon(&census))
        for (size_t i = 0; i < census.forgettable.count; i++)
            place_remove(places, place, FOLDER_ENDED, census.forgettable.items[i]);
    strlist_free(&census.forgettable);
    free(census.entries);
}
