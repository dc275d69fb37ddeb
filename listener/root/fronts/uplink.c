#include "listener/root/fronts/uplink.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/config/proxy.h"
#include "listener/ipc/uplink.h"
#include "listener/root/fronts/child.h"
#include "listener/root/system/log.h"
#include "listener/root/system/worker.h"

#define REMEMBERED_NAME "broker-addresses"
#define RETRY_FIRST_MS INT64_C(50)
#define RETRY_MOST_MS (30 * SECOND_MS)
/* A message can cost root a process or a write. An uplink may send a burst, then one a period. */
#define MESSAGES_BURST 128
#define MESSAGES_PERIOD_MS INT64_C(100)

/* All that a process is started with. */
struct plan {
    struct snapshot files;
    struct uplink_order order;
};

struct uplink {
    struct launcher launcher;
    struct worker *reader, *writer; /* apart, as a frozen disk can still be read */
    struct event *change;
    struct event *retry;
    int64_t retry_ms;
    int handover[2]; /* the front's end, and the uplink's */
    struct fronts_settings settings;
    char name[CALLER_NAME_SIZE];
    enum uplink_start start; /* for the next process */

    struct plan latest, wanted, in_force; /* as last read; the starting one's; the serving one's */
    struct child *starting, *serving;
    struct ipc *ipc; /* the serving one's */
    int64_t messages_paid_until_ms;
    struct child *lookup;
    uint32_t lookup_id;
    struct buffer remembered;
    bool is_storing;

    struct broker_info state;
    bool is_at_fault; /* the problem is on this node */
    struct ration lines;
};

/* Reads the files, or with `to_store` writes the remembered addresses. */
struct disk_task {
    struct task task;
    struct uplink *uplink;
    struct fronts_settings settings;
    bool to_store;
    struct snapshot files;
    struct buffer remembered;
};

static void reconsider(struct uplink *uplink);
static void use_disk(struct uplink *uplink, bool to_store);

static bool may_log(struct uplink *uplink)
{
    return uplink->start != UPLINK_PROBE && ration_take(&uplink->lines);
}

/* Exactly one of the two is given. */
static void set_state(struct uplink *uplink, const char *server, const char *problem)
{
    struct broker_info *state = &uplink->state;
    if (problem && state->problem && strcmp(problem, state->problem) == 0)
        return;
    if (server && may_log(uplink))
        log_info("connected to the broker %s", server);
    else if (problem && may_log(uplink))
        log_warning("no connection to the broker: %s; trying again", problem);
    int64_t since_at = server || state->connected ? clock_wall_ms() : state->since_at;
    schema_free(broker_info_fields, state);
    *state = (struct broker_info){.connected = server,
                                  .server = xstrdup_or_null(server),
                                  .problem = xstrdup_or_null(problem),
                                  .since_at = since_at};
    if (uplink->change)
        event_active(uplink->change, EV_TIMEOUT, 0);
}

/* No new process can be had for now. One that is serving goes on. */
static void do_without(struct uplink *uplink, const char *cause)
{
    uplink->is_at_fault = true;
    if (!uplink->serving)
        set_state(uplink, NULL, cause);
    else if (may_log(uplink))
        log_error("%s; the uplink keeps its last good files and settings", cause);
    uplink->retry_ms = uplink->retry_ms ? 2 * uplink->retry_ms : RETRY_FIRST_MS;
    if (uplink->retry_ms > RETRY_MOST_MS)
        uplink->retry_ms = RETRY_MOST_MS;
    struct timeval span = clock_timeval(uplink->retry_ms);
    evtimer_add(uplink->retry, &span);
}

static void end_lookup(struct uplink *uplink)
{
    child_kill(uplink->lookup);
    uplink->lookup = NULL;
}

static void answer_lookup(struct uplink *uplink, bool found, const char *bytes, size_t length)
{
    ipc_send(uplink->ipc,
             &(struct message){
                 MESSAGE_LOOKED_UP, uplink->lookup_id, {found}, .bytes = bytes, .length = length});
    end_lookup(uplink);
}

static bool on_lookup_message(void *context, const struct message *message)
{
    bool answers = message->type == MESSAGE_FOUND || message->type == MESSAGE_FAILED;
    if (answers)
        answer_lookup(context, message->type == MESSAGE_FOUND, message->bytes, message->length);
    return answers || message->type == MESSAGE_WARNING;
}

