/* The roll-out policy: examples, every small case, and seeded large ones. */
#include "tests/unit/unit.h"

#include "common/base/alloc.h"
#include "trigger/rollout/schedule.h"

#define HOSTS_MAX 64

static size_t start_all(struct schedule *schedule, int64_t now_ms)
{
    size_t started = 0;
    for (size_t host; schedule_next(schedule, now_ms, &host);)
        started++;
    return started;
}

TEST(a_slow_host_does_not_idle_the_window)
{
    struct schedule schedule;
    schedule_init(&schedule, &(struct schedule_rules){.window = 2, .max_fail = SCHEDULE_NO_LIMIT},
                  5);
    assert_int_equal(start_all(&schedule, 0), 2);
    for (size_t host = 1; host < 4; host++) {
        schedule_finish(&schedule, host, OUTCOME_OK, 0);
        assert_int_equal(start_all(&schedule, 0), 1);
    }
    schedule_free(&schedule);
}

TEST(a_wider_window_starts_more_hosts_and_never_narrows_again)
{
    struct schedule schedule;
    schedule_init(&schedule, &(struct schedule_rules){.window = 2, .max_fail = SCHEDULE_NO_LIMIT},
                  9);
    assert_int_equal(start_all(&schedule, 0), 2);
    assert_true(schedule_widen(&schedule, 5));
    assert_int_equal(start_all(&schedule, 0), 3);
    assert_false(schedule_widen(&schedule, 1));
    schedule_finish(&schedule, 0, OUTCOME_OK, 0);
    assert_int_equal(start_all(&schedule, 0), 1);
    schedule_free(&schedule);
}

TEST(each_outcome_counts_as_the_manual_says)
{
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        const char *name = outcome_name(outcome);
        struct schedule schedule;
        schedule_init(&schedule, &(struct schedule_rules){.window = 1}, 3);
        start_all(&schedule, 0);
        schedule_finish(&schedule, 0, outcome, 0);
        bool counts = strstr("failed timeout cancelled interrupted running unknown", name);
        assert_int_equal(start_all(&schedule, 0), !counts);
        schedule_free(&schedule);

        schedule_init(&schedule, &(struct schedule_rules){9, SCHEDULE_NO_LIMIT, .canary = 1}, 4);
        assert_int_equal(start_all(&schedule, 0), 1);
        schedule_finish(&schedule, 0, outcome, 0);
        size_t next = strstr("ok changed", name) ? 3 : outcome == OUTCOME_UNMATCHED;
        assert_int_equal(start_all(&schedule, 0), next);
        schedule_free(&schedule);
    }
}

TEST(a_pause_follows_each_batch_but_the_last)
{
    struct schedule schedule;
    schedule_init(&schedule,
                  &(struct schedule_rules){9, SCHEDULE_NO_LIMIT, .batch = 2, .batch_wait_ms = 50},
                  4);
    assert_int_equal(start_all(&schedule, 0), 2);
    schedule_finish(&schedule, 0, OUTCOME_OK, 10);
    assert_int_equal(start_all(&schedule, 1000), 0);
    schedule_finish(&schedule, 1, OUTCOME_OK, 1000);
    assert_int_equal(start_all(&schedule, 1049), 0);
    assert_int_equal(start_all(&schedule, 1050), 2);
    schedule_finish(&schedule, 2, OUTCOME_OK, 1060);
    schedule_finish(&schedule, 3, OUTCOME_OK, 1060);
    assert_true(schedule_over(&schedule));
    schedule_free(&schedule);
}

TEST(an_actions_pace_only_tightens_and_keeps_the_order)
{
    struct schedule schedule;
    size_t host;
    schedule_init(&schedule, &(struct schedule_rules){.window = 3, .max_fail = 5}, 4);
    start_all(&schedule, 0);
    schedule_tighten(&schedule, 1, 0);
    schedule_tighten(&schedule, 2, 7);
    schedule_requeue(&schedule, 2);
    schedule_requeue(&schedule, 0);
    assert_false(schedule_next(&schedule, 0, &host));
    schedule_requeue(&schedule, 1);
    assert_true(schedule_next(&schedule, 0, &host));
    assert_int_equal(host, 0);
    assert_false(schedule_next(&schedule, 0, &host));
    schedule_finish(&schedule, 0, OUTCOME_FAILED, 0);
    assert_true(schedule_over(&schedule));
    schedule_free(&schedule);
}

