/*
 * One call, from the queue through dialling and the handshake to its end. Whether the request may
 * have left is decided here, and errs towards yes.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "trigger/net/cache.h"
#include "trigger/net/dial.h"
#include "trigger/net/pool.h"
#include "trigger/net/workers.h"
#include "trigger/targets/host.h"

/* Before the event loop gets a turn, even when each of them fails at once. */
#define ADMIT_AT_ONCE 64

/* A node that is replacing its front drops the handshakes under way, and is back at once. */
static const int64_t retry_after_ms[] = {20, 200};

enum call_state {
    CALL_WAITING,
    CALL_DIALLING,
    CALL_SHAKING,
    CALL_RESTING,  /* before a retry */
    CALL_GREETING, /* within on_connected */
    CALL_OPEN,
    CALL_ABANDONED, /* closed within on_connected */
};

struct call {
    TAILQ_ENTRY(call) siblings;
    struct net *net;
    const struct call_handler *handler;
    void *context;
    enum call_state state;

    char *address;
    char *certname;
    int port;
    struct proxy proxy;
    char *bad_proxy; /* what is wrong with its URL */
    char *node;      /* what a session is bound to */
    struct buffer request;
    struct buffer session;
    bool searched; /* for a session */

    enum lane lane;
    bool counted; /* by the gate */
    size_t retries;
    struct event *deadline;
    struct event *timer; /* for the gate's patience, or the rest before a retry */

    struct dial *dial;
    struct link *link;
    struct remote *remote;
};

static void set_timer(struct event *timer, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    evtimer_add(timer, &span);
}

static void admit_soon(struct net *net)
{
    if (!TAILQ_EMPTY(&net->waiting) && !evtimer_pending(net->admit, NULL))
        set_timer(net->admit, 0);
}

static void enter_gate(struct call *call, int64_t patience_ms)
{
    call->net->gate.inside[call->lane] += !call->counted;
    call->counted = true;
    set_timer(call->timer, patience_ms);
}

static void leave_gate(struct call *call)
{
    if (!call->counted)
        return;
    call->counted = false;
    call->net->gate.inside[call->lane]--;
    evtimer_del(call->timer);
    admit_soon(call->net);
}

static void drop_session(struct call *call)
{
    if (call->session.length)
        explicit_bzero(call->session.data, call->session.length);
    buffer_free(&call->session);
}

static void hang_up(struct call *call)
{
    leave_gate(call);
    dial_free(call->dial);
    if (call->link)
        link_free(call->link);
    if (call->remote)
        remote_free(call->remote);
    call->dial = NULL;
    call->link = NULL;
    call->remote = NULL;
}

static void call_free(struct call *call)
{
    hang_up(call);
    TAILQ_REMOVE(call->state == CALL_WAITING ? &call->net->waiting : &call->net->begun, call,
                 siblings);
    admit_soon(call->net);
    event_free(call->deadline);
    event_free(call->timer);
    drop_session(call);
    buffer_free(&call->request);
    proxy_free(&call->proxy);
    free(call->bad_proxy);
    free(call->address);
    free(call->certname);
    free(call->node);
    free(call);
}

void call_close(struct call *call)
{
    if (call->state == CALL_GREETING)
        call->state = CALL_ABANDONED;
    else
        call_free(call);
}

/* `cause` may belong to the call. */
static void finish(struct call *call, enum call_end kind, enum call_step step, const char *cause)
{
    struct buffer message = {0};
    text_escape(&message, cause, strlen(cause), "");
    bool left = kind != CALL_UNREACHABLE && kind != CALL_UNTRUSTED;
    const struct call_handler *handler = call->handler;
    void *context = call->context;
    call_free(call);
    handler->on_closed(context, &(struct call_closed){kind, step, left, buffer_text(&message)});
    buffer_free(&message);
}

static void on_step(void *context, enum call_step step, const char *detail)
{
    struct call *call = context;
    if (call->handler->on_step)
        call->handler->on_step(call->context, step, detail);
}

static void transmit(struct call *call, const char *bytes, size_t length)
{
    if (call->remote)
        remote_send(call->remote, bytes, length);
    else
        link_send(call->link, bytes, length);
}

void call_send(struct call *call, const char *lines, size_t length)
{
    assert(call->state == CALL_GREETING || call->state == CALL_OPEN);
    if (call->state == CALL_GREETING)
        buffer_add(&call->request, lines, length);
    else
        transmit(call, lines, length);
}

static void on_open(struct call *call, bool resumed, const char *description)
{
    struct net *net = call->net;
    net->gate.resumed += resumed;
    net->gate.declined += call->session.length && !resumed;
    drop_session(call);
    leave_gate(call);
    evtimer_del(call->deadline);
    on_step(call, STEP_NODE_CERTIFICATE, description);
    call->state = CALL_GREETING;
    if (call->handler->on_connected)
        call->handler->on_connected(call->context);
    if (call->state == CALL_ABANDONED) {
        call_free(call);
        return;
    }
    call->state = CALL_OPEN;
    transmit(call, call->request.data, call->request.length);
    buffer_free(&call->request);
}

static void on_broken_handshake(struct call *call, const char *cause)
{
    if (call->retries == COUNT_OF(retry_after_ms)) {
        struct error text;
        error_set(&text, "no TLS handshake%s in %zu tries: %s",
                  call->proxy.host ? " through the proxy" : "", call->retries + 1, cause);
        finish(call, CALL_UNREACHABLE, STEP_HANDSHAKE, text.text);
        return;
    }
    hang_up(call);
    drop_session(call); /* in case that is what the node choked on */
    call->lane = LANE_FULL;
    call->state = CALL_RESTING;
    set_timer(call->timer, retry_after_ms[call->retries++]);
}

