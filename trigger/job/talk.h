/*
 * The conversation with one node, over as many connections as it takes, to exactly one result. It
 * distrusts the node: its time and its bytes are bounded, and once a request may have left, only
 * the node's word about the job can say that it did not run.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/protocol/jobid.h"
#include "trigger/job/reply.h"
#include "trigger/job/result.h"
#include "trigger/net/net.h"

enum talk_kind {
    TALK_ASK,     /* harmless to repeat: a read, a dry run, a hold, a release, a CRL */
    TALK_START,   /* starts the job */
    TALK_REVISIT, /* shows or cancels it */
};

/* What it points to is borrowed for as long as the talk lasts. */
struct talk_plan {
    enum talk_kind kind;
    json_t *request;
    const struct jobid *job;     /* NULL if the request names none */
    int64_t timeout_ms;          /* 0 for the default */
    const struct buffer *upload; /* lines to send after `continue` */
    bool ask_pace;
    bool wait_back;
    bool nested;       /* called from within a run, so a job that has to wait is not waited for */
    bool settle;       /* for `show` */
    bool was_accepted; /* as the job's record says */
    bool was_volatile; /* and only into the node's memory */
};

/* Only `on_result` is required. It and `on_pace` come last, with the talk already freed. */
struct talk_handler {
    /* Before the request first leaves. False keeps it back, and the result is `skipped`. */
    bool (*may_send)(void *context);
    /* An `accepted` or `state` line. */
    void (*on_state)(void *context, const struct reply *reply);
    void (*on_output)(void *context, enum channel stream, const char *bytes, size_t length);
    /* Nothing was started, unless by an earlier copy of the request, if it was `resent`. */
    void (*on_pace)(void *context, const struct reply *reply, bool resent);
    /* The result is freed afterwards; the callback may change it or take parts of it. */
    void (*on_result)(void *context, struct result *result);
};

struct talk;

/* Makes no callback before it returns. `host` and `handler` must outlive the talk. */
struct talk *talk_open(struct event_base *base, struct net *net, const struct host *host,
                       const struct talk_plan *plan, const struct talk_handler *handler,
                       void *context);
/* Whether the request may have reached the node. */
bool talk_has_sent(const struct talk *talk);
/* Stops waiting, and calls `on_result` with what is known. Not from one of its own callbacks. */
void talk_abandon(struct talk *talk);
