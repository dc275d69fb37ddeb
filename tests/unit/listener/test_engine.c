#include "tests/unit/unit.h"

#include "listener/root/engine/verdict.h"

TEST(a_summary_gives_counts_from_the_right_section)
{
    char yaml[] = "---\nversion:\n  config: 'a: b'\nresources:\n  changed: 2\n"
                  "  corrective_change: 9\n  failed: 1\n  failed_to_restart: 1\n  out_of_sync: 7\n"
                  "time:\n  catalog_application: 0.5\n  changed: 8\nevents:\n  failed: 5\n";
    struct agent_summary summary = {0};
    agent_parse_summary(yaml, &summary);
    assert_true(summary.applied);
    assert_int_equal(summary.changed, 2);
    assert_int_equal(summary.failed, 2);
    assert_int_equal(summary.pending, 3);
}

TEST(a_summary_of_a_broken_run_is_not_applied)
{
    char yaml[] = "---\nresources:\n  failed: 0\n  catalog_application: 1\ntime:\n  total: 1.5\n";
    struct agent_summary summary = {0};
    agent_parse_summary(yaml, &summary);
    assert_false(summary.applied);
}

static enum outcome judged(const struct engine_evidence *evidence)
{
    if (engine_lost_race(evidence))
        return OUTCOME_UNKNOWN;
    struct result result = engine_judge(evidence);
    enum outcome outcome = result.outcome;
    result_free(&result);
    return outcome;
}

TEST(success_needs_a_good_exit_and_a_fresh_whole_clean_summary)
{
    for (int code = 0; code < 256; code++) {
        for (unsigned bits = 0; bits < 64; bits++) {
            bool fresh = bits & 1;
            struct engine_evidence evidence = {
                .exit_code = code,
                .before = {.written_at = 1000},
                .after = {.written_at = 1000 + fresh, .applied = bits & 2, .failed = bits & 4},
                .had_lock = bits & 8,
                .saw_rival = bits & 16,
                .disabled = bits & 32 ? "why" : NULL};
            enum outcome outcome = judged(&evidence);
            bool clean = fresh && evidence.after.applied && !evidence.after.failed;
            assert_int_equal(outcome == OUTCOME_OK, clean && code == 0);
            assert_int_equal(outcome == OUTCOME_CHANGED, clean && code == 2);
        }
    }
}

TEST(exit_1_is_told_apart_by_the_locks)
{
    assert_int_equal(judged(&(struct engine_evidence){1, .saw_rival = true}), OUTCOME_UNKNOWN);
    assert_int_equal(judged(&(struct engine_evidence){1, .saw_rival = true, .had_lock = true}),
                     OUTCOME_FAILED);
    assert_int_equal(judged(&(struct engine_evidence){1, .disabled = "why"}), OUTCOME_HELD);
    assert_int_equal(
        judged(&(struct engine_evidence){1, .disabled = "why", .after = {.written_at = 1}}),
        OUTCOME_FAILED);
}

TEST(a_report_can_only_take_success_away)
{
    for (unsigned bits = 0; bits < 256; bits++) {
        struct events_reading report = {.flags = bits & 31};
        struct engine_evidence evidence = {
            .after = {.written_at = 1, .applied = true, .pending = bits & 32},
            .is_preview = bits & 64,
            .noop_configured = bits & 128,
            .report = &report};
        bool whole = bits & READING_WHOLE;
        bool failed = (bits & READING_FAILED) || !(whole || (bits & READING_FOREIGN));
        bool noop = whole ? bits & READING_NOOP : evidence.noop_configured;
        bool held = noop && evidence.after.pending && !evidence.is_preview;
        assert_int_equal(judged(&evidence) == OUTCOME_FAILED, failed);
        assert_int_equal(judged(&evidence) == OUTCOME_OK, !failed && !held);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_summary_gives_counts_from_the_right_section),
        cmocka_unit_test(a_summary_of_a_broken_run_is_not_applied),
        cmocka_unit_test(success_needs_a_good_exit_and_a_fresh_whole_clean_summary),
        cmocka_unit_test(exit_1_is_told_apart_by_the_locks),
        cmocka_unit_test(a_report_can_only_take_success_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
