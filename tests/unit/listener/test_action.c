/* From an [action] section and a caller's parameters to a verdict and a command line. */
#include <stdlib.h>
#include <unistd.h>

#include "listener/root/config/config.h"
#include "listener/root/config/ownership.h"
#include "listener/root/policy/command.h"
#include "listener/root/policy/params.h"
#include "tests/unit/unit.h"

static const struct strmap none;

static struct config *read_actions(const char *text, struct error *error)
{
    struct textfile file;
    struct ini ini;
    assert_true(textfile_from(&file, "/etc/f", text, strlen(text), error));
    assert_true(ini_read(&ini, &file, error));
    struct config *config = config_new("/etc/f");
    if (!config_add_actions(config, &ini, error)) {
        config_free(config);
        config = NULL;
    }
    ini_free(&ini);
    textfile_close(&file);
    return config;
}

/* `expected` is the words joined by "|", or "!" and a part of the error. */
static void expect(const char *text, const struct strmap *given, const char *expected)
{
    struct error error;
    struct config *config = read_actions(text, &error);
    struct strmap values = {0};
    bool resolved =
        config && params_resolve(config->policy.actions, given ? given : &none, &values, &error);
    if (!resolved && expected[0] != '!')
        fail_msg("%s", error.text);
    if (resolved) {
        struct strlist words = {0};
        assert_true(command_build(config->policy.actions, &values, "/lock", &words, &error));
        char *joined = strlist_join(&words, "|");
        assert_string_equal(joined, expected);
        free(joined);
        strlist_free(&words);
    } else {
        assert_contains(error.text, expected + 1);
    }
    strmap_free(&values);
    config_free(config);
}

#define one(name, value)                                                                           \
    (&(struct strmap){(struct strpair[]){{(char *)(name), (char *)(value)}}, 1})

#define ACTION "[action a]\n"
#define ANY_X "\nparam.x = .*\n"

TEST(a_placeholder_stays_inside_its_word)
{
    expect(ACTION "command = p {x} a{X}b '{x} {x}'" ANY_X, one("x", "1 2"), "p|1 2|a1 2b|1 2 1 2");
    expect(ACTION "command = p {x} {y}" ANY_X "param.y = .*\ndefault.y = {x}", one("x", "{y}"),
           "p|{y}|{x}");
    expect(ACTION "command = p {{x}} ${x} {} {1} {x" ANY_X, one("x", "1"), "p|{x}|${x}|{}|{1}|{x");
    expect(ACTION "command = p '\xe2\x80\x93'", NULL, "p|\xe2\x80\x93");
    expect(ACTION "command = ./bin/p {lock_file}\nlock_file = l", NULL, "/etc/bin/p|/lock");
}

TEST(an_absent_value_drops_its_word_and_an_empty_one_does_not)
{
    static const char text[] = ACTION "command = p --x={x} {x} z" ANY_X "optional = x";
    expect(text, NULL, "p|z");
    expect(text, one("x", ""), "p|--x=||z");
    expect(ACTION "command = p {x}" ANY_X, NULL, "!x is required, and must match .*");
}

TEST(no_value_starts_a_word_with_a_dash)
{
    expect(ACTION "command = p {x}" ANY_X, one("x", "-f"), "!x may not start with \"-\"");
    expect(ACTION "command = p ''{x}" ANY_X, one("x", "-f"), "!x may not start with");
    expect(ACTION "command = p {x}-f" ANY_X, one("x", ""), "!x may not start with");
    expect(ACTION "command = p {y}{x}" ANY_X "param.y = .*\ndefault.y = ''", one("x", "-f"),
           "!x may not start with");
    expect(ACTION "command = p -{x} a{x}" ANY_X, one("x", "-f"), "p|--f|a-f");
}

