/*
 * roused-uplink, which only roused starts, and only with [broker]. It keeps a connection to one of
 * the broker's servers. It distrusts the broker, and sees nothing of a caller but TLS records.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/protocol/jobid.h"
#include "listener/confined/confined.h"
#include "listener/confined/memory.h"
#include "listener/ipc/uplink.h"
#include "listener/uplink/names.h"
#include "listener/uplink/streams.h"

/* A server that a whole fleet is returning to is slow, and giving up would waste its work. */
#define SERVER_TIMEOUT_MS (20 * SECOND_MS)
#define PROBE_TIMEOUT_MS (5 * SECOND_MS)
/* Longer than a server waits between its own pings, so that only those wake the node. */
#define QUIET_MS (150 * SECOND_MS)
/* The pause before trying again is random, up to a limit that doubles. */
#define PAUSE_FIRST_MS SECOND_MS
#define PAUSE_MOST_MS (30 * SECOND_MS)
/* A connection that lasted this long ends an outage. */
#define STEADY_MS (10 * SECOND_MS)

#define UPLINK_MEMORY_MAX ((size_t)512 << 20)
/* The kernel also holds all that the user's processes are passing at once against this. */
#define UPLINK_DESCRIPTORS_MAX 4096

static struct {
    uint64_t machine;
    struct tls_endpoint *endpoint;
    struct strlist urls;
    bool is_probe;
    struct broker_client *client;
    struct event *pause;
    int64_t pause_limit_ms;
    int64_t connected_at_ms; /* 0 while it is not */
} self = {.pause_limit_ms = PAUSE_FIRST_MS};

/* Clones of one disk image share every file, but not a boot. Containers share even that. */
static uint64_t identify_machine(void)
{
    struct stat network = {0};
    stat("/proc/self/ns/net", &network);
    uint64_t boot = *clock_boot_id() ? hash_text(clock_boot_id()) : jobid_random();
    return hash_add(boot, &network.st_ino, sizeof network.st_ino);
}

static void connect_later(void)
{
    struct timeval span = clock_timeval((int64_t)(jobid_random() % (uint64_t)self.pause_limit_ms));
    evtimer_add(self.pause, &span);
    self.pause_limit_ms *= 2;
    if (self.pause_limit_ms > PAUSE_MOST_MS)
        self.pause_limit_ms = PAUSE_MOST_MS;
}

static void on_pause(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    broker_connect(self.client);
}

static size_t current_server(void)
{
    return broker_server(self.client);
}

static void on_login(UNUSED void *context)
{
    streams_subscribe();
}

static void on_connected(UNUSED void *context)
{
    self.connected_at_ms = clock_steady_ms();
    if (!self.is_probe)
        names_confirm(broker_address(self.client));
    ipc_send(&confined.warden,
             &(struct message){.type = MESSAGE_CONNECTED, .id = (uint32_t)current_server()});
    memory_note_activity(false);
}

static void on_broker_message(UNUSED void *context, const struct nats_event *message)
{
    if (!self.is_probe)
        streams_take(message);
}

static void on_drained(UNUSED void *context)
{
    streams_resume();
}

static void on_down(UNUSED void *context, UNUSED enum connection_step step, const char *cause)
{
    struct error text;
    error_set(&text, "%s", cause);
    confined_say((struct message){.type = MESSAGE_DISCONNECTED}, text.text);
    streams_drop_all();
    if (self.connected_at_ms && clock_steady_ms() - self.connected_at_ms >= STEADY_MS)
        self.pause_limit_ms = PAUSE_FIRST_MS;
    self.connected_at_ms = 0;
    connect_later();
    memory_note_activity(false);
}

static void obey(const struct message *message)
{
    static const struct broker_handler handler = {on_login, on_connected, on_broker_message,
                                                  on_drained, .on_down = on_down};
    static char *name, *proxy;
    struct uplink_order *order = xcalloc(1, sizeof *order);
    memcpy(order, message->bytes, message->length);
    for (size_t i = 0; i < BROKER_URLS_MAX && *order->urls[i]; i++)
        strlist_add(&self.urls, order->urls[i]);
    name = xstrdup(order->name);
    proxy = *order->proxy ? xstrdup(order->proxy) : NULL;
    uint64_t instance = hash_add(self.machine, &order->state_dir_hash, sizeof(uint64_t));
    free(order);

    self.is_probe = message->numbers[0] == UPLINK_PROBE;
    self.pause = evtimer_new(confined.base, on_pause, NULL);
    self.client = broker_client_new(&(struct broker_client_setup){
        .base = confined.base,
        .endpoint = self.endpoint,
        .names = names_start(current_server),
        .urls = &self.urls,
        .proxy = proxy,
        .timeout_ms = self.is_probe ? PROBE_TIMEOUT_MS : SERVER_TIMEOUT_MS,
        .quiet_ms = QUIET_MS,
        .handler = &handler,
    });
    streams_start(self.client, name, instance ? instance : 1);
    if (message->numbers[0] == UPLINK_AFTER_PAUSE)
        connect_later();
    else
        broker_connect(self.client);
}

static bool on_message(UNUSED void *context, const struct message *message)
{
    if (message->type == MESSAGE_NAME)
        names_look_up(message->bytes);
    else if (message->type == MESSAGE_CONNECT)
        obey(message);
    else if (message->type == MESSAGE_REMEMBERED || message->type == MESSAGE_LOOKED_UP)
        names_take(message);
    return true;
}

int main(int argc, char **argv)
{
    if (!confined_check_build(UPLINK_NAME, argc, argv))
        return EXIT_FAILURE;
    bool looks_up = strcmp(argv[0], LOOKUP_NAME) == 0;
    confined_begin(argv[0], on_message);
    self.machine = identify_machine();
    confined_enter_sandbox((struct confinement){
        .name = looks_up ? "the process that looks up names" : "the uplink",
        .calls = looks_up ? CALLS_ANY : CALLS_CONNECTING,
        .descriptors_max = UPLINK_DESCRIPTORS_MAX,
        .memory_max = UPLINK_MEMORY_MAX,
    });
    if (!looks_up) {
        self.endpoint = tls_endpoint_new(confined_credentials(), TLS_CLIENT, 0);
        ipc_send(&confined.warden, &(struct message){.type = MESSAGE_READY});
    }
    event_base_dispatch(confined.base);
    _exit(EXIT_FAILURE);
}
