/*
 * Each stream has a subscription of its own. Ending it makes the server drop whatever else that
 * node sends, so a flood does not crowd out the other nodes.
 */
#include "trigger/net/brokered.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/broker/subject.h"
#include "common/broker/tunnel.h"
#include "common/protocol/jobid.h"
#include "trigger/process/console.h"

#define QUIET_MS (5 * SECOND_MS)
/* After every server has failed, new streams fail at once for this long. */
#define REST_MS SECOND_MS
/* A roll call is over when no new name has come for this long. */
#define ROLL_CALL_QUIET_MS SECOND_MS
#define ROLL_CALL_MAX_MS MINUTE_MS
#define ROLL_CALL_NAMES_MAX ((size_t)1 << 20)

static const struct {
    enum brokered_end end;
    const char *cause;
} endings[] = {
    [TUNNEL_CLOSED] = {BROKERED_CLOSED, ""},
    [TUNNEL_NOBODY] = {BROKERED_ABSENT, "the node is not connected to the broker"},
    [TUNNEL_BUSY] = {BROKERED_BROKEN, "the node has too many streams open through the broker"},
    [TUNNEL_RESET] = {BROKERED_BROKEN, "the node reset the stream through the broker"},
    [TUNNEL_GAP] = {BROKERED_BROKEN, "the broker lost a message"},
    [TUNNEL_DAMAGED] = {BROKERED_BROKEN, "a message through the broker was damaged"},
    [TUNNEL_FLOOD] = {BROKERED_BROKEN, "more came through the broker than the node may send"},
    [TUNNEL_SILENT] = {BROKERED_BROKEN, "the node has fallen silent on the broker"},
};

TAILQ_HEAD(streams, brokered_stream);

struct brokered_stream {
    uint64_t id; /* first, for compare_ids() */
    TAILQ_ENTRY(brokered_stream) siblings;
    struct streams *list; /* NULL once it has ended */
    struct brokered *brokered;
    char *node;
    uint64_t instance;
    struct tunnel *tunnel;
    const struct brokered_handler *handler;
    void *context;
};

/* A name under which more than one machine has answered, and the one that is kept to. */
struct cloned {
    char *node;
    uint64_t instance;
};

enum roll_call_state {
    ROLL_CALL_CONNECTING,
    ROLL_CALL_LISTENING,
    ROLL_CALL_DRAINING, /* the answers that the server had queued are still to come */
    ROLL_CALL_DONE,
    ROLL_CALL_FAILED,
};

struct roll_call {
    enum roll_call_state state;
    uint64_t id;
    struct event *quiet;
    struct strlist *names;
    void *seen; /* the same names, for tsearch() */
    struct error *error;
};

struct brokered {
    struct broker_settings settings;
    char *admin;
    struct tunnels tunnels;
    struct streams waiting, open;
    void *by_id; /* the open ones, for tsearch() */
    struct event *serve;
    struct cloned *cloned;
    size_t cloned_count;
    struct roll_call *roll_call;

    bool was_connected;
    int64_t rest_until_ms;
    enum connection_step failed_step;
    struct error failure;
};