TEST(a_pattern_must_match_the_whole_value)
{
    static const char text[] = ACTION "command = p {x}\nparam.x = re|restart|stop";
    expect(text, one("x", "restart"), "p|restart");
    expect(text, one("x", "re"), "p|re");
    static const char *const bad[] = {"restarts", "nonstop", "re stop", "", "STOP", "re\nstop"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        expect(text, one("x", bad[i]), "!must match re|restart|stop");
    expect(text, one("X", "re"), "!no parameter \"X\" on this node; it takes x");
}

TEST(puppets_parameters_are_typed)
{
    expect("[action run]", one("tag", "a::b,c-d"), "");
    expect("[action run]", one("noop", "yes"), "");
    expect("[action run]", one("tag", "a,--server=evil"), "!must match");
    expect("[action run]", one("tag", "a,"), "!must match");
    expect("[action run]", one("environment", "../x"), "!must match");
    expect("[action run]", one("noop", "maybe"), "!must match true|false");
}

TEST(a_faulty_action_is_refused_with_its_line)
{
    static const char *const cases[][2] = {
        {ACTION, "!f:1: [action a] lacks \"command\""},
        {"[action]\ncommand = p", "!f:1: an action needs a short name"},
        {"[action hold]\ncommand = p", "!f:1: \"hold\" is built in"},
        {ACTION "command = p 'a' \xe2\x80\x93x", "!f:2: command: character U+2013"},
        {ACTION "command =", "!f:2: command: the program is missing"},
        {ACTION "command = /bin/{x}" ANY_X, "!f:2: command: a parameter cannot choose"},
        {ACTION "command = p {y}" ANY_X, "!f:2: command: {y} needs a param.y"},
        {ACTION "command = p {lock_file}", "!f:2: command: {lock_file} needs the key"},
        {ACTION "command = p\nparam.x = (", "!f:3: param.x: not an extended regular"},
        {ACTION "command = p\nparam.x = \\d+", "!f:3: param.x: an extended regular"},
        {ACTION "command = p\nparam.x =", "!f:3: param.x: the pattern is missing"},
        {ACTION "command = p\nparam.x = a\ndefault.x = b", "!f:4: default.x: x is \"b\""},
        {ACTION "command = p\ndefault.x = b", "!f:3: default.x: there is no param.x"},
        {ACTION "command = p\noptional = x", "!f:3: optional: there is no param.x"},
        {ACTION "command = p\nenv.A-B = 1", "!f:3: env.A-B: "},
        {ACTION "command = p\nchanged_exit = 256", "!f:3: changed_exit: "},
        {"[action run]\nengine = chef", "!f:2: engine: only \"puppet\""},
        {"[action run]\nengine = puppet\ncommand = p", "!f:3: command: cannot be used"},
        {"[action run]\nexclusive = no", "!f:2: exclusive: convergence runs never overlap"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i][0], NULL, cases[i][1]);
}

/* `more` continues an allow of every action. */
static bool admits(const char *actions, const char *more, const struct strmap *given)
{
    struct error error;
    struct textfile file;
    char *text = xasprintf("[allow a]\nwho = a\ngroups = all\nactions = *\n%s", more);
    assert_true(textfile_from(&file, "acl", text, strlen(text), &error));
    struct config *config = read_actions(actions, &error);
    assert_non_null(config);
    config->policy.acl = acl_read(&file, &error);
    assert_non_null(config->policy.acl);
    const char *name = strstr(actions, "[action run]") ? "run" : "a";
    struct ruling ruling =
        policy_judge(&config->policy, &(struct caller){.name = "a"}, name, given ? given : &none);
    assert_int_not_equal(ruling.outcome, OUTCOME_INVALID);
    strmap_free(&ruling.values);
    config_free(config);
    textfile_close(&file);
    free(text);
    return ruling.outcome == OUTCOME_OK;
}

TEST(narrowing_applies_after_defaults)
{
    static const char text[] = ACTION "command = p" ANY_X "default.x = 1";
    assert_true(admits(text, "param.x = 1", NULL));
    assert_false(admits(text, "param.x = 2", NULL));
    assert_true(admits(text, "[deny d]\nparam.x = 2", NULL));
    assert_false(admits(text, "[deny d]\nparam.x = 1", NULL));
    static const char own[] = "[action run]\ndefault.environment = test";
    assert_true(admits(own, "", NULL));
    assert_false(admits(own, "", one("environment", "test")));
}

TEST(granting_only_noop_never_grants_a_real_run)
{
    assert_true(admits("[action run]", "param.noop = On", one("noop", "1")));
    assert_false(admits("[action run]", "param.noop = On", NULL));
    assert_false(admits("[action run]\ncommand = p", "param.noop = true", NULL));
    assert_false(admits("[action run]", "[deny d]\nparam.noop = no", NULL));
    assert_true(admits("[action run]", "[deny d]\nparam.noop = no", one("noop", "true")));
}

TEST(narrowing_reaches_every_element_of_a_list)
{
    static const char list[] = ACTION "command = p\nparam.x = [a-z,]+";
    assert_true(admits(list, "param.x = a*, b", one("x", "ab,b")));
    assert_false(admits(list, "param.x = a*", one("x", "ab,b")));
    assert_false(admits(list, "[deny d]\nparam.x = b", one("x", "a,b")));
    static const char text[] = ACTION "command = p\nparam.x = [^,].{1,9}";
    assert_true(admits(text, "param.x = 'a,b'", one("x", "a,b")));
    assert_false(admits(text, "param.x = a, b", one("x", "a,b")));
    assert_false(admits(text, "[deny d]\nparam.x = b", one("x", "a, b")));
    assert_false(admits("[action run]", "[deny d]\nparam.tag = db", one("tag", "web,DB")));
}

TEST(a_file_that_anyone_could_yet_make_is_not_trusted)
{
    struct error error;
    char path[] = "/tmp/rouse-test-XXXXXX";
    close(mkstemp(path));
    bool present = ownership_check(path, &error);
    unlink(path);
    assert_true(present);
    assert_false(ownership_check(path, &error));
    assert_contains(error.text, "No such file");
    assert_true(ownership_check_so_far(path, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_placeholder_stays_inside_its_word),
        cmocka_unit_test(an_absent_value_drops_its_word_and_an_empty_one_does_not),
        cmocka_unit_test(no_value_starts_a_word_with_a_dash),
        cmocka_unit_test(a_pattern_must_match_the_whole_value),
        cmocka_unit_test(puppets_parameters_are_typed),
        cmocka_unit_test(a_faulty_action_is_refused_with_its_line),
        cmocka_unit_test(narrowing_applies_after_defaults),
        cmocka_unit_test(granting_only_noop_never_grants_a_real_run),
        cmocka_unit_test(narrowing_reaches_every_element_of_a_list),
        cmocka_unit_test(a_file_that_anyone_could_yet_make_is_not_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
