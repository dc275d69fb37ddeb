/*
 * Admission control for applicants: connections that have not sent a request yet. It decides which
 * is closed when there are too many, and whose handshake gets the CPU next, so that no source can
 * crowd out another. It does no I/O and reads no clock.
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

/* An IPv4 address, an IPv6 /64, or a sender on the broker. */
struct source;

/* Start from {0}. */
struct applicant {
    struct source *source; /* NULL before it enters and after it leaves */
    TAILQ_ENTRY(applicant) by_arrival;
    TAILQ_ENTRY(applicant) by_turn;
    struct applicants *queue; /* NULL while it waits for its peer and not for us */
    uint64_t arrival;
    int64_t stake_us; /* charged and not yet refunded */
};

struct debt {
    int64_t owed_us;
    int64_t as_of_ms;
};

/* Start from {0}. */
struct admission {
    LIST_HEAD(, source) sources;
    size_t source_count;
    size_t applicant_count;
    size_t ready_count;
    uint64_t arrivals;
    struct debt waste;
};

enum log_topic {
    TOPIC_UNTRUSTED,
    TOPIC_DROPPED,
    TOPIC_LIMIT, /* apart, so that the flood which leads up to a limit does not hide it */
};

/* Returns who must now leave to make room, which may be the newcomer, or NULL. */
struct applicant *admission_enter(struct admission *admission, struct applicant *applicant,
                                  const struct in6_addr *address, int64_t now_ms);
/* Does nothing to one that has left. */
void admission_leave(struct admission *admission, struct applicant *applicant);
/* The greediest source's oldest applicant that waits for its peer, or else its newest; or NULL. */
struct applicant *admission_choose_victim(const struct admission *admission);

/* Its handshake can go on. */
void admission_ready(struct admission *admission, struct applicant *applicant);
/*
 * Whose turn it is: to take a step, or with `refused` to leave. NULL if nobody is ready, or all who
 * are must wait for a budget.
 */
struct applicant *admission_next(struct admission *admission, int64_t now_ms, bool *refused);
void admission_charge(struct admission *admission, struct applicant *applicant, int64_t cost_us,
                      int64_t now_ms);
/* Its handshake succeeded. */
void admission_refund(struct admission *admission, struct applicant *applicant);

/* How many more lines the log may get about this address, counting this one. */
int64_t admission_take_log_line(struct admission *admission, const struct in6_addr *address,
                                enum log_topic topic, int64_t now_ms);
/* Everyone must have left. */
void admission_free(struct admission *admission);