static void on_end(struct call *call, enum link_end end, const char *cause)
{
    if (end == LINK_REFUSED || end == LINK_REJECTED) {
        if (call->net->cache)
            cache_forget(call->net->cache, call->node);
        finish(call, CALL_UNTRUSTED,
               end == LINK_REFUSED ? STEP_NODE_CERTIFICATE : STEP_OWN_CERTIFICATE, cause);
    } else if (call->state != CALL_OPEN) {
        on_broken_handshake(call, cause);
    } else if (end == LINK_UNUSED) {
        finish(call, CALL_UNREACHABLE, STEP_REPLY, cause);
    } else if (end == LINK_OVERLONG) {
        finish(call, CALL_MISBEHAVED, STEP_REPLY, cause);
    } else {
        finish(call, end == LINK_CLOSED ? CALL_CLEAN : CALL_DROPPED, STEP_REPLY, cause);
    }
}

static void on_news(void *context, const struct message *news)
{
    struct call *call = context;
    struct net *net = call->net;
    switch ((enum link_news)news->type) {
    case LINK_OPEN:
        on_open(call, news->number, news->bytes);
        break;
    case LINK_SESSION:
        if (net->cache)
            cache_keep(net->cache, call->node, news->bytes, news->length, news->number);
        break;
    case LINK_LINE:
        call->handler->on_line(call->context, news->bytes, news->length);
        break;
    case LINK_DRAINED:
        if (call->state == CALL_OPEN && call->handler->on_drained)
            call->handler->on_drained(call->context);
        break;
    case LINK_END:
        on_end(call, (enum link_end)news->number, news->bytes);
        break;
    }
}

static void on_dialled(void *context, int fd, const char *cause)
{
    struct call *call = context;
    struct net *net = call->net;
    if (fd < 0) {
        finish(call, CALL_UNREACHABLE, dial_step(call->dial), cause);
        return;
    }
    dial_free(call->dial);
    call->dial = NULL;
    call->state = CALL_SHAKING;
    enter_gate(call, GATE_HANDSHAKE_PATIENCE_MS);
    struct link_setup setup = {
        fd, call->certname, call->session.data, call->session.length, on_news, call};
    if (gate_wants_worker(&net->gate, call->lane))
        call->remote = remote_open(net->workers, &setup);
    if (!call->remote)
        call->link = link_open(net->base, net->endpoint, &setup);
}

static void dial_out(struct call *call)
{
    call->state = CALL_DIALLING;
    enter_gate(call, GATE_DIAL_PATIENCE_MS);
    call->dial = dial_new(&(struct dial_setup){
        .base = call->net->base,
        .resolver = call->net->resolver,
        .host = call->address,
        .port = call->port,
        .proxy = call->proxy.host ? &call->proxy : NULL,
        .timeout_ms = call->net->connect_timeout_ms,
        .skip = call->retries,
        .on_step = call->handler->on_step ? on_step : NULL,
        .on_done = on_dialled,
        .context = call,
    });
    dial_start(call->dial);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct call *call = context;
    if (call->state == CALL_RESTING)
        dial_out(call);
    else
        leave_gate(call);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct call *call = context;
    struct error text;
    if (call->dial)
        dial_describe(call->dial, &text);
    else
        error_set(&text, "in the TLS handshake%s", call->proxy.host ? " through the proxy" : "");
    error_set(&text, "timed out after %s %s", units_span(call->net->connect_timeout_ms).text,
              text.text);
    finish(call, CALL_UNREACHABLE, call->dial ? dial_step(call->dial) : STEP_HANDSHAKE, text.text);
}

static enum lane choose_lane(struct call *call)
{
    if (call->net->cache && !call->searched)
        cache_find(call->net->cache, call->node, &call->session);
    call->searched = true;
    call->lane = gate_lane(&call->net->gate, call->session.length);
    return call->lane;
}

static void begin(struct call *call)
{
    TAILQ_REMOVE(&call->net->waiting, call, siblings);
    TAILQ_INSERT_TAIL(&call->net->begun, call, siblings);
    call->state = CALL_DIALLING;
    set_timer(call->deadline, call->net->connect_timeout_ms);
    if (call->bad_proxy)
        finish(call, CALL_UNREACHABLE, STEP_PROXY, call->bad_proxy);
    else
        dial_out(call);
}

void calls_admit(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct net *net = context;
    for (size_t turn = 0; turn < ADMIT_AT_ONCE; turn++) {
        struct call *call = TAILQ_FIRST(&net->waiting);
        if (!call)
            return;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        if (!gate_has_room(&net->gate, choose_lane(call)))
            return;
        begin(call);
    }
    admit_soon(net);
}

static void choose_proxy(struct call *call, const char *url)
{
    struct error error;
    if (url && strcmp(url, SETTING_NONE) != 0 && !proxy_parse(url, &call->proxy, &error))
        call->bad_proxy = xstrdup(error.text);
}

struct call *call_open(struct net *net, const struct host *host, const char *request, size_t length,
                       const struct call_handler *handler, void *context)
{
    struct call *call = xcalloc(1, sizeof *call);
    call->net = net;
    call->handler = handler;
    call->context = context;
    call->address = xstrdup(host_address(host));
    call->certname = xstrdup(host_certname(host));
    call->port = host->port;
    choose_proxy(call, host->proxy ? host->proxy : net->proxy);
    call->node = xasprintf("%s at %s port %d", call->certname, call->address, call->port);
    buffer_add(&call->request, request, length);
    call->deadline = evtimer_new(net->base, on_deadline, call);
    call->timer = evtimer_new(net->base, on_timer, call);
    TAILQ_INSERT_TAIL(&net->waiting, call, siblings);
    admit_soon(net);
    return call;
}
