/*
 * Keeps one front in service, on the newest files that work. A new one takes over only once it is
 * ready, and whatever fails is tried again. No front goes on serving with a CRL that was replaced.
 */
#include "listener/root/fronts/fronts.h"

#include <stdlib.h>
#include <string.h>

#include "listener/root/fronts/control.h"
#include "listener/root/fronts/push.h"
#include "listener/root/fronts/standing.h"
#include "listener/root/fronts/uplink.h"
#include "listener/root/system/log.h"
#include "listener/root/system/worker.h"

#define RETRY_FIRST_MS INT64_C(10)
#define RETRY_MOST_MS (2 * SECOND_MS)

/* Of the user, CA, certificate and key as last read. Unless usable, the last good ones are used. */
enum keys_state {
    KEYS_USABLE,
    KEYS_BROKEN,  /* until they change */
    KEYS_SUSPECT, /* a front failed with them, perhaps for another reason; until the next try */
};

enum read_state {
    READ_STOPPED,
    READ_IDLE,
    READ_BUSY,
    READ_AGAIN, /* the files may have changed since this read began */
};

struct fronts {
    struct fronts_settings settings;
    unsigned settings_version; /* changes with all that a front takes from them but the files */
    struct sockets sockets;
    struct uplink *uplink; /* NULL without a broker */
    char *listen_problem;  /* as last logged */

    struct worker *reader;
    enum read_state reading;
    struct snapshot latest; /* as last read */
    enum keys_state keys;

    struct launcher launcher;
    struct child *starting;
    struct snapshot wanted; /* the starting front's */
    struct child *serving;
    struct snapshot in_force; /* the serving front's, or the last one's */
    struct identity identity;
    int64_t serving_since_ms;
    bool has_connections;
    struct error *start_error; /* until the first front serves */
    struct event *retry;
    int64_t retry_ms;

    struct receiver receiver;
    struct event *standing_news;
    struct relay relay;
    struct standings standings;
    struct control *control;
    struct pushes *pushes;
    /* Apart, so that noise on the port cannot hide a revoked certificate. */
    struct ration front_lines, dropped_lines, untrusted_lines;
};

static void start_front(struct fronts *fronts);

static void note_change(struct fronts *fronts)
{
    event_active(fronts->receiver.change, EV_TIMEOUT, 0);
}

static void retry_later(struct fronts *fronts)
{
    if (evtimer_pending(fronts->retry, NULL))
        return;
    fronts->retry_ms = fronts->retry_ms ? 2 * fronts->retry_ms : RETRY_FIRST_MS;
    if (fronts->retry_ms > RETRY_MOST_MS)
        fronts->retry_ms = RETRY_MOST_MS;
    struct timeval span = clock_timeval(fronts->retry_ms);
    evtimer_add(fronts->retry, &span);
}

/* The files as last read have had all the effect that they will have. */
static void end_reload(struct fronts *fronts, const struct snapshot *in_force)
{
    note_change(fronts);
    if (fronts->reading != READ_IDLE)
        return;
    pushes_resume(fronts->pushes, in_force);
    if (fronts->uplink)
        uplink_follow(fronts->uplink, &fronts->settings, fronts->identity.name);
    event_active(fronts->standing_news, EV_TIMEOUT, 0);
}

static void forget_serving(struct fronts *fronts)
{
    fronts->serving = NULL;
    fronts->has_connections = false;
    standings_forget(&fronts->standings);
    relay_clear(&fronts->relay);
    note_change(fronts);
}

static void retire_serving(struct fronts *fronts)
{
    child_retire(fronts->serving);
    forget_serving(fronts);
}

