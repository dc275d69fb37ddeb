/* The limits that the warden and the front both keep. docs/security.md has them in its table. */
#pragma once

#include <stddef.h>

#include "common/base/clock.h"

/* Connections that have not sent a request yet. */
#define PENDING_MAX 1024
/* Requests being answered. */
#define SERVED_MAX 2000
#define FRONT_SOCKETS_MAX 64
#define FRONT_DESCRIPTORS_MAX (FRONT_SOCKETS_MAX + PENDING_MAX + SERVED_MAX + 64)

/* For the request, and for each further line that was asked for. */
#define LINE_DEADLINE_MS (30 * SECOND_MS)
#define STALLED_READER_DEADLINE_MS (30 * SECOND_MS)

/* Replies that one slow reader can keep in memory, give or take a line. */
#define CLIENT_WINDOW ((size_t)64 << 10)
/* Bytes waiting for the other process, past which no new work is taken on. */
#define IPC_BACKLOG_MAX ((size_t)4 << 20)