static void on_lookup_lost(void *context, const char *cause)
{
    struct uplink *uplink = context;
    struct error text;
    error_set(&text, "the process that looks up names %s", cause);
    uplink->lookup = NULL;
    answer_lookup(uplink, false, text.text, strlen(text.text));
}

/* The uplink chooses among the configured names, so no text of its own reaches the resolver. */
static void look_up(struct uplink *uplink, uint32_t server)
{
    static const struct child_handler handler = {on_lookup_message, on_lookup_lost};
    const struct plan *plan = &uplink->in_force;
    struct snapshot no_files = {.uid = plan->files.uid, .gid = plan->files.gid};
    struct proxy hop = {0};
    struct error error;
    end_lookup(uplink);
    uplink->lookup_id = server;
    if (*plan->order.proxy
            ? proxy_parse(plan->order.proxy, &hop, &error)
            : broker_url_parse(plan->order.urls[server], &hop.host, &hop.port, &error))
        uplink->lookup = child_start(
            &uplink->launcher, &(struct child_order){.name = LOOKUP_NAME, .snapshot = &no_files},
            &handler, uplink, &error);
    if (uplink->lookup)
        child_ask(uplink->lookup,
                  &(struct message){MESSAGE_NAME, .bytes = hop.host, .length = strlen(hop.host)});
    else
        answer_lookup(uplink, false, error.text, strlen(error.text));
    proxy_free(&hop);
}

static bool take_warning(struct uplink *uplink, const struct message *message)
{
    if (message->type == MESSAGE_WARNING && may_log(uplink))
        log_warning("%s", message->bytes);
    return message->type == MESSAGE_WARNING;
}

static bool may_speak(struct uplink *uplink)
{
    int64_t now_ms = clock_steady_ms();
    if (uplink->messages_paid_until_ms < now_ms)
        uplink->messages_paid_until_ms = now_ms;
    uplink->messages_paid_until_ms += MESSAGES_PERIOD_MS;
    return uplink->messages_paid_until_ms - now_ms <= MESSAGES_BURST * MESSAGES_PERIOD_MS;
}

static bool on_serving_message(void *context, const struct message *message)
{
    struct uplink *uplink = context;
    const struct uplink_order *order = &uplink->in_force.order;
    if (!may_speak(uplink) || message->id >= BROKER_URLS_MAX || !*order->urls[message->id])
        return false;
    switch (message->type) {
    case MESSAGE_CONNECTED:
        set_state(uplink, order->urls[message->id], NULL);
        return true;
    case MESSAGE_DISCONNECTED:
        set_state(uplink, NULL, text_is_plain(message->bytes) ? message->bytes : "it failed");
        if (!uplink->starting && !evtimer_pending(uplink->retry, NULL))
            reconsider(uplink);
        return true;
    case MESSAGE_LOOK_UP:
        look_up(uplink, message->id);
        return true;
    case MESSAGE_REMEMBER:
        buffer_free(&uplink->remembered);
        buffer_add(&uplink->remembered, message->bytes, message->length);
        if (!uplink->is_storing)
            use_disk(uplink, true);
        return true;
    default:
        return take_warning(uplink, message);
    }
}

static void on_serving_lost(void *context, const char *cause)
{
    struct uplink *uplink = context;
    struct error text;
    error_set(&text, "the uplink %s", cause);
    if (uplink->state.connected && clock_wall_ms() - uplink->state.since_at > RETRY_MOST_MS)
        uplink->retry_ms = 0;
    uplink->serving = NULL;
    end_lookup(uplink);
    do_without(uplink, text.text);
}

static void take_over(struct uplink *uplink)
{
    static const struct child_handler handler = {on_serving_message, on_serving_lost};
    end_lookup(uplink);
    child_kill(uplink->serving);
    if (uplink->state.connected)
        set_state(uplink, NULL, "its files or settings have changed");
    snapshot_free(&uplink->in_force.files);
    uplink->in_force = uplink->wanted;
    uplink->wanted.files = (struct snapshot){0};
    uplink->serving = uplink->starting;
    uplink->starting = NULL;
    uplink->is_at_fault = false;
    uplink->messages_paid_until_ms = 0;
    uplink->ipc = child_serve(uplink->serving, &handler);
    ipc_send_bytes(uplink->ipc, MESSAGE_REMEMBERED, 0, uplink->remembered.data,
                   uplink->remembered.length);
    ipc_send(uplink->ipc, &(struct message){MESSAGE_CONNECT, .numbers = {uplink->start},
                                            .bytes = (const char *)&uplink->in_force.order,
                                            .length = sizeof uplink->in_force.order});
    if (uplink->start == UPLINK_AT_ONCE)
        uplink->start = UPLINK_AFTER_PAUSE;
}

