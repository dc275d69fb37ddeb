/*
 * doctor: says which step on the way to one node fails, and how to mend it. It takes the same way
 * as any job, but without a stored session, so that both certificates are really checked. What
 * the node says is only ever shown, escaped.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/tls/credentials.h"
#include "trigger/commands/commands.h"
#include "trigger/net/session_cache.h"
#include "trigger/output/wording.h"
#include "trigger/process/console.h"
#include "trigger/targets/host.h"

/* Well below the 30 days left at which Puppet renews a certificate by itself. */
#define EXPIRY_WARNING_MS (14 * DAY_MS)
/* As much as Puppet tolerates. Past it, a new certificate or CRL is not yet valid somewhere. */
#define CLOCK_SKEW_MAX_MS (5 * MINUTE_MS)
#define LABEL_WIDTH 17
#define TROUBLES_SHOWN_MAX 16

struct check {
    const char *label;
    const char *advice;
};

static const struct check configuration = {"configuration",
                                           "Correct that. rouse.conf(5) lists the keys."};
static const struct check ca = {"CA", "Set \"ca\" in [tls] to a copy of the CA's certificate."};
static const struct check key = {
    "key", "Set \"key\" in [tls] to the private key that your certificate was issued for."};
static const struct check certificate = {
    "your certificate",
    "Have the CA issue you a client certificate, and set \"cert\" in [tls] to it."};
static const struct check crl = {
    "CRL", "Copy the CA's current CRL to the file that \"crl\" in [tls] names."};
static const struct check sessions = {"sessions", NULL};
static const struct check node_clock = {"clock", "Set both clocks, and keep them right with NTP."};
static const struct check node_state = {"node's state", NULL};
static const struct check acl = {
    "ACL", "Allow your name in the node's ACL. There, \"roused --explain NAME run\" tests a rule."};
static const struct check acl_file = {
    "ACL", "Correct the node's ACL file. There, \"roused --check\" says what is wrong with it."};
static const struct check node_health = {"node's health", NULL};

static const struct check steps[] = {
    [STEP_LOOKUP] = {"name lookup",
                     "Check the spelling and DNS, or give the host address= in the inventory."},
    [STEP_CONNECT] = {"connection",
                      "Check that roused runs there, its \"listen\", and firewalls on the way."},
    [STEP_PROXY] = {"proxy", "Check that the proxy is SOCKS5, as from \"ssh -D\", and that it can "
                             "look up and reach the node."},
    [STEP_BROKER_GREETING] = {"broker", "Check that this port is nats-server's, that it has the "
                                        "configuration of \"rouse broker-config\", and its log."},
    [STEP_BROKER_CERTIFICATE] =
        {"its certificate", "It must be in date, have the name that is in \"url\", and be from "
                            "your CA or from \"ca\" in [broker]."},
    [STEP_BROKER_LOGIN] = {"it trusts you",
                           "Run \"rouse broker-config\" again, with --admin and your name, and "
                           "have nats-server reload that."},
    [STEP_BROKER_STREAM] = {"node on broker",
                            "Check that roused runs there; \"roused --check\" there tries its "
                            "broker. If its certificate has another CN, give that as certname= in "
                            "the inventory."},
    [STEP_HANDSHAKE] = {"handshake",
                        "Check that this port is roused's, its \"allow_from\", and its log."},
    [STEP_NODE_CERTIFICATE] = {"node certificate",
                               "It must be in date, unrevoked and from your CA. If it is for "
                               "another name, use that, or certname= in the inventory."},
    [STEP_OWN_CERTIFICATE] = {"node trusts you",
                              "The node's log says why. Check its CA, CRL and clock with "
                              "\"roused --check\" there."},
    [STEP_REPLY] = {"reply", "See the node's log."},
};

static const struct check proxy_lookup = {"name lookup", "Check the host in the proxy's URL."};
static const struct check proxy_connection = {"connection", "Start the proxy, or correct its URL."};

static const struct check broker_files = {"broker's files", "Correct [broker] in rouse.conf."};
/* In place of those of `steps`, through a broker. */
static const struct check broker_steps[COUNT_OF(steps)] = {
    [STEP_LOOKUP] = {"name lookup", "Check \"url\" and \"proxy\" in [broker], and DNS."},
    [STEP_CONNECT] = {"connection", "Check that nats-server runs there, and firewalls on the way."},
    [STEP_PROXY] = {"proxy", "Check that the proxy may connect to the broker's port."},
    [STEP_HANDSHAKE] = {"handshake", "See the node's log. If it has \"allow_from\", that needs the "
                                     "word \"broker\"."},
};

