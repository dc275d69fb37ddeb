/*
 * A fleet's events, gathered by resource as the hosts answer, so that each change is shown once.
 * Memory is bounded whatever the nodes send.
 */
#pragma once

#include "trigger/net/answer.h"
#include "trigger/targets/host.h"

/* What is shown once: one change or failure, on some hosts. */
struct change_block {
    const struct resource_event *event; /* has only the resource, the property and the status */
    const struct spool *text; /* the first host's: a line for the place, and then the detail */
    size_t example;           /* that host */
    size_t variants;          /* more than 1 if the detail differs between the hosts */
    size_t position;          /* in the order of the run */
    uint32_t *hosts;          /* sorted */
    size_t host_count;
};

/* Set `hosts`, and zero the rest. */
struct changes {
    const struct hosts *hosts;
    size_t left_out; /* events for which there was no room */
    bool has_changed;
    bool has_pending;
    /* After changes_arrange(): changes, failures, then skipped resources; each the rarest last. */
    struct change_block *blocks;
    size_t block_count;
    size_t first_failure; /* or block_count */

    struct subject **subjects;
    size_t subject_count;
    void *subject_tree;
    void *variant_tree;
    size_t size;
};

/* Once for each host at most. */
void changes_add(struct changes *changes, size_t host, const struct answer *answer);
/* Once, after the last host. The result does not depend on the order in which they came. */
void changes_arrange(struct changes *changes);
void changes_free(struct changes *changes);
