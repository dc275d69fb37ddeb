#include "tests/unit/unit.h"

#include "trigger/net/throttle.h"

static size_t fill(struct throttle *throttle, enum lane lane)
{
    while (throttle_has_room(throttle, lane))
        throttle->inside[lane]++;
    return throttle->inside[lane];
}

TEST(full_handshakes_are_bounded_by_the_workers)
{
    struct throttle throttle = {.workers = 3};
    assert_int_equal(fill(&throttle, LANE_FULL), 3 * THROTTLE_FULL_PER_WORKER);
    assert_true(throttle_has_room(&throttle, LANE_RESUMED));
}

TEST(silent_nodes_make_room_to_dial_and_none_to_shake_hands)
{
    struct throttle throttle = {.workers = 1, .silent = 1000};
    fill(&throttle, LANE_FULL);
    assert_true(throttle_has_room_to_dial(&throttle, LANE_FULL));
    throttle.shaking[LANE_FULL] = THROTTLE_FULL_PER_WORKER;
    assert_false(throttle_has_room_to_dial(&throttle, LANE_FULL));
    assert_false(throttle_is_overrun(&throttle, LANE_FULL));
    throttle.shaking[LANE_FULL] *= THROTTLE_OVERSHOOT;
    assert_true(throttle_is_overrun(&throttle, LANE_FULL));
}

TEST(resumed_handshakes_get_more_room_as_they_prove_good)
{
    struct throttle throttle = {.workers = 1};
    assert_int_equal(fill(&throttle, LANE_RESUMED), THROTTLE_RESUMED_AT_FIRST);
    throttle.resumed = 10;
    assert_int_equal(fill(&throttle, LANE_RESUMED), THROTTLE_RESUMED_AT_FIRST + 10);
    throttle.resumed = 100000;
    assert_int_equal(fill(&throttle, LANE_RESUMED), THROTTLE_RESUMED_MAX);
}

TEST(sessions_that_nodes_keep_declining_count_as_full)
{
    assert_int_equal(throttle_lane(&(struct throttle){0}, false), LANE_FULL);
    assert_int_equal(throttle_lane(&(struct throttle){.declined = 1}, true), LANE_RESUMED);
    assert_int_equal(throttle_lane(&(struct throttle){.declined = 2}, true), LANE_FULL);
    assert_int_equal(throttle_lane(&(struct throttle){.declined = 2, .resumed = 98}, true),
                     LANE_RESUMED);
}

TEST(a_worker_needs_a_second_full_handshake_and_a_second_core)
{
    assert_true(
        throttle_wants_worker(&(struct throttle){.workers = 2, .inside = {2, 0}}, LANE_FULL));
    assert_false(
        throttle_wants_worker(&(struct throttle){.workers = 2, .inside = {1, 9}}, LANE_FULL));
    assert_false(
        throttle_wants_worker(&(struct throttle){.workers = 2, .inside = {2, 9}}, LANE_RESUMED));
    assert_false(
        throttle_wants_worker(&(struct throttle){.workers = 1, .inside = {2, 0}}, LANE_FULL));
}

TEST(resumed_handshakes_go_to_workers_only_in_a_large_and_wide_job)
{
    struct throttle busy = {.workers = 2,
                            .inside = {0, THROTTLE_RESUMED_CROWD},
                            .resumed = THROTTLE_RESUMED_UNAIDED - THROTTLE_RESUMED_CROWD};
    struct throttle small = busy, narrow = busy, one_core = busy;
    small.resumed--;
    narrow.inside[LANE_RESUMED]--;
    narrow.resumed++;
    one_core.workers = 1;
    assert_true(throttle_wants_worker(&busy, LANE_RESUMED));
    assert_false(throttle_wants_worker(&small, LANE_RESUMED));
    assert_false(throttle_wants_worker(&narrow, LANE_RESUMED));
    assert_false(throttle_wants_worker(&one_core, LANE_RESUMED));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_handshakes_are_bounded_by_the_workers),
        cmocka_unit_test(silent_nodes_make_room_to_dial_and_none_to_shake_hands),
        cmocka_unit_test(resumed_handshakes_get_more_room_as_they_prove_good),
        cmocka_unit_test(sessions_that_nodes_keep_declining_count_as_full),
        cmocka_unit_test(a_worker_needs_a_second_full_handshake_and_a_second_core),
        cmocka_unit_test(resumed_handshakes_go_to_workers_only_in_a_large_and_wide_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
