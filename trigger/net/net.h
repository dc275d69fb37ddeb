/*
 * How the tool reaches nodes: a pool of connections on the caller's event loop. Each carries one
 * request line out, and reply lines back. The pool knows nothing of jobs, and distrusts
 * the network, the proxy and the node alike.
 *
 * No callback is made from within a function of this header, and a callback may call any of them
 * except net_free(). Replies never pile up: while a callback blocks, TCP holds the nodes back.
 * The pool may fork helpers, which it reaps itself by pid.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/config/broker_settings.h"
#include "common/config/tls_paths.h"
#include "common/net/step.h"
#include "common/protocol/info.h"
#include "common/tls/files.h"

#define NET_CONNECT_TIMEOUT_MS (10 * SECOND_MS)
#define NET_SESSION_LIFETIME_MS (8 * HOUR_MS)
#define NET_WORKERS_MAX 64

struct host;
struct net;
struct connection;
struct tls_credentials;

/* All is copied. */
struct net_settings {
    struct tls_paths tls; /* complete: no member is NULL */
    const struct broker_settings *broker;
    const char *state_dir;       /* sessions are kept below it; NULL keeps none */
    const char *proxy;           /* for hosts that name none; NULL or "none" is direct */
    int64_t connect_timeout_ms;  /* for lookup, connection and handshake together */
    int64_t session_lifetime_ms; /* 0 turns resumption off */
    int64_t workers;             /* the most processes that shake hands; 0 means one a core */
};

/* The tool's own certificate. The texts are safe to print, and last as long as the pool. */
struct net_identity {
    const char *name;
    const char *role; /* pp_auth_role, or "" */
    const char *serial;
    const char *issuer;
    int64_t cert_expires_at;
    int64_t crl_expires_at; /* 0 when there is no CRL, or it has no end */
    struct crl_info crls[INFO_CRLS_MAX];
    size_t crl_count;
};

enum connection_end {
    CONNECTION_UNREACHABLE, /* no connection, or it broke before the request left */
    CONNECTION_UNTRUSTED,   /* either side refused the other's certificate */
    CONNECTION_DROPPED,     /* it broke after the request left */
    CONNECTION_MISBEHAVED,  /* a line longer than WIRE_REPLY_MAX */
    CONNECTION_CLEAN,       /* the node closed; the caller judges whether it had said all */
};

struct connection_closed {
    enum connection_end kind;
    enum connection_step step; /* the one that was under way */
    /*
     * False only when it is certain that the node did not take the request. So it is false for
     * CONNECTION_UNREACHABLE and CONNECTION_UNTRUSTED, even after on_connected: under TLS 1.3 a
     * node refuses a certificate after the request was written, and without reading it.
     */
    bool request_left;
    bool cut_off; /* the node was reached and hung up too early, as it does when it reloads */
    const char *message; /* the cause, on one line, safe to print, without the host's name */
};

struct connection_handler {
    /*
     * The node is authenticated, and the request leaves once this returns: connection_close() here
     * keeps it from leaving. Called once at most. May be NULL.
     */
    void (*on_connected)(void *context);
    /* One reply, without its newline but with a NUL after it. Valid until the callback returns. */
    void (*on_line)(void *context, const char *line, size_t length);
    /* The last callback. The connection is already freed. */
    void (*on_closed)(void *context, const struct connection_closed *closed);
    /* All that was queued is with the kernel: time for the next connection_send(). May be NULL. */
    void (*on_drained)(void *context);
    /* A step went well, with what it found. It must not close the connection. May be NULL. */
    void (*on_step)(void *context, enum connection_step step, const char *detail);
};

/*
 * Loads the credentials, asking on /dev/tty for a passphrase if the key has one, and checks the
 * proxy's URL. Contacts nobody. `base` may be NULL if no connection will be opened. Ignores
 * SIGPIPE. If one of the TLS files is why it fails, `at_fault` says which.
 */
struct net *net_new(struct event_base *base, const struct net_settings *settings,
                    enum tls_part *at_fault, struct error *error);
/*
 * Call it before any host is reached through the broker. It loads the broker's own TLS files, if
 * there are any, and contacts nobody. Calling it again does nothing.
 */
bool net_use_broker(struct net *net, const struct net_settings *settings, struct error *error);
/* After that, see brokered_roll_call(). */
bool net_roll_call(struct net *net, struct strlist *names, struct error *error);
/* Costs the public-key work of checking the CRL. */
const struct net_identity *net_identity(struct net *net);
struct tls_credentials *net_credentials(struct net *net);
/* How many connections can be open at once, after raising the descriptor limit as far as it goes.
 */
size_t net_capacity(const struct net *net);
/* The mean so far, as the kernel measured it; 0 before the first connection. */
int64_t net_round_trip_ms(const struct net *net);
/* Prunes the sessions, ends the workers and closes open connections, without callbacks. NULL is
 * fine. */
void net_free(struct net *net);

/* For a `check` in a settings table, and for checking hosts before any is contacted. */
bool net_check_proxy(const char *url, struct error *error);

/*
 * Never fails: trouble arrives through on_closed. `request` is one line with its newline, as from
 * wire_format(); or it is empty, and on_connected gives it to connection_send(). It and `host` are
 * copied, and `handler` must outlive the connection. Once connected, a connection has no deadline
 * but TCP's keepalive. Connections begin in order, no faster than the processors can shake hands,
 * and the wait for that turn does not count towards the connect timeout.
 */
struct connection *connection_open(struct net *net, const struct host *host, const char *request,
                                   size_t length, const struct connection_handler *handler,
                                   void *context);
/* Straight after connection_open(): it begins before all that wait and are not urgent too. */
void connection_make_urgent(struct connection *connection);
/* Which revision of the protocol the node knows (wire.h). Only in or after on_connected. */
int connection_revision(const struct connection *connection);
/*
 * Through a broker, every clone of a node answers to its name. The first tells, in or after
 * on_connected, which one this connection leads to. The second, straight after connection_open(),
 * makes a new one lead there or nowhere. A direct connection has the instance 0.
 */
uint64_t connection_instance(const struct connection *connection);
void connection_keep_to(struct connection *connection, uint64_t instance);
/* Queues a copy of further lines, each with its newline. Only in or after on_connected. */
void connection_send(struct connection *connection, const char *lines, size_t length);
/* Ends and frees the connection, with no further callback. Before on_connected, nothing has left.
 */
void connection_close(struct connection *connection);
