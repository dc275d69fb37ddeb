/*
 * A look at a peer's Certificate message before the library checks it. The library verifies each
 * certificate against the others before it finds that none leads to our CA, and a stranger can
 * choose keys with which that takes seconds.
 */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/tls/der.h"

#define SCREEN_CHAIN_MAX 5

/* Refuses only what is costly. What is malformed passes, for the library to refuse unverified. */
bool screen_certificates(struct der message, bool tls13, struct error *error);
