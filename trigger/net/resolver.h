/* The tool's name service: each lookup gets a thread in a helper process, which can be killed. */
#pragma once

#include <event2/event.h>

#include "common/net/lookup.h"

/* How many lookups share a helper, and so one of the tool's descriptors. */
#define LOOKUPS_PER_HELPER 256

struct resolver;

struct resolver *resolver_new(struct event_base *base);
struct name_service resolver_service(struct resolver *resolver);
/* Cancel every lookup first. */
void resolver_free(struct resolver *resolver);
