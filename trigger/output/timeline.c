#include "trigger/output/timeline.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/protocol/wire.h"
#include "trigger/output/buckets.h"
#include "trigger/output/lines.h"
#include "trigger/output/machine.h"
#include "trigger/output/wording.h"
#include "trigger/targets/fold.h"

#define MEMORY_MAX ((size_t)512 << 20)
/* What one more request or message costs, beyond its text. */
#define OVERHEAD 512
/* Like requests that have no job id count as one command while they follow this closely. */
#define SAME_COMMAND_MS MINUTE_MS
#define INDENT "    "

/* Of a host's lines about one job, the highest says how it ended. */
enum weight {
    WEIGHT_REFUSAL, /* of one copy of the request */
    WEIGHT_ACCEPTANCE,
    WEIGHT_RESULT,
};

/* What one line says of one host. */
struct mark {
    int64_t at;
    const char *message;
    uint32_t host;
    uint8_t outcome;
    uint8_t weight;
};

/* A request, with the marks of every host that logged it. */
struct deed {
    char *key;
    struct log_entry request;
    enum op op;
    struct mark *marks;
    size_t mark_count;
};

/* One entry as it is printed: a run of one deed's marks, in time order and one for each host. */
struct item {
    const struct deed *deed;
    const struct mark *marks;
    size_t mark_count;
};

struct timeline {
    const struct hosts *hosts;
    size_t memory;
    void *deed_tree;
    struct deed **deeds;
    size_t deed_count;
    void *message_tree;
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct deed *)a)->key, ((const struct deed *)b)->key);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct timeline *timeline_new(const struct hosts *hosts)
{
    struct timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->hosts = hosts;
    return timeline;
}

static json_t *request_to_json(const struct log_entry *request)
{
    json_t *object = json_object();
    schema_write(log_entry_fields, VARIANT_ALL, request, object);
    return object;
}

/* Hosts that tell differently of one job get an entry each, so no node can speak for another. */
static struct deed *find_deed(struct timeline *timeline, const struct log_entry *entry, enum op op)
{
    struct log_entry request = {.caller = entry->caller,
                                .op = entry->op,
                                .job = entry->job,
                                .action = entry->action,
                                .params = entry->params,
                                .reason = entry->reason};
    json_t *object = request_to_json(&request);
    struct buffer key = {0};
    wire_format(&key, object);
    json_decref(object);
    struct deed **found =
        tfind(&(struct deed){.key = key.data}, &timeline->deed_tree, compare_keys);
    if (found) {
        buffer_free(&key);
        return *found;
    }
    timeline->memory += 2 * key.length + OVERHEAD;
    struct deed *deed = xcalloc(1, sizeof *deed);
    *deed = (struct deed){buffer_take(&key), request, .op = op};
    schema_unshare(log_entry_fields, &deed->request);
    tsearch(deed, &timeline->deed_tree, compare_keys);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
    return *ARRAY_PUSH(timeline->deeds, timeline->deed_count) = deed;
}

static const char *share_message(struct timeline *timeline, const char *message)
{
    char **found = tfind(message, &timeline->message_tree, compare_texts);
    if (found)
        return *found;
    timeline->memory += strlen(message) + OVERHEAD;
    char *copy = xstrdup(message);
    tsearch(copy, &timeline->message_tree, compare_texts);
    return copy;
}

bool timeline_add(struct timeline *timeline, size_t host, const struct log_entry *entry)
{
    if (timeline->memory > MEMORY_MAX)
        return false;
    struct deed *deed = find_deed(timeline, entry, op_find(entry->op));
    /* These three are not in the key, since a result does not repeat them. */
    deed->request.diff |= entry->diff;
    deed->request.enforce |= entry->enforce;
    if (!deed->request.where.count) {
        deed->request.where = strlist_copy(&entry->where);
        for (size_t i = 0; i < entry->where.count; i++)
            timeline->memory += strlen(entry->where.items[i]) + OVERHEAD;
    }
    enum outcome outcome = op_makes_job(deed->op) ? OUTCOME_STARTED : OUTCOME_OK;
    if (entry->outcome && !outcome_parse(entry->outcome, &outcome))
        outcome = OUTCOME_UNKNOWN;
    enum weight weight = entry->outcome ? WEIGHT_REFUSAL : WEIGHT_ACCEPTANCE;
    if (entry->event && strcmp(entry->event, LOG_RESULT) == 0)
        weight = WEIGHT_RESULT;
    *ARRAY_PUSH(deed->marks, deed->mark_count) = (struct mark){
        log_time_parse(entry->time), share_message(timeline, entry->message ? entry->message : ""),
        (uint32_t)host, (uint8_t)outcome, (uint8_t)weight};
    timeline->memory += 2 * sizeof(struct mark);
    return true;
}

static int by_time(const void *a, const void *b)
{
    const struct mark *left = a, *right = b;
    return left->at != right->at ? COMPARE(left->at, right->at) : COMPARE(left->host, right->host);
}

static int by_host(const void *a, const void *b)
{
    const struct mark *left = a, *right = b;
    return left->host != right->host ? COMPARE(left->host, right->host) : by_time(a, b);
}

/*
 * Of a job, each host keeps its weightiest mark, with the time of its first. Of a request that has
 * no job, only the marks with the same host and time are merged.
 */