static bool on_serving_message(void *context, const struct message *message)
{
    struct fronts *fronts = context;
    const struct receiver *receiver = &fronts->receiver;
    const struct caller *caller = &message->caller;
    switch (message->type) {
    case MESSAGE_DROPPED:
        if (ration_take(&fronts->dropped_lines))
            log_warning("dropped a connection from %s: %s", caller->address.text, message->bytes);
        return true;
    case MESSAGE_UNTRUSTED:
        if (!ration_take(&fronts->untrusted_lines))
            return true;
        log_warning("untrusted caller at %s: %s", caller->address.text, message->bytes);
        receiver->handler.on_untrusted(receiver->context, caller, message->bytes);
        return true;
    case MESSAGE_ACTIVITY:
        fronts->has_connections = message->numbers[0];
        note_change(fronts);
        return true;
    case MESSAGE_STANDING:
        return standings_take(&fronts->standings, message);
    case MESSAGE_CALLER:
        standings_note_good(&fronts->standings, caller, message->numbers[0]);
        return relay_take(&fronts->relay, message);
    default:
        return relay_take(&fronts->relay, message);
    }
}

static void on_serving_lost(void *context, const char *cause)
{
    struct fronts *fronts = context;
    if (ration_take(&fronts->front_lines))
        log_error("the front %s; starting another", cause);
    if (clock_steady_ms() - fronts->serving_since_ms > RETRY_MOST_MS / 2)
        fronts->retry_ms = 0;
    retry_later(fronts);
    forget_serving(fronts);
}

static void take_over(struct fronts *fronts, const struct message *ready)
{
    static const struct child_handler handler = {on_serving_message, on_serving_lost};
    snapshot_free(&fronts->in_force);
    fronts->in_force = fronts->wanted;
    fronts->wanted = (struct snapshot){0};
    fronts->identity = child_identity(ready);
    /* First, since the answer to a pushed CRL leaves through the old front. */
    end_reload(fronts, &fronts->in_force);
    retire_serving(fronts);

    fronts->serving = fronts->starting;
    fronts->starting = NULL;
    fronts->serving_since_ms = clock_steady_ms();
    fronts->relay.front = child_serve(fronts->serving, &handler);
    if (!fronts->start_error)
        log_info("a new front is in service");
    else if (!fronts->sockets.count)
        log_info("listening on no port");
    sockets_announce(&fronts->sockets);
}

/* No front can be had for now. */
static void do_without(struct fronts *fronts, const char *cause)
{
    if (fronts->start_error) {
        error_set(fronts->start_error, "%s", cause);
        return;
    }
    if (ration_take(&fronts->front_lines))
        log_error("%s; trying again", cause);
    /* The old front would let in those whom the new files shut out. */
    bool may_stay = snapshot_same_trust(&fronts->wanted, &fronts->in_force);
    end_reload(fronts, may_stay ? &fronts->in_force : NULL);
    if (!may_stay)
        retire_serving(fronts);
    snapshot_free(&fronts->wanted);
    retry_later(fronts);
}

static void keep_last_good_keys(struct fronts *fronts, enum keys_state keys, const char *cause)
{
    if (ration_take(&fronts->front_lines))
        log_error("%s; the last good CA, certificate and key stay in force", cause);
    fronts->keys = keys;
    if (keys == KEYS_SUSPECT)
        retry_later(fronts);
}

static void fail_to_start(struct fronts *fronts, enum keys_state keys, const char *cause)
{
    child_kill(fronts->starting);
    fronts->starting = NULL;
    if (fronts->start_error || snapshot_same_keys(&fronts->wanted, &fronts->in_force)) {
        do_without(fronts, cause);
        return;
    }
    keep_last_good_keys(fronts, keys, cause);
    start_front(fronts);
}

static bool on_starting_message(void *context, const struct message *message)
{
    struct fronts *fronts = context;
    if (message->type == MESSAGE_READY)
        take_over(fronts, message);
    else if (message->type == MESSAGE_FAILED)
        fail_to_start(fronts, message->numbers[0] ? KEYS_BROKEN : KEYS_SUSPECT, message->bytes);
    else if (message->type != MESSAGE_WARNING && message->type != MESSAGE_ERROR)
        return false;
    else if (ration_take(&fronts->front_lines))
        (message->type == MESSAGE_ERROR ? log_error : log_warning)("%s", message->bytes);
    return true;
}

