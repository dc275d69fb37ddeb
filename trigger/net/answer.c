#include "trigger/net/answer.h"

#include "common/protocol/wire.h"

void answer_drop_reserved(struct result *result)
{
    static const char *const reserved[] = {"host", "stdout",      "stderr",
                                           "n",    "provisional", "output_on_node"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        json_object_del(result->unknown, reserved[i]);
}

void answer_take_result(struct answer *answer, struct result *result)
{
    if (!result->duration_ms.known)
        result->duration_ms = answer->result.duration_ms;
    result->truncated |= answer->result.truncated;
    result->is_volatile |= answer->result.is_volatile;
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

void answer_free(struct answer *answer)
{
    result_free(&answer->result);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        spool_free(&answer->output[stream]);
    *answer = (struct answer){0};
}
