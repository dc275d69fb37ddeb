#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/address.h"
#include "listener/front/lobby.h"
#include "listener/ipc/limits.h"

#define STEP_US 20000

static struct lobby lobby;
static struct visitor visitors[2 * LOBBY_MAX];
static size_t used;
static int64_t now_ms;
static struct visitor *victim;

static int reset(UNUSED void **state)
{
    for (size_t at = 0; at < COUNT_OF(visitors); at++)
        lobby_leave(&lobby, &visitors[at]);
    lobby_free(&lobby);
    used = 0;
    now_ms = 1000;
    return 0;
}

static struct in6_addr address(const char *format, size_t number)
{
    char text[64];
    struct in6_addr parsed;
    const char *mark = strchr(format, '#');
    if (mark)
        snprintf(text, sizeof text, "%.*s%zx%s", (int)(mark - format), format, number, mark + 1);
    assert_true(address_parse(mark ? text : format, &parsed));
    return parsed;
}

/* A # in the address stands for a number that is new each time. */
static struct visitor *enter(const char *from)
{
    while (visitors[used % COUNT_OF(visitors)].source)
        used++;
    struct visitor *visitor = &visitors[used++ % COUNT_OF(visitors)];
    struct in6_addr parsed = address(from, used % 0xffff);
    *visitor = (struct visitor){0};
    victim = lobby_enter(&lobby, visitor, &parsed, now_ms);
    if (victim)
        lobby_leave(&lobby, victim);
    return visitor;
}

static void enter_many(const char *from, size_t count)
{
    for (size_t at = 0; at < count; at++)
        enter(from);
}

static void spend(struct visitor *visitor, int64_t cost_us)
{
    now_ms += cost_us / 1000;
    lobby_charge(&lobby, visitor, cost_us, now_ms);
}

enum fate {
    WAITS,
    REFUSED,
    STEPS,
};

static enum fate fate_of(struct visitor *visitor)
{
    bool refused;
    lobby_ready(&lobby, visitor);
    struct visitor *next = lobby_next(&lobby, now_ms, &refused);
    assert_true(!next || next == visitor);
    return !next ? WAITS : refused ? REFUSED : STEPS;
}

static enum fate attempt(const char *from, bool succeeds)
{
    struct visitor *visitor = enter(from);
    enum fate fate = fate_of(visitor);
    if (fate == STEPS)
        spend(visitor, STEP_US);
    if (fate == STEPS && succeeds)
        lobby_refund(&lobby, visitor);
    lobby_leave(&lobby, visitor);
    return fate;
}

/* The percentage of ten minutes that goes to failing handshakes. */
static int64_t share_of_flood(const char *from)
{
    int64_t spent_ms = 0;
    for (int64_t end_ms = now_ms + 10 * MINUTE_MS; now_ms < end_ms;)
        if (attempt(from, false) == STEPS)
            spent_ms += STEP_US / 1000;
        else
            now_ms += 20;
    return spent_ms * 100 / (10 * MINUTE_MS);
}

TEST(a_source_at_its_cap_loses_its_oldest_that_is_not_waiting_for_us)
{
    struct visitor *ready = enter("2001:db8::1");
    struct visitor *stalled = enter("2001:db8::2");
    lobby_ready(&lobby, ready);
    enter_many("2001:db8::#", LOBBY_SOURCE_MAX - 2);
    assert_null(victim);
    enter("2001:db8:0:1::1");
    assert_null(victim);
    enter("2001:db8::#");
    assert_ptr_equal(victim, stalled);
}

TEST(ipv4_neighbours_are_different_sources)
{
    enter_many("192.0.2.1", LOBBY_SOURCE_MAX);
    enter("192.0.2.2");
    assert_null(victim);
}

TEST(a_full_lobby_loses_from_the_greediest)
{
    struct visitor *modest = enter("192.0.2.1");
    struct visitor *greedy = enter("192.0.2.2");
    enter("192.0.2.2");
    enter_many("2001:db8:#::1", LOBBY_MAX - 3);
    assert_null(victim);
    enter("2001:db8:#::1");
    assert_ptr_equal(victim, greedy);
    enter("2001:db8:#::1");
    assert_ptr_equal(victim, modest);
}

TEST(a_known_admin_outlasts_any_number_of_strangers)
{
    attempt("192.0.2.1", true);
    for (size_t at = 0; at < 4 * (size_t)SOURCES_REMEMBERED; at++)
        attempt("2001:db8:#::1", false);
    assert_in_range(lobby.source_count, 1, SOURCES_REMEMBERED + 1);
    struct visitor *admins[] = {enter("192.0.2.1"), enter("192.0.2.1")};
    enter_many("2001:db8:#::1", 3 * (size_t)LOBBY_MAX);
    assert_true(admins[0]->source && admins[1]->source);
    assert_in_range(lobby.source_count, 1, LOBBY_MAX + SOURCES_REMEMBERED + 1);
}