struct visit {
    struct event_base *base;
    struct net *net;
    const struct net_settings *settings;
    const struct host *host;
    struct connection *connection;
    struct reply reply; /* the last line that came */
};

static void print(const char *verdict, const char *label, const char *text)
{
    struct buffer line = {0};
    buffer_printf(&line, "%-5s %-*s ", verdict, LABEL_WIDTH, label);
    text_escape(&line, text, strlen(text), "");
    buffer_add_char(&line, '\n');
    console_flush(OUTPUT_STDOUT, &line);
}

PRINTF_LIKE(3, 4)
static void note(const char *verdict, const struct check *check, const char *format, ...)
{
    struct error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    print(verdict, check->label, line.text);
}

static bool fail(const struct check *check, const char *cause)
{
    print("FAIL", check->label, cause);
    struct buffer advice = {0};
    buffer_printf(&advice, "\nTo mend it: %s\n", check->advice);
    console_flush(OUTPUT_STDOUT, &advice);
    return false;
}

static void note_expiry(const struct check *check, const char *what, int64_t expires_at)
{
    int64_t left_ms = expires_at - clock_wall_ms();
    if (left_ms < EXPIRY_WARNING_MS)
        note("warn", check, "%s expires on %s, in %s", what, clock_date(expires_at).text,
             units_span(left_ms > 0 ? left_ms : 0).text);
    else
        note("ok", check, "%s is valid until %s", what, clock_date(expires_at).text);
}

static const struct check *const files[] = {[TLS_PART_CA] = &ca,
                                            [TLS_PART_CERT] = &certificate,
                                            [TLS_PART_KEY] = &key,
                                            [TLS_PART_CRL] = &crl};

static bool check_key(struct visit *visit)
{
    const char *path = visit->settings->tls.key;
    struct error error;
    if (!tls_credentials_check_key(net_credentials(visit->net), &error))
        return fail(&key, error.text);
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & (S_IRWXO | S_IWGRP)))
        note("warn", &key, "%s is open to other users: chmod 600 it", path);
    else
        note("ok", &key, "%s matches your certificate", path);
    return true;
}

static bool check_crl(struct visit *visit)
{
    const char *path = visit->settings->tls.crl;
    struct error error;
    if (!tls_credentials_check_crl(net_credentials(visit->net), &error))
        return fail(&crl, error.text);
    int64_t expires_at = net_identity(visit->net)->crl_expires_at;
    if (strcmp(path, SETTING_NONE) == 0)
        note("warn", &crl, "none: a revoked node is still trusted");
    else if (expires_at)
        note_expiry(&crl, path, expires_at);
    else
        note("ok", &crl, "%s never expires", path);
    return true;
}

static bool check_certificate(struct visit *visit)
{
    struct error error;
    if (!tls_credentials_check_own(net_credentials(visit->net), TLS_CLIENT, &error))
        return fail(&certificate, error.text);
    const struct net_identity *own = net_identity(visit->net);
    note_expiry(&certificate, own->name, own->cert_expires_at);
    return true;
}

static void check_sessions(struct visit *visit)
{
    const struct net_settings *settings = visit->settings;
    if (tls_credentials_key_was_encrypted(net_credentials(visit->net))) {
        note("ok", &sessions, "not kept, as the key has a passphrase");
        return;
    }
    if (!settings->state_dir || !settings->session_lifetime_ms) {
        note("ok", &sessions, "turned off");
        return;
    }
    struct session_cache *store =
        session_cache_new(settings->state_dir, "", settings->session_lifetime_ms);
    struct error error;
    if (session_cache_check(store, &error))
        note("ok", &sessions, "kept for %s", units_span(settings->session_lifetime_ms).text);
    else
        note("warn", &sessions, "not kept, so every contact is slow: %s", error.text);
    session_cache_free(store);
}

static void on_step(void *context UNUSED, enum connection_step step, const char *detail)
{
    note("ok", &steps[step], "%s", detail);
}

