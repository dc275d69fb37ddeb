/*
 * The warden's way in. The gateway owns the listening sockets, keeps a front running on them and
 * serves the local control socket. What comes out is requests: a caller and unparsed bytes.
 * It treats the front as hostile, so all that it passes on is bounded and well formed.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/config/tls_paths.h"
#include "listener/ipc/caller.h"

struct gateway_settings {
    struct strlist listen;     /* empty: every address. Unused when sockets were inherited */
    struct strlist allow_from; /* empty: anyone */
    struct tls_paths tls;
    char *user; /* who the front becomes when started as root; NULL: rouse, or else nobody */
    int64_t session_lifetime_ms; /* 0 turns resumption off */
    char *state_dir;             /* holds the control socket and the pushed CRL */
    char *runtime_dir;           /* holds them when state_dir cannot; made on demand */
};

/* The node's own certificate, as the front read it. */
struct identity {
    char name[CALLER_NAME_SIZE];
    char role[CALLER_NAME_SIZE];
    int64_t cert_expires_at;
    int64_t crl_expires_at; /* 0 when there is no CRL, or it has no end */
};

/* One request and its replies. */
struct client;

/* Any member may be NULL. None is called from within a client_*() function. */
struct client_handler {
    /* After client_has_room() said no, there is room again. */
    void (*on_room)(void *context);
    /* A further line arrived, after client_read_lines(). */
    void (*on_line)(void *context, const char *line, size_t length);
    /* The peer has gone, and the client with it. Not called after client_end(). */
    void (*on_gone)(void *context);
};

const struct caller *client_caller(const struct client *client);
void client_attach(struct client *client, const struct client_handler *handler, void *context);
/* Queues one line, room or not. Borrows the message. */
void client_send(struct client *client, const json_t *message);
void client_send_line(struct client *client, const struct buffer *line);
/* Whoever has much to send asks this between lines, so a slow reader costs bounded memory. */
bool client_has_room(struct client *client);
void client_read_lines(struct client *client);
/* Closes the connection once all is sent, and frees the client. */
void client_end(struct client *client);

struct gateway_handler {
    /* The callee must end the client, now or later, unless it is told that the peer has gone. */
    void (*on_request)(struct client *client, const char *line, size_t length);
    /* A certificate was refused, and that was logged. Only the address is sure to be set. */
    void (*on_untrusted)(const struct caller *caller, const char *cause);
    /* A connection opened or closed, or a front came into service. */
    void (*on_change)(void);
};

/* Call first in main(). In a process that was started as a front, it never returns. */
void gateway_become_front(int argc, char **argv);
/* Call before any file is opened. Takes over systemd's or inetd's sockets, if there are any. */
bool gateway_inherit_sockets(void);

/*
 * Returns once a front is serving. A broken CRL is no failure: that front refuses everyone, and
 * says so. `settings` is copied.
 */
bool gateway_start(struct event_base *base, const struct gateway_settings *settings,
                   const struct gateway_handler *handler, struct error *error);
/*
 * Reads the TLS files again, and replaces the front if they or the settings differ. It does not
 * block, and logs what goes wrong. A broken CA, certificate or key leaves the last good ones in
 * force, but under the new CRL.
 */
void gateway_reload(const struct gateway_settings *settings);
/* Offers every child that the warden reaps. */
void gateway_child_ended(pid_t pid, int status);
/* Whether no connection is open, not even one still in its handshake. */
bool gateway_is_idle(void);
/* Whether it serves with earlier files or addresses, because the configured ones failed. */
bool gateway_lags(void);
const struct identity *gateway_identity(void);
void gateway_stop(void);

enum crl_verdict {
    CRL_REFUSED,
    CRL_NOT_STORED, /* good, but there is no room to keep it */
    CRL_KNOWN,
    CRL_TAKEN,
};
/*
 * Has a confined process judge a CRL from a caller, keeps it if the CA signed it and it is newer,
 * and calls `done` once, later, before the front is replaced.
 */
void gateway_offer_crl(const char *bytes, size_t length,
                       void (*done)(void *context, enum crl_verdict verdict, const char *message),
                       void *context);

/* For --check: what gateway_start() would find wrong, and a bad CRL. It binds nothing. */
bool gateway_check(const struct gateway_settings *settings, struct identity *identity,
                   struct strlist *warnings, struct error *error);
/* For a `check` in a settings table. */
bool gateway_check_listen(const char *address, struct error *error);

/*
 * For --request: sends one request to the running listener, waking it if it is socket-activated.
 * Returns the last reply, or NULL.
 */
json_t *gateway_ask(const struct gateway_settings *settings, const json_t *request,
                    struct error *error);