static void fail_to_start(struct uplink *uplink, const char *cause)
{
    child_kill(uplink->starting);
    uplink->starting = NULL;
    do_without(uplink, cause);
}

static bool on_starting_message(void *context, const struct message *message)
{
    struct uplink *uplink = context;
    if (message->type == MESSAGE_READY)
        take_over(uplink);
    else if (message->type == MESSAGE_FAILED)
        fail_to_start(uplink, message->bytes);
    else
        return take_warning(uplink, message);
    return true;
}

static void on_starting_lost(void *context, const char *cause)
{
    struct uplink *uplink = context;
    struct error text;
    error_set(&text, "a new uplink %s", cause);
    uplink->starting = NULL;
    do_without(uplink, text.text);
}

/* A fleet that reconnected whenever it got a new CRL would swamp the broker. */
static bool is_good_enough(const struct uplink *uplink, const struct plan *plan)
{
    const struct plan *latest = &uplink->latest;
    return memcmp(&plan->order, &latest->order, sizeof plan->order) == 0 &&
           snapshot_same_keys(&plan->files, &latest->files) &&
           (uplink->state.connected || snapshot_same_trust(&plan->files, &latest->files));
}

static void reconsider(struct uplink *uplink)
{
    static const struct child_handler handler = {on_starting_message, on_starting_lost};
    const struct snapshot *files = &uplink->latest.files;
    if (files->keys_problem) {
        fail_to_start(uplink, files->keys_problem);
        return;
    }
    if (uplink->starting && is_good_enough(uplink, &uplink->wanted))
        return;
    child_kill(uplink->starting);
    uplink->starting = NULL;
    snapshot_free(&uplink->wanted.files);
    if (uplink->serving && is_good_enough(uplink, &uplink->in_force))
        return;
    uplink->wanted = (struct plan){snapshot_combine(files, files), uplink->latest.order};
    struct child_order order = {
        .name = UPLINK_NAME, .snapshot = files, .handover = &uplink->handover[1]};
    struct launcher *launcher = &uplink->launcher;
    struct error error;
    if (launcher->program >= 0 || launcher_open(launcher, launcher->loop, UPLINK_NAME, &error))
        uplink->starting = child_start(launcher, &order, &handler, uplink, &error);
    if (!uplink->starting)
        do_without(uplink, error.text);
}

static void write_order(struct uplink_order *order, const char *name,
                        const struct fronts_settings *settings)
{
    const struct broker_settings *broker = &settings->broker;
    memset(order, 0, sizeof *order);
    snprintf(order->name, sizeof order->name, "%s", name);
    for (size_t i = 0; i < broker->urls.count; i++)
        snprintf(order->urls[i], sizeof order->urls[i], "%s", broker->urls.items[i]);
    snprintf(order->proxy, sizeof order->proxy, "%s", broker->proxy ? broker->proxy : "");
    order->state_dir_hash = hash_text(settings->state_dir);
}

/* The remembered addresses are only an aid, so it does not matter if they cannot be kept. */
static void run_on_disk(struct task *task)
{
    struct disk_task *work = (struct disk_task *)task;
    struct fronts_settings settings = work->settings;
    char *path = xasprintf("%s/" REMEMBERED_NAME, settings.state_dir);
    struct error ignored;
    if (work->to_store) {
        file_replace(path, work->remembered.data, work->remembered.length, 0600, FILE_SYNCED,
                     &ignored);
    } else {
        settings.tls = broker_tls_paths(&settings.broker, &work->settings.tls);
        work->files = snapshot_read(&settings);
        if (!file_read_regular(path, REMEMBERED_MAX, &work->remembered, &ignored))
            buffer_free(&work->remembered);
    }
    free(path);
}

