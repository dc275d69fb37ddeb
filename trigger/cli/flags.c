#include "trigger/cli/flags.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/protocol/condition.h"
#include "common/protocol/name.h"
#include "common/protocol/request.h"
#include "common/protocol/wire.h"
#include "trigger/enrol/fingerprint.h"
#include "trigger/net/net.h"
#include "trigger/output/digest.h"
#include "trigger/targets/host.h"

static bool check_text(const char *value, struct error *error)
{
    if (!*value)
        return error_set(error, "the value is empty");
    return text_is_plain(value) || error_set(error, "the value must be UTF-8 text on one line");
}

static bool check_path(const char *value, struct error *error)
{
    return *value || error_set(error, "the value is empty");
}

static bool check_via(const char *value, struct error *error)
{
    return via_parse(value, &(enum via){0}, error);
}

static bool check_place(const char *value, struct error *error)
{
    char *host;
    int port;
    bool ok = broker_url_parse(value, &host, &port, error) && !strchr(value, '/');
    free(host);
    return ok || error_set(error, "\"%s\" is not of the form HOST or HOST:PORT", value);
}

/* The job's record must give it back byte for byte. */
static bool check_command(const char *value, struct error *error)
{
    size_t length = strlen(value);
    if (length > WIRE_VALUE_MAX)
        return error_set(error, "longer than %d bytes; put it in a script", WIRE_VALUE_MAX);
    return check_path(value, error) &&
           (text_is_utf8(value, length) || error_set(error, "the value must be UTF-8 text"));
}

static bool check_reason(const char *value, struct error *error)
{
    if (strlen(value) > WIRE_REASON_MAX)
        return error_set(error, "longer than %d bytes", WIRE_REASON_MAX);
    return check_text(value, error);
}

static bool check_condition(const char *value, struct error *error)
{
    struct condition condition;
    return condition_parse(value, &condition, error) && check_text(value, error);
}

static bool check_time(const char *value, struct error *error)
{
    int64_t span_ms;
    return units_duration(value, &span_ms, error);
}

static bool check_time_within(const char *value, int64_t least_ms, struct error *error)
{
    int64_t span_ms;
    if (!units_duration(value, &span_ms, error))
        return false;
    return (span_ms >= least_ms && span_ms <= REQUEST_SPAN_MAX_MS) ||
           error_set(error, "must be from %s to %s", units_span(least_ms).text,
                     units_span(REQUEST_SPAN_MAX_MS).text);
}

static bool check_delay(const char *value, struct error *error)
{
    return check_time_within(value, 0, error);
}

static bool check_limit(const char *value, struct error *error)
{
    return check_time_within(value, 1, error);
}

static bool check_period(const char *value, struct error *error)
{
    int64_t span_ms;
    return units_duration(value, &span_ms, error) &&
           (span_ms >= SECOND_MS || error_set(error, "must be 1s or more"));
}

static bool check_share(const char *value, struct error *error)
{
    struct share share;
    return units_share(value, &share, error);
}

static bool check_some(const char *value, struct error *error)
{
    struct share share;
    return units_share(value, &share, error) &&
           (share.amount > 0 || error_set(error, "must be more than 0"));
}

static bool check_passes(const char *value, struct error *error)
{
    int64_t number;
    return units_number(value, 1, REQUEST_PASSES_MAX, &number, error);
}

static bool check_port(const char *value, struct error *error)
{
    int64_t number;
    return units_number(value, 1, UINT16_MAX, &number, error);
}

static bool check_fingerprint(const char *value, struct error *error)
{
    struct fingerprint fingerprint;
    return fingerprint_parse(value, &fingerprint, error);
}

