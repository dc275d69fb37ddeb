/*
 * A job as Markdown that fits a merge request's comment. What the nodes said, and the hosts' names,
 * are only ever inside code blocks that they cannot close.
 */
#pragma once

#include "trigger/output/digest.h"

void markdown_write(FILE *out, const struct digest *digest);
