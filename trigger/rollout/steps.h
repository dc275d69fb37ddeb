/*
 * All that happens to one host while it has a slot in the window. Without gates that is one
 * exchange. With them it is:
 *
 *     dry run -> --before -> the job -> --check -> --after -> telling the node how that went
 *
 * The dry run keeps the hooks off a host that would not run the job. The node is told at the end,
 * so that whoever resumes the roll-out knows which hosts were cut off between job and --after.
 */
#pragma once

#include <sys/resource.h>

#include "trigger/net/exchange.h"
#include "trigger/rollout/review.h"

/* The message for a host whose gates were kept by another process, and failed. */
#define STEPS_GATE_FAILED_ELSEWHERE "the job succeeded, but its --check or --after did not"

/* All is borrowed, and any pointer may be NULL. */
struct gates {
    const char *before;
    const char *after;
    const char *directory; /* in which those two run */
    const struct rlimit *descriptors;
    int64_t hook_timeout_ms;
    const struct request *check; /* a `start` without a job */
    int64_t check_for_ms;
};

/* Where a host's steps begin. */
enum entry_point {
    ENTRY_NEW,
    ENTRY_UNSETTLED, /* the job that this one retries may have reached it, which is settled first */
    ENTRY_UNDER_WAY, /* it has the job already, and is followed from there */
};

struct steps_plan {
    struct exchange_plan job;
    struct gates gates;
    enum entry_point entry;
    const struct review *review; /* judges the job before the gates see it; may be NULL */
    bool resumed;                /* so another caller may have started the job here */
};

struct steps_handler {
    /* Before --before. False leaves the host `skipped`. */
    bool (*may_begin)(void *context);
    /* These three are as for an exchange, and are about the job alone. */
    bool (*may_send)(void *context, uint64_t instance);
    void (*on_state)(void *context, const struct reply *reply);
    void (*on_output)(void *context, enum output_stream stream, const char *bytes, size_t length);
    /* Likewise. Returns whether a host whose --before has run may keep its slot and go on. */
    bool (*on_pace)(void *context, const struct reply *reply, bool resent);
    /* One of these two comes last, with the steps already freed. */
    void (*on_slot_given_up)(void *context); /* after on_pace, to wait for another */
    void (*on_answer)(void *context, struct answer *answer);
    void (*on_log)(void *context, const struct log_entry *entry);
};

struct steps;

bool gates_exist(const struct gates *gates);
/* Makes no callback before it returns. What `plan` points to must outlive the steps. */
struct steps *steps_begin(const struct fleet *fleet, size_t host, const struct steps_plan *plan,
                          const struct steps_handler *handler, void *context);
/*
 * Keeps the job off the host if it has not left yet. With `at_once`, it is not waited for if it
 * has, nor is a check or --before. --after runs either way. The answer may come within this call.
 */
void steps_interrupt(struct steps *steps, bool at_once);