static int compare_ids(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Random, so that a node cannot guess another stream's, nor a frame be replayed into a new one. */
static uint64_t new_id(void)
{
    return jobid_random() | 1;
}

/* `node` may be NULL, for all. */
static void subscribe(struct brokered *brokered, const char *node, uint64_t id)
{
    char *subject = subject_format(SUBJECT_TO_ADMIN, node, brokered->admin, id);
    broker_subscribe(brokered->tunnels.client, subject, id);
    free(subject);
}

static void move_to(struct brokered_stream *stream, struct streams *list)
{
    struct brokered *brokered = stream->brokered;
    if (stream->list == &brokered->open) {
        tdelete(stream, &brokered->by_id, compare_ids);
        broker_unsubscribe(brokered->tunnels.client, stream->id);
    }
    if (stream->list)
        TAILQ_REMOVE(stream->list, stream, siblings);
    stream->list = list;
    if (!list)
        return;
    TAILQ_INSERT_TAIL(list, stream, siblings);
    if (list == &brokered->open) {
        if (!tsearch(stream, &brokered->by_id, compare_ids))
            abort(); /* only for want of memory */
        subscribe(brokered, stream->node, stream->id);
    }
}

static void end(struct brokered_stream *stream, enum brokered_end how, enum connection_step step,
                const char *cause)
{
    if (stream->tunnel)
        tunnel_free(stream->tunnel);
    stream->tunnel = NULL;
    move_to(stream, NULL);
    stream->handler->on_end(stream->context, how, step, cause);
}

static void on_tunnel_end(void *context, enum tunnel_end how)
{
    struct brokered_stream *stream = context;
    stream->tunnel = NULL;
    end(stream, endings[how].end, STEP_BROKER_STREAM, endings[how].cause);
}

static const struct cloned *find_cloned(const struct brokered *brokered, const char *node)
{
    for (size_t i = 0; i < brokered->cloned_count; i++)
        if (strcmp(brokered->cloned[i].node, node) == 0)
            return &brokered->cloned[i];
    return NULL;
}

static void on_instance(void *context, uint64_t instance)
{
    struct brokered_stream *stream = context;
    struct brokered *brokered = stream->brokered;
    if (!stream->instance) {
        stream->instance = instance;
    } else if (!find_cloned(brokered, stream->node)) {
        *ARRAY_PUSH(brokered->cloned, brokered->cloned_count) =
            (struct cloned){xstrdup(stream->node), stream->instance};
        console_note("warning: more than one machine answers as %s; only the first is used",
                     stream->node);
    }
}

static void open_tunnel(struct brokered_stream *stream)
{
    struct brokered *brokered = stream->brokered;
    const struct cloned *cloned = find_cloned(brokered, stream->node);
    if (cloned && !stream->instance)
        stream->instance = cloned->instance;
    struct tunnel_setup setup = {
        .to = subject_format(SUBJECT_TO_NODE, stream->node, brokered->admin, stream->id),
        .from = subject_format(SUBJECT_TO_ADMIN, stream->node, brokered->admin, stream->id),
        .instance = stream->instance,
        .on_instance = on_instance,
        .on_end = on_tunnel_end,
        .context = stream,
    };
    int fd;
    struct error error;
    stream->tunnel = tunnel_open(&brokered->tunnels, &setup, &fd);
    if (stream->tunnel) {
        move_to(stream, &brokered->open);
        stream->handler->on_socket(stream->context, fd);
    } else {
        error_errno(&error, "cannot make a socket pair");
        end(stream, BROKERED_ABSENT, STEP_BROKER_STREAM, error.text);
    }
}

static void on_serve(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct brokered *brokered = context;
    bool rests = clock_steady_ms() < brokered->rest_until_ms;
    for (struct brokered_stream *stream; (stream = TAILQ_FIRST(&brokered->waiting));) {
        if (broker_is_connected(brokered->tunnels.client)) {
            open_tunnel(stream);
        } else if (rests) {
            end(stream, BROKERED_ABSENT, brokered->failed_step, brokered->failure.text);
        } else {
            broker_connect(brokered->tunnels.client);
            return;
        }
    }
}

static void restart_quiet(struct roll_call *roll_call)
{
    struct timeval span = clock_timeval(ROLL_CALL_QUIET_MS);
    evtimer_add(roll_call->quiet, &span);
}

static void call_roll(struct brokered *brokered)
{
    struct roll_call *roll_call = brokered->roll_call;
    char *to =
        subject_format(SUBJECT_ROLL_CALL, SUBJECT_EVERY_NODE, brokered->admin, roll_call->id);
    subscribe(brokered, NULL, roll_call->id);
    broker_publish(brokered->tunnels.client, to, NULL, "", 0);
    free(to);
    roll_call->state = ROLL_CALL_LISTENING;
    restart_quiet(roll_call);
}

static void take_name(struct roll_call *roll_call, const char *name)
{
    if (roll_call->state >= ROLL_CALL_DONE || tfind(name, &roll_call->seen, compare_names))
        return;
    char *copy = xstrdup(name);
    strlist_take(roll_call->names, copy);
    if (!tsearch(copy, &roll_call->seen, compare_names))
        abort(); /* only for want of memory */
    if (roll_call->names->count > ROLL_CALL_NAMES_MAX) {
        error_set(roll_call->error, "the broker gives more than %zu names", ROLL_CALL_NAMES_MAX);
        roll_call->state = ROLL_CALL_FAILED;
    } else if (roll_call->state == ROLL_CALL_LISTENING) {
        restart_quiet(roll_call);
    }
}

/* One node that answers without end may have held up the answers of others. */
static void on_quiet(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct brokered *brokered = context;
    if (brokered->roll_call->state != ROLL_CALL_LISTENING)
        return;
    brokered->roll_call->state = ROLL_CALL_DRAINING;
    broker_unsubscribe(brokered->tunnels.client, brokered->roll_call->id);
    broker_ping(brokered->tunnels.client);
}

static void on_pong(void *context)
{
    const struct brokered *brokered = context;
    if (brokered->roll_call && brokered->roll_call->state == ROLL_CALL_DRAINING)
        brokered->roll_call->state = ROLL_CALL_DONE;
}

static void on_overdue(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct roll_call *roll_call = context;
    error_set(roll_call->error, "answers were still coming after %s",
              units_span(ROLL_CALL_MAX_MS).text);
    roll_call->state = ROLL_CALL_FAILED;
}

/* So that a server which does not take this certificate for an admin's says so at once. */
static void on_login(void *context)
{
    subscribe(context, NULL, new_id());
}

static void on_connected(void *context)
{
    struct brokered *brokered = context;
    brokered->was_connected = true;
    event_active(brokered->serve, EV_TIMEOUT, 0);
    if (brokered->roll_call)
        call_roll(brokered);
}

static void on_message(void *context, const struct nats_event *message)
{
    struct brokered *brokered = context;
    struct subject_parts subject;
    if (!subject_parse(message->subject, &subject) || subject.kind != SUBJECT_TO_ADMIN)
        return;
    struct brokered_stream **found = tfind(&subject.id, &brokered->by_id, compare_ids);
    if (found && strcmp((*found)->node, subject.node) == 0)
        tunnel_take((*found)->tunnel, message);
    else if (brokered->roll_call && subject.id == brokered->roll_call->id)
        take_name(brokered->roll_call, subject.node);
}

static void on_drained(void *context)
{
    tunnels_resume(&((struct brokered *)context)->tunnels);
}

static void on_down(void *context, enum connection_step step, const char *cause)
{
    struct brokered *brokered = context;
    error_set(&brokered->failure, "%s %s",
              brokered->was_connected ? "lost the broker" : "no broker at", cause);
    brokered->failed_step = step;
    brokered->rest_until_ms = brokered->was_connected ? 0 : clock_steady_ms() + REST_MS;
    brokered->was_connected = false;
    if (brokered->roll_call) {
        *brokered->roll_call->error = brokered->failure;
        brokered->roll_call->state = ROLL_CALL_FAILED;
    }
    while (!TAILQ_EMPTY(&brokered->open))
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        end(TAILQ_FIRST(&brokered->open), BROKERED_BROKEN, step, brokered->failure.text);
    event_active(brokered->serve, EV_TIMEOUT, 0);
}

static void on_step(void *context, enum connection_step step, const char *detail)
{
    const struct brokered_stream *stream = TAILQ_FIRST(&((struct brokered *)context)->waiting);
    if (stream && stream->handler->on_step)
        stream->handler->on_step(stream->context, step, detail);
}

struct brokered *brokered_new(const struct brokered_setup *setup)
{
    static const struct broker_handler handler = {on_login, on_connected, on_message, on_drained,
                                                  on_down,  on_pong,      on_step};
    struct brokered *brokered = xcalloc(1, sizeof *brokered);
    brokered->settings = broker_settings_copy(setup->settings);
    brokered->admin = xstrdup(setup->admin);
    TAILQ_INIT(&brokered->waiting);
    TAILQ_INIT(&brokered->open);
    brokered->serve = evtimer_new(setup->base, on_serve, brokered);
    brokered->tunnels.base = setup->base;
    brokered->tunnels.client = broker_client_new(&(struct broker_client_setup){
        .base = setup->base,
        .endpoint = setup->endpoint,
        .names = setup->names,
        .urls = &brokered->settings.urls,
        .proxy = brokered->settings.proxy,
        .timeout_ms = setup->timeout_ms / (int64_t)brokered->settings.urls.count,
        .quiet_ms = QUIET_MS,
        .handler = &handler,
        .context = brokered,
    });
    return brokered;
}

void brokered_free(struct brokered *brokered)
{
    if (!brokered)
        return;
    broker_client_free(brokered->tunnels.client);
    event_free(brokered->serve);
    for (size_t i = 0; i < brokered->cloned_count; i++)
        free(brokered->cloned[i].node);
    free(brokered->cloned);
    broker_settings_free(&brokered->settings);
    free(brokered->admin);
    free(brokered);
}

struct brokered_stream *brokered_open(struct brokered *brokered, const char *node,
                                      uint64_t instance, const struct brokered_handler *handler,
                                      void *context)
{
    struct brokered_stream *stream = xcalloc(1, sizeof *stream);
    *stream = (struct brokered_stream){
        .id = new_id(),
        .brokered = brokered,
        .node = text_lower(xstrndup(node, strlen(node) - text_ends(node, "."))),
        .instance = instance,
        .handler = handler,
        .context = context,
    };
    move_to(stream, &brokered->waiting);
    event_active(brokered->serve, EV_TIMEOUT, 0);
    return stream;
}

uint64_t brokered_instance(const struct brokered_stream *stream)
{
    return stream->instance;
}

void brokered_close(struct brokered_stream *stream)
{
    if (!stream)
        return;
    if (stream->tunnel)
        tunnel_close(stream->tunnel);
    move_to(stream, NULL);
    free(stream->node);
    free(stream);
}

static void keep_name(UNUSED void *name)
{
}

bool brokered_roll_call(struct brokered *brokered, struct strlist *names, struct error *error)
{
    struct event_base *base = brokered->tunnels.base;
    struct roll_call roll_call = {.id = new_id(),
                                  .quiet = evtimer_new(base, on_quiet, brokered),
                                  .names = names,
                                  .error = error};
    struct event *deadline = evtimer_new(base, on_overdue, &roll_call);
    struct timeval span = clock_timeval(ROLL_CALL_MAX_MS);
    evtimer_add(deadline, &span);
    brokered->roll_call = &roll_call;
    if (broker_is_connected(brokered->tunnels.client))
        call_roll(brokered);
    else
        broker_connect(brokered->tunnels.client);
    while (roll_call.state < ROLL_CALL_DONE)
        event_base_loop(base, EVLOOP_ONCE);
    brokered->roll_call = NULL;
    event_free(deadline);
    event_free(roll_call.quiet);
    tdestroy(roll_call.seen, keep_name);
    return roll_call.state == ROLL_CALL_DONE;
}
