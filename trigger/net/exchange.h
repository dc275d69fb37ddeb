/*
 * One request to one node, over as many connections as it takes, to exactly one answer. It
 * distrusts the node: its time and its bytes are bounded, and once a request may have left, only
 * the node's word about the job can say that it did not run.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/protocol/jobid.h"
#include "common/protocol/reply.h"
#include "trigger/net/answer.h"
#include "trigger/net/net.h"
#include "trigger/targets/host.h"

enum exchange_kind {
    EXCHANGE_ASK,     /* harmless to repeat: a read, a dry run, a hold, a release, a CRL */
    EXCHANGE_START,   /* starts the job */
    EXCHANGE_REVISIT, /* shows or cancels it */
};

/* The hosts that one invocation is about, and the means to reach them. */
struct fleet {
    struct hosts hosts;
    struct event_base *base;
    struct net *net;
};

/* What it points to is borrowed for as long as the exchange lasts. */
struct exchange_plan {
    enum exchange_kind kind;
    const struct request *request;
    const struct jobid *job;     /* NULL if the request names none */
    int64_t timeout_ms;          /* 0 for the default */
    const struct buffer *upload; /* lines to send after `continue` */
    bool urgent;                 /* its connections go ahead of others that wait */
    bool ask_pace;
    bool wait_back;
    bool waits_if_reboots; /* as `wait_back`, but only for an action that announces a reboot */
    bool follows;          /* the node has the job already, so it is followed and not sent */
    bool nested;       /* called from within a run, so a job that has to wait is not waited for */
    bool settle;       /* for `show` */
    bool was_accepted; /* as the job's record says */
    bool was_volatile; /* and only into the node's memory */
};

/* Only `on_answer` is required. It and `on_pace` come last, with the exchange already freed. */
struct exchange_handler {
    /* Before the request first leaves. False keeps it back, and the result is `skipped`. */
    bool (*may_send)(void *context, uint64_t instance); /* see connection_instance() */
    /* An `accepted` or `state` line. */
    void (*on_state)(void *context, const struct reply *reply);
    void (*on_output)(void *context, enum output_stream stream, const char *bytes, size_t length);
    /* Nothing was started, unless by an earlier copy of the request, if it was `resent`. */
    void (*on_pace)(void *context, const struct reply *reply, bool resent);
    /* The answer is freed afterwards; the callback may change it or take parts of it. */
    void (*on_answer)(void *context, struct answer *answer);
    void (*on_log)(void *context, const struct log_entry *entry);
};

struct exchange;

/* Makes no callback before it returns. `fleet` and `handler` must outlive the exchange. */
struct exchange *exchange_open(const struct fleet *fleet, size_t host,
                               const struct exchange_plan *plan,
                               const struct exchange_handler *handler, void *context);
/* Whether the request may have reached the node. */
bool exchange_has_sent(const struct exchange *exchange);
/* Stops waiting, and calls `on_answer` with what is known. Not from one of its own callbacks. */
void exchange_abandon(struct exchange *exchange);

/* reply_parse(), which also refuses a line about another job than `job`. That may be NULL. */
bool exchange_parse_reply(struct reply *reply, const char *line, size_t length,
                          const struct jobid *job, struct error *error);
