#include "listener/root/serve/warden.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "listener/root/keeper/spawn.h"
#include "listener/root/serve/call.h"
#include "listener/root/serve/metrics.h"
#include "listener/root/serve/recovery.h"
#include "listener/root/system/log.h"

/* Housekeeping follows activity by this much, so that a burst of requests shares one round. */
#define HOUSEKEEPING_DELAY_MS 500
#define METRICS_STALL_MS SECOND_MS

static const int handled_signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};

struct warden {
    struct server server;
    const struct places *places;
    struct event *signals[COUNT_OF(handled_signals)];
    struct event *housekeeping_timer;
    struct event *idle_timer;
    struct worker *metrics_worker;
    struct recovery *recovery;
};

static void arm(struct event *timer, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    evtimer_add(timer, &span);
}

static void on_activity(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct warden *warden = context;
    evtimer_del(warden->idle_timer);
    if (!evtimer_pending(warden->housekeeping_timer, NULL))
        arm(warden->housekeeping_timer, HOUSEKEEPING_DELAY_MS);
}

static void note_activity(void *context)
{
    on_activity(-1, 0, context);
}

static void write_metrics(const struct warden *warden)
{
    const struct server *server = &warden->server;
    struct strlist troubles = {0};
    reloader_list_troubles(server->reloader, &troubles);
    metrics_write(&(struct metrics){server->config, &server->ledger, &server->scheduler->queue,
                                    fronts_identity(server->fronts), fronts_broker(server->fronts),
                                    !troubles.count},
                  warden->metrics_worker);
    strlist_free(&troubles);
}

static bool is_idle(const struct server *server)
{
    return fronts_are_idle(server->fronts) && queue_is_empty(&server->scheduler->queue) &&
           !server->call_count && !server->scheduler->pruning.pid;
}

static void on_housekeeping(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct warden *warden = context;
    struct server *server = &warden->server;
    scheduler_prune_if_due(server->scheduler);
    ledger_save(&server->ledger, warden->places, writer_worker(server->scheduler->writer));
    write_metrics(warden);
    if (!is_idle(server))
        return;
    malloc_trim(0);
    if (fronts_are_socket_activated(server->fronts) && server->config->idle_exit_ms)
        arm(warden->idle_timer, server->config->idle_exit_ms);
}

static void on_idle(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct warden *warden = context;
    const struct server *server = &warden->server;
    if (!is_idle(server) || reloader_keeps_last_good(server->reloader))
        return;
    if (!quotas_may_be_forgotten(&server->quotas) || server->scheduler->is_unsure) {
        arm(warden->idle_timer, server->config->idle_exit_ms);
        return;
    }
    /* A process cannot end while one of its threads is stuck on a disk. */
    if (!worker_is_idle(writer_worker(server->scheduler->writer)) ||
        !audit_is_idle(server->audit) || !worker_is_idle(warden->metrics_worker)) {
        arm(warden->idle_timer, HOUSEKEEPING_DELAY_MS);
        return;
    }
    log_info("idle, so leaving until the next call");
    event_base_loopbreak(server->loop);
}

static void on_reload(void *context)
{
    struct server *server = &((struct warden *)context)->server;
    audit_configure(server->audit, server->config->audit_log, server->config->syslog);
    queue_set_policy(&server->scheduler->queue, &server->config->policy);
    note_activity(context);
}

static void reap_children(struct warden *warden)
{
    struct pruning *pruning = &warden->server.scheduler->pruning;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        fronts_child_ended(warden->server.fronts, pid, status);
        if (pruning_child_ended(pruning, pid))
            note_activity(warden);
    }
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *context)
{
    struct warden *warden = context;
    if (number == SIGHUP)
        reloader_reload(warden->server.reloader);
    else if (number == SIGCHLD)
        reap_children(warden);
    else
        event_base_loopbreak(warden->server.loop);
}

static void set_up_process(struct warden *warden)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(022);
    mallopt(M_ARENA_MAX, 1);       /* a heap for each worker would stay resident */
    mallopt(M_TRIM_THRESHOLD, -1); /* housekeeping trims it, once a burst is over */
    /* Both set something up at their first use, which must not race with a worker or a fork. */
    clock_boot_id();
    json_object_seed(0);
    log_guard_against_stalls();
    struct event_base *loop = warden->server.loop = event_base_new();
    if (!loop)
        abort();
    warden->server.activity = event_new(loop, -1, 0, on_activity, warden);
    warden->housekeeping_timer = evtimer_new(loop, on_housekeeping, warden);
    warden->idle_timer = evtimer_new(loop, on_idle, warden);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        warden->signals[i] = evsignal_new(loop, handled_signals[i], on_signal, warden);
        evsignal_add(warden->signals[i], NULL);
    }
    spawn_set_up();
}

