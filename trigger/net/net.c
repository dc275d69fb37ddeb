/* The pool itself: credentials and limits. The connections are in connection.c. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/net/dial.h"
#include "common/protocol/wire.h"
#include "common/tls/passphrase.h"
#include "trigger/net/brokered.h"
#include "trigger/net/pool.h"
#include "trigger/net/resolver.h"
#include "trigger/net/session_cache.h"
#include "trigger/net/workers.h"
#include "trigger/process/stall.h"

#define DESCRIPTORS_MAX ((rlim_t)1 << 20)
/* For the event loop, the job's record, a session file and the like. */
#define DESCRIPTORS_KEPT 20
/* Workers get at most one descriptor in this many. */
#define DESCRIPTORS_PER_WORKER 16

static size_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max < DESCRIPTORS_MAX ? limit.rlim_max : DESCRIPTORS_MAX,
                            limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

static size_t count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores)
                                                           : NET_WORKERS_MAX;
}

static void set_limits(struct net *net, int64_t wanted_workers)
{
    size_t descriptors = raise_descriptor_limit();
    size_t workers = wanted_workers > 0 ? (size_t)wanted_workers : count_cores();
    if (workers > NET_WORKERS_MAX)
        workers = NET_WORKERS_MAX;
    if (workers > descriptors / DESCRIPTORS_PER_WORKER)
        workers = descriptors / DESCRIPTORS_PER_WORKER;
    net->throttle.workers = workers ? workers : 1;
    size_t kept = DESCRIPTORS_KEPT + workers + descriptors / LOOKUPS_PER_HELPER;
    net->capacity = descriptors > kept + DIAL_SOCKETS ? (descriptors - kept) / DIAL_SOCKETS : 1;
}

static bool load_credentials(struct net *net, const struct net_settings *settings,
                             enum tls_part *at_fault, struct error *error)
{
    prctl(PR_SET_DUMPABLE, 0); /* a core would hold the key */
    struct tls_files files = {0};
    bool readable = tls_files_read(&files, &settings->tls, error);
    if (readable)
        net->credentials = tls_credentials_parse(&files, passphrase_ask, error);
    bool ok = net->credentials && tls_credentials_crl_parsed(net->credentials, error);
    if (ok) {
        /* A stored session would stand in for the key, with no passphrase asked. */
        bool resumes = settings->state_dir && !tls_credentials_key_was_encrypted(net->credentials);
        int64_t lifetime_ms = resumes ? settings->session_lifetime_ms : 0;
        net->endpoint = tls_endpoint_new(net->credentials, TLS_CLIENT, lifetime_ms);
        tls_endpoint_set_alpn(net->endpoint, WIRE_REVISION_ALPN);
        if (settings->state_dir)
            net->cache = session_cache_new(settings->state_dir, tls_files_fingerprint(&files).text,
                                           lifetime_ms);
    } else {
        *at_fault = !readable          ? tls_files_last_read(&files)
                    : net->credentials ? TLS_PART_CRL
                                       : tls_credentials_find_fault(&files);
    }
    tls_files_free(&files);
    return ok;
}

bool net_check_proxy(const char *url, struct error *error)
{
    if (strcmp(url, SETTING_NONE) == 0)
        return true;
    if (strncasecmp(url, "socks5", strlen("socks5")) != 0)
        return error_set(error, "only a SOCKS5 proxy will do, given as socks5://HOST:PORT");
    struct proxy proxy;
    bool ok = proxy_parse(url, &proxy, error);
    proxy_free(&proxy);
    return ok;
}

struct net *net_new(struct event_base *base, const struct net_settings *settings,
                    enum tls_part *at_fault, struct error *error)
{
    if (settings->proxy && !net_check_proxy(settings->proxy, error))
        return NULL;
    struct net *net = xcalloc(1, sizeof *net);
    TAILQ_INIT(&net->urgent);
    TAILQ_INIT(&net->waiting);
    TAILQ_INIT(&net->begun);
    if (!load_credentials(net, settings, at_fault, error)) {
        net_free(net);
        return NULL;
    }
    signal(SIGPIPE, SIG_IGN);
    set_limits(net, settings->workers);
    net->base = base;
    net->proxy = settings->proxy ? xstrdup(settings->proxy) : NULL;
    net->connect_timeout_ms = settings->connect_timeout_ms;
    if (base) {
        net->resolver = resolver_new(base);
        net->workers = workers_new(base, net->endpoint, net->throttle.workers);
        net->stall_watch = stall_watch(base);
        net->admit = evtimer_new(base, connections_admit, net);
    }
    return net;
}

