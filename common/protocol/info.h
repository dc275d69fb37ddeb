/* What a node says about itself: the `info` of a result (docs/protocol.md). */
#pragma once

#include "common/protocol/outcome.h"
#include "common/protocol/request.h"

enum node_state {
    NODE_UNSTATED,
    NODE_IDLE,
    NODE_RUNNING,
    NODE_HELD,
};
extern const char *const node_state_names[];

struct job_info {
    struct jobid job;
    char *action;
    char *caller;
    struct maybe_number age_ms;
    int64_t due_ms;
    json_t *unknown;
};

struct hold_info {
    struct jobid job;
    char *caller;
    char *reason;
    int64_t left_ms;
    json_t *unknown;
};
extern const struct field hold_info_fields[];

struct disable_info {
    struct jobid job;
    char *caller;
    char *reason;
    int64_t age_ms;
    int64_t left_ms; /* 0 if it has no end */
    json_t *unknown;
};

struct last_run_info {
    enum outcome outcome;
    struct jobid job; /* empty for a run that Puppet started */
    int64_t age_ms;
    json_t *unknown;
};

#define INFO_CRLS_MAX 16

/* The CRL in force for one CA. Each CA's has its own date: a root's may rightly be years old. */
struct crl_info {
    char ca_key[65]; /* SHA-256 of the CA's public key, in hexadecimal */
    int64_t issued_at;
};

/* The node's connection to its broker. */
struct broker_info {
    bool connected;
    char *server;     /* its URL, while connected */
    char *problem;    /* why it is not */
    int64_t since_at; /* when it last connected, or stopped being connected */
    json_t *unknown;
};
extern const struct field broker_info_fields[];

struct param_info {
    char *name;
    char *pattern;
    bool required;
    char *fallback;
    struct maybe_list allowed; /* known if the ACL narrows it */
    json_t *unknown;
};

struct action_info {
    char *name;
    char *description;
    struct param_info *params;
    size_t param_count;
    bool explicit;
    bool exclusive;
    bool needs_reason;
    int64_t timeout_ms;
    char *parallel;
    char *max_fail;
    json_t *unknown;
};

/* It owns all that it points to. `unknown` holds what a newer node adds. */
struct info {
    /* ping and status */
    char *version;
    char *caller;
    int64_t now_at;

    /* status */
    enum node_state state;
    struct job_info *running;
    size_t running_count;
    int64_t waiting;
    struct job_info *queue;
    size_t queue_count;
    char *disabled;
    struct hold_info *hold;
    struct disable_info *disable;
    struct strlist groups;
    int64_t cert_expires_at;
    int64_t crl_expires_at;
    struct crl_info *crls;
    size_t crl_count;
    struct broker_info *broker;
    struct strlist trouble;
    struct last_run_info *last_run;

    /* actions */
    struct action_info *actions;
    size_t action_count;
    struct strlist also;

    struct strmap facts;
    json_t *unknown;
};
/* Its variants are VARIANT(op), for the request that it answers. */
extern const struct field info_fields[];
