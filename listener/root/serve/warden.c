#include "listener/root/serve/warden.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "listener/ctl/check.h"
#include "listener/root/keeper/spawn.h"
#include "listener/root/serve/audit.h"
#include "listener/root/serve/call.h"
#include "listener/root/serve/chores.h"
#include "listener/root/serve/datagram.h"
#include "listener/root/serve/ledger.h"
#include "listener/root/serve/metrics.h"
#include "listener/root/serve/queue.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/watch.h"
#include "listener/root/store/store.h"
#include "listener/root/system/log.h"

#define SETTLE_MS 500

static const int handled_signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};

static struct {
    struct policy policy;
    struct event_base *loop;
    struct event *signals[COUNT_OF(handled_signals)];
    struct event *settle_timer;
    struct event *idle_timer;
    struct fronts *fronts;
    bool reload_failed;
} warden;

const struct policy *warden_policy(void)
{
    return &warden.policy;
}

const struct config *warden_config(void)
{
    return warden.policy.config;
}

/* These go to any caller, so they quote nothing from the files. */
json_t *warden_troubles(void)
{
    json_t *troubles = json_array();
    if (warden_config()->left_out.count)
        json_array_append_new(troubles, json_string("a broken file in actions.d is left out"));
    else if (warden.reload_failed)
        json_array_append_new(
            troubles, json_string("the configuration is broken; the last good one is in force"));
    if (fronts_are_outdated(warden.fronts))
        json_array_append_new(troubles, json_string("the TLS files or listen addresses cannot be "
                                                    "used; the last good ones are in force"));
    return troubles;
}

json_t *warden_doubt_locks(void)
{
    if (!warden_config()->left_out.count)
        return NULL;
    return result_line(OUTCOME_BUSY, "a broken file in actions.d is left out, and may be the "
                                     "engine's; see roused --check");
}

struct event_base *warden_loop(void)
{
    return warden.loop;
}

struct fronts *warden_fronts(void)
{
    return warden.fronts;
}

void warden_arm(struct event *timer, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    evtimer_add(timer, &span);
}

void warden_stir(void)
{
    evtimer_del(warden.idle_timer);
    if (!evtimer_pending(warden.settle_timer, NULL))
        warden_arm(warden.settle_timer, SETTLE_MS);
}

static bool is_idle(void)
{
    return fronts_are_idle(warden.fronts) && queue_is_empty() && !chores_pending();
}

static void on_settled(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    ledger_save();
    metrics_write();
    chores_start();
    if (!is_idle())
        return;
    malloc_trim(0);
    if (fronts_are_socket_activated(warden.fronts) && warden_config()->idle_exit_ms)
        warden_arm(warden.idle_timer, warden_config()->idle_exit_ms);
}

static void on_idle(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    /* The last good files are only in memory, and the next start would fail without them. */
    if (!is_idle() || warden.reload_failed || fronts_are_outdated(warden.fronts))
        return;
    log_info("idle, so leaving until the next call");
    event_base_loopbreak(warden.loop);
}

static void notify_systemd(const char *state)
{
    const char *socket = getenv("NOTIFY_SOCKET");
    if (socket)
        datagram_send(socket, state, strlen(state));
}

static void load_acl(void)
{
    struct error error;
    acl_free(warden.policy.acl);
    warden.policy.acl = policy_load_acl(warden_config(), &error);
    if (!warden.policy.acl)
        log_error("%s; refusing everyone until the ACL is mended", error.text);
}

static void log_advice(void)
{
    struct strlist faults = {0};
    struct strlist warnings = {0};
    check_actions(warden_config(), &faults, &warnings);
    if (warden.policy.acl)
        check_rules(&warden.policy, fronts_identity(warden_fronts()), &warnings);
    for (size_t i = 0; i < faults.count; i++)
        log_error("%s; this action will not run", faults.items[i]);
    for (size_t i = 0; i < warnings.count; i++)
        log_warning("%s", warnings.items[i]);
    strlist_free(&faults);
    strlist_free(&warnings);
}

/* Takes over `sources`. */
static void watch_sources(struct strlist *sources)
{
    const struct config *config = warden_config();
    const struct tls_paths *tls = &config->gateway.tls;
    const char *more[] = {config->acl, tls->ca, tls->cert, tls->key, tls->crl};
    for (size_t i = 0; i < COUNT_OF(more); i++)
        if (more[i] && more[i][0] == '/')
            strlist_add(sources, more[i]);
    watch_files(sources);
}

