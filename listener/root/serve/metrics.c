#include "listener/root/serve/metrics.h"

#include <inttypes.h>
#include <stdlib.h>

#include "build_settings.h"
#include "common/base/files.h"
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
static void add_runs(struct buffer *out, const struct policy *policy, const struct ledger *ledger)
{
    describe(out, "runs_total", "counter", "Runs that have ended.");
    for (size_t i = 0; i < policy->action_count; i++) {
        const char *action = policy->actions[i].name;
        for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
            int64_t count = ledger_action(ledger, action)->runs[outcome];
            if (count || outcome == OUTCOME_OK || outcome == OUTCOME_CHANGED ||
                outcome_kind(outcome) == OUTCOME_KIND_FAILED)
                buffer_printf(out, "rouse_runs_total{action=\"%s\",outcome=\"%s\"} %" PRId64 "\n",
                              action, outcome_name(outcome), count);
        }
    }
}

static void add_refusals(struct buffer *out, const struct ledger *ledger)
{
    static const enum outcome refusals[] = {OUTCOME_HELD, OUTCOME_BUSY, OUTCOME_DENIED,
                                            OUTCOME_INVALID, OUTCOME_UNTRUSTED};
    describe(out, "refusals_total", "counter", "Requests that were turned away.");
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const char *name = outcome_name(refusals[i]);
        buffer_printf(out, "rouse_refusals_total{outcome=\"%s\"} %" PRId64 "\n", name,
                      ledger->refusals[refusals[i]]);
    }
}

static void format(struct buffer *out, const struct metrics *metrics)
{
    describe(out, "info", "gauge", "The listener's version.");
    buffer_add_text(out, "rouse_info{version=\"" ROUSE_VERSION "\"} 1\n");
    add_runs(out, &metrics->config->policy, metrics->ledger);
    add_refusals(out, metrics->ledger);
    add_time(out, "last_success_timestamp_seconds", metrics->ledger->last_success_at,
             "When a convergence run through rouse last succeeded.");
    add_gauge(out, "held", metrics->queue->hold != NULL, "Whether the node is on hold.");
    add_gauge(out, "disabled", metrics->queue->disable != NULL,
              "Whether rouse disable is in force.");
    add_gauge(out, "jobs_waiting", (int64_t)queue_waiting_count(metrics->queue),
              "Jobs yet to start.");
    add_gauge(out, "acl_ok", metrics->config->policy.acl != NULL,
              "0 while a broken ACL refuses everyone.");
    add_gauge(out, "config_ok", metrics->config_ok, "0 while another broken file is not in force.");
    add_time(out, "cert_expiry_timestamp_seconds", metrics->identity->cert_expires_at,
             "When the node's certificate expires.");
    add_time(out, "crl_expiry_timestamp_seconds", metrics->identity->crl_expires_at,
             "When the CRL expires.");
    if (!metrics->broker)
        return;
    add_gauge(out, "broker_connected", metrics->broker->connected,
              "Whether the node is connected to its broker.");
    add_time(out, "broker_since_timestamp_seconds", metrics->broker->since_at,
             "When it last connected, or stopped being connected.");
}

struct writing {
    struct task task;
    char *path;
    struct buffer text;
    bool written;
    struct error error;
};

static void run_writing(struct task *task)
{
    struct writing *writing = (struct writing *)task;
    writing->written = file_replace(writing->path, writing->text.data, writing->text.length, 0644,
                                    FILE_CACHED, &writing->error);
}

static void finish_writing(struct task *task, enum task_end end)
{
    static struct ration ration = {.what = "notes on the failing metrics_file"};
    const struct writing *writing = (struct writing *)task;
    if (end == TASK_OVERDUE && ration_take(&ration))
        log_warning("%s has stalled", writing->path);
    else if (end == TASK_DONE && !writing->written && ration_take(&ration))
        log_warning("%s", writing->error.text);
}

static void free_writing(struct task *task)
{
    free(((struct writing *)task)->path);
    buffer_free(&((struct writing *)task)->text);
    free(task);
}

void metrics_write(const struct metrics *metrics, struct worker *worker)
{
    if (!metrics->config->metrics_file)
        return;
    struct writing *writing = xcalloc(1, sizeof *writing);
    *writing = (struct writing){{run_writing, finish_writing, .release = free_writing},
                                .path = xstrdup(metrics->config->metrics_file)};
    format(&writing->text, metrics);
    worker_add(worker, &writing->task);
}
