/*
 * What a preview found on each host, to which `apply` holds its runs. It can only tell afterwards
 * that something else changed: the engine cannot be told to keep to a list.
 */
#pragma once

#include "trigger/net/answer.h"
#include "trigger/targets/host.h"

enum finding {
    FINDING_UNUSABLE, /* the preview failed there, or its list is not whole */
    FINDING_NOTHING,
    FINDING_CHANGES,
};

struct reviewed_host {
    enum finding finding;
    char *obstacle;      /* why it is unusable */
    uint64_t *resources; /* hashes of the names that the preview listed, sorted */
    size_t resource_count;
};

struct review {
    struct reviewed_host *hosts;
    size_t count;
};

struct review *review_new(size_t host_count);
/* Takes in the host's answer to the preview. */
void review_note(struct review *review, size_t host, const struct answer *preview);
/* Removes the hosts on which the preview found nothing, from both. */
void review_narrow(struct review *review, struct hosts *hosts);
/* Whether the host must not be run, in which case it fills in the answer, which starts from {0}. */
bool review_excludes(const struct review *review, size_t host, struct answer *answer);
/* Makes the answer `failed` if the run changed what its preview did not list, or may have. */
void review_judge(const struct review *review, size_t host, struct answer *answer);
/* `review` may be NULL, here and for review_judge(). */
void review_free(struct review *review);
