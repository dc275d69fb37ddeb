/* One request, from its arrival until it is answered or handed to a follower. */
#pragma once

#include "common/protocol/jobid.h"
#include "listener/root/fronts/fronts.h"
#include "listener/root/policy/acl.h"
#include "listener/root/serve/request.h"

struct call {
    struct client *client;
    const struct caller *caller;
    json_t *request; /* NULL if it was never parsed */
    enum op op;
    struct jobid job;       /* the request's, or else a new one */
    struct verdict verdict; /* the ACL's latest */
    bool overrules_bar;     /* its id was barred by someone with no say over this request */
    json_t *facts;          /* once gathered */
    struct survey *survey;  /* while they are being gathered */
};

bool call_greet(void *context, struct client *client);
void call_begin(void *context, struct client *client, struct request *request);
void call_refuse(void *context, struct client *client, const char *message);

/* Takes over the reply, audits it, ends the connection and frees the call. */
void call_answer(struct call *call, json_t *reply);
/* Audits that the request goes ahead. False if that could not be written anywhere. */
bool call_audit(const struct call *call);
/* Frees the call, and leaves its client to whoever asked. */
struct client *call_hand_over(struct call *call);

/*
 * Gates. When one returns false, the call is no longer the server's: it has been answered, or will
 * be served afresh once its facts are in.
 */
bool call_permit(struct call *call, struct verdict verdict);
/* For the action names that are built in. */
bool call_permit_named(struct call *call, const char *action);
bool call_has_facts(struct call *call);
bool call_matches(struct call *call);
/* With its facts in: the result if its "where" leaves this node out, else NULL. */
json_t *call_mismatch(const struct call *call);

/* Adds the version and the boot id to a reply, and releases it. */
void reply_send(struct client *client, json_t *reply);

/* The servers, one for each op. */
void serve_ping(struct call *call);
void serve_status(struct call *call);
void serve_actions(struct call *call);
void serve_facts(struct call *call);
void serve_start(struct call *call);
void serve_show(struct call *call);
void serve_cancel(struct call *call);
void serve_hold(struct call *call);
void serve_release(struct call *call);
void serve_crl(struct call *call);