TEST(the_source_that_used_least_lately_goes_first)
{
    bool refused;
    attempt("192.0.2.9", false);
    attempt("192.0.2.9", false);
    attempt("192.0.2.1", true);
    struct visitor *stranger = enter("192.0.2.9");
    struct visitor *admin = enter("192.0.2.1");
    lobby_ready(&lobby, stranger);
    lobby_ready(&lobby, admin);
    assert_ptr_equal(lobby_next(&lobby, now_ms, &refused), admin);
    assert_ptr_equal(lobby_next(&lobby, now_ms, &refused), stranger);
    assert_null(lobby_next(&lobby, now_ms, &refused));
}

TEST(one_source_gets_its_share_and_no_more)
{
    assert_int_equal(share_of_flood("192.0.2.9"), SOURCE_WASTE_PERCENT);
    assert_int_equal(attempt("192.0.2.1", true), STEPS);
}

TEST(endless_sources_get_the_total_share_and_hold_up_no_known_admin)
{
    attempt("192.0.2.1", true);
    assert_in_range(share_of_flood("2001:db8:#::1"), TOTAL_WASTE_PERCENT, TOTAL_WASTE_PERCENT + 2);
    while (attempt("2001:db8:#::1", false) == STEPS)
        continue;
    assert_int_equal(attempt("192.0.2.2", true), WAITS);
    assert_int_equal(attempt("192.0.2.1", true), STEPS);
    now_ms += 250;
    assert_int_equal(attempt("192.0.2.2", true), STEPS);
}

TEST(successes_cost_nothing)
{
    for (size_t at = 0; at < 10000; at++)
        assert_int_equal(attempt("192.0.2.1", true), STEPS);
}

TEST(a_burst_waits_for_its_own_refunds_and_is_not_refused)
{
    struct visitor *first = enter("192.0.2.1");
    struct visitor *last = first;
    enum fate fate;
    while ((fate = fate_of(last)) == STEPS) {
        spend(last, STEP_US);
        last = enter("192.0.2.1");
    }
    assert_int_equal(fate, WAITS);
    assert_int_equal(fate_of(first), STEPS);
    lobby_refund(&lobby, first);
    assert_int_equal(fate_of(last), STEPS);
}

TEST(handshakes_begun_cheaply_cannot_spend_past_the_budget)
{
    enter_many("192.0.2.9", 400);
    for (size_t at = 0; at < 400; at++)
        spend(&visitors[at], 2000);
    int64_t spent_us = 0;
    for (size_t at = 0; at < 400 && fate_of(&visitors[at]) == STEPS; at++) {
        spend(&visitors[at], 100000);
        spent_us += 100000;
    }
    assert_in_range(spent_us, SOURCE_WASTE_BURST_US, 2 * SOURCE_WASTE_BURST_US);
}

TEST(log_lines_are_rationed_by_source_and_topic)
{
    struct in6_addr noisy = address("192.0.2.9", 0);
    struct in6_addr other = address("192.0.2.1", 0);
    for (int64_t left = SOURCE_NUISANCE_BURST; left >= 0; left--)
        assert_int_equal(lobby_take_log_line(&lobby, &noisy, LOBBY_NUISANCE, now_ms), left);
    assert_true(lobby_take_log_line(&lobby, &noisy, LOBBY_UNTRUSTED, now_ms));
    assert_true(lobby_take_log_line(&lobby, &other, LOBBY_NUISANCE, now_ms));
    now_ms += SOURCE_LOG_PERIOD_MS;
    assert_int_equal(lobby_take_log_line(&lobby, &noisy, LOBBY_NUISANCE, now_ms), 1);
}

#define LOBBY_TEST(name) cmocka_unit_test_setup_teardown(name, reset, reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOBBY_TEST(a_source_at_its_cap_loses_its_oldest_that_is_not_waiting_for_us),
        LOBBY_TEST(ipv4_neighbours_are_different_sources),
        LOBBY_TEST(a_full_lobby_loses_from_the_greediest),
        LOBBY_TEST(a_known_admin_outlasts_any_number_of_strangers),
        LOBBY_TEST(the_source_that_used_least_lately_goes_first),
        LOBBY_TEST(one_source_gets_its_share_and_no_more),
        LOBBY_TEST(endless_sources_get_the_total_share_and_hold_up_no_known_admin),
        LOBBY_TEST(successes_cost_nothing),
        LOBBY_TEST(a_burst_waits_for_its_own_refunds_and_is_not_refused),
        LOBBY_TEST(handshakes_begun_cheaply_cannot_spend_past_the_budget),
        LOBBY_TEST(log_lines_are_rationed_by_source_and_topic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