static void on_disk_done(struct task *task, enum task_end end)
{
    struct disk_task *work = (struct disk_task *)task;
    struct uplink *uplink = work->uplink;
    if (!uplink->retry) /* it is being freed */
        return;
    if (work->to_store) {
        uplink->is_storing = false;
    } else if (end != TASK_DONE) {
        do_without(uplink, "reading the TLS files has stalled");
    } else {
        snapshot_free(&uplink->latest.files);
        uplink->latest.files = work->files;
        work->files = (struct snapshot){0};
        write_order(&uplink->latest.order, uplink->name, &work->settings);
        if (!uplink->remembered.length)
            buffer_add(&uplink->remembered, work->remembered.data, work->remembered.length);
        reconsider(uplink);
    }
}

static void release_disk_task(struct task *task)
{
    struct disk_task *work = (struct disk_task *)task;
    fronts_settings_free(&work->settings);
    snapshot_free(&work->files);
    buffer_free(&work->remembered);
    free(work);
}

static void use_disk(struct uplink *uplink, bool to_store)
{
    struct disk_task *work = xcalloc(1, sizeof *work);
    *work = (struct disk_task){
        {.run = run_on_disk, .done = on_disk_done, .release = release_disk_task},
        .uplink = uplink,
        .settings = fronts_settings_copy(&uplink->settings),
        .to_store = to_store,
    };
    if (to_store)
        buffer_add(&work->remembered, uplink->remembered.data, uplink->remembered.length);
    uplink->is_storing |= to_store;
    worker_add(to_store ? uplink->writer : uplink->reader, &work->task);
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    use_disk(context, false);
}

void uplink_follow(struct uplink *uplink, const struct fronts_settings *settings, const char *name)
{
    fronts_settings_free(&uplink->settings);
    uplink->settings = fronts_settings_copy(settings);
    snprintf(uplink->name, sizeof uplink->name, "%s", name);
    uplink->retry_ms = 0;
    use_disk(uplink, false);
}

struct uplink *uplink_new(struct event_base *loop, struct event *change, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        error_errno(error, "cannot make a socket for the uplink");
        return NULL;
    }
    struct uplink *uplink = xcalloc(1, sizeof *uplink);
    uplink->launcher = (struct launcher){.loop = loop, .program = -1};
    uplink->reader = worker_new(loop, DISK_PATIENCE_MS, NULL, NULL);
    uplink->writer = worker_new(loop, DISK_PATIENCE_MS, NULL, NULL);
    uplink->change = change;
    uplink->retry = evtimer_new(loop, on_retry, uplink);
    memcpy(uplink->handover, ends, sizeof ends);
    uplink->state.since_at = clock_wall_ms();
    uplink->lines.what = "lines about the broker";
    return uplink;
}

void uplink_free(struct uplink *uplink)
{
    if (!uplink)
        return;
    event_free(uplink->retry);
    uplink->retry = NULL;
    worker_free(uplink->reader);
    worker_free(uplink->writer);
    child_kill(uplink->starting);
    child_kill(uplink->serving);
    end_lookup(uplink);
    launcher_close(&uplink->launcher);
    close(uplink->handover[0]);
    close(uplink->handover[1]);
    snapshot_free(&uplink->latest.files);
    snapshot_free(&uplink->wanted.files);
    snapshot_free(&uplink->in_force.files);
    fronts_settings_free(&uplink->settings);
    buffer_free(&uplink->remembered);
    schema_free(broker_info_fields, &uplink->state);
    free(uplink);
}

const int *uplink_handover(const struct uplink *uplink)
{
    return &uplink->handover[0];
}

void uplink_child_ended(struct uplink *uplink, pid_t pid, int status)
{
    launcher_child_ended(&uplink->launcher, pid, status);
}

const struct broker_info *uplink_state(const struct uplink *uplink)
{
    return &uplink->state;
}

bool fronts_check_broker(const struct fronts_settings *settings, const struct identity *identity,
                         struct broker_info *state, struct error *error)
{
    *state = (struct broker_info){0};
    struct event_base *loop = event_base_new();
    if (!loop)
        return error_errno(error, "cannot make an event loop");
    struct uplink *uplink = uplink_new(loop, NULL, error);
    bool ok = uplink;
    if (uplink) {
        uplink->start = UPLINK_PROBE;
        uplink_follow(uplink, settings, identity->name);
        while (!uplink->state.connected && !uplink->state.problem)
            event_base_loop(loop, EVLOOP_ONCE);
        ok = !uplink->is_at_fault || error_set(error, "%s", uplink->state.problem);
        *state = uplink->state;
        uplink->state = (struct broker_info){0};
    }
    uplink_free(uplink);
    event_base_free(loop);
    return ok;
}
