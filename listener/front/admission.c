#include "listener/front/admission.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"
#include "listener/front/limits.h"

/* A handshake that has cost this much has done public-key work, which is worth seeing through. */
#define INVESTED_US 1000
#define RECENT_HALF_LIFE_MS 500
/* The total debt is cut off this far past its burst, so that no newcomer waits long. */
#define TOTAL_OVERDRAFT_US 50000
/* A stranger's connection counts as this many from a source that has shown a certificate. */
#define STRANGER_WEIGHT 8

TAILQ_HEAD(applicants, applicant);

struct source {
    LIST_ENTRY(source) link;
    struct in6_addr prefix;
    struct applicants present;
    struct applicants fresh;    /* ready, and has cost next to nothing */
    struct applicants invested; /* ready */
    size_t count;
    bool proven; /* a handshake from here has succeeded */
    int64_t seen_ms;
    struct debt waste;
    int64_t at_stake_us; /* the part of it that may still be refunded */
    struct debt recent;  /* all CPU time, fading fast */
    int64_t logged_until_ms[TOPIC_LIMIT + 1];
};

enum turn {
    TURN_WAIT,
    TURN_REFUSE,
    TURN_STEP,
};

static void debt_reduce(struct debt *debt, int64_t amount_us)
{
    debt->owed_us = debt->owed_us > amount_us ? debt->owed_us - amount_us : 0;
}

static int64_t debt_now(struct debt *debt, int percent, int64_t now_ms)
{
    debt_reduce(debt, (now_ms - debt->as_of_ms) * 1000 * percent / 100);
    debt->as_of_ms = now_ms;
    return debt->owed_us;
}

static int64_t recent_now(struct debt *recent, int64_t now_ms)
{
    int64_t halvings = (now_ms - recent->as_of_ms) / RECENT_HALF_LIFE_MS;
    recent->owed_us = halvings < 63 ? recent->owed_us >> halvings : 0;
    recent->as_of_ms += halvings * RECENT_HALF_LIFE_MS;
    return recent->owed_us;
}

/* Strangers are forgotten first, so that no number of them pushes out the admin's address. */
static void forget_one_absent(struct admission *admission)
{
    struct source *source;
    struct source *least = NULL;
    size_t absent = 0;
    LIST_FOREACH (source, &admission->sources, link) {
        if (source->count)
            continue;
        absent++;
        if (!least || source->proven < least->proven ||
            (source->proven == least->proven && source->seen_ms <= least->seen_ms))
            least = source;
    }
    if (absent <= SOURCES_REMEMBERED)
        return;
    LIST_REMOVE(least, link);
    admission->source_count--;
    free(least);
}

static struct source *find_source(struct admission *admission, const struct in6_addr *address,
                                  int64_t now_ms)
{
    struct in6_addr prefix = *address;
    if (!IN6_IS_ADDR_V4MAPPED(address))
        memset(prefix.s6_addr + 8, 0, 8);
    struct source *source;
    LIST_FOREACH (source, &admission->sources, link)
        if (IN6_ARE_ADDR_EQUAL(&source->prefix, &prefix))
            break;
    if (!source) {
        forget_one_absent(admission);
        source = xcalloc(1, sizeof *source);
        source->prefix = prefix;
        TAILQ_INIT(&source->present);
        TAILQ_INIT(&source->fresh);
        TAILQ_INIT(&source->invested);
        LIST_INSERT_HEAD(&admission->sources, source, link);
        admission->source_count++;
    }
    source->seen_ms = now_ms;
    return source;
}

/* Age counts from arrival, so dribbling a byte now and then buys nothing. */
static struct applicant *victim_of(const struct source *source)
{
    struct applicant *applicant;
    TAILQ_FOREACH (applicant, &source->present, by_arrival)
        if (!applicant->queue)
            return applicant;
    return TAILQ_LAST(&source->present, applicants);
}

static size_t greed(const struct source *source)
{
    return source->count * (source->proven ? 1 : STRANGER_WEIGHT);
}

struct applicant *admission_choose_victim(const struct admission *admission)
{
    const struct source *source;
    const struct source *worst = NULL;
    LIST_FOREACH (source, &admission->sources, link) {
        if (!source->count)
            continue;
        if (!worst || greed(source) > greed(worst) ||
            (greed(source) == greed(worst) &&
             TAILQ_FIRST(&source->present)->arrival < TAILQ_FIRST(&worst->present)->arrival))
            worst = source;
    }
    return worst ? victim_of(worst) : NULL;
}

struct applicant *admission_enter(struct admission *admission, struct applicant *applicant,
                                  const struct in6_addr *address, int64_t now_ms)
{
    struct source *source = find_source(admission, address, now_ms);
    applicant->source = source;
    applicant->arrival = admission->arrivals++;
    TAILQ_INSERT_TAIL(&source->present, applicant, by_arrival);
    source->count++;
    admission->applicant_count++;
    if (source->count > PENDING_SOURCE_MAX)
        return victim_of(source);
    return admission->applicant_count > PENDING_MAX ? admission_choose_victim(admission) : NULL;
}

static void dequeue(struct admission *admission, struct applicant *applicant)
{
    if (!applicant->queue)
        return;
    TAILQ_REMOVE(applicant->queue, applicant, by_turn);
    applicant->queue = NULL;
    admission->ready_count--;
}

