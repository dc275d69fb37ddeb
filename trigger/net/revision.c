#include "trigger/net/revision.h"

#include "common/protocol/condition.h"
#include "common/protocol/wire.h"

void revision_fit_request(struct request *request, int revision)
{
    if (revision != WIRE_REVISION_FIRST)
        return;
    request->diff = request->raw = false;
    request->pace = (struct strmap){0};
    request->retry_of = (struct strlist){0};
}

void revision_explain(struct answer *answer, const struct request *request)
{
    struct result *result = &answer->result;
    if (answer->revision != WIRE_REVISION_FIRST)
        return;
    if (result->outcome == OUTCOME_INVALID && answer->op > OP_LAST_OF_FIRST_REVISION)
        result_set(result, OUTCOME_INVALID, "\"%s\" needs a newer listener", op_names[answer->op]);
    else if (result->outcome == OUTCOME_INVALID && condition_any_is_numeric(&request->where))
        result_set(result, OUTCOME_INVALID, "--where with < or > needs a newer listener");
    else if (result->outcome == OUTCOME_INVALID && request->enforce)
        result_set(result, OUTCOME_INVALID, "--no-noop needs a newer listener");
    else if (request->diff && !result->message && !result->event_counts)
        result_set(result, result->outcome, "--diff needs a newer listener");
}
