#include "listener/root/serve/ledger.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/engine/agent.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/warden.h"

#define LEDGER_FILE "ledger"

static json_t *ledger;
static bool changed;

void ledger_load(void)
{
    ledger = store_read_note(PLACE_VOLATILE, LEDGER_FILE);
    if (!ledger)
        ledger = store_read_note(PLACE_DURABLE, LEDGER_FILE);
    if (!ledger)
        ledger = json_pack("{si}", "format", STORE_FORMAT);
}

/* In place, which needs no free block. Only the first line counts. */
static bool write_ledger(enum place place, const struct buffer *text)
{
    int fd = store_open(place, SHELF_TOP, LEDGER_FILE, O_WRONLY | O_CREAT);
    if (fd < 0)
        return false;
    bool ok =
        file_write_all(fd, text->data, text->length) && ftruncate(fd, (off_t)text->length) == 0;
    close(fd);
    return ok;
}

void ledger_save(void)
{
    if (!changed)
        return;
    changed = false;
    struct buffer text = {0};
    wire_format(&text, ledger);
    if (write_ledger(PLACE_DURABLE, &text))
        store_remove(PLACE_VOLATILE, SHELF_TOP, LEDGER_FILE);
    else
        write_ledger(PLACE_VOLATILE, &text);
    buffer_free(&text);
}

void ledger_close(void)
{
    json_decref(ledger);
    ledger = NULL;
}

static json_t *part_to_change(json_t *whole, const char *name)
{
    changed = true;
    if (!json_is_object(json_object_get(whole, name)))
        json_object_set_new(whole, name, json_object());
    return json_object_get(whole, name);
}

static void count(json_t *counts, enum outcome outcome)
{
    wire_set_number(counts, outcome_name(outcome),
                    wire_number(counts, outcome_name(outcome), 0) + 1);
}

void ledger_count_refusal(enum outcome outcome)
{
    count(part_to_change(ledger, "refusals"), outcome);
}

static bool is_rehearsal(const struct job *job)
{
    const char *noop = wire_text(job->values, "noop");
    return strcmp(job->action, ACTION_RUN) == 0 && noop && strcmp(noop, "true") == 0;
}

void ledger_before_run(const struct job *job)
{
    json_t *last = is_rehearsal(job) ? ledger_last_run() : NULL;
    if (last) {
        json_object_set_new(ledger, "last_run", last);
        changed = true;
    }
}

void ledger_count_run(const struct job *job, const json_t *result)
{
    enum outcome outcome = result_outcome(result);
    count(part_to_change(part_to_change(ledger, "runs"), job->action), outcome);
    if (strcmp(job->action, ACTION_RUN) != 0 || outcome_kind(outcome) == OUTCOME_KIND_NOT_RUN)
        return;
    if (is_rehearsal(job)) {
        wire_set_number(ledger, "rehearsed_at", clock_wall_ms());
        return;
    }
    json_t *last = part_to_change(ledger, "last_run");
    wire_set_text(last, "outcome", outcome_name(outcome));
    wire_set_text(last, "job", job->id.text);
    wire_set_number(last, "ended_at", clock_wall_ms());
    if (outcome_kind(outcome) == OUTCOME_KIND_GOOD)
        wire_set_number(ledger, "last_success_at", clock_wall_ms());
}

void ledger_note_start(const char *action)
{
    wire_set_number(part_to_change(ledger, "started_at"), action, clock_wall_ms());
}

int64_t ledger_last_start_at(const char *action)
{
    return wire_number(json_object_get(ledger, "started_at"), action, 0);
}

const json_t *ledger_contents(void)
{
    return ledger;
}

json_t *ledger_last_run(void)
{
    json_t *ours = json_object_get(ledger, "last_run");
    const struct puppet *puppet = config_engine(warden_config());
    struct agent_summary summary = puppet ? agent_read_summary(puppet) : (struct agent_summary){0};
    if (summary.written_at <= wire_number(ours, "ended_at", 0) ||
        summary.written_at <= wire_number(ledger, "rehearsed_at", 0))
        return wire_text(ours, "outcome") ? json_copy(ours) : NULL;
    enum outcome outcome = summary.changed ? OUTCOME_CHANGED : OUTCOME_OK;
    if (!summary.applied || summary.failed || agent_fell_back(puppet, &summary))
        outcome = OUTCOME_FAILED;
    return json_pack("{ss sI}", "outcome", outcome_name(outcome), "ended_at",
                     (json_int_t)summary.written_at);
}
