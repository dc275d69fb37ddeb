/* Folding, and the property that matters: a folded list pastes back as the same hosts. */
#include "common/base/words.h"
#include "tests/unit/trigger/selecting.h"
#include "trigger/targets/fold.h"

static struct strlist split(const char *text)
{
    struct strlist names = {0};
    struct error error;
    assert_true(words_split(text, &names, &error));
    return names;
}

static void assert_folds(const char *text, const char *expected)
{
    struct strlist names = split(text);
    char *folded = fold_names((const char *const *)names.items, names.count);
    assert_string_equal(folded, expected);
    free(folded);
    strlist_free(&names);
}

TEST(neighbours_become_ranges)
{
    assert_folds("", "");
    assert_folds("web1", "web1");
    assert_folds("web3.x db web1.x web2.x web5.x web2.x db", "db,web[1-3,5].x");
    assert_folds("w9 w10 w11", "w[9-11]");
    assert_folds("w1.dc1 w2.dc1 w1.dc2 w2.dc2 w3.dc2", "w3.dc2,w[1-2].dc[1-2]");
}

TEST(padding_is_kept)
{
    assert_folds("w08 w09 w10", "w[08-10]");
    assert_folds("w1 w02 w3", "w[1,3,02]");
    assert_folds("w0 w00 w01", "w[0,00-01]");
    assert_folds("w9 w010", "w[9,010]");
    assert_folds("w099 w100 w1000", "w[099-100,1000]");
}

TEST(addresses_and_ports)
{
    assert_folds("192.0.2.1 192.0.2.2", "192.0.2.[1-2]");
    assert_folds("a:8139 a:8140", "a:[8139-8140]");
    assert_folds("::1 ::2", "::1,::2");
    assert_folds("[::1]:1 [::1]:2 [::2]:1", "[::1]:[1-2],[::2]:1");
}

TEST(numbers_too_long_for_a_range_stay)
{
    assert_folds("a1000000000000000000 a1000000000000000001",
                 "a1000000000000000000,a1000000000000000001");
}

static char *random_name(uint64_t *seed, size_t shapes, size_t spread)
{
    int width = random_below(seed, 3) ? 0 : (int)random_below(seed, 4);
    size_t a = random_below(seed, spread), b = random_below(seed, 3), c = 1 + random_below(seed, 3);
    switch (random_below(seed, shapes)) {
    case 0:
        return xasprintf("web%0*zu.example.com", width, a);
    case 1:
        return xasprintf("r%zun%0*zu-%zu", b, width, a, c);
    case 2:
        return xasprintf("%0*zu", width, a);
    case 3:
        return xasprintf("web%zu:%zu", a, c);
    case 4:
        return xasprintf("10.%zu.%zu.%zu", b, c, a);
    case 5:
        return xasprintf("[2001:db8::%zx]:%zu", a + 1, c);
    case 6:
        return xasprintf("%zx::%zu", a + 1, c);
    default:
        return xasprintf("n%zu%0*zu", c, 16 + (int)b, a);
    }
}

TEST(folding_then_expanding_gives_the_same_names)
{
    for (uint64_t round = 0; round < 500; round++) {
        uint64_t seed = round;
        size_t shapes = 1 + random_below(&seed, 8), spread = 1 + random_below(&seed, 130);
        struct strlist names = {0};
        for (size_t left = 1 + random_below(&seed, 300); left > 0; left--) {
            char *name = random_name(&seed, shapes, spread);
            if (!strlist_has(&names, name))
                strlist_add(&names, name);
            free(name);
        }
        char *folded = fold_names((const char *const *)names.items, names.count);
        struct strlist again = split(selected((struct query){.target = folded}));
        strlist_sort(&names);
        strlist_sort(&again);
        if (!strlist_equal(&names, &again))
            fail_msg("round %d: %s does not paste back", (int)round, folded);
        char *sorted_first = fold_names((const char *const *)again.items, again.count);
        assert_string_equal(sorted_first, folded);
        free(sorted_first);
        free(folded);
        strlist_free(&names);
        strlist_free(&again);
    }
}

TEST(a_name_made_of_many_numbers_pastes_back)
{
    struct buffer name = {0};
    for (int i = 0; i < 100; i++)
        buffer_add_text(&name, "a1");
    char *other = xasprintf("a2%s", name.data + 2);
    char *folded = fold_names((const char *[]){name.data, other}, 2);
    char *both = xasprintf("%s %s", name.data, other);
    assert_selects(both, folded);
    free(both);
    free(folded);
    free(other);
    buffer_free(&name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neighbours_become_ranges),
        cmocka_unit_test(padding_is_kept),
        cmocka_unit_test(addresses_and_ports),
        cmocka_unit_test(numbers_too_long_for_a_range_stay),
        cmocka_unit_test(folding_then_expanding_gives_the_same_names),
        cmocka_unit_test(a_name_made_of_many_numbers_pastes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
