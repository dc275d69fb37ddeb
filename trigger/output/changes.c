#include "trigger/output/changes.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "trigger/output/event_text.h"

/* Texts are in spools, and do not count. Failures may use a little more. */
#define MEMORY_MAX ((size_t)64 << 20)
#define FAILURES_RESERVED ((size_t)8 << 20)
/* What the allocator, the trees and the blocks add to a subject or a variant. */
#define OVERHEAD 192

/* Of one subject: how many variants with several hosts are shown, and how many odd hosts after. */
#define COMMON_SHOWN_MAX 5
#define ODD_SHOWN_MAX 3

/* One property of one resource, with one status. */
struct subject {
    struct resource_event event;
    size_t position;
    struct variant **variants;
    size_t variant_count;
};

/* The hosts that have the same text for a subject. */
struct variant {
    const struct subject *subject;
    struct spool text;
    uint32_t first_host;
    uint32_t *hosts;
    size_t host_count;
};

static int compare_numbers(size_t left, size_t right)
{
    return (left > right) - (left < right);
}

static int compare_events(const struct resource_event *left, const struct resource_event *right)
{
    int order = strcmp(left->resource, right->resource);
    if (!order)
        order =
            strcmp(left->property ? left->property : "", right->property ? right->property : "");
    return order ? order : compare_numbers(left->status, right->status);
}

static int compare_subjects(const void *a, const void *b)
{
    return compare_events(&((const struct subject *)a)->event, &((const struct subject *)b)->event);
}

static int compare_variants(const void *a, const void *b)
{
    const struct variant *left = a;
    const struct variant *right = b;
    int order = compare_numbers((uintptr_t)left->subject, (uintptr_t)right->subject);
    return order ? order : spool_compare(&left->text, &right->text);
}

static void insert(void *item, void **tree, int (*compare)(const void *, const void *))
{
    if (!tsearch(item, tree, compare))
        abort(); /* only for want of memory */
}

static struct subject *subject_of(struct changes *changes, const struct resource_event *event,
                                  size_t position)
{
    struct subject key = {{event->resource, event->property, .status = event->status},
                          .position = position};
    struct subject **found = tfind(&key, &changes->subject_tree, compare_subjects);
    if (found && position < (*found)->position)
        (*found)->position = position;
    if (found)
        return *found;
    struct subject *subject = xcalloc(1, sizeof *subject);
    *subject = key;
    schema_unshare(event_fields, &subject->event);
    insert(subject, &changes->subject_tree, compare_subjects);
    changes->subjects = array_grow(changes->subjects, changes->subject_count, sizeof(void *));
    changes->subjects[changes->subject_count++] = subject;
    changes->size += sizeof *subject + OVERHEAD + strlen(event->resource) +
                     (event->property ? strlen(event->property) : 0);
    return subject;
}

static struct variant *variant_of(struct changes *changes, struct subject *subject,
                                  const struct buffer *text)
{
    struct variant key = {subject, .first_host = UINT32_MAX};
    spool_add(&key.text, text->data, text->length);
    struct variant **found = tfind(&key, &changes->variant_tree, compare_variants);
    if (found) {
        spool_free(&key.text);
        return *found;
    }
    struct variant *variant = xcalloc(1, sizeof *variant);
    *variant = key;
    spool_park(&variant->text);
    insert(variant, &changes->variant_tree, compare_variants);
    subject->variants = array_grow(subject->variants, subject->variant_count, sizeof(void *));
    subject->variants[subject->variant_count++] = variant;
    changes->size += sizeof *variant + OVERHEAD;
    return variant;
}

static void add_event(struct changes *changes, uint32_t host, const struct resource_event *event,
                      size_t position)
{
    bool failed = event->status == EVENT_FAILED;
    if (changes->size > MEMORY_MAX + (failed ? FAILURES_RESERVED : 0)) {
        changes->left_out++;
        return;
    }
    struct buffer text = {0};
    if (failed)
        event_text_add_place(&text, event);
    buffer_add_char(&text, '\n');
    event_text_add_detail(&text, event,
                          changes->hosts->count > 1 ? &changes->hosts->items[host] : NULL);
    struct variant *variant = variant_of(changes, subject_of(changes, event, position), &text);
    buffer_free(&text);
    if (!variant->host_count || variant->hosts[variant->host_count - 1] != host) {
        *ARRAY_PUSH(variant->hosts, variant->host_count) = host;
        changes->size += 3 * sizeof host; /* with room to grow, and the block's copy */
    }
    if (host < variant->first_host)
        variant->first_host = host;
    changes->has_changed |= event->status == EVENT_CHANGED;
    changes->has_pending |= event->status == EVENT_PENDING;
}

