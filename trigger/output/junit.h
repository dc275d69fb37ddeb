/* A job as JUnit XML, with one case for each host. What the nodes said is only ever text in it. */
#pragma once

#include "trigger/output/digest.h"

void junit_write(FILE *out, const struct digest *digest);