static void leave(struct visit *visit)
{
    connection_close(visit->connection);
    event_base_loopbreak(visit->base);
}

static void on_line(void *context, const char *line, size_t length)
{
    struct visit *visit = context;
    struct error error;
    reply_free(&visit->reply);
    if (!reply_parse(&visit->reply, line, length, &error)) {
        reply_free(&visit->reply);
        error_set(&error, "the node sent %s", error.text);
        fail(&steps[STEP_REPLY], error.text);
        leave(visit);
    } else if (visit->reply.type == REPLY_RESULT) {
        leave(visit);
    }
}

static void on_closed(void *context, const struct connection_closed *closed)
{
    struct visit *visit = context;
    const char *proxy = visit->host->proxy ? visit->host->proxy : visit->settings->proxy;
    const struct check *check = &steps[closed->step];
    if (visit->host->via == VIA_BROKER && broker_steps[closed->step].label)
        check = &broker_steps[closed->step];
    else if (proxy && strcmp(proxy, SETTING_NONE) != 0 && closed->step <= STEP_CONNECT)
        check = closed->step == STEP_LOOKUP ? &proxy_lookup : &proxy_connection;
    fail(check, closed->message);
    event_base_loopbreak(visit->base);
}

static void on_silence(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    fail(&steps[STEP_REPLY], "the node took the request and did not answer in time");
    leave(context);
}

/* The result, which lasts until the next question, or NULL once a failure has been reported. */
static const struct result *ask(struct visit *visit, enum op op, bool tell_steps)
{
    const struct connection_handler handler = {
        .on_line = on_line, .on_closed = on_closed, .on_step = tell_steps ? on_step : NULL};
    reply_free(&visit->reply);
    struct buffer request = {0};
    request_format(&request, &(struct request){.op = op});
    visit->connection =
        connection_open(visit->net, visit->host, request.data, request.length, &handler, visit);
    buffer_free(&request);
    struct event *silence = evtimer_new(visit->base, on_silence, visit);
    struct timeval patience = clock_timeval(2 * visit->settings->connect_timeout_ms);
    evtimer_add(silence, &patience);
    event_base_dispatch(visit->base);
    event_free(silence);
    return visit->reply.type == REPLY_RESULT ? &visit->reply.result : NULL;
}

static bool check_outcome(const struct result *result)
{
    if (result->outcome == OUTCOME_OK)
        return result->info || fail(&steps[STEP_REPLY], "the node said nothing about itself");
    struct error cause;
    error_set(&cause, "%s: %s", outcome_name(result->outcome),
              result->message ? result->message : "no cause given");
    if (result->outcome != OUTCOME_DENIED)
        return fail(&steps[STEP_REPLY], cause.text);
    return fail(result->cause == CAUSE_ACL_BROKEN ? &acl_file : &acl, cause.text);
}

static bool check_clock(const struct info *info)
{
    int64_t node_ms = info->now_at;
    if (!node_ms)
        return fail(&steps[STEP_REPLY], "the node did not tell its time");
    int64_t skew_ms = node_ms - clock_wall_ms();
    struct error text;
    if (llabs(skew_ms) < SECOND_MS)
        error_set(&text, "the node's is within a second of this host's");
    else
        error_set(&text, "the node's is %s %s this host's", units_span(llabs(skew_ms)).text,
                  skew_ms > 0 ? "ahead of" : "behind");
    if (llabs(skew_ms) > CLOCK_SKEW_MAX_MS)
        return fail(&node_clock, text.text);
    note("ok", &node_clock, "%s", text.text);
    return true;
}

static void note_state(const struct info *info, const struct net_identity *own)
{
    const struct hold_info *hold = info->hold;
    if (info->cert_expires_at)
        note_expiry(&node_state, "its certificate", info->cert_expires_at);
    if (info->crl_expires_at)
        note_expiry(&node_state, "its CRL", info->crl_expires_at);
    char *stale = wording_stale_crl(info, own);
    if (stale)
        note("warn", &node_state, "%s", stale);
    free(stale);
    if (info->broker && info->broker->connected && info->broker->server)
        note("ok", &node_state, "connected to the broker %s", info->broker->server);
    else if (info->broker && info->broker->problem)
        note("warn", &node_state, "no connection to its broker: %s", info->broker->problem);
    if (hold && hold->caller && hold->reason)
        note("warn", &node_state, "held by %s: %s", hold->caller, hold->reason);
    if (info->disabled)
        note("warn", &node_state, "its agent is disabled: %s", info->disabled);
}

