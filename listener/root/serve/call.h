/*
 * One request, from its arrival until it is answered or handed to a follower. Its handler runs
 * through guards. A guard that has to wait parks the call, and later runs the handler again from
 * the top, so that whatever the handler acts on has been checked in that same moment.
 */
#pragma once

#include "listener/root/serve/quota.h"
#include "listener/root/serve/reload.h"
#include "listener/root/serve/scheduler.h"
#include "listener/root/serve/survey.h"

/* What the handlers work with. The warden sets the first group, and zeroes the rest. */
struct server {
    struct event_base *loop;
    struct config *config; /* may be another at each turn of the loop */
    struct fronts *fronts;
    struct reloader *reloader;
    struct scheduler *scheduler;
    struct audit *audit;
    struct ledger ledger;
    struct event *activity; /* it is triggered when something has happened */

    TAILQ_HEAD(, call) calls;
    size_t call_count;
    struct event *resume;
    struct surveys surveys;
    LIST_HEAD(, log_reader) log_readers;
    struct quotas quotas;
    int upload_count;
    bool is_stopping;
};

struct call {
    TAILQ_ENTRY(call) link;
    struct server *server;
    struct client *client; /* NULL once the caller has gone */
    struct caller caller;
    struct request request;
    bool is_parsed;
    int64_t arrived_ms;
    struct jobid id;        /* the request's, or else a new one */
    struct verdict verdict; /* the ACL's latest */

    enum {
        CALL_SERVING,
        CALL_AWAITS_CALLBACK, /* from the reader, a survey or the audit log */
        CALL_AWAITS_SIGHTING,
        CALL_AWAITS_END, /* of the job that has its id */
        CALL_READY,      /* to be served again */
    } state;
    uint64_t probe; /* that it waits for */

    /* What the guards have found. */
    struct lookup lookup;
    bool has_lookup;
    bool lookup_is_stale;
    struct job *other_retry; /* the latest that asked the same, of the job that this one retries */
    size_t retry_count;      /* of that job, whatever they asked */
    bool knows_other_retry;
    struct facts *facts;
    bool is_audited;
    struct result answer;
};

/* For the warden. The context of all these is the server. */
extern const struct fronts_handler server_fronts_handler;
void server_start(struct server *server);
void server_on_sighting(void *context, uint64_t probe);
void server_on_ended(void *context, const struct job *job);
/* Parked calls go no further. */
void server_stop(struct server *server);
/* For when nothing is left that could call back. */
void server_free_calls(struct server *server);

const struct policy *call_policy(const struct call *call);
struct queue *call_queue(const struct call *call);
/* For a request that makes a job: as its `wait` says. */
enum follow_mode call_follow_mode(const struct call *call);

/* Each of these ends the call. They take over the result, and a new job. */
void call_answer(struct call *call, struct result result);
/* The answer does not wait for its audit line. */
void call_answer_at_once(struct call *call, struct result result);
void call_follow(struct call *call, const struct job *job, enum follow_mode mode);
void call_add_job(struct call *call, struct job *job);
/*
 * Records the end of a job that never ran, so that a late copy of its request cannot start it. The
 * lookup must have found nothing, or a tombstone, whose callers still count.
 */
void call_add_tombstone(struct call *call, struct result result);
/* For a handler that answers by itself, and attaches to the client at once. */
struct client *call_take_client(struct call *call);
/* One line and no audit, for a request that is to be sent again. */
void call_reply(struct call *call, struct reply reply);

/* Guards. When one returns false, the call has been answered or parked: return at once. */
bool call_permit(struct call *call, struct verdict verdict);
bool call_permit_named(struct call *call, const char *permission);
bool call_has_quota(struct call *call);
/* Then `job` is the one with the call's id, or is NULL, and `lookup` says why. */
bool call_find_job(struct call *call, struct job **job);
/* Then `retry_count` is set, and `other_retry` is set or is NULL. */
bool call_find_other_retry(struct call *call);
bool call_has_facts(struct call *call);
/* Whether the request's `where` holds. */
bool call_matches(struct call *call);
bool call_has_sighting(struct call *call);
/* Audits that the request goes ahead. `note` may be NULL. */
bool call_is_audited(struct call *call, enum quota quota, const char *note);
/* Parks the call while its audit line and a tombstone that names the disable are written. */
void call_record_renewal(struct call *call, const struct job *disable);
/* For a handler that finds out by itself that it needs a sighting. */
void call_await_sighting(struct call *call);
