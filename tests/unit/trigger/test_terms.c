/* A job's terms: whoever continues a job never goes faster than any report of it. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "trigger/rollout/schedule.h"
#include "trigger/rollout/terms.h"

#define TOTAL 200
#define DEFAULT_WINDOW 256

static const enum pacing_key shares[] = {PACING_PARALLEL, PACING_BATCH, PACING_MAX_FAIL,
                                         PACING_CANARY, PACING_QUORUM};

static struct pacing random_pacing(uint64_t *seed, enum origin origin)
{
    struct pacing pacing = {0};
    char text[16];
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        snprintf(text, sizeof text, "%zu%s", (size_t)random_below(seed, 100),
                 random_below(seed, 2) ? "%" : "");
        if (random_below(seed, 2))
            pacing_set(&pacing, shares[i], text, origin);
    }
    snprintf(text, sizeof text, "%zums", (size_t)random_below(seed, 5) * 500);
    if (random_below(seed, 2))
        pacing_set(&pacing, PACING_BATCH_WAIT, text, origin);
    return pacing;
}

/* How loose the setting is: the larger, the faster a roll-out may go. */
static int64_t looseness(const struct pacing *pacing, enum pacing_key key)
{
    struct share share = {0};
    bool set = pacing_share(pacing, key, &share);
    if (key == PACING_BATCH_WAIT)
        return -pacing_span_ms(pacing, key, 0);
    if (key == PACING_CANARY || key == PACING_QUORUM)
        return -(int64_t)share_at_least(share, TOTAL);
    if (!set)
        return key == PACING_PARALLEL ? DEFAULT_WINDOW : INT64_MAX;
    return (int64_t)(key == PACING_MAX_FAIL ? share_at_most : share_width)(share, TOTAL);
}

static void report(struct terms *terms, const struct pacing *pacing)
{
    struct request request = {OP_START, .job = jobid_new()};
    struct strmap pace = terms_describe(pacing, &request, &(struct jobid){0},
                                        (size_t)looseness(pacing, PACING_PARALLEL), TOTAL);
    terms_merge(terms, &pace, &request.where);
    strmap_free(&pace);
}

TEST(the_strictest_of_all_reports_and_defaults_applies)
{
    for (uint64_t round = 0; round < 2000; round++) {
        uint64_t seed = round;
        struct terms terms = {0};
        struct pacing own = random_pacing(&seed, ORIGIN_DEFAULT);
        int64_t strictest[PACING_COUNT];
        for (int key = 0; key < PACING_COUNT; key++)
            strictest[key] = looseness(&own, key);
        for (size_t reports = 1 + random_below(&seed, 4); reports--;) {
            struct pacing other = random_pacing(&seed, ORIGIN_COMMAND_LINE);
            report(&terms, &other);
            for (int key = 0; key < PACING_COUNT; key++)
                if (looseness(&other, key) < strictest[key])
                    strictest[key] = looseness(&other, key);
            pacing_free(&other);
        }
        assert_true(terms.reported && !terms.unreadable);
        terms_impose(&terms, &own, DEFAULT_WINDOW, TOTAL);
        for (int key = 0; key < PACING_COUNT; key++) {
            assert_true(looseness(&own, key) == strictest[key]);
            assert_false(pacing_given(&own, key)); /* so an action's own pace still tightens it */
        }
        pacing_free(&own);
        terms_free(&terms);
    }
}

TEST(what_was_typed_stays_and_a_gate_is_only_named)
{
    struct terms terms = {0};
    struct pacing first = {0};
    struct pacing typed = {0};
    pacing_set(&first, PACING_PARALLEL, "1", ORIGIN_COMMAND_LINE);
    pacing_set(&first, PACING_BEFORE, "./drain", ORIGIN_COMMAND_LINE);
    pacing_set(&typed, PACING_PARALLEL, "5", ORIGIN_COMMAND_LINE);
    report(&terms, &first);
    terms_impose(&terms, &typed, DEFAULT_WINDOW, TOTAL);
    assert_string_equal(pacing_text(&typed, PACING_PARALLEL), "5");
    assert_true(terms_have_gate(&terms, PACING_BEFORE) && !terms_have_gate(&terms, PACING_AFTER));
    assert_false(pacing_has(&typed, PACING_BEFORE));
    pacing_free(&first);
    pacing_free(&typed);
    terms_free(&terms);
}

TEST(a_report_that_cannot_be_read_is_not_taken_for_no_limit)
{
    static const char *const pairs[][2] = {{"parallel", "0"},  {"parallel", "10%"},
                                           {"max_fail", "-1"}, {"before", "rm -rf"},
                                           {"batch", NULL},    {"per_rack", "1"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct terms terms = {0};
        struct strmap pace = {0};
        strmap_add(&pace, pairs[i][0], pairs[i][1]);
        terms_merge(&terms, &pace, &(struct strlist){0});
        assert_true(terms.unreadable);
        strmap_free(&pace);
    }
    struct terms terms = {0};
    char condition[] = "os=\033[2J";
    terms_merge(&terms, &(struct strmap){0}, &(struct strlist){(char *[]){condition, NULL}, 1});
    assert_true(terms.unreadable && !terms.where.count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_strictest_of_all_reports_and_defaults_applies),
        cmocka_unit_test(what_was_typed_stays_and_a_gate_is_only_named),
        cmocka_unit_test(a_report_that_cannot_be_read_is_not_taken_for_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
