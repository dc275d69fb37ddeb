/*
 * Where connections wait until they have sent a request. It decides who must leave when it is
 * full, and whose handshake gets the CPU next, so that no source can crowd out another. It does no
 * I/O and reads no clock.
 *
 * CPU time is charged as it is spent and refunded when the handshake succeeds. An honest burst
 * therefore paces itself, while a flood runs into debt.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* An IPv4 address or an IPv6 /64. */
struct source;

/* Start from {0}. */
struct visitor {
    struct source *source; /* NULL while outside */
    TAILQ_ENTRY(visitor) by_arrival;
    TAILQ_ENTRY(visitor) by_turn;
    struct visitors *queue; /* NULL while it waits for its peer and not for us */
    uint64_t arrival;
    int64_t stake_us; /* charged and not yet refunded */
};

struct debt {
    int64_t owed_us;
    int64_t as_of_ms;
};

/* Start from {0}. */
struct lobby {
    LIST_HEAD(, source) sources;
    size_t source_count;
    size_t visitor_count;
    size_t ready_count;
    uint64_t arrivals;
    struct debt waste;
};

enum lobby_topic {
    LOBBY_UNTRUSTED,
    LOBBY_NUISANCE,
    LOBBY_LIMIT, /* apart, so that the flood which leads up to a limit does not hide it */
};

/* Returns who must now leave to make room, which may be the newcomer, or NULL. */
struct visitor *lobby_enter(struct lobby *lobby, struct visitor *visitor,
                            const struct in6_addr *address, int64_t now_ms);
/* Does nothing to one who is outside. */
void lobby_leave(struct lobby *lobby, struct visitor *visitor);
/* The greediest source's oldest visitor that waits for its peer, or else its newest; or NULL. */
struct visitor *lobby_choose_victim(const struct lobby *lobby);

/* Its handshake can go on. */
void lobby_ready(struct lobby *lobby, struct visitor *visitor);
/*
 * Whose turn it is: to take a step, or with `refused` to leave. NULL if nobody is ready, or all who
 * are must wait for a budget.
 */
struct visitor *lobby_next(struct lobby *lobby, int64_t now_ms, bool *refused);
void lobby_charge(struct lobby *lobby, struct visitor *visitor, int64_t cost_us, int64_t now_ms);
/* Its handshake succeeded. */
void lobby_refund(struct lobby *lobby, struct visitor *visitor);

/* How many more lines the log may get about this address, counting this one. */
int64_t lobby_take_log_line(struct lobby *lobby, const struct in6_addr *address,
                            enum lobby_topic topic, int64_t now_ms);
/* Everyone must have left. */
void lobby_free(struct lobby *lobby);