const struct flag_row flag_table[FLAG_COUNT] = {
    [FLAG_NOOP] = {"noop", .help = "report what would change, and change nothing",
                   .heading = "Options"},
    [FLAG_NO_NOOP] = {"no-noop", .help = "enforce even where puppet.conf says noop = true"},
    [FLAG_DIFF] = {"diff", .help = "show how the contents of files change"},
    [FLAG_TAG] = {"tag", "t", "TAG", "apply only resources with this tag", check_text,
                  .repeats = true},
    [FLAG_SKIP_TAG] = {"skip-tag", NULL, "TAG", "leave out resources with this tag", check_text,
                       .repeats = true},
    [FLAG_ENVIRONMENT] = {"environment", NULL, "NAME", "use this Puppet environment",
                          .check = check_text},
    [FLAG_IGNORESCHEDULES] = {"ignoreschedules", .help = "apply resources outside their schedules"},
    [FLAG_UNTIL_STABLE] = {"until-stable", NULL, "N",
                           "repeat until nothing changes, N runs at most", .check = check_passes},
    [FLAG_WAIT_BACK] = {"wait-back", .help = "keep each host's slot until it has rebooted"},
    [FLAG_FACT] = {"fact", NULL, "NAME", "show this fact only, as a column", check_text,
                   .repeats = true},
    [FLAG_GROUPS] = {"groups", .help = "print the groups and their sizes instead"},
    [FLAG_FOLLOW] = {"follow", "f", .help = "wait for the hosts that are still running"},
    [FLAG_FOR] = {"for", NULL, "TIME", "how long it lasts (a hold: 30m; a disable: no end)",
                  .check = check_period},
    [FLAG_EXTEND] = {"extend", .help = "make the hold that you have last --for from now"},
    [FLAG_KEEP_ON_FAILURE] = {"keep-on-failure",
                              .help = "leave the hold standing if the command fails"},
    [FLAG_FORCE] = {"force", .help = "end the hold whoever took it"},
    [FLAG_SINCE] = {"since", NULL, "TIME", "only the last TIME, such as 7d", .check = check_period},
    [FLAG_BY] = {"by", NULL, "WHO", "only that caller's, by its certificate's name",
                 .check = check_reason},
    [FLAG_ACTION] = {"action", NULL, "NAME", "only this action, or hold, disable and so on",
                     .check = name_check},
    [FLAG_SERVER] = {"server", NULL, "HOST[:PORT]", "Puppet's CA server (default port 8140)",
                     .check = check_text},
    [FLAG_FINGERPRINT] = {"fingerprint", NULL, "SHA256", "trust the CA file that has this sum",
                          .check = check_fingerprint},
    [FLAG_FOREGROUND] = {"foreground", "f", .help = "wait for each run to end"},
    [FLAG_TEST] = {"test", .help = "print the hosts and contact none"},
    [FLAG_PING] = {"ping", "P", .help = "no effect: a dead host always fails by itself"},
    [FLAG_DEBUG] = {"debug", "d", .help = "print the request on stderr"},
    [FLAG_REASON] = {"reason", NULL, "TEXT", "why, for the nodes' audit logs",
                     .check = check_reason},
    [FLAG_DRY_RUN] = {"dry-run", .help = "ask each node whether it would accept, and do nothing"},
    [FLAG_YES] = {"yes", "y", .help = "go ahead without asking"},

    [FLAG_HOST] = {"host", NULL, "HOST", "add this host", check_text, .repeats = true,
                   .heading = "Targets"},
    [FLAG_CLASS] = {"class", "c", "GROUP", "add this group of the inventory", check_text,
                    .repeats = true},
    [FLAG_ALL] = {"all", "a", .help = "add every host of the inventory"},
    [FLAG_NO_FQDN] = {"no-fqdn", "n", .help = "do not complete short names with the domain"},
    [FLAG_PUPPETPORT] = {"puppetport", NULL, "PORT", "the port of hosts that name none",
                         .check = check_port},
    [FLAG_QUERY] = {"query", NULL, "PQL", "add the hosts that PuppetDB finds", check_path,
                    .repeats = true},
    [FLAG_INVENTORY] = {"inventory", "i", "FILE", "use this inventory, not the configured one",
                        check_path, .repeats = true},
    [FLAG_EXCLUDE] = {"exclude", "x", "TARGET", "leave these hosts out", check_path,
                      .repeats = true},
    [FLAG_WHERE] = {"where", NULL, "FACT=VALUE",
                    "only nodes with this fact; also !=, *, and < > <= >=", check_condition,
                    .repeats = true},

    [FLAG_PARALLEL] = {"parallel", "p", "N|N%", "how many hosts at once", check_some,
                       .key = "parallel", .heading = "Pacing"},
    [FLAG_BATCH] = {"batch", NULL, "N|N%", "finish this many hosts before starting more",
                    check_some, .key = "batch"},
    [FLAG_BATCH_WAIT] = {"batch-wait", NULL, "TIME", "pause after the canary and between batches",
                         check_time, .key = "batch_wait"},
    [FLAG_CANARY] = {"canary", NULL, "N|N%", "this many hosts must succeed before the rest start",
                     check_share, .key = "canary"},
    [FLAG_MAX_FAIL] = {"max-fail", NULL, "N|N%", "start no more hosts once more than N have failed",
                       check_share, .key = "max_fail"},
    [FLAG_QUORUM] = {"quorum", NULL, "N|N%", "go ahead only if this many hosts are ready",
                     check_some, .key = "quorum"},
    [FLAG_ALLOW_DOWN] = {"allow-down", NULL, "N|N%", "this many hosts may be unreachable",
                         .check = check_share},
    [FLAG_KEEP_TRYING] = {"keep-trying", NULL, "TIME",
                          "go on trying unreachable hosts for this long", .check = check_delay},

    [FLAG_BEFORE] = {"before", NULL, "COMMAND",
                     "run this here before each host; it gets $ROUSE_HOST", check_command,
                     .heading = "Gates"},
    [FLAG_AFTER] = {"after", NULL, "COMMAND",
                    "run this here after each; it gets $ROUSE_OUTCOME too", .check = check_command},
    [FLAG_HOOK_TIMEOUT] = {"hook-timeout", NULL, "TIME",
                           "how long either of those may take (default 10m)", .check = check_limit},
    [FLAG_CHECK] = {"check", NULL, "ACTION", "repeat this on the node until it succeeds",
                    .check = check_text},
    [FLAG_CHECK_FOR] = {"check-for", NULL, "TIME", "for this long at most (default 1m)",
                        .check = check_delay},
    [FLAG_CONFIRM] = {"confirm", .help = "ask after the canary and between batches"},
    [FLAG_NO_GATES] = {"no-gates", .help = "go without the job's gates, but for those given now"},

    [FLAG_NO_WAIT] = {"no-wait", .help = "return once the nodes have accepted",
                      .heading = "Waiting"},
    [FLAG_IN] = {"in", NULL, "TIME", "start this much later, and do not wait",
                 .check = check_delay},
    [FLAG_SPLAY] = {"splay", NULL, "TIME", "start at random within this time, and do not wait",
                    .check = check_delay},
    [FLAG_DETACH] = {"detach", .help = "print the job's id, and go on in the background"},
    [FLAG_TIMEOUT] = {"timeout", NULL, "TIME", "how long to wait for each host; never ends a run",
                      check_limit, .key = "timeout"},
    [FLAG_CONNECT_TIMEOUT] = {"connect-timeout", NULL, "TIME",
                              "how long to wait for a connection (default 10s)", check_limit,
                              .key = "connect_timeout"},

    [FLAG_JSON] = {"json", .help = "print JSON Lines", .heading = "Output"},
    [FLAG_STREAM] = {"stream", .help = "print \"host: line\" as it arrives, as pdsh does"},
    [FLAG_OUTDIR] = {"outdir", NULL, "DIR", "save HOST.stdout and HOST.stderr there",
                     .check = check_path},
    [FLAG_BY_HOST] = {"by-host", .help = "show each host's own text, not the changes by resource"},
    [FLAG_REPORT] = {"report", NULL, "FILE", "also write Markdown (.md) or JUnit (.xml) there",
                     report_files_check_name, .repeats = true},
    [FLAG_DETAILED_EXIT] = {"detailed-exit",
                            .help = "exit 3, not 0, if anything changed or is pending"},

    [FLAG_ADMIN] = {"admin", NULL, "NAME",
                    "let this certificate call nodes, as client-only ones may", check_text,
                    .repeats = true, .heading = "The server"},
    [FLAG_LISTEN] = {"listen", NULL, "HOST:PORT", "for nodes and admins (default 0.0.0.0:4222)",
                     .check = check_place},
    [FLAG_ROUTE] = {"route", NULL, "HOST:PORT", "a server of the cluster (default port 6222)",
                    check_place, .repeats = true},
    [FLAG_CLUSTER_LISTEN] = {"cluster-listen", NULL, "HOST:PORT",
                             "for the other servers (default 0.0.0.0:6222)", .check = check_place},
    [FLAG_TLS_DIR] = {"tls-dir", NULL, "DIR", "where it has its TLS files (default /etc/nats)",
                      .check = check_text},

    [FLAG_PROXY] = {"proxy", NULL, "URL", "connect through socks5://HOST:PORT", net_check_proxy,
                    .key = "proxy", .heading = "General"},
    [FLAG_VIA] = {"via", NULL, "WAY", "reach every host by broker or direct", check_via,
                  .key = "via"},
    [FLAG_CONFIG] = {"config", "c", "FILE", "read this rouse.conf", .check = check_path},
    [FLAG_HELP] = {"help", "h", .help = "show the help"},
    [FLAG_VERSION] = {"version", "V", .help = "show the version and the TLS library"},
};