static void tear_down_process(struct warden *warden)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        event_free(warden->signals[i]);
    event_free(warden->server.activity);
    event_free(warden->housekeeping_timer);
    event_free(warden->idle_timer);
    event_base_free(warden->server.loop);
}

static void notify_systemd(const char *state)
{
    const char *socket = getenv("NOTIFY_SOCKET");
    if (socket)
        log_send_datagram(socket, state, strlen(state));
}

static void start_parts(struct warden *warden)
{
    struct server *server = &warden->server;
    reloader_log_advice(server->reloader);
    ledger_load(&server->ledger, warden->places);
    server->audit = audit_new(server->loop, warden->places);
    audit_configure(server->audit, server->config->audit_log, server->config->syslog);
    server->scheduler = scheduler_new(&(struct scheduler_setup){
        server->loop, &server->config, warden->places, server->fronts, server->audit,
        &server->ledger, server->activity, server_on_sighting, server_on_ended, server});
    warden->metrics_worker = worker_new(server->loop, METRICS_STALL_MS, note_activity, warden);
    server_start(server);
    warden->recovery = recovery_start(server->scheduler);
    note_activity(warden);
}

static void stop_parts(struct warden *warden)
{
    struct server *server = &warden->server;
    reloader_finish(server->reloader);
    fronts_stop(server->fronts);
    server_stop(server);
    write_metrics(warden);
    worker_free(warden->metrics_worker);
    recovery_free(warden->recovery);
    scheduler_free(server->scheduler);
    audit_free(server->audit);
    server_free_calls(server);
    ledger_free(&server->ledger);
}

static int refuse_to_start(const struct error *error, int status)
{
    log_error("%s", error->text);
    return status;
}

static int serve(struct warden *warden)
{
    struct error error;
    struct server *server = &warden->server;
    const struct fronts_settings *settings = &server->config->fronts;
    if (!fronts_start(server->fronts, server->loop, settings, &server_fronts_handler, server,
                      &error)) {
        /* An address that is taken or not up yet may be there next time; a bad key will not. */
        struct error ignored;
        struct strlist warnings = {0};
        bool sound = fronts_check(settings, &(struct identity){0}, &warnings, &ignored);
        strlist_free(&warnings);
        return refuse_to_start(&error, sound ? EXIT_FAILURE : EXIT_BROKEN);
    }
    start_parts(warden);
    notify_systemd("READY=1");
    event_base_dispatch(server->loop);
    notify_systemd("STOPPING=1");
    stop_parts(warden);
    return EXIT_SUCCESS;
}

/* Takes over `sources`. */
static int claim_and_serve(struct warden *warden, struct strlist *sources)
{
    static struct places places;
    struct server *server = &warden->server;
    places = places_at(server->config->fronts.state_dir, server->config->fronts.runtime_dir);
    warden->places = &places;
    set_up_process(warden);
    server->reloader =
        reloader_new(server->loop, &server->config, sources, server->fronts, on_reload, warden);
    struct error error;
    int claim = places_claim(&places, &error);
    int status = claim < 0 ? refuse_to_start(&error, EXIT_FAILURE) : serve(warden);
    reloader_free(server->reloader);
    fronts_stop(server->fronts);
    tear_down_process(warden);
    if (claim >= 0)
        close(claim); /* exit() would not, while a stalled worker keeps the process from ending */
    return status;
}

int warden_serve(const char *config_path)
{
    struct error error;
    struct strlist sources = {0};
    struct warden warden = {.server = {.fronts = fronts_new()}};
    struct config *config = warden.server.config = config_salvage(config_path, &sources, &error);
    for (size_t i = 0; config && i < config->left_out.count; i++)
        log_error("%s; starting without this file, and without convergence runs and holds",
                  config->left_out.items[i]);
    int status = config ? claim_and_serve(&warden, &sources) : refuse_to_start(&error, EXIT_BROKEN);
    strlist_free(&sources);
    fronts_free(warden.server.fronts);
    config_free(warden.server.config);
    return status;
}
