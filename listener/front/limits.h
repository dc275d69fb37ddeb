/* The limits that the front alone keeps. docs/security.md has them in its table. */
#pragma once

#include "listener/ipc/limits.h"

/* One source's share of PENDING_MAX. */
#define PENDING_SOURCE_MAX 512
/* Sources with no connection whose CPU use and past success are still remembered. */
#define SOURCES_REMEMBERED 256

/* CPU time in handshakes that have not succeeded: a burst, then a share of one core. */
#define SOURCE_WASTE_BURST_US INT64_C(2000000)
#define SOURCE_WASTE_PERCENT 5
#define TOTAL_WASTE_BURST_US INT64_C(10000000)
#define TOTAL_WASTE_PERCENT 25

/* Log lines about one source, on each topic: a burst, then one a period. */
#define SOURCE_UNTRUSTED_BURST 50
#define SOURCE_DROPPED_BURST 10
#define SOURCE_LOG_PERIOD_MS MINUTE_MS

#define FIRST_BYTE_DEADLINE_MS (15 * SECOND_MS)
#define HANDSHAKE_DEADLINE_MS (30 * SECOND_MS)

#define FRONT_MEMORY_MAX ((size_t)1 << 30)
