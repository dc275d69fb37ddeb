/*
 * The warden's way in. It owns the listening sockets, keeps an unprivileged front running on them,
 * and serves the local control socket. What comes out is callers and their checked requests.
 * Only fronts_start(), fronts_stop() and fronts_check() block.
 */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "common/protocol/info.h"
#include "common/protocol/request.h"
#include "listener/root/config/fronts_settings.h"
#include "listener/root/fronts/client.h"

struct fronts;

/* All are required. They are called from the event loop, and not before fronts_start() returns. */
struct fronts_handler {
    /*
     * A caller has connected, and nothing that it sent has been parsed. Returns whether it may go
     * on; if not, the callee must end the client, as for a request. One that goes on may leave
     * again without a request.
     */
    bool (*on_caller)(void *context, struct client *client);
    /*
     * The request has passed request_check(), and its texts are UTF-8. The callee takes over its
     * contents: it copies the struct, and calls request_free() when done. It must end the client,
     * now or later, unless it is told that the peer has gone.
     */
    void (*on_request)(void *context, struct client *client, struct request *request);
    /* In place of on_request. `message` may quote the caller. The callee must end the client. */
    void (*on_invalid)(void *context, struct client *client, const char *message);
    /* A certificate was refused, and that was logged. Only the address is sure to be set. */
    void (*on_untrusted)(void *context, const struct caller *caller, const char *cause);
    /* A connection opened or closed, a front came into service or failed to, or fronts_broker()
     * changed. */
    void (*on_change)(void *context);
    /* fronts_standing() may now answer differently, for any caller. */
    void (*on_standing)(void *context);
};

/* The node's own certificate and its CRLs, as the front read them. */
struct identity {
    char name[CALLER_NAME_SIZE];
    char role[CALLER_NAME_SIZE];
    int64_t cert_expires_at;
    int64_t crl_expires_at; /* the earliest. 0 when there is no CRL, or none has an end */
    struct crl_info crls[INFO_CRLS_MAX];
    size_t crl_count;
};
/* How other nodes would see this one, if it called them. */
struct caller identity_as_caller(const struct identity *identity);

/* Call before any file is opened: it takes over systemd's or inetd's sockets, if there are any. */
struct fronts *fronts_new(void);
bool fronts_are_socket_activated(const struct fronts *fronts);
/*
 * Returns once a front is serving. A broken CRL is no failure: that front refuses everyone, and
 * says so. Call it with the lock on state_dir held. `settings` and `handler` are copied.
 */
bool fronts_start(struct fronts *fronts, struct event_base *loop,
                  const struct fronts_settings *settings, const struct fronts_handler *handler,
                  void *context, struct error *error);
/*
 * Has the TLS files read again, and replaces the front if they or the settings differ. It logs
 * what goes wrong, and tries again by itself. A broken CA, certificate or key leaves the last good
 * ones in force, but under the new CRL. The two directories stay as they were at the start.
 */
void fronts_reload(struct fronts *fronts, const struct fronts_settings *settings);
/* Tell it of every child that the warden reaps. */
void fronts_child_ended(struct fronts *fronts, pid_t pid, int status);
/* Whether no connection is open, not even one still in its handshake. Never with a broker. */
bool fronts_are_idle(const struct fronts *fronts);
/* Whether it serves with earlier files or addresses, because the configured ones failed. */
bool fronts_are_outdated(const struct fronts *fronts);
const struct identity *fronts_identity(const struct fronts *fronts);
/* How things stand with the broker, until the loop next runs. NULL if there is none. */
const struct broker_info *fronts_broker(const struct fronts *fronts);
/* Every client is gone after this. Call it before the loop is freed. It may be called again. */
void fronts_stop(struct fronts *fronts);
/* Stops first. */
void fronts_free(struct fronts *fronts);

/*
 * Whether a caller that was recorded earlier would still be trusted under the CA and CRLs in
 * force. It answers from memory. UNKNOWN means that a front is being asked, that changed files are
 * not in force yet, or that the CRL is broken or out of date: on_standing follows when that ends.
 * A caller whose CA was revoked or removed is REVOKED. Its own `expires_at` is not looked at.
 */
enum standing fronts_standing(struct fronts *fronts, const struct caller *caller);

enum crl_verdict {
    CRL_REFUSED,
    CRL_NOT_STORED, /* it could not be judged or kept just now */
    CRL_KNOWN,
    CRL_TAKEN,
};
typedef void crl_done(void *context, enum crl_verdict verdict, const char *message);
/*
 * Has a confined process judge a CRL from a caller, keeps it if the CA signed it and it is newer,
 * and calls `done` once, later, before the front is replaced. The bytes are copied.
 */
void fronts_push_crl(struct fronts *fronts, const char *bytes, size_t length, crl_done *done,
                     void *context);

/* For --check: what fronts_start() would find wrong, and a bad CRL. It binds nothing. */
bool fronts_check(const struct fronts_settings *settings, struct identity *identity,
                  struct strlist *warnings, struct error *error);
/*
 * For --check, with a broker: has an uplink try to connect as `identity`. It fails only for what is
 * wrong on this node. The caller frees `state` with schema_free(), either way.
 */
bool fronts_check_broker(const struct fronts_settings *settings, const struct identity *identity,
                         struct broker_info *state, struct error *error);
