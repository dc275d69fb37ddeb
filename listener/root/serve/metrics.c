#include "listener/root/serve/metrics.h"

#include <inttypes.h>

#include "build_settings.h"
#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/serve/hold.h"
#include "listener/root/serve/ledger.h"
#include "listener/root/serve/queue.h"
#include "listener/root/serve/warden.h"
#include "listener/root/system/log.h"

static void describe(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP rouse_%s %s\n# TYPE rouse_%s %s\n", name, help, name, type);
}

static void add_gauge(struct buffer *out, const char *name, int64_t value, const char *help)
{
    describe(out, name, "gauge", help);
    buffer_printf(out, "rouse_%s %" PRId64 "\n", name, value);
}

static void add_time(struct buffer *out, const char *name, int64_t wall_ms, const char *help)
{
    if (wall_ms)
        add_gauge(out, name, wall_ms / SECOND_MS, help);
}

/* The usual outcomes show from zero, so that their first increase can be seen. */
static void add_runs(struct buffer *out)
{
    const struct config *config = warden_config();
    const json_t *runs = json_object_get(ledger_contents(), "runs");
    describe(out, "runs_total", "counter", "Runs that have ended.");
    for (size_t i = 0; i < config->action_count; i++) {
        const char *action = config->actions[i].name;
        for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
            int64_t count = wire_number(json_object_get(runs, action), outcome_name(outcome), 0);
            if (count || outcome == OUTCOME_OK || outcome == OUTCOME_CHANGED ||
                outcome_kind(outcome) == OUTCOME_KIND_FAILED)
                buffer_printf(out, "rouse_runs_total{action=\"%s\",outcome=\"%s\"} %" PRId64 "\n",
                              action, outcome_name(outcome), count);
        }
    }
}

static void add_refusals(struct buffer *out)
{
    static const enum outcome refusals[] = {OUTCOME_HELD, OUTCOME_BUSY, OUTCOME_DENIED,
                                            OUTCOME_INVALID, OUTCOME_UNTRUSTED};
    describe(out, "refusals_total", "counter", "Requests that were turned away.");
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const char *name = outcome_name(refusals[i]);
        buffer_printf(out, "rouse_refusals_total{outcome=\"%s\"} %" PRId64 "\n", name,
                      wire_number(json_object_get(ledger_contents(), "refusals"), name, 0));
    }
}

void metrics_write(void)
{
    static struct ration ration = {.what = "notes on the failing metrics_file"};
    const char *path = warden_config()->metrics_file;
    if (!path)
        return;
    struct buffer out = {0};
    describe(&out, "info", "gauge", "The listener's version.");
    buffer_add_text(&out, "rouse_info{version=\"" ROUSE_VERSION "\"} 1\n");
    add_runs(&out);
    add_refusals(&out);
    add_time(&out, "last_success_timestamp_seconds",
             wire_number(ledger_contents(), "last_success_at", 0),
             "When a convergence run through rouse last succeeded.");
    add_gauge(&out, "held", hold_job() != NULL, "Whether the node is on hold.");
    add_gauge(&out, "jobs_waiting", (int64_t)queue_waiting_count(), "Jobs yet to start.");
    add_gauge(&out, "acl_ok", warden_policy()->acl != NULL,
              "0 while a broken ACL refuses everyone.");
    json_t *troubles = warden_troubles();
    add_gauge(&out, "config_ok", json_array_size(troubles) == 0,
              "0 while another broken file is not in force.");
    json_decref(troubles);
    add_time(&out, "cert_expiry_timestamp_seconds",
             fronts_identity(warden_fronts())->cert_expires_at,
             "When the node's certificate expires.");
    add_time(&out, "crl_expiry_timestamp_seconds", fronts_identity(warden_fronts())->crl_expires_at,
             "When the CRL expires.");
    struct error error;
    if (!file_replace(path, out.data, out.length, 0644, FILE_CACHED, &error) &&
        ration_take(&ration))
        log_warning("%s", error.text);
    buffer_free(&out);
}