void admission_leave(struct admission *admission, struct applicant *applicant)
{
    struct source *source = applicant->source;
    if (!source)
        return;
    dequeue(admission, applicant);
    TAILQ_REMOVE(&source->present, applicant, by_arrival);
    source->at_stake_us -= applicant->stake_us;
    source->count--;
    admission->applicant_count--;
    applicant->source = NULL;
    if (!source->count && admission->source_count > SOURCES_REMEMBERED)
        forget_one_absent(admission);
}

void admission_ready(struct admission *admission, struct applicant *applicant)
{
    if (applicant->queue)
        return;
    struct source *source = applicant->source;
    applicant->queue = applicant->stake_us >= INVESTED_US ? &source->invested : &source->fresh;
    /* A resumption that is half done need not wait for handshakes that have not begun. */
    if (applicant->queue == &source->fresh && applicant->stake_us)
        TAILQ_INSERT_HEAD(applicant->queue, applicant, by_turn);
    else
        TAILQ_INSERT_TAIL(applicant->queue, applicant, by_turn);
    admission->ready_count++;
}

static enum turn turn_of(struct source *source, bool total_spent, int64_t now_ms)
{
    if (TAILQ_EMPTY(&source->invested) && TAILQ_EMPTY(&source->fresh))
        return TURN_WAIT;
    int64_t owed_us = debt_now(&source->waste, SOURCE_WASTE_PERCENT, now_ms);
    if (!TAILQ_EMPTY(&source->invested))
        return owed_us > 2 * SOURCE_WASTE_BURST_US ? TURN_REFUSE : TURN_STEP;
    if (owed_us > SOURCE_WASTE_BURST_US)
        return source->at_stake_us > SOURCE_WASTE_BURST_US / 2 ? TURN_WAIT : TURN_REFUSE;
    return total_spent && !source->proven ? TURN_WAIT : TURN_STEP;
}

static struct applicant *first_ready(const struct source *source)
{
    return TAILQ_FIRST(TAILQ_EMPTY(&source->invested) ? &source->fresh : &source->invested);
}

static bool goes_before(struct source *source, struct source *other, int64_t now_ms)
{
    int64_t own_us = recent_now(&source->recent, now_ms);
    int64_t other_us = recent_now(&other->recent, now_ms);
    return own_us != other_us ? own_us < other_us
                              : first_ready(source)->arrival < first_ready(other)->arrival;
}

struct applicant *admission_next(struct admission *admission, int64_t now_ms, bool *refused)
{
    bool total_spent =
        debt_now(&admission->waste, TOTAL_WASTE_PERCENT, now_ms) > TOTAL_WASTE_BURST_US;
    struct source *source;
    struct source *best = NULL;
    *refused = false;
    LIST_FOREACH (source, &admission->sources, link) {
        enum turn turn = turn_of(source, total_spent, now_ms);
        *refused = turn == TURN_REFUSE;
        if (*refused || (turn == TURN_STEP && (!best || goes_before(source, best, now_ms))))
            best = source;
        if (*refused)
            break;
    }
    if (!best)
        return NULL;
    struct applicant *applicant = first_ready(best);
    dequeue(admission, applicant);
    return applicant;
}

void admission_charge(struct admission *admission, struct applicant *applicant, int64_t cost_us,
                      int64_t now_ms)
{
    struct source *source = applicant->source;
    applicant->stake_us += cost_us;
    source->at_stake_us += cost_us;
    source->recent.owed_us = recent_now(&source->recent, now_ms) + cost_us;
    source->waste.owed_us = debt_now(&source->waste, SOURCE_WASTE_PERCENT, now_ms) + cost_us;
    admission->waste.owed_us = debt_now(&admission->waste, TOTAL_WASTE_PERCENT, now_ms) + cost_us;
    if (admission->waste.owed_us > TOTAL_WASTE_BURST_US + TOTAL_OVERDRAFT_US)
        admission->waste.owed_us = TOTAL_WASTE_BURST_US + TOTAL_OVERDRAFT_US;
}

void admission_refund(struct admission *admission, struct applicant *applicant)
{
    struct source *source = applicant->source;
    debt_reduce(&source->waste, applicant->stake_us);
    debt_reduce(&admission->waste, applicant->stake_us);
    source->at_stake_us -= applicant->stake_us;
    source->proven = true;
    applicant->stake_us = 0;
}

int64_t admission_take_log_line(struct admission *admission, const struct in6_addr *address,
                                enum log_topic topic, int64_t now_ms)
{
    int64_t *until_ms = &find_source(admission, address, now_ms)->logged_until_ms[topic];
    int64_t burst = topic == TOPIC_UNTRUSTED ? SOURCE_UNTRUSTED_BURST : SOURCE_DROPPED_BURST;
    if (*until_ms < now_ms)
        *until_ms = now_ms;
    int64_t left = (now_ms + burst * SOURCE_LOG_PERIOD_MS - *until_ms) / SOURCE_LOG_PERIOD_MS;
    if (left)
        *until_ms += SOURCE_LOG_PERIOD_MS;
    return left;
}

void admission_free(struct admission *admission)
{
    for (struct source *source = LIST_FIRST(&admission->sources), *next; source; source = next) {
        next = LIST_NEXT(source, link);
        free(source);
    }
    *admission = (struct admission){0};
}