static void on_starting_lost(void *context, const char *cause)
{
    struct error error;
    error_set(&error, "a new front %s", cause);
    fail_to_start(context, KEYS_SUSPECT, error.text);
}

/* Does nothing if the front that is starting, or else serving, has the right files already. */
static void start_front(struct fronts *fronts)
{
    static const struct child_handler handler = {on_starting_message, on_starting_lost};
    struct snapshot wanted = snapshot_combine(
        &fronts->latest, fronts->keys == KEYS_USABLE ? &fronts->latest : &fronts->in_force);
    wanted.settings_version = fronts->settings_version;
    bool is_starting = fronts->starting && snapshot_equal(&wanted, &fronts->wanted);
    snapshot_free(&fronts->wanted);
    fronts->wanted = wanted;
    if (is_starting)
        return;
    child_kill(fronts->starting);
    fronts->starting = NULL;
    if (fronts->serving && snapshot_equal(&wanted, &fronts->in_force)) {
        snapshot_free(&fronts->wanted);
        end_reload(fronts, &fronts->in_force);
        return;
    }
    struct error error;
    struct child_order order = {
        .name = FRONT_NAME,
        .snapshot = &wanted,
        .handover = fronts->uplink ? uplink_handover(fronts->uplink) : NULL,
        .settings = &fronts->settings,
        .sockets = &fronts->sockets,
    };
    pushes_pause(fronts->pushes);
    fronts->starting = child_start(&fronts->launcher, &order, &handler, fronts, &error);
    if (!fronts->starting)
        do_without(fronts, error.text);
}

/* Takes over `snapshot`. */
static void follow_snapshot(struct fronts *fronts, struct snapshot snapshot)
{
    if (snapshot.warning && !fronts->latest.warning)
        log_warning("%s", snapshot.warning);
    if (!snapshot_same_keys(&snapshot, &fronts->latest)) {
        fronts->keys = KEYS_USABLE;
        if (snapshot.keys_problem)
            keep_last_good_keys(fronts, KEYS_BROKEN, snapshot.keys_problem);
    }
    snapshot_free(&fronts->latest);
    fronts->latest = snapshot;
    /* An I/O error or a lack of descriptors ends without any file changing. */
    if (snapshot.keys_problem || snapshot.crl_problem)
        retry_later(fronts);
    start_front(fronts);
}

struct read {
    struct task task;
    struct fronts *fronts;
    struct fronts_settings settings;
    struct snapshot snapshot;
};

static void run_read(struct task *task)
{
    struct read *read = (struct read *)task;
    read->snapshot = snapshot_read(&read->settings);
}

static void release_read(struct task *task)
{
    struct read *read = (struct read *)task;
    fronts_settings_free(&read->settings);
    snapshot_free(&read->snapshot);
    free(read);
}

static void read_files(void *context);

static void on_read(struct task *task, enum task_end end)
{
    struct read *read = (struct read *)task;
    struct fronts *fronts = read->fronts;
    if (fronts->reading == READ_STOPPED)
        return;
    bool again = fronts->reading == READ_AGAIN;
    fronts->reading = READ_IDLE;
    /* This one is followed all the same, or files that never stop changing would never count. */
    if (again)
        read_files(fronts);
    if (end == TASK_DONE) {
        follow_snapshot(fronts, read->snapshot);
        read->snapshot = (struct snapshot){0};
    } else {
        follow_snapshot(fronts,
                        snapshot_unread(&fronts->settings, "reading the TLS files has stalled"));
    }
}