void changes_add(struct changes *changes, size_t host, const struct answer *answer)
{
    struct buffer packed = answer_events(answer);
    struct resource_event event;
    for (size_t at = 0, position = 0; event_unpack(&packed, &at, &event); position++)
        add_event(changes, (uint32_t)host, &event, position);
    buffer_free(&packed);
}

static int compare_hosts(const void *a, const void *b)
{
    return compare_numbers(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* One block for all of these variants, with the first as its example. */
static void add_block(struct changes *changes, struct variant *const *variants, size_t count)
{
    const struct variant *first = variants[0];
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += variants[i]->host_count;
    uint32_t *hosts = xcalloc(total, sizeof *hosts);
    for (size_t i = 0, at = 0; i < count; at += variants[i++]->host_count)
        memcpy(hosts + at, variants[i]->hosts, variants[i]->host_count * sizeof *hosts);
    qsort(hosts, total, sizeof *hosts, compare_hosts);
    size_t distinct = 0;
    for (size_t i = 0; i < total; i++)
        if (!distinct || hosts[i] != hosts[distinct - 1])
            hosts[distinct++] = hosts[i];
    *ARRAY_PUSH(changes->blocks, changes->block_count) = (struct change_block){
        .event = &first->subject->event,
        .text = &first->text,
        .example = first->first_host,
        .variants = count,
        .position = first->subject->position,
        .hosts = hosts,
        .host_count = distinct,
    };
}

static int compare_commonest_first(const void *a, const void *b)
{
    const struct variant *left = *(struct variant *const *)a;
    const struct variant *right = *(struct variant *const *)b;
    int order = compare_numbers(right->host_count, left->host_count);
    if (!order)
        order = compare_numbers(left->first_host, right->first_host);
    return order ? order : spool_compare(&left->text, &right->text);
}

static void arrange_subject(struct changes *changes, struct subject *subject)
{
    struct variant **variants = subject->variants;
    size_t count = subject->variant_count;
    qsort(variants, count, sizeof(void *), compare_commonest_first);
    size_t alone = 0;
    while (alone < count && alone < COMMON_SHOWN_MAX && variants[alone]->host_count > 1)
        alone++;
    bool rest_is_one_host = alone < count && variants[alone]->host_count == 1 &&
                            variants[alone]->first_host == variants[count - 1]->first_host;
    if (rest_is_one_host || (alone && count - alone <= ODD_SHOWN_MAX))
        alone = count;
    for (size_t i = 0; i < alone; i++)
        add_block(changes, &variants[i], 1);
    if (alone < count)
        add_block(changes, &variants[alone], count - alone);
}

static size_t rank(const struct change_block *block)
{
    enum event_status status = block->event->status;
    return status == EVENT_FAILED || status == EVENT_SKIPPED ? status : 0;
}

static int compare_blocks(const void *a, const void *b)
{
    const struct change_block *left = a;
    const struct change_block *right = b;
    const int orders[] = {
        compare_numbers(rank(left), rank(right)),
        compare_numbers(right->host_count, left->host_count),
        compare_numbers(left->hosts[0], right->hosts[0]),
        compare_numbers(left->position, right->position),
        compare_events(left->event, right->event),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return spool_compare(left->text, right->text);
}

void changes_arrange(struct changes *changes)
{
    for (size_t i = 0; i < changes->subject_count; i++)
        arrange_subject(changes, changes->subjects[i]);
    if (changes->block_count)
        qsort(changes->blocks, changes->block_count, sizeof *changes->blocks, compare_blocks);
    while (changes->first_failure < changes->block_count &&
           !rank(&changes->blocks[changes->first_failure]))
        changes->first_failure++;
}

static void free_variant(void *memory)
{
    struct variant *variant = memory;
    spool_free(&variant->text);
    free(variant->hosts);
    free(variant);
}

static void free_subject(void *memory)
{
    struct subject *subject = memory;
    schema_free(event_fields, &subject->event);
    free(subject->variants);
    free(subject);
}

void changes_free(struct changes *changes)
{
    tdestroy(changes->variant_tree, free_variant);
    tdestroy(changes->subject_tree, free_subject);
    for (size_t i = 0; i < changes->block_count; i++)
        free(changes->blocks[i].hosts);
    free(changes->blocks);
    free(changes->subjects);
    *changes = (struct changes){0};
}
