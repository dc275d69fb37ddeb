/* What may name a group, an action or a fact. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

#define NAME_LENGTH_MAX 64

bool name_check(const char *name, struct error *error);