static bool load_broker_credentials(struct net *net, const struct net_settings *settings,
                                    struct error *error)
{
    struct tls_paths paths = broker_tls_paths(settings->broker, &settings->tls);
    struct tls_files files = {0};
    if (tls_files_read(&files, &paths, error))
        net->broker_credentials = tls_credentials_parse(&files, passphrase_ask, error);
    tls_files_free(&files);
    if (!net->broker_credentials)
        return error_set(error, "[broker]: %s", error->text);
    net->broker_endpoint = tls_endpoint_new(net->broker_credentials, TLS_CLIENT, 0);
    return true;
}

bool net_use_broker(struct net *net, const struct net_settings *settings, struct error *error)
{
    struct broker_settings broker = *settings->broker;
    if (net->brokered)
        return true;
    if (!broker.urls.count)
        return error_set(error, "there is no broker to go through: rouse.conf needs a [broker] "
                                "section with its url");
    if ((broker.ca || broker.cert) && !load_broker_credentials(net, settings, error))
        return false;
    if (!broker.proxy && net->proxy && strcmp(net->proxy, SETTING_NONE) != 0)
        broker.proxy = net->proxy;
    net->brokered = brokered_new(&(struct brokered_setup){
        .base = net->base,
        .endpoint = net->broker_endpoint ? net->broker_endpoint : net->endpoint,
        .names = resolver_service(net->resolver),
        .settings = &broker,
        .admin = tls_credentials_identity(net->credentials)->name,
        .timeout_ms = net->connect_timeout_ms,
    });
    return true;
}

bool net_roll_call(struct net *net, struct strlist *names, struct error *error)
{
    return brokered_roll_call(net->brokered, names, error);
}

const struct net_identity *net_identity(struct net *net)
{
    const struct tls_identity *own = tls_credentials_identity(net->credentials);
    net->identity = (struct net_identity){
        own->name,       own->role,
        own->serial,     own->issuer,
        own->expires_at, .crl_expires_at = tls_credentials_crl_expires_at(net->credentials)};
    net->identity.crl_count =
        tls_credentials_list_crls(net->credentials, net->identity.crls, INFO_CRLS_MAX);
    return &net->identity;
}

struct tls_credentials *net_credentials(struct net *net)
{
    return net->credentials;
}

int64_t net_round_trip_ms(const struct net *net)
{
    return net->round_trip_count ? net->round_trip_sum_us / net->round_trip_count / 1000 : 0;
}

size_t net_capacity(const struct net *net)
{
    return net->capacity;
}

void net_free(struct net *net)
{
    if (!net)
        return;
    while (!TAILQ_EMPTY(&net->urgent))
        connection_close(TAILQ_FIRST(&net->urgent));
    while (!TAILQ_EMPTY(&net->waiting))
        connection_close(TAILQ_FIRST(&net->waiting));
    while (!TAILQ_EMPTY(&net->begun))
        connection_close(TAILQ_FIRST(&net->begun));
    brokered_free(net->brokered);
    tls_endpoint_free(net->broker_endpoint);
    tls_credentials_free(net->broker_credentials);
    if (net->base) {
        event_free(net->admit);
        event_free(net->stall_watch);
        workers_free(net->workers);
        resolver_free(net->resolver);
    }
    if (net->cache) {
        session_cache_prune(net->cache);
        session_cache_free(net->cache);
    }
    if (net->endpoint)
        tls_endpoint_free(net->endpoint);
    if (net->credentials)
        tls_credentials_free(net->credentials);
    free(net->proxy);
    free(net);
}