TEST(hosts_that_are_down_or_absent_give_up_their_place_in_the_canary)
{
    struct schedule schedule;
    schedule_init(&schedule,
                  &(struct schedule_rules){9, SCHEDULE_NO_LIMIT, .canary = 1, .allow_down = 1}, 5);
    assert_int_equal(start_all(&schedule, 0), 1);
    schedule_finish(&schedule, 0, OUTCOME_UNREACHABLE, 0);
    assert_int_equal(start_all(&schedule, 0), 1);
    schedule_mark_absent(&schedule, 1);
    assert_int_equal(start_all(&schedule, 0), 1);
    schedule_finish(&schedule, 2, OUTCOME_OK, 0);
    assert_int_equal(start_all(&schedule, 0), 2);
    schedule_finish(&schedule, 3, OUTCOME_OK, 0);
    schedule_finish(&schedule, 4, OUTCOME_OK, 0);
    assert_false(schedule_over(&schedule));
    schedule_requeue(&schedule, 1);
    assert_int_equal(start_all(&schedule, 0), 1);
    schedule_mark_absent(&schedule, 1);
    schedule_leave_out(&schedule, 1);
    assert_true(schedule_over(&schedule));
    schedule_free(&schedule);
}

TEST(a_stage_is_confirmed_after_its_pause_and_the_last_is_not)
{
    struct schedule schedule;
    schedule_init(&schedule,
                  &(struct schedule_rules){9, SCHEDULE_NO_LIMIT, .batch = 1, .batch_wait_ms = 5,
                                           .confirm = true},
                  2);
    assert_int_equal(start_all(&schedule, 0), 1);
    schedule_finish(&schedule, 0, OUTCOME_OK, 0);
    assert_false(schedule_needs_confirming(&schedule, 4));
    assert_true(schedule_needs_confirming(&schedule, 5));
    assert_int_equal(start_all(&schedule, 5), 0);
    schedule_confirm(&schedule);
    assert_int_equal(start_all(&schedule, 5), 1);
    schedule_finish(&schedule, 1, OUTCOME_OK, 5);
    assert_false(schedule_needs_confirming(&schedule, 99));
    schedule_free(&schedule);
}

TEST(hosts_that_were_under_way_fill_the_window_and_earlier_failures_count)
{
    struct schedule schedule;
    schedule_init(&schedule, &(struct schedule_rules){.window = 1, .max_fail = 1}, 4);
    schedule_count_failure(&schedule, OUTCOME_FAILED);
    schedule_take(&schedule, 2);
    schedule_take(&schedule, 3);
    schedule_finish(&schedule, 3, OUTCOME_OK, 0);
    assert_int_equal(start_all(&schedule, 0), 0);
    schedule_finish(&schedule, 2, OUTCOME_OK, 0);
    assert_int_equal(start_all(&schedule, 0), 1);
    schedule_finish(&schedule, 0, OUTCOME_FAILED, 0);
    assert_true(schedule_over(&schedule));
    schedule_free(&schedule);
}

TEST(shares_round_the_cautious_way)
{
    struct share tenth = {10, true};
    assert_int_equal(share_at_most(tenth, 19), 1);
    assert_int_equal(share_at_least(tenth, 11), 2);
    assert_int_equal(share_at_most(tenth, 9), 0);
    assert_int_equal(share_width(tenth, 9), 1);
    assert_int_equal(share_at_least((struct share){7, false}, 100), 7);
}

/* What an onlooker can count, kept apart from the policy's own books. */
struct onlooker {
    struct schedule_rules rules;
    size_t active[HOSTS_MAX];
    size_t active_count;
    bool ended[HOSTS_MAX];
    size_t ended_count;
    size_t matched; /* ended, other than unmatched */
    size_t failed;
    bool stopped;
    int64_t pause_until_ms;
};

/* How many matched hosts may have begun, given how many have ended. */
static size_t allowance(const struct schedule_rules *rules, size_t matched)
{
    if (matched < rules->canary)
        return rules->canary;
    if (!rules->batch)
        return SIZE_MAX;
    return rules->canary + ((matched - rules->canary) / rules->batch + 1) * rules->batch;
}

static bool may_start(const struct onlooker *seen, size_t hosts, int64_t now_ms)
{
    return !seen->stopped && seen->ended_count + seen->active_count < hosts &&
           seen->active_count < seen->rules.window && now_ms >= seen->pause_until_ms &&
           seen->matched + seen->active_count < allowance(&seen->rules, seen->matched);
}

static void see_end(struct onlooker *seen, size_t host, enum outcome outcome, int64_t now_ms)
{
    seen->ended[host] = true;
    seen->ended_count++;
    if (outcome == OUTCOME_UNMATCHED)
        return;
    seen->failed += outcome == OUTCOME_FAILED || outcome == OUTCOME_UNKNOWN;
    seen->stopped |= seen->failed > seen->rules.max_fail ||
                     (seen->matched < seen->rules.canary && outcome != OUTCOME_OK);
    size_t stage_end = allowance(&seen->rules, seen->matched);
    if (++seen->matched == stage_end)
        seen->pause_until_ms = now_ms + seen->rules.batch_wait_ms;
}

