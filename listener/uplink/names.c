/* What is remembered is a line for each name: the name and its addresses, with spaces between. */
#include "listener/uplink/names.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/base/strmap.h"
#include "listener/confined/confined.h"
#include "listener/ipc/uplink.h"

/* How long DNS has to answer, when there are addresses to fall back on. */
#define PATIENCE_MS (2 * SECOND_MS)
/* Once those have led nowhere: the broker may have moved, and a dead name server costs 5 s. */
#define LONG_PATIENCE_MS (12 * SECOND_MS)
/* The rest of a dial's addresses are for those that are remembered. */
#define FRESH_MAX (ADDRESSES_MAX / 2)

/* There is one at a time. */
static struct lookup {
    size_t (*server)(void);
    struct event *patience;
    struct strmap remembered;
    bool has_fallen_back[BROKER_URLS_MAX]; /* for that server, since the last connection */
    char *name;
    uint32_t id;
    lookup_done *done; /* NULL unless it is under way */
    void *context;
    struct buffer fresh; /* what DNS said, in the form that is remembered */
} self;

static void add_addresses(struct addresses *found, const char *text)
{
    char *copy = xstrdup(text ? text : "");
    char *rest = copy;
    for (char *word; found->count < ADDRESSES_MAX && (word = strsep(&rest, " "));) {
        struct addresses one;
        bool is_new = *word && lookup_numeric(word, &one);
        for (size_t i = 0; is_new && i < found->count; i++)
            is_new = memcmp(&found->items[i].ipv6, &one.items[0].ipv6, sizeof one.items[0]) != 0;
        if (is_new)
            found->items[found->count++] = one.items[0];
    }
    free(copy);
}

static void cancel(struct lookup *lookup)
{
    lookup->done = NULL;
    evtimer_del(lookup->patience);
}

static void finish(const char *cause)
{
    struct addresses found = {0};
    add_addresses(&found, self.fresh.data);
    add_addresses(&found, strmap_get(&self.remembered, self.name));
    lookup_done *done = self.done;
    cancel(&self);
    done(self.context, found.count ? &found : NULL, cause);
}

static void on_patience(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    self.has_fallen_back[self.id] = true;
    finish("it timed out");
}

static struct lookup *start(UNUSED void *service, const char *name, lookup_done *done,
                            void *context, UNUSED struct error *error)
{
    free(self.name);
    buffer_free(&self.fresh);
    self.name = xstrdup(name);
    self.id = (uint32_t)self.server();
    self.done = done;
    self.context = context;
    struct timeval span =
        clock_timeval(self.has_fallen_back[self.id] ? LONG_PATIENCE_MS : PATIENCE_MS);
    if (strmap_has(&self.remembered, name))
        evtimer_add(self.patience, &span);
    ipc_send(&confined.warden, &(struct message){.type = MESSAGE_LOOK_UP, .id = self.id});
    return &self;
}

static void take_answer(const struct message *answer)
{
    if (!self.done || answer->id != self.id)
        return;
    bool found = answer->numbers[0];
    struct in6_addr address;
    for (size_t i = 0; found && i < FRESH_MAX && i < answer->length / sizeof address; i++) {
        memcpy(&address, answer->bytes + i * sizeof address, sizeof address);
        buffer_printf(&self.fresh, "%s%s", i ? " " : "", address_format(&address).text);
    }
    finish(found ? "it has no address" : answer->bytes);
}

static void take_remembered(const char *text)
{
    char *copy = xstrdup(text);
    char *rest = copy;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");
        if (line)
            strmap_set(&self.remembered, name, line);
    }
    free(copy);
}

void names_take(const struct message *message)
{
    if (message->type == MESSAGE_REMEMBERED)
        take_remembered(message->bytes);
    else
        take_answer(message);
}

/* DNS may give the same addresses in another order each time. */
static bool has_address(const char *list, const char *address)
{
    char *padded = xasprintf(" %s ", list ? list : "");
    char *wanted = xasprintf(" %s ", address);
    bool has = strstr(padded, wanted);
    free(padded);
    free(wanted);
    return has;
}

void names_confirm(const char *address)
{
    memset(self.has_fallen_back, 0, sizeof self.has_fallen_back);
    if (!self.name || !has_address(self.fresh.data, address) ||
        has_address(strmap_get(&self.remembered, self.name), address))
        return;
    strmap_set(&self.remembered, self.name, self.fresh.data);
    /* This name first, so that those which are no longer configured are the ones to drop off. */
    struct buffer text = {0};
    buffer_printf(&text, "%s %s\n", self.name, self.fresh.data);
    for (size_t i = 0; i < self.remembered.count; i++) {
        const struct strpair *pair = &self.remembered.items[i];
        if (strcmp(pair->name, self.name) != 0 &&
            text.length + strlen(pair->name) + strlen(pair->value) + 2 <= REMEMBERED_MAX)
            buffer_printf(&text, "%s %s\n", pair->name, pair->value);
    }
    confined_say((struct message){.type = MESSAGE_REMEMBER}, text.data);
    buffer_free(&text);
}

struct name_service names_start(size_t (*server)(void))
{
    self.server = server;
    self.patience = evtimer_new(confined.base, on_patience, NULL);
    return (struct name_service){start, cancel, NULL};
}

void names_look_up(const char *name)
{
    struct addresses found;
    struct in6_addr plain[ADDRESSES_MAX];
    struct error cause;
    if (lookup_blocking(name, &found, &cause)) {
        for (size_t i = 0; i < found.count; i++)
            plain[i] = address_of(&found.items[i].any);
        ipc_send_bytes(&confined.warden, MESSAGE_FOUND, 0, (const char *)plain,
                       found.count * sizeof *plain);
    } else {
        confined_say((struct message){.type = MESSAGE_FAILED}, cause.text);
    }
    ipc_flush(&confined.warden);
    _exit(EXIT_SUCCESS);
}