static void keep_directory(char **setting, enum place place)
{
    if (strcmp(*setting, store_directory(place)) == 0)
        return;
    log_warning("moving from %s to %s needs a restart", store_directory(place), *setting);
    free(*setting);
    *setting = xstrdup(store_directory(place));
}

static void reload(void)
{
    struct error error;
    struct strlist sources = {0};
    struct config *config = config_load(warden_config()->file, &sources, &error);
    warden.reload_failed = !config;
    if (config) {
        keep_directory(&config->gateway.state_dir, PLACE_DURABLE);
        keep_directory(&config->gateway.runtime_dir, PLACE_VOLATILE);
        config_free(warden.policy.config);
        warden.policy.config = config;
    } else {
        log_error("%s; the last good configuration stays in force", error.text);
    }
    /* Before reading them, so that no change falls in between. */
    watch_sources(&sources);
    load_acl();
    fronts_reload(warden.fronts, &warden_config()->gateway);
    log_advice();
    log_info(config && warden.policy.acl ? "reloaded" : "reloaded in part");
    queue_advance();
    warden_stir();
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *context UNUSED)
{
    if (number == SIGHUP) {
        reload();
    } else if (number == SIGCHLD) {
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
            fronts_child_ended(warden.fronts, pid, status);
            chores_child_ended(pid);
        }
    } else {
        event_base_loopbreak(warden.loop);
    }
}

static void set_up_process(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(022);
    spawn_set_up();
    warden.loop = event_base_new();
    if (!warden.loop)
        abort();
    warden.settle_timer = evtimer_new(warden.loop, on_settled, NULL);
    warden.idle_timer = evtimer_new(warden.loop, on_idle, NULL);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        warden.signals[i] = evsignal_new(warden.loop, handled_signals[i], on_signal, NULL);
        evsignal_add(warden.signals[i], NULL);
    }
}

static void tear_down_process(void)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        event_free(warden.signals[i]);
    event_free(warden.settle_timer);
    event_free(warden.idle_timer);
    event_base_free(warden.loop);
}

static int refuse_to_start(const struct error *error, int status)
{
    log_error("%s", error->text);
    return status;
}

static void on_untrusted(UNUSED void *context, const struct caller *caller, const char *cause)
{
    audit_untrusted(caller, cause);
}

static void on_change(UNUSED void *context)
{
    warden_stir();
}

static int serve(void)
{
    static const struct fronts_handler handler = {call_greet,   call_begin, call_refuse,
                                                  on_untrusted, on_change,  on_change};
    struct error error;
    const struct fronts_settings *settings = &warden_config()->gateway;
    if (!store_claim(&error))
        return refuse_to_start(&error, EXIT_FAILURE);
    load_acl();
    if (!fronts_start(warden.fronts, warden.loop, settings, &handler, NULL, &error)) {
        /* An address that is taken or not up yet may be there next time; a bad key will not. */
        struct error ignored;
        struct strlist warnings = {0};
        bool sound = fronts_check(settings, &(struct identity){0}, &warnings, &ignored);
        strlist_free(&warnings);
        return refuse_to_start(&error, sound ? EXIT_FAILURE : EXIT_BROKEN);
    }
    log_advice();
    ledger_load();
    queue_recover();
    notify_systemd("READY=1");
    warden_stir();
    event_base_dispatch(warden.loop);

    notify_systemd("STOPPING=1");
    fronts_stop(warden.fronts);
    chores_stop();
    ledger_save();
    metrics_write();
    queue_close();
    ledger_close();
    return EXIT_SUCCESS;
}

int warden_serve(const char *config_path)
{
    struct error error;
    struct strlist sources = {0};
    warden.fronts = fronts_new();
    warden.policy.config = config_salvage(config_path, &sources, &error);
    if (!warden.policy.config) {
        strlist_free(&sources);
        fronts_free(warden.fronts);
        return refuse_to_start(&error, EXIT_BROKEN);
    }
    for (size_t i = 0; i < warden_config()->left_out.count; i++)
        log_error("%s; starting without this file, and without convergence runs and holds",
                  warden_config()->left_out.items[i]);
    set_up_process();
    store_locate(warden_config()->gateway.state_dir, warden_config()->gateway.runtime_dir);
    watch_start(reload);
    watch_sources(&sources);
    int status = serve();
    fronts_free(warden.fronts);
    watch_stop();
    store_close();
    tear_down_process();
    acl_free(warden.policy.acl);
    config_free(warden.policy.config);
    return status;
}
