/*
 * The uplink's name service. It can open no file, so the warden has another process ask the system.
 * Addresses that led to the broker are remembered, for when DNS is down, slow or wrong.
 */
#pragma once

#include "common/net/lookup.h"
#include "listener/ipc/message.h"

/* `server` tells which of the URLs is being dialled. */
struct name_service names_start(size_t (*server)(void));
/* Acts on MESSAGE_REMEMBERED and MESSAGE_LOOKED_UP. */
void names_take(const struct message *message);
/* The broker, or the proxy that leads to it, was found at this address. */
void names_confirm(const char *address);

/* In the process that asks the system: answers MESSAGE_NAME, and exits. */
_Noreturn void names_look_up(const char *name);
