/* What differs for a node that knows only the first revision of the protocol. */
#pragma once

#include "trigger/net/answer.h"

/* Leaves out what such a node would refuse and the job can do without. It frees nothing. */
void revision_fit_request(struct request *request, int revision);
/* Says so in the answer's message, if the node refused or left out a part of the request. */
void revision_explain(struct answer *answer, const struct request *request);
