#include "listener/root/fronts/fronts.h"

#include <string.h>

#include "listener/ipc/limits.h"
#include "listener/root/fronts/child.h"
#include "listener/root/fronts/relay.h"
#include "listener/root/system/log.h"

#define RESTART_FIRST_MS INT64_C(10)
#define RESTART_MOST_MS (2 * SECOND_MS)

static struct {
    struct event_base *base;
    void (*on_settled)(void);
    struct plan latest; /* as last read */
    bool latest_is_whole;
    struct plan trial; /* the starting front's */
    struct plan good;  /* the serving front's, or the last one's */
    struct child *starting;
    struct child *serving;
    struct relay relay;
    struct identity identity;
    struct ration remarks;
    struct error *first_error; /* until the first front serves */
    struct event *restart;
    int64_t restart_ms;
    int64_t serving_since_ms;
} fronts;

static void launch(void);

static void restart_later(void)
{
    fronts.restart_ms = fronts.restart_ms ? 2 * fronts.restart_ms : RESTART_FIRST_MS;
    if (fronts.restart_ms > RESTART_MOST_MS)
        fronts.restart_ms = RESTART_MOST_MS;
    struct timeval span = clock_timeval(fronts.restart_ms);
    event_add(fronts.restart, &span);
}

static void retire_serving(void)
{
    if (!fronts.serving)
        return;
    conduit_send(child_conduit(fronts.serving), &(struct frame){.type = FRAME_RETIRE});
    conduit_flush(child_conduit(fronts.serving));
    child_dismiss(fronts.serving, RETIRE_DEADLINE_MS);
    fronts.serving = NULL;
    relay_clear(&fronts.relay);
}

static bool on_serving_frame(const struct frame *frame)
{
    return relay_take(&fronts.relay, frame);
}

static void on_serving_lost(const char *cause)
{
    if (ration_take(&fronts.remarks))
        log_error("the front %s; starting another", cause);
    fronts.serving = NULL;
    if (clock_steady_ms() - fronts.serving_since_ms > RESTART_MOST_MS / 2)
        fronts.restart_ms = 0;
    if (!fronts.starting)
        restart_later();
    relay_clear(&fronts.relay);
    fronts.relay.handler->on_change();
}

static void take_over(const struct frame *ready)
{
    static const struct child_handler handler = {on_serving_frame, on_serving_lost};
    struct child *child = fronts.starting;
    fronts.starting = NULL;
    plan_free(&fronts.good);
    fronts.good = fronts.trial;
    fronts.trial = (struct plan){0};
    fronts.identity = child_identity(ready);
    fronts.on_settled();
    retire_serving();

    fronts.serving = child;
    fronts.serving_since_ms = clock_steady_ms();
    fronts.relay.front = child_conduit(child);
    child_put_in_service(child, &handler);
    conduit_send(child_conduit(child), &(struct frame){.type = FRAME_SERVE});
    conduit_flush(child_conduit(child));
    if (!fronts.first_error)
        log_info("a new front is in service");
    sockets_announce();
    fronts.relay.handler->on_change();
}

/* No front can be had for now. */
static void give_up(const char *cause)
{
    if (ration_take(&fronts.remarks))
        log_error("%s; trying again", cause);
    fronts.on_settled();
    /* It would let in whoever the new CRL revokes. */
    if (!plan_same_crl(&fronts.latest, &fronts.good))
        retire_serving();
    restart_later();
}

static void fall_back(const char *cause)
{
    if (ration_take(&fronts.remarks))
        log_error("%s; the last good CA, certificate and key stay in force", cause);
    fronts.latest_is_whole = false;
    fronts.relay.handler->on_change();
    launch();
}

static void on_failure(const char *cause)
{
    child_dismiss(fronts.starting, 0);
    fronts.starting = NULL;
    if (fronts.first_error)
        error_set(fronts.first_error, "%s", cause);
    else if (!plan_same_identity(&fronts.trial, &fronts.good))
        fall_back(cause);
    else
        give_up(cause);
}

static bool on_starting_frame(const struct frame *frame)
{
    if (frame->type == FRAME_READY)
        take_over(frame);
    else if (frame->type == FRAME_FAILED)
        on_failure(frame->bytes);
    else if (frame->type != FRAME_WARNING && frame->type != FRAME_ERROR)
        return false;
    else if (ration_take(&fronts.remarks))
        (frame->type == FRAME_ERROR ? log_error : log_warning)("%s", frame->bytes);
    return true;
}

static void on_starting_lost(const char *cause)
{
    struct error error;
    error_set(&error, "a new front %s", cause);
    /* That is no verdict on the files, so the next attempt has them again. */
    bool was_whole = fronts.latest_is_whole;
    on_failure(error.text);
    fronts.latest_is_whole = was_whole;
    if (was_whole && !fronts.first_error && !event_pending(fronts.restart, EV_TIMEOUT, NULL))
        restart_later();
}

static void launch(void)
{
    static const struct child_handler handler = {on_starting_frame, on_starting_lost};
    struct error error;
    event_del(fronts.restart);
    child_dismiss(fronts.starting, 0);
    fronts.starting = NULL;

    bool ok = plan_copy(&fronts.trial, &fronts.latest, &error) &&
              (fronts.latest_is_whole || plan_borrow_identity(&fronts.trial, &fronts.good, &error));
    if (ok && fronts.serving && plan_equal(&fronts.trial, &fronts.good)) {
        plan_free(&fronts.trial);
        fronts.on_settled();
        return;
    }
    struct child_order order = {.plan = &fronts.trial, .sockets = sockets_current()};
    fronts.starting = ok ? child_start(fronts.base, &order, &handler, &error) : NULL;
    if (!fronts.starting && fronts.first_error)
        *fronts.first_error = error;
    else if (!fronts.starting)
        give_up(error.text);
}

static void on_restart(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    /* A front that is starting on the last good files comes first. */
    if (fronts.starting)
        restart_later();
    else
        launch();
}

bool fronts_start(struct event_base *base, const struct gateway_handler *handler,
                  void (*on_settled)(void), struct plan *plan, struct error *error)
{
    fronts.base = base;
    fronts.on_settled = on_settled;
    fronts.relay.handler = handler;
    fronts.remarks.what = "lines about fronts";
    fronts.restart = evtimer_new(base, on_restart, NULL);
    fronts.latest = *plan;
    fronts.latest_is_whole = true;
    fronts.first_error = error;
    launch();
    while (fronts.starting)
        child_wait(fronts.starting);
    fronts.first_error = NULL;
    return fronts.serving;
}

void fronts_follow(struct plan *plan, const char *problem)
{
    bool same = plan_equal(plan, &fronts.latest);
    plan_free(&fronts.latest);
    fronts.latest = *plan;
    if (same)
        return;
    fronts.latest_is_whole = true;
    if (problem)
        fall_back(problem);
    else
        launch();
}

bool fronts_are_settled(void)
{
    return !fronts.starting;
}

bool fronts_are_idle(void)
{
    return !fronts.relay.count && !fronts.relay.front_is_active;
}

bool fronts_have_fallen_back(void)
{
    return !fronts.latest_is_whole;
}

const struct plan *fronts_plan(void)
{
    return &fronts.good;
}

const struct identity *gateway_identity(void)
{
    return &fronts.identity;
}

void fronts_stop(void)
{
    child_dismiss(fronts.starting, 0);
    retire_serving();
    if (fronts.restart)
        event_free(fronts.restart);
    plan_free(&fronts.latest);
    plan_free(&fronts.trial);
    plan_free(&fronts.good);
    memset(&fronts, 0, sizeof fronts);
}