static void read_files(void *context)
{
    struct fronts *fronts = context;
    if (fronts->reading == READ_BUSY)
        fronts->reading = READ_AGAIN;
    if (fronts->reading != READ_IDLE)
        return;
    struct read *read = xcalloc(1, sizeof *read);
    read->task = (struct task){.run = run_read, .done = on_read, .release = release_read};
    read->fronts = fronts;
    read->settings = fronts_settings_copy(&fronts->settings);
    fronts->reading = READ_BUSY;
    pushes_pause(fronts->pushes);
    worker_add(fronts->reader, &read->task);
}

/* The sockets, and the broker, which is one more way in. */
static bool update_ways_in(struct fronts *fronts, struct error *error)
{
    bool changed = false;
    bool ok = sockets_update(&fronts->sockets, &fronts->settings.listen, &changed, error);
    if (fronts->uplink && !fronts->settings.broker.urls.count) {
        uplink_free(fronts->uplink);
        fronts->uplink = NULL;
        changed = true;
    } else if (!fronts->uplink && fronts->settings.broker.urls.count) {
        fronts->uplink = uplink_new(fronts->launcher.loop, fronts->receiver.change, error);
        ok = ok && fronts->uplink;
        changed |= fronts->uplink != NULL;
    }
    fronts->settings_version += changed;
    return ok;
}

static void follow_listen(struct fronts *fronts)
{
    struct error error;
    bool ok = update_ways_in(fronts, &error);
    if (!ok && (!fronts->listen_problem || strcmp(fronts->listen_problem, error.text) != 0))
        log_error("%s; the addresses in use stay in force", error.text);
    free(fronts->listen_problem);
    fronts->listen_problem = ok ? NULL : xstrdup(error.text);
    if (!ok)
        retry_later(fronts);
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct fronts *fronts = context;
    if (fronts->starting) {
        retry_later(fronts);
        return;
    }
    if (fronts->listen_problem)
        follow_listen(fronts);
    if (fronts->latest.keys_problem || fronts->latest.crl_problem)
        read_files(fronts);
    if (fronts->keys == KEYS_SUSPECT)
        fronts->keys = KEYS_USABLE;
    start_front(fronts);
}

void fronts_reload(struct fronts *fronts, const struct fronts_settings *settings)
{
    struct fronts_settings old = fronts->settings;
    struct fronts_settings changed = *settings;
    changed.state_dir = old.state_dir;
    changed.runtime_dir = old.runtime_dir;
    fronts->settings = fronts_settings_copy(&changed);
    fronts->settings_version += old.session_lifetime_ms != settings->session_lifetime_ms ||
                                !strlist_equal(&old.allow_from, &settings->allow_from);
    fronts_settings_free(&old);
    fronts->retry_ms = 0;
    if (fronts->serving)
        ipc_send(fronts->relay.front, &(struct message){.type = MESSAGE_ASK_AGAIN});
    follow_listen(fronts);
    read_files(fronts);
}

static void on_change(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    const struct receiver *receiver = context;
    receiver->handler.on_change(receiver->context);
}

static void on_standing_news(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    const struct receiver *receiver = context;
    receiver->handler.on_standing(receiver->context);
}

struct fronts *fronts_new(void)
{
    struct fronts *fronts = xcalloc(1, sizeof *fronts);
    fronts->front_lines.what = "lines about fronts";
    fronts->dropped_lines.what = "lines about dropped connections";
    fronts->untrusted_lines.what = "lines about refused certificates";
    sockets_inherit(&fronts->sockets);
    return fronts;
}

static bool start_serving(struct fronts *fronts, struct event_base *loop, struct error *error)
{
    if (!launcher_open(&fronts->launcher, loop, FRONT_NAME, error))
        return false;
    /* Here and not on the worker: nothing can be served without the files, and no loop runs yet. */
    struct snapshot snapshot = snapshot_read(&fronts->settings);
    if ((snapshot.keys_problem && !error_set(error, "%s", snapshot.keys_problem)) ||
        !update_ways_in(fronts, error)) {
        snapshot_free(&snapshot);
        return false;
    }
    /* A node that can store nothing must still answer the network. */
    fronts->control = control_start(loop, &fronts->settings, &fronts->receiver, error);
    if (!fronts->control)
        log_error("%s; roused --request will not work", error->text);
    fronts->start_error = error;
    follow_snapshot(fronts, snapshot);
    while (fronts->starting)
        child_wait(fronts->starting);
    fronts->start_error = NULL;
    return fronts->serving;
}

