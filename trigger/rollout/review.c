#include "trigger/rollout/review.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"

#define NAMED_MAX 5

struct review *review_new(size_t host_count)
{
    struct review *review = xcalloc(1, sizeof *review);
    *review = (struct review){xcalloc(host_count, sizeof *review->hosts), host_count};
    return review;
}

static int compare_hashes(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* NULL if there is none. */
static char *find_obstacle(const struct answer *preview)
{
    const struct result *result = &preview->result;
    if (result->outcome == OUTCOME_UNMATCHED)
        return NULL;
    if (result->outcome != OUTCOME_OK && result->outcome != OUTCOME_CHANGED)
        return xasprintf("its preview did not succeed (%s%s%s)", outcome_name(result->outcome),
                         result->message ? ": " : "", result->message ? result->message : "");
    if (result->events_cut)
        return xstrdup("its preview's list of events is cut, or the node did not give it again");
    if (result->event_counts || (result->resources && !result->resources->pending))
        return NULL;
    return xstrdup("its preview gave no events, which need a newer listener and an engine that "
                   "reports them");
}

void review_note(struct review *review, size_t host, const struct answer *preview)
{
    struct reviewed_host *reviewed = &review->hosts[host];
    reviewed->obstacle = find_obstacle(preview);
    if (reviewed->obstacle)
        return;
    reviewed->finding = FINDING_NOTHING;
    struct buffer packed = answer_events(preview);
    struct resource_event event;
    for (size_t at = 0; event_unpack(&packed, &at, &event);) {
        *ARRAY_PUSH(reviewed->resources, reviewed->resource_count) = hash_text(event.resource);
        if (event.status == EVENT_PENDING)
            reviewed->finding = FINDING_CHANGES;
    }
    buffer_free(&packed);
    if (reviewed->resource_count)
        qsort(reviewed->resources, reviewed->resource_count, sizeof(uint64_t), compare_hashes);
}

static void free_host(struct reviewed_host *reviewed)
{
    free(reviewed->obstacle);
    free(reviewed->resources);
}

void review_narrow(struct review *review, struct hosts *hosts)
{
    struct hosts kept = {0};
    for (size_t host = 0; host < review->count; host++) {
        if (review->hosts[host].finding == FINDING_NOTHING) {
            free_host(&review->hosts[host]);
        } else {
            review->hosts[kept.count] = review->hosts[host];
            hosts_add(&kept, &hosts->items[host]);
        }
    }
    review->count = kept.count;
    hosts_free(hosts);
    *hosts = kept;
}

bool review_excludes(const struct review *review, size_t host, struct answer *answer)
{
    const struct reviewed_host *reviewed = &review->hosts[host];
    if (reviewed->finding == FINDING_NOTHING) {
        result_set(&answer->result, OUTCOME_UNMATCHED, "its preview found nothing to change");
    } else if (reviewed->finding == FINDING_UNUSABLE) {
        result_set(&answer->result, OUTCOME_SKIPPED, "%s",
                   reviewed->obstacle ? reviewed->obstacle : "its preview is not known");
        answer->result.cause = CAUSE_NO_PREVIEW;
    }
    return reviewed->finding != FINDING_CHANGES;
}

static bool is_listed(const struct reviewed_host *reviewed, const char *resource)
{
    uint64_t hash = hash_text(resource);
    return reviewed->resource_count && bsearch(&hash, reviewed->resources, reviewed->resource_count,
                                               sizeof hash, compare_hashes);
}

/* Adds the first few of them, and returns how many there are. */
static size_t name_unlisted(struct buffer *names, const struct reviewed_host *reviewed,
                            const struct answer *answer)
{
    struct buffer packed = answer_events(answer);
    struct resource_event event;
    const char *last = "";
    size_t count = 0;
    for (size_t at = 0; event_unpack(&packed, &at, &event);) {
        if (event.status != EVENT_CHANGED || strcmp(event.resource, last) == 0 ||
            is_listed(reviewed, event.resource))
            continue;
        last = event.resource;
        if (count++ < NAMED_MAX)
            buffer_printf(names, "%s%.300s", names->length ? ", " : "", event.resource);
    }
    if (count > NAMED_MAX)
        buffer_printf(names, " and %zu more", count - NAMED_MAX);
    buffer_free(&packed);
    return count;
}

void review_judge(const struct review *review, size_t host, struct answer *answer)
{
    struct result *result = &answer->result;
    bool succeeded = result->outcome == OUTCOME_OK || result->outcome == OUTCOME_CHANGED;
    if (!review || result->cause == CAUSE_UNREVIEWED ||
        (!succeeded && result->outcome != OUTCOME_FAILED))
        return;
    const struct reviewed_host *reviewed = &review->hosts[host];
    bool can_check =
        reviewed->finding != FINDING_UNUSABLE && result->event_counts && !result->events_cut;
    struct buffer names = {0};
    if (reviewed->finding != FINDING_UNUSABLE && name_unlisted(&names, reviewed, answer)) {
        result_set(result, OUTCOME_FAILED, "not in the preview: %s%s%s", names.data,
                   result->message ? "; " : "", result->message ? result->message : "");
        result->cause = CAUSE_UNREVIEWED;
    } else if (result->outcome == OUTCOME_CHANGED && !can_check) {
        result_set(result, OUTCOME_FAILED,
                   "its changes cannot be checked against the preview: a list of events is cut "
                   "or missing");
        result->cause = CAUSE_UNREVIEWED;
    } else if (result->outcome == OUTCOME_OK && result->noop && answer_has_drift(answer)) {
        result_set(result, OUTCOME_HELD, "the node runs this action with noop by default");
    }
    buffer_free(&names);
}

void review_free(struct review *review)
{
    if (!review)
        return;
    for (size_t host = 0; host < review->count; host++)
        free_host(&review->hosts[host]);
    free(review->hosts);
    free(review);
}
