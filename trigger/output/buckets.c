#include "trigger/output/buckets.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_contents(const void *a, const void *b)
{
    const struct bucket *left = a;
    const struct bucket *right = b;
    int order = (int)left->outcome - (int)right->outcome;
    if (!order)
        order = strcmp(left->detail, right->detail);
    for (int stream = 0; !order && stream < OUTPUT_STREAM_COUNT; stream++)
        order = spool_compare(&left->output[stream], &right->output[stream]);
    return order;
}

static void free_bucket(void *memory)
{
    struct bucket *bucket = memory;
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        spool_free(&bucket->output[stream]);
    free(bucket->names);
    free(bucket->detail);
    free(bucket);
}

void buckets_add(struct buckets *buckets, size_t host, const char *name, enum outcome outcome,
                 char *detail, struct spool *output)
{
    struct bucket *fresh = xcalloc(1, sizeof *fresh);
    fresh->outcome = outcome;
    fresh->detail = detail;
    fresh->first_host = host;
    for (int stream = 0; output && stream < OUTPUT_STREAM_COUNT; stream++) {
        fresh->output[stream] = output[stream];
        output[stream] = (struct spool){0};
    }
    struct bucket **found = tsearch(fresh, &buckets->tree, compare_contents);
    if (!found)
        abort(); /* only for want of memory */
    struct bucket *bucket = *found;
    *ARRAY_PUSH(bucket->names, bucket->count) = name;
    if (host < bucket->first_host)
        bucket->first_host = host;
    if (bucket != fresh) {
        free_bucket(fresh);
        return;
    }
    buckets->items = array_grow(buckets->items, buckets->count, sizeof(struct bucket *));
    buckets->items[buckets->count++] = bucket;
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        spool_park(&bucket->output[stream]);
}

/* Failures come last, where the eye rests. */
static int rank(const struct bucket *bucket)
{
    static const int ranks[] = {
        [OUTCOME_KIND_GOOD] = 0,
        [OUTCOME_KIND_NOT_RUN] = 1,
        [OUTCOME_KIND_OPEN] = 2,
        [OUTCOME_KIND_FAILED] = 3,
    };
    return ranks[outcome_kind(bucket->outcome)];
}

static int compare_places(const void *a, const void *b)
{
    const struct bucket *left = *(struct bucket *const *)a;
    const struct bucket *right = *(struct bucket *const *)b;
    if (rank(left) != rank(right))
        return rank(left) - rank(right);
    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return left->first_host < right->first_host ? -1 : 1;
}

void buckets_sort(struct buckets *buckets)
{
    if (buckets->count)
        qsort(buckets->items, buckets->count, sizeof(struct bucket *), compare_places);
}

void buckets_free(struct buckets *buckets)
{
    tdestroy(buckets->tree, free_bucket);
    free(buckets->items);
    *buckets = (struct buckets){0};
}
