#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/address.h"
#include "listener/front/admission.h"
#include "listener/front/limits.h"

#define STEP_US 20000

static struct admission admission;
static struct applicant applicants[2 * PENDING_MAX];
static size_t used;
static int64_t now_ms;
static struct applicant *victim;

static int reset(UNUSED void **state)
{
    for (size_t at = 0; at < COUNT_OF(applicants); at++)
        admission_leave(&admission, &applicants[at]);
    admission_free(&admission);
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
static struct applicant *enter(const char *from)
{
    while (applicants[used % COUNT_OF(applicants)].source)
        used++;
    struct applicant *applicant = &applicants[used++ % COUNT_OF(applicants)];
    struct in6_addr parsed = address(from, used % 0xffff);
    *applicant = (struct applicant){0};
    victim = admission_enter(&admission, applicant, &parsed, now_ms);
    if (victim)
        admission_leave(&admission, victim);
    return applicant;
}

static void enter_many(const char *from, size_t count)
{
    for (size_t at = 0; at < count; at++)
        enter(from);
}

static void spend(struct applicant *applicant, int64_t cost_us)
{
    now_ms += cost_us / 1000;
    admission_charge(&admission, applicant, cost_us, now_ms);
}

enum fate {
    WAITS,
    REFUSED,
    STEPS,
};

static enum fate fate_of(struct applicant *applicant)
{
    bool refused;
    admission_ready(&admission, applicant);
    struct applicant *next = admission_next(&admission, now_ms, &refused);
    assert_true(!next || next == applicant);
    return !next ? WAITS : refused ? REFUSED : STEPS;
}

static enum fate attempt(const char *from, bool succeeds)
{
    struct applicant *applicant = enter(from);
    enum fate fate = fate_of(applicant);
    if (fate == STEPS)
        spend(applicant, STEP_US);
    if (fate == STEPS && succeeds)
        admission_refund(&admission, applicant);
    admission_leave(&admission, applicant);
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
    struct applicant *ready = enter("2001:db8::1");
    struct applicant *stalled = enter("2001:db8::2");
    admission_ready(&admission, ready);
    enter_many("2001:db8::#", PENDING_SOURCE_MAX - 2);
    assert_null(victim);
    enter("2001:db8:0:1::1");
    assert_null(victim);
    enter("2001:db8::#");
    assert_ptr_equal(victim, stalled);
}

TEST(ipv4_neighbours_are_different_sources)
{
    enter_many("192.0.2.1", PENDING_SOURCE_MAX);
    enter("192.0.2.2");
    assert_null(victim);
}

TEST(when_it_is_full_the_greediest_source_loses_one)
{
    struct applicant *modest = enter("192.0.2.1");
    struct applicant *greedy = enter("192.0.2.2");
    enter("192.0.2.2");
    enter_many("2001:db8:#::1", PENDING_MAX - 3);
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
    assert_in_range(admission.source_count, 1, SOURCES_REMEMBERED + 1);
    struct applicant *admins[] = {enter("192.0.2.1"), enter("192.0.2.1")};
    enter_many("2001:db8:#::1", 3 * (size_t)PENDING_MAX);
    assert_true(admins[0]->source && admins[1]->source);
    assert_in_range(admission.source_count, 1, PENDING_MAX + SOURCES_REMEMBERED + 1);
}

TEST(the_source_that_used_least_lately_goes_first)
{
    bool refused;
    attempt("192.0.2.9", false);
    attempt("192.0.2.9", false);
    attempt("192.0.2.1", true);
    struct applicant *stranger = enter("192.0.2.9");
    struct applicant *admin = enter("192.0.2.1");
    admission_ready(&admission, stranger);
    admission_ready(&admission, admin);
    assert_ptr_equal(admission_next(&admission, now_ms, &refused), admin);
    assert_ptr_equal(admission_next(&admission, now_ms, &refused), stranger);
    assert_null(admission_next(&admission, now_ms, &refused));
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
    struct applicant *first = enter("192.0.2.1");
    struct applicant *last = first;
    enum fate fate;
    while ((fate = fate_of(last)) == STEPS) {
        spend(last, STEP_US);
        last = enter("192.0.2.1");
    }
    assert_int_equal(fate, WAITS);
    assert_int_equal(fate_of(first), STEPS);
    admission_refund(&admission, first);
    assert_int_equal(fate_of(last), STEPS);
}

TEST(handshakes_begun_cheaply_cannot_spend_past_the_budget)
{
    enter_many("192.0.2.9", 400);
    for (size_t at = 0; at < 400; at++)
        spend(&applicants[at], 2000);
    int64_t spent_us = 0;
    for (size_t at = 0; at < 400 && fate_of(&applicants[at]) == STEPS; at++) {
        spend(&applicants[at], 100000);
        spent_us += 100000;
    }
    assert_in_range(spent_us, SOURCE_WASTE_BURST_US, 2 * SOURCE_WASTE_BURST_US);
}

TEST(log_lines_are_rationed_by_source_and_topic)
{
    struct in6_addr noisy = address("192.0.2.9", 0);
    struct in6_addr other = address("192.0.2.1", 0);
    for (int64_t left = SOURCE_DROPPED_BURST; left >= 0; left--)
        assert_int_equal(admission_take_log_line(&admission, &noisy, TOPIC_DROPPED, now_ms), left);
    assert_true(admission_take_log_line(&admission, &noisy, TOPIC_UNTRUSTED, now_ms));
    assert_true(admission_take_log_line(&admission, &other, TOPIC_DROPPED, now_ms));
    now_ms += SOURCE_LOG_PERIOD_MS;
    assert_int_equal(admission_take_log_line(&admission, &noisy, TOPIC_DROPPED, now_ms), 1);
}

#define ADMISSION_TEST(name) cmocka_unit_test_setup_teardown(name, reset, reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ADMISSION_TEST(a_source_at_its_cap_loses_its_oldest_that_is_not_waiting_for_us),
        ADMISSION_TEST(ipv4_neighbours_are_different_sources),
        ADMISSION_TEST(when_it_is_full_the_greediest_source_loses_one),
        ADMISSION_TEST(a_known_admin_outlasts_any_number_of_strangers),
        ADMISSION_TEST(the_source_that_used_least_lately_goes_first),
        ADMISSION_TEST(one_source_gets_its_share_and_no_more),
        ADMISSION_TEST(endless_sources_get_the_total_share_and_hold_up_no_known_admin),
        ADMISSION_TEST(successes_cost_nothing),
        ADMISSION_TEST(a_burst_waits_for_its_own_refunds_and_is_not_refused),
        ADMISSION_TEST(handshakes_begun_cheaply_cannot_spend_past_the_budget),
        ADMISSION_TEST(log_lines_are_rationed_by_source_and_topic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
