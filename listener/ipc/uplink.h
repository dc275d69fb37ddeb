/* What the warden tells an uplink to do. */
#pragma once

#include "common/config/broker_settings.h"
#include "listener/ipc/caller.h"

/* The addresses at which the broker was last found, in a form that only the uplink reads. */
#define REMEMBERED_MAX ((size_t)16 << 10)

/* What is not in use is zero, so two compare by their bytes. */
struct uplink_order {
    char name[CALLER_NAME_SIZE]; /* under which the node answers */
    char urls[BROKER_URLS_MAX][BROKER_URL_SIZE];
    char proxy[BROKER_PROXY_SIZE];
    uint64_t state_dir_hash; /* tells apart the listeners of one machine */
};

/* How an uplink begins. */
enum uplink_start {
    UPLINK_AT_ONCE,
    UPLINK_AFTER_PAUSE, /* the whole fleet may be in the same position */
    UPLINK_PROBE,       /* it reports whether it can connect, and answers nobody */
};
