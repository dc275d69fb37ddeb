/* Puts the gateway's parts together, and keeps the settings that they follow. */
#include "listener/root/fronts/gateway.h"

#include <stdlib.h>
#include <string.h>

#include "listener/root/fronts/child.h"
#include "listener/root/fronts/control.h"
#include "listener/root/fronts/fronts.h"
#include "listener/root/fronts/offers.h"
#include "listener/root/system/log.h"

static struct {
    struct gateway_settings settings;
    struct gateway_handler outer;
    struct gateway_handler inner;
    struct event *change;
    char *listen_problem; /* as last logged */
} gateway;

static char *copy_text(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static struct strlist copy_list(const struct strlist *list)
{
    struct strlist copy = {0};
    for (size_t at = 0; at < list->count; at++)
        strlist_add(&copy, list->items[at]);
    return copy;
}

/* The two directories are not among these: they stay as they were at the start. */
static void replace_settings(const struct gateway_settings *settings)
{
    struct gateway_settings *own = &gateway.settings;
    strlist_free(&own->listen);
    strlist_free(&own->allow_from);
    settings_free(tls_paths_table, &own->tls);
    free(own->user);
    own->listen = copy_list(&settings->listen);
    own->allow_from = copy_list(&settings->allow_from);
    own->tls.ca = copy_text(settings->tls.ca);
    own->tls.cert = copy_text(settings->tls.cert);
    own->tls.key = copy_text(settings->tls.key);
    own->tls.crl = copy_text(settings->tls.crl);
    own->user = copy_text(settings->user);
    own->session_lifetime_ms = settings->session_lifetime_ms;
}

static void on_change(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    if (gateway.outer.on_change)
        gateway.outer.on_change();
}

/* From the event loop, so that the warden is never called back from within client_end(). */
static void note_change(void)
{
    event_active(gateway.change, EV_TIMEOUT, 0);
}

static void note_untrusted(const struct caller *caller, const char *cause)
{
    if (gateway.outer.on_untrusted)
        gateway.outer.on_untrusted(caller, cause);
}

static void follow_files(void)
{
    struct plan plan;
    struct error error;
    bool whole = plan_read(&plan, &gateway.settings, &error);
    plan.sockets_version = sockets_current()->version;
    fronts_follow(&plan, whole ? NULL : error.text);
}

static void follow_listen(void)
{
    struct error error;
    bool ok = sockets_update(&gateway.settings.listen, &error);
    if (!ok && (!gateway.listen_problem || strcmp(gateway.listen_problem, error.text) != 0))
        log_error("%s; the addresses in use stay in force", error.text);
    free(gateway.listen_problem);
    gateway.listen_problem = ok ? NULL : xstrdup(error.text);
}

void gateway_reload(const struct gateway_settings *settings)
{
    replace_settings(settings);
    follow_listen();
    follow_files();
}

bool gateway_start(struct event_base *base, const struct gateway_settings *settings,
                   const struct gateway_handler *handler, struct error *error)
{
    replace_settings(settings);
    gateway.settings.state_dir = xstrdup(settings->state_dir);
    gateway.settings.runtime_dir = xstrdup(settings->runtime_dir);
    gateway.outer = *handler;
    gateway.inner = (struct gateway_handler){handler->on_request, note_untrusted, note_change};
    gateway.change = evtimer_new(base, on_change, NULL);
    offers_start(base, &gateway.settings, follow_files);

    struct plan plan;
    if (!plan_read(&plan, settings, error) || !sockets_update(&settings->listen, error)) {
        plan_free(&plan);
        gateway_stop();
        return false;
    }
    /* A node that can store nothing must still answer the network. */
    if (!control_start(base, settings, &gateway.inner, error))
        log_error("%s; roused --request will not work", error->text);
    plan.sockets_version = sockets_current()->version;
    if (fronts_start(base, &gateway.inner, offers_resume, &plan, error))
        return true;
    gateway_stop();
    return false;
}

bool gateway_is_idle(void)
{
    return fronts_are_idle() && control_is_idle();
}

bool gateway_lags(void)
{
    return gateway.listen_problem || fronts_have_fallen_back();
}

void gateway_stop(void)
{
    if (!gateway.change)
        return;
    offers_stop();
    control_stop();
    fronts_stop();
    sockets_close();
    children_finish();
    event_free(gateway.change);
    replace_settings(&(struct gateway_settings){0});
    free(gateway.settings.state_dir);
    free(gateway.settings.runtime_dir);
    free(gateway.listen_problem);
    memset(&gateway, 0, sizeof gateway);
}
