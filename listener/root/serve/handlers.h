/* The handlers, one for each op, and what several of them share. */
#pragma once

#include "listener/root/serve/call.h"

void serve_ping(struct call *call);
void serve_status(struct call *call);
void serve_actions(struct call *call);
void serve_facts(struct call *call);
void serve_start(struct call *call);
void serve_show(struct call *call);
void serve_cancel(struct call *call);
void serve_hold(struct call *call);
void serve_release(struct call *call);
void serve_disable(struct call *call);
void serve_enable(struct call *call);
void serve_crl(struct call *call);
void serve_log(struct call *call);

/* Whether the caller may read the job, or end it. */
struct verdict may_read_job(const struct call *call, const struct job *job);
/* The answer about a job that a lookup did not find. */
struct result result_for_no_record(enum job_lookup found);
/* Whether the call's id, which is not on record, would be if it had ever run. */
bool id_is_remembered(const struct call *call, struct result *refusal);
/* The refusal of a hold or a convergence run while the policy is incomplete. */
struct result result_for_unsure_engine(void);
/* Ends the node's hold or its disable, and answers once its keeper has let go. */
void release_hold(struct call *call, struct job *hold);
/* For when every client has gone. */
void log_readers_free(struct server *server);
