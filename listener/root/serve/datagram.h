/* A message to syslog or systemd, dropped rather than waited for. */
#pragma once

#include <stddef.h>

/* A path that starts with @ is in the abstract namespace. */
void datagram_send(const char *path, const char *bytes, size_t length);
