#include "trigger/net/answer.h"

#include <stdlib.h>

#include "common/protocol/wire.h"

/* More than a node lists, as text that is not UTF-8 grows on the way. */
#define EVENTS_KEPT_MAX ((size_t)16 << 20)

void answer_drop_reserved(struct result *result)
{
    static const char *const reserved[] = {"host",   "stdout",        "stderr",
                                           "n",      "provisional",   "output_on_node",
                                           "events", "events_on_node"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        json_object_del(result->unknown, reserved[i]);
}

/* A list that is shorter than the counts must not pass for a whole one, as after pruning. */
static void check_events(const struct answer *answer, struct result *result)
{
    struct event_counts counts = {0};
    if (answer->op == OP_CANCEL) { /* its answer has no events */
        free(result->event_counts);
        result->event_counts = NULL;
        result->events_cut = false;
    } else if (result->event_counts) {
        event_counts_add(&counts, result->event_counts);
        *result->event_counts = counts;
    }
    int64_t total = counts.changed + counts.pending + counts.failed + counts.skipped +
                    counts.restarts + counts.pending_restarts;
    result->events_cut |= answer->result.events_cut || total > answer->event_count;
}

void answer_take_result(struct answer *answer, struct result *result)
{
    if (!result->duration_ms.known)
        result->duration_ms = answer->result.duration_ms;
    result->truncated |= answer->result.truncated;
    result->is_volatile |= answer->result.is_volatile;
    check_events(answer, result);
    answer_drop_reserved(result);
    result_free(&answer->result);
    answer->result = *result;
    *result = (struct result){0};
}

void answer_to_json(const struct answer *answer, json_t *line)
{
    struct result shown = answer->result;
    /* Scripts count on these five being there, and may count on their order. */
    wire_set_text(line, "outcome", outcome_name(shown.outcome));
    json_object_set_new(line, "exit_code", json_null());
    wire_set_number(line, "duration_ms", 0);
    json_object_set_new(line, "truncated", json_false());
    wire_set_text(line, "message", "");
    /* These steer the exchange, and the outcome and message already say what came of that. */
    shown.job = (struct jobid){0};
    shown.boot_id = NULL;
    shown.missing = shown.pruned = false;
    shown.info = NULL;
    shown.hold = NULL;
    schema_write(result_fields, VARIANT(answer->op), &shown, line);
}

void answer_add_events(struct answer *answer, const struct buffer *packed)
{
    int64_t count = 0;
    struct resource_event event;
    for (size_t at = 0; event_unpack(packed, &at, &event);)
        count++;
    if (answer->event_count + count <= EVENTS_MAX &&
        answer->events.length + packed->length <= EVENTS_KEPT_MAX &&
        spool_add(&answer->events, packed->data, packed->length))
        answer->event_count += count;
    else
        answer->result.events_cut = true;
}

struct buffer answer_events(const struct answer *answer)
{
    return spool_contents(&answer->events);
}

bool answer_has_events(const struct answer *answer)
{
    return answer->result.event_counts || answer->event_count;
}

bool answer_is_told_by_events(const struct answer *answer)
{
    const struct result *result = &answer->result;
    if (!result->event_counts || (result->events_cut && !answer->event_count))
        return false;
    if (outcome_kind(result->outcome) == OUTCOME_KIND_FAILED)
        return result->outcome == OUTCOME_FAILED &&
               (result->event_counts->failed || result->cause == CAUSE_UNREVIEWED);
    return outcome_kind(result->outcome) != OUTCOME_KIND_OPEN;
}

bool answer_has_drift(const struct answer *answer)
{
    const struct resource_counts *resources = answer->result.resources;
    const struct event_counts *events = answer->result.event_counts;
    return answer->result.outcome == OUTCOME_CHANGED || (resources && resources->pending > 0) ||
           (events &&
            (events->changed || events->pending || events->restarts || events->pending_restarts));
}

void answer_free(struct answer *answer)
{
    result_free(&answer->result);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        spool_free(&answer->output[stream]);
    spool_free(&answer->events);
    *answer = (struct answer){0};
}
