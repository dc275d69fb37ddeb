/* The limits on connections. docs/security.md has them in its table. */
#pragma once

#include <stddef.h>

#include "common/base/clock.h"

/* Connections that have not sent a request yet. */
#define LOBBY_MAX 1024
#define LOBBY_SOURCE_MAX 512
/* Sources with no connection whose debts and good name are still known. */
#define SOURCES_REMEMBERED 256
/* Requests being answered. */
#define SERVED_MAX 2000

/* CPU time in handshakes that have not succeeded: a burst, then a share of one core. */
#define SOURCE_WASTE_BURST_US INT64_C(2000000)
#define SOURCE_WASTE_PERCENT 5
#define TOTAL_WASTE_BURST_US INT64_C(10000000)
#define TOTAL_WASTE_PERCENT 25

/* Log lines about one source, on each topic: a burst, then one a period. */
#define SOURCE_UNTRUSTED_BURST 50
#define SOURCE_NUISANCE_BURST 10
#define SOURCE_LOG_PERIOD_MS MINUTE_MS

#define FIRST_BYTE_DEADLINE_MS (15 * SECOND_MS)
#define HANDSHAKE_DEADLINE_MS (30 * SECOND_MS)
/* For the request, and for each further line that was asked for. */
#define LINE_DEADLINE_MS (30 * SECOND_MS)
#define STALLED_READER_DEADLINE_MS (30 * SECOND_MS)
/* How long a front that was replaced may go on sending last replies. */
#define RETIRE_DEADLINE_MS INT64_C(500)

#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 3

/* Replies that one slow reader can keep in memory, give or take a line. */
#define CLIENT_WINDOW ((size_t)64 << 10)
/* Bytes waiting for the other process, past which no new work is taken on. */
#define CONDUIT_BACKLOG_MAX ((size_t)4 << 20)

#define FRONT_MEMORY_MAX ((size_t)1 << 30)
#define FRONT_SOCKETS_MAX 64
#define FRONT_DESCRIPTORS_MAX (FRONT_SOCKETS_MAX + LOBBY_MAX + SERVED_MAX + 64)