bool fronts_start(struct fronts *fronts, struct event_base *loop,
                  const struct fronts_settings *settings, const struct fronts_handler *handler,
                  void *context, struct error *error)
{
    struct receiver *receiver = &fronts->receiver;
    *receiver = (struct receiver){*handler, context, evtimer_new(loop, on_change, receiver)};
    fronts->relay.receiver = receiver;
    fronts->standing_news = evtimer_new(loop, on_standing_news, receiver);
    standings_open(&fronts->standings, loop, fronts->standing_news);
    fronts->settings = fronts_settings_copy(settings);
    fronts->retry = evtimer_new(loop, on_retry, fronts);
    fronts->reader = worker_new(loop, DISK_PATIENCE_MS, NULL, NULL);
    fronts->reading = READ_IDLE;
    fronts->launcher.loop = loop;
    fronts->pushes = pushes_new(&fronts->launcher, &fronts->settings, read_files, fronts);
    if (start_serving(fronts, loop, error))
        return true;
    fronts_stop(fronts);
    return false;
}

void fronts_stop(struct fronts *fronts)
{
    sockets_close(&fronts->sockets);
    if (fronts->reading == READ_STOPPED)
        return;
    fronts->reading = READ_STOPPED;
    pushes_free(fronts->pushes);
    control_stop(fronts->control);
    child_kill(fronts->starting);
    retire_serving(fronts);
    launcher_close(&fronts->launcher);
    uplink_free(fronts->uplink);
    worker_free(fronts->reader);
    standings_close(&fronts->standings);
    event_free(fronts->retry);
    event_free(fronts->standing_news);
    event_free(fronts->receiver.change);
    snapshot_free(&fronts->latest);
    snapshot_free(&fronts->wanted);
    snapshot_free(&fronts->in_force);
    fronts_settings_free(&fronts->settings);
    free(fronts->listen_problem);
    *fronts = (struct fronts){.identity = fronts->identity};
}

void fronts_free(struct fronts *fronts)
{
    fronts_stop(fronts);
    free(fronts);
}

enum standing fronts_standing(struct fronts *fronts, const struct caller *caller)
{
    if (caller->local)
        return STANDING_GOOD;
    if (!fronts->serving || fronts->starting || fronts->reading != READ_IDLE)
        return STANDING_UNKNOWN;
    return standings_get(&fronts->standings, caller, fronts->relay.front);
}

void fronts_push_crl(struct fronts *fronts, const char *bytes, size_t length, crl_done *done,
                     void *context)
{
    pushes_add(fronts->pushes, bytes, length, done, context);
}

void fronts_child_ended(struct fronts *fronts, pid_t pid, int status)
{
    launcher_child_ended(&fronts->launcher, pid, status);
    if (fronts->uplink)
        uplink_child_ended(fronts->uplink, pid, status);
}

bool fronts_are_socket_activated(const struct fronts *fronts)
{
    return fronts->sockets.inherited;
}

bool fronts_are_idle(const struct fronts *fronts)
{
    return !fronts->uplink && !fronts->relay.count && !fronts->has_connections &&
           control_is_idle(fronts->control) && (!fronts->pushes || pushes_are_idle(fronts->pushes));
}

bool fronts_are_outdated(const struct fronts *fronts)
{
    return fronts->listen_problem || fronts->keys != KEYS_USABLE;
}

const struct identity *fronts_identity(const struct fronts *fronts)
{
    return &fronts->identity;
}

const struct broker_info *fronts_broker(const struct fronts *fronts)
{
    return fronts->uplink ? uplink_state(fronts->uplink) : NULL;
}