/* A host starts exactly when the onlooker says that it may, and never twice. */
static void play(const struct schedule_rules *rules, const enum outcome *outcomes, size_t hosts,
                 uint64_t *seed, bool requeues)
{
    struct onlooker seen = {.rules = *rules};
    struct schedule schedule;
    schedule_init(&schedule, rules, hosts);
    for (int64_t now_ms = 0; !schedule_over(&schedule); now_ms++) {
        assert_true(now_ms < 10000);
        size_t host;
        while (may_start(&seen, hosts, now_ms)) {
            assert_true(schedule_next(&schedule, now_ms, &host));
            assert_false(seen.ended[host]);
            for (size_t i = 0; i < seen.active_count; i++)
                assert_int_not_equal(seen.active[i], host);
            seen.active[seen.active_count++] = host;
        }
        assert_false(schedule_next(&schedule, now_ms, &host));
        if (!seen.active_count)
            continue;
        size_t pick = random_below(seed, seen.active_count);
        host = seen.active[pick];
        seen.active[pick] = seen.active[--seen.active_count];
        if (requeues && !random_below(seed, 5)) {
            schedule_requeue(&schedule, host);
        } else {
            schedule_finish(&schedule, host, outcomes[host], now_ms);
            see_end(&seen, host, outcomes[host], now_ms);
        }
    }
    assert_int_equal(seen.active_count, 0);
    assert_int_equal(seen.ended_count + schedule.waiting, hosts);
    assert_true(seen.stopped || seen.ended_count == hosts);
    schedule_free(&schedule);
}

static const enum outcome samples[] = {OUTCOME_OK, OUTCOME_UNMATCHED, OUTCOME_FAILED,
                                       OUTCOME_UNKNOWN, OUTCOME_DENIED};

static size_t next_digit(size_t *number, size_t base)
{
    size_t digit = *number % base;
    *number /= base;
    return digit;
}

TEST(every_rule_and_outcome_on_four_hosts)
{
    uint64_t seed = 1;
    for (size_t number = 0;; number++) {
        size_t rest = number;
        enum outcome outcomes[4];
        for (size_t i = 0; i < COUNT_OF(outcomes); i++)
            outcomes[i] = samples[next_digit(&rest, COUNT_OF(samples))];
        struct schedule_rules rules = {.batch_wait_ms = 3};
        rules.window = 1 + next_digit(&rest, 4);
        rules.max_fail = next_digit(&rest, 4) - 1; /* SCHEDULE_NO_LIMIT, 0, 1 or 2 */
        rules.canary = next_digit(&rest, 4);
        rules.batch = next_digit(&rest, 4);
        if (rest)
            break;
        play(&rules, outcomes, COUNT_OF(outcomes), &seed, false);
    }
}

TEST(seeded_large_roll_outs_with_requeues)
{
    for (uint64_t round = 0; round < 3000; round++) {
        uint64_t seed = round;
        enum outcome outcomes[HOSTS_MAX];
        size_t hosts = 1 + random_below(&seed, HOSTS_MAX);
        for (size_t i = 0; i < hosts; i++)
            outcomes[i] = samples[random_below(&seed, 4) ? 0 : random_below(&seed, 5)];
        struct schedule_rules rules = {.window = 1 + random_below(&seed, 20)};
        rules.max_fail = random_below(&seed, 9) - 1;
        rules.canary = random_below(&seed, 4);
        rules.batch = random_below(&seed, 12);
        rules.batch_wait_ms = (int64_t)random_below(&seed, 5);
        play(&rules, outcomes, hosts, &seed, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_host_does_not_idle_the_window),
        cmocka_unit_test(a_wider_window_starts_more_hosts_and_never_narrows_again),
        cmocka_unit_test(each_outcome_counts_as_the_manual_says),
        cmocka_unit_test(a_pause_follows_each_batch_but_the_last),
        cmocka_unit_test(an_actions_pace_only_tightens_and_keeps_the_order),
        cmocka_unit_test(hosts_that_are_down_or_absent_give_up_their_place_in_the_canary),
        cmocka_unit_test(a_stage_is_confirmed_after_its_pause_and_the_last_is_not),
        cmocka_unit_test(hosts_that_were_under_way_fill_the_window_and_earlier_failures_count),
        cmocka_unit_test(shares_round_the_cautious_way),
        cmocka_unit_test(every_rule_and_outcome_on_four_hosts),
        cmocka_unit_test(seeded_large_roll_outs_with_requeues),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