static void merge_marks(struct deed *deed)
{
    qsort(deed->marks, deed->mark_count, sizeof *deed->marks, by_host);
    struct mark *kept = deed->marks;
    for (const struct mark *mark = kept + 1; mark < deed->marks + deed->mark_count; mark++) {
        int64_t first_at = kept->at;
        if (mark->host != kept->host || (!deed->request.job.text[0] && mark->at != first_at)) {
            *++kept = *mark;
        } else if (mark->weight >= kept->weight) {
            *kept = *mark;
            kept->at = first_at;
        }
    }
    deed->mark_count = (size_t)(kept + 1 - deed->marks);
    qsort(deed->marks, deed->mark_count, sizeof *deed->marks, by_time);
}

static int by_first_mark(const void *a, const void *b)
{
    const struct item *left = a, *right = b;
    int order = by_time(left->marks, right->marks);
    return order ? order : COMPARE(left->deed->op, right->deed->op);
}

static struct item *list_items(struct timeline *timeline, size_t *count)
{
    struct item *items = NULL;
    /* For each host, how many items there were when it last joined one. */
    size_t *joined = xcalloc(timeline->hosts->count, sizeof *joined);
    for (size_t i = 0; i < timeline->deed_count; i++) {
        struct deed *deed = timeline->deeds[i];
        merge_marks(deed);
        for (const struct mark *mark = deed->marks; mark < deed->marks + deed->mark_count; mark++) {
            if (mark == deed->marks || joined[mark->host] == *count ||
                (!deed->request.job.text[0] && mark->at - mark[-1].at > SAME_COMMAND_MS))
                *ARRAY_PUSH(items, *count) = (struct item){deed, .marks = mark};
            items[*count - 1].mark_count++;
            joined[mark->host] = *count;
        }
    }
    free(joined);
    if (items)
        qsort(items, *count, sizeof *items, by_first_mark);
    return items;
}

static void print_json(const struct timeline *timeline, const struct item *item)
{
    const struct log_entry *request = &item->deed->request;
    for (const struct mark *mark = item->marks; mark < item->marks + item->mark_count; mark++) {
        json_t *line = json_pack("{ss ss ss sn sn sn s{} sn}", "type", "log", "host",
                                 timeline->hosts->items[mark->host].name, "time",
                                 clock_timestamp(mark->at).text, "caller", "job", "action",
                                 "params", "reason");
        wire_set_text(line, "action", request->op);
        json_object_update_new(line, request_to_json(request));
        wire_set_text(line, "outcome", outcome_name(mark->outcome));
        wire_set_text(line, "message", mark->message);
        machine_print(line);
    }
}

static void add_escaped(struct buffer *out, const char *before, const char *text)
{
    char *escaped = lines_escaped(text);
    buffer_printf(out, "%s%s", before, escaped);
    free(escaped);
}

static void add_heading(struct buffer *out, const struct item *item)
{
    const struct log_entry *request = &item->deed->request;
    buffer_add_text(out, clock_date(item->marks->at).text);
    add_escaped(out, "  ", request->caller);
    if (item->deed->op == OP_START && request->action) {
        buffer_add_text(out, ": ");
        wording_add_request(out, &(struct request){.action = request->action,
                                                   .params = request->params,
                                                   .diff = request->diff,
                                                   .enforce = request->enforce});
    } else {
        add_escaped(out, ": ", request->op);
    }
    wording_add_conditions(out, &request->where);
    if (request->reason) {
        add_escaped(out, " (", request->reason);
        buffer_add_char(out, ')');
    }
    if (request->job.text[0])
        add_escaped(out, "\n" INDENT "job ", request->job.text);
    buffer_add_char(out, '\n');
}

static void print_text(const struct timeline *timeline, const struct item *item)
{
    struct buffer out = {0};
    struct buckets buckets = {0};
    add_heading(&out, item);
    for (const struct mark *mark = item->marks; mark < item->marks + item->mark_count; mark++)
        buckets_add(&buckets, mark->host, timeline->hosts->items[mark->host].name, mark->outcome,
                    lines_escaped(mark->message), NULL);
    buckets_sort(&buckets);
    for (size_t i = 0; i < buckets.count; i++) {
        const struct bucket *bucket = buckets.items[i];
        char *names = fold_names(bucket->names, bucket->count);
        buffer_add_text(&out, INDENT);
        wording_add_line(&out, OUTPUT_STDOUT, names, bucket->outcome, bucket->detail, SIZE_MAX);
        free(names);
    }
    buckets_free(&buckets);
    console_flush(OUTPUT_STDOUT, &out);
}

size_t timeline_print(struct timeline *timeline, bool json)
{
    size_t count = 0;
    struct item *items = list_items(timeline, &count);
    for (size_t i = 0; i < count; i++)
        (json ? print_json : print_text)(timeline, &items[i]);
    free(items);
    return count;
}

static void free_deed(void *item)
{
    struct deed *deed = item;
    schema_free(log_entry_fields, &deed->request);
    free(deed->key);
    free(deed->marks);
    free(deed);
}

void timeline_free(struct timeline *timeline)
{
    tdestroy(timeline->deed_tree, free_deed);
    tdestroy(timeline->message_tree, free);
    free(timeline->deeds);
    free(timeline);
}