static void note_trouble(const struct info *info)
{
    for (size_t at = 0; at < info->trouble.count && at < TROUBLES_SHOWN_MAX; at++)
        note("warn", &node_health, "%s", info->trouble.items[at]);
    if (info->trouble.count > TROUBLES_SHOWN_MAX)
        note("warn", &node_health, "and %zu more", info->trouble.count - TROUBLES_SHOWN_MAX);
    if (info->trouble.count)
        note("warn", &node_health, "there, \"roused --check\" and the log say more");
}

static void note_actions(const struct info *info)
{
    struct buffer names = {0};
    for (size_t i = 0; i < info->action_count; i++)
        if (info->actions[i].name)
            buffer_printf(&names, "%s%s", names.length ? ", " : "", info->actions[i].name);
    for (size_t i = 0; i < info->also.count; i++)
        buffer_printf(&names, "%s%s", names.length ? ", " : "", info->also.items[i]);
    if (names.length)
        note("ok", &acl, "you may use %s", names.data);
    else
        note("warn", &acl, "you are known there, but it has no action that you may use");
    buffer_free(&names);
}

static bool check_node(struct visit *visit)
{
    const struct result *result = ask(visit, OP_STATUS, true);
    if (!result)
        return false;
    note("ok", &steps[STEP_OWN_CERTIFICATE], "it accepted your certificate");
    if (!check_outcome(result))
        return false;
    /* Before the clock, whose failure ends the walk, and which the trouble may explain. */
    note_trouble(result->info);
    if (!check_clock(result->info))
        return false;
    note_state(result->info, net_identity(visit->net));
    result = ask(visit, OP_ACTIONS, false);
    if (!result || !check_outcome(result))
        return false;
    note_actions(result->info);
    return true;
}

static bool examine(struct visit *visit)
{
    struct net_settings without_sessions = *visit->settings;
    without_sessions.state_dir = NULL;
    struct error error;
    enum tls_part at_fault = TLS_PART_KEY;
    visit->net = net_new(visit->base, &without_sessions, &at_fault, &error);
    if (!visit->net)
        return fail(files[at_fault], error.text);
    if (!check_key(visit) || !check_crl(visit) || !check_certificate(visit))
        return false;
    check_sessions(visit);
    if (visit->host->via == VIA_BROKER && !net_use_broker(visit->net, visit->settings, &error))
        return fail(&broker_files, error.text);
    return check_node(visit);
}

static bool examine_host(const char *config_file, const struct net_settings *settings,
                         const struct host *host)
{
    const char *proxy = host->proxy ? host->proxy : settings->proxy;
    struct error error;
    if (host->problem)
        return fail(&configuration, host->problem);
    if (proxy && !net_check_proxy(proxy, &error))
        return fail(&configuration, error.text);
    note("ok", &configuration, "%s", config_file ? config_file : "no rouse.conf, so the defaults");

    struct visit visit = {.base = event_base_new(), .settings = settings, .host = host};
    if (!visit.base)
        return fail(&configuration, "cannot make an event loop");
    bool ok = examine(&visit);
    if (ok) {
        struct buffer verdict = {0};
        buffer_printf(&verdict, "\nNothing stands between you and %s.\n", host->name);
        console_flush(OUTPUT_STDOUT, &verdict);
    }
    reply_free(&visit.reply);
    net_free(visit.net);
    event_base_free(visit.base);
    return ok;
}

int command_doctor(struct tool *tool)
{
    struct error error;
    struct net_settings settings = {0};
    bool usable = tool_has_targets(tool, 0) && tool_configure(tool, &error) &&
                  tool_select(tool, 0, &error) && tool_net_settings(tool, &settings, &error);
    if (!tool_has_targets(tool, 0) || tool->fleet.hosts.count > 1) {
        error_set(&error, "\"doctor\" examines exactly one host");
        return tool_refuse(&error);
    }
    bool well = usable ? examine_host(tool->config.file, &settings, tool->fleet.hosts.items)
                       : fail(&configuration, error.text);
    return well ? STATUS_GOOD : STATUS_NOT_GOOD;
}
