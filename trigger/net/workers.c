#include "trigger/net/workers.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>

#include "common/tls/pem.h"

enum order {
    ORDER_OPEN, /* with the socket; bytes: the certname, a NUL and the session */
    ORDER_SEND,
    ORDER_CLOSE,
};

/* `id` comes first in this and in struct served, so that one comparison does for both trees. */
struct remote {
    uint64_t id;
    struct worker *worker;
    void (*on_event)(void *context, const struct message *event);
    void *context;
    bool shaking;
    bool used;
};

struct worker {
    TAILQ_ENTRY(worker) siblings;
    struct workers *workers;
    struct helper *helper; /* NULL once it has died */
    void *remotes;
    size_t shaking;
};

struct workers {
    struct event_base *base;
    struct tls_endpoint *endpoint;
    TAILQ_HEAD(, worker) all;
    size_t count;
    size_t most;
    uint64_t last_id;
};

static int compare_ids(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void *find(void *const *tree, uint64_t id)
{
    void **node = tfind(&id, tree, compare_ids);
    return node ? *node : NULL;
}

static void insert(void **tree, void *item)
{
    if (!tsearch(item, tree, compare_ids))
        abort(); /* only for want of memory */
}

/* In the worker */

struct served {
    uint64_t id;
    struct helper *tool;
    struct link *link;
};

static struct {
    struct event_base *base;
    struct tls_endpoint *endpoint;
    void *served;
} self;

static void begin(struct event_base *base, void *context)
{
    const struct worker *worker = context;
    prctl(PR_SET_NAME, "rouse-worker");
    self.base = base;
    self.endpoint = worker->workers->endpoint;
}

static void served_free(struct served *served)
{
    tdelete(served, &self.served, compare_ids);
    link_free(served->link);
    free(served);
}

static void pass_on(void *context, const struct message *event)
{
    struct served *served = context;
    struct message answer = *event;
    answer.id = served->id;
    helper_answer(served->tool, &answer);
    if (event->type == LINK_END)
        served_free(served);
}

static void serve(struct helper *tool, const struct message *order)
{
    size_t name_size = strlen(order->bytes) + 1;
    struct served *served = xcalloc(1, sizeof *served);
    struct link_setup setup = {helper_take_fd(tool),      order->bytes, order->bytes + name_size,
                               order->length - name_size, pass_on,      served};
    *served = (struct served){order->id, tool, link_open(self.base, self.endpoint, &setup)};
    insert(&self.served, served);
}

static void on_order(struct helper *tool, const struct message *order)
{
    struct served *served = find(&self.served, order->id);
    if (order->type == ORDER_OPEN)
        serve(tool, order);
    else if (served && order->type == ORDER_SEND)
        link_send(served->link, order->bytes, order->length);
    else if (served)
        served_free(served);
}

/* In the tool */

static void stop_shaking(struct remote *remote)
{
    remote->worker->shaking -= remote->shaking;
    remote->shaking = false;
}

static void on_answer(void *context, const struct message *event)
{
    struct worker *worker = context;
    struct remote *remote = find(&worker->remotes, event->id);
    if (!remote)
        return;
    if (event->type == LINK_OPEN)
        stop_shaking(remote);
    remote->on_event(remote->context, event);
}

static void on_died(void *context)
{
    static const char cause[] = "the worker process that held the connection died";
    struct worker *worker = context;
    TAILQ_REMOVE(&worker->workers->all, worker, siblings);
    worker->workers->count--;
    helper_free(worker->helper);
    worker->helper = NULL;
    while (worker->remotes) {
        struct remote *remote = *(struct remote **)worker->remotes;
        enum link_end end = remote->used ? LINK_DROPPED : LINK_UNUSED;
        remote->on_event(remote->context,
                         &(struct message){LINK_END, 0, end, cause, strlen(cause)});
    }
    free(worker);
}

static struct worker *worker_start(struct workers *workers)
{
    static const struct helper_role role = {begin, on_order, on_answer, on_died};
    struct worker *worker = xcalloc(1, sizeof *worker);
    struct error ignored;
    worker->workers = workers;
    worker->helper = helper_start(workers->base, &role, worker, &ignored);
    if (!worker->helper) {
        workers->most = workers->count;
        free(worker);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&workers->all, worker, siblings);
    workers->count++;
    return worker;
}

/* The least busy, unless even that one is busy and there may be another. */
static struct worker *pick(struct workers *workers)
{
    struct worker *best = NULL;
    struct worker *worker;
    TAILQ_FOREACH (worker, &workers->all, siblings)
        if (!best || worker->shaking < best->shaking)
            best = worker;
    if ((!best || best->shaking) && workers->count < workers->most)
        worker = worker_start(workers);
    return worker ? worker : best;
}

static void order(struct remote *remote, enum order type, const char *bytes, size_t length, int fd)
{
    if (remote->worker->helper)
        helper_order(remote->worker->helper, &(struct message){type, remote->id, 0, bytes, length},
                     fd);
}

struct remote *remote_open(struct workers *workers, const struct link_setup *setup)
{
    struct worker *worker = pick(workers);
    if (!worker)
        return NULL;
    struct remote *remote = xcalloc(1, sizeof *remote);
    *remote =
        (struct remote){++workers->last_id, worker, setup->on_event, setup->context, true, false};
    worker->shaking++;
    insert(&worker->remotes, remote);
    struct buffer bytes = {0};
    buffer_add(&bytes, setup->certname, strlen(setup->certname) + 1);
    buffer_add(&bytes, setup->session, setup->session_length);
    order(remote, ORDER_OPEN, bytes.data, bytes.length, setup->fd);
    secret_free(&bytes);
    return remote;
}

void remote_send(struct remote *remote, const char *bytes, size_t length)
{
    remote->used = true;
    order(remote, ORDER_SEND, bytes, length, -1);
}

void remote_free(struct remote *remote)
{
    stop_shaking(remote);
    order(remote, ORDER_CLOSE, "", 0, -1);
    tdelete(remote, &remote->worker->remotes, compare_ids);
    free(remote);
}

struct workers *workers_new(struct event_base *base, struct tls_endpoint *endpoint, size_t most)
{
    struct workers *workers = xcalloc(1, sizeof *workers);
    *workers = (struct workers){.base = base, .endpoint = endpoint, .most = most};
    TAILQ_INIT(&workers->all);
    return workers;
}

void workers_free(struct workers *workers)
{
    for (struct worker *worker = TAILQ_FIRST(&workers->all), *next; worker; worker = next) {
        next = TAILQ_NEXT(worker, siblings);
        helper_free(worker->helper);
        free(worker);
    }
    free(workers);
}
