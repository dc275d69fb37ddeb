/* What the ACL reader refuses, and namespaceauth.conf. The rules' meaning is in test_acl_model.c.
 */
#include <stdio.h>
#include <stdlib.h>

#include "listener/root/policy/acl.h"
#include "tests/unit/unit.h"

static struct acl *read_text(const char *text, struct error *error)
{
    struct textfile file;
    assert_true(textfile_from(&file, "acl", text, strlen(text), error));
    struct acl *acl = acl_read(&file, error);
    textfile_close(&file);
    return acl;
}

static bool may_run(const char *text, const char *name, const char *address)
{
    struct error error;
    struct acl *acl = read_text(text, &error);
    if (!acl)
        fail_msg("%s", error.text);
    struct caller caller = {0};
    snprintf(caller.name, sizeof caller.name, "%s", name);
    snprintf(caller.address.text, sizeof caller.address.text, "%s", address);
    struct acl_request request = {
        .caller = &caller, .groups = &(struct strlist){0}, .action = "run"};
    bool allowed = acl_judge(acl, &request).allowed;
    assert_int_equal(acl_judge_any(acl, &caller, request.groups).allowed, allowed);
    acl_free(acl);
    return allowed;
}

TEST(what_could_be_misread_is_refused_with_its_line)
{
    static const char *const cases[][2] = {
        {"[allow a]\nwho = a\ngroups = all", "acl:1: [allow a] lacks \"actions\""},
        {"[allow a]\nactions = *\ngroups = all", "acl:1: [allow a] lacks \"who\""},
        {"[allow a]\nwho = a\nactions = *", "acl:1: [allow a] lacks \"groups\""},
        {"[deny]", "acl:1: give the section a name"},
        {"[denny a]", "acl:1: unknown section [denny a] (did you mean \"deny\"?)"},
        {"[deny a]\ngroup = db", "acl:2: unknown key \"group\""},
        {"[deny a]\nparams.name = x", "acl:2: unknown key"},
        {"[deny a]\nwho =", "acl:2: who: the list is empty"},
        {"[deny a]\nwho = # bob", "acl:2: who: the list is empty"},
        {"[deny a]\nwho = a b", "acl:2: who: a comma is missing"},
        {"[deny a]\nwho = a;b", "acl:2: who: \"a;b\" is not a name"},
        {"[deny a]\nwho = bob#left", "acl:2: who: \"bob#left\" is not a name"},
        {"[deny a]\nwho = \"a, b\"", "acl:2: who: the quotes enclose"},
        {"[deny a]\nwho = web[0-9]", "the only wildcard is *"},
        {"[deny a]\nwho = .example.com", "the only wildcard is *"},
        {"[deny a]\nwho = !alice", "the only wildcard is *"},
        {"[deny a]\nwho = 192.0.2.0/24", "acl:2: who: \"192.0.2.0/24\" is a network"},
        {"[deny a]\nwho = pp_role=web", "only pp_auth_role=ROLE"},
        {"[deny a]\nwho = pp_auth_role=", "names no role"},
        {"[deny a]\nwho = all", "acl:2: who: write * to mean any"},
        {"[deny a]\nactions = All", "acl:2: actions: write * to mean any"},
        {"[deny a]\ngroups = any", "acl:2: groups: write * to mean any"},
        {"[deny a]\ngroups = @db", "acl:2: groups: \"@db\" is not a name"},
        {"[deny a]\ngroups = db.", "acl:2: groups: \"db.\" ends in punctuation"},
        {"[deny a]\ngroups = db*", "acl:2: groups: \"db*\" is not a name"},
        {"[deny a]\nparam.name = a|b", "acl:2: param.name: this is a list"},
        {"[deny a]\nparam.name = \"c\", a|b", "acl:2: param.name: this is a list"},
        {"[deny a]\nparam.name = .*", "any value is *"},
        {"[deny a]\nparam.name = ssh[d]", "acl:2: param.name: this is a list"},
        {"[deny a]\nparam.name = sshd;cron", "acl:2: param.name: this is a list"},
        {"[deny a]\nparam.name = \"sshd,cron\"", "the quotes enclose a list"},
        {"[team ops]\nmembers = a\n[deny a]\nwho = @opz", "acl:4: there is no [team opz] (did"},
        {"[team ops]\nmembers = a\n[deny a]\nwho = ops", "acl:4: \"ops\" is a team, so write @ops"},
        {"[team a]\nmembers = @b", "acl:2: there is no [team b]"},
        {"[team a]\nmembers = @b\n[team b]\nmembers = @a", "acl:4: team a contains itself"},
        {"[team a]", "acl:1: [team a] lacks \"members\""},
        {"[puppetrunner]\nallow a\n[deny b]\nwho = a", "acl:3: [deny b] is not supported"},
        {"[deny b]\n[puppetrunner]\nallow a", "acl:3: expected \"key = value\""},
        {"[puppetrunner]\n[puppetrunner]", "acl:2: [puppetrunner] is already on line 1"},
        {"[puppetrunner]\n[puppetrunner.rnu]", "acl:2: [puppetrunner.rnu] is not supported"},
        {"deny a\n[puppetrunner]", "acl:1: \"deny a\" comes before"},
        {"[puppetrunner]\ndeny = a", "acl:2: "},
        {"[puppetrunner]\ndeny a b", "acl:2: a comma is missing"},
        {"[puppetrunner]\ndeny a,\n b", "acl:3: expected \"allow NAME\""},
        {"[puppetrunner]\ndeny", "acl:2: no name follows"},
        {"[puppetrunner]\ndeny web*.example.com", "acl:2: \"web*.example.com\" is not"},
        {"[puppetrunner]\ndeny .example.com", "acl:2: \".example.com\" is not"},
        {"[puppetrunner]\ndeny a.example.com.", "acl:2: \"a.example.com.\" is not"},
        {"[puppetrunner]\ndeny 10.*.1", "acl:2: \"10.*.1\" is not"},
        {"[puppetrunner]\ndeny /web/", "acl:2: \"/web/\" is not"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        if (read_text(cases[i][0], &error))
            fail_msg("accepted: %s", cases[i][0]);
        assert_contains(error.text, cases[i][1]);
    }
}

#define FOR_RUN "groups = all\nactions = run\n"

TEST(their_unambiguous_neighbours_are_read)
{
    assert_true(may_run("[team ci]\nmembers = ci\n[allow a]\nwho = ci\n" FOR_RUN, "ci", ""));
    assert_true(may_run("[allow a]\nwho = \"Jo O'Neil\"\n" FOR_RUN, "jo o'neil", ""));
    assert_true(may_run("[allow a]\nwho = a\nparam.x = 'a|b', \"ps -o a,b\"\n" FOR_RUN, "a", ""));
    assert_true(may_run("[allow a]\nwho = a\ngroups = 'db, all'\nactions = \"x,run\"", "a", ""));
    assert_false(may_run("[allow a]\nwho = *\n" FOR_RUN "[deny b]\nwho = \"all\"", "all", ""));
}

TEST(an_empty_team_is_nobody_and_an_empty_deny_is_everybody)
{
    assert_false(may_run("[team t]\nmembers =\n[allow a]\nwho = @t\n" FOR_RUN, "a", ""));
    assert_true(
        may_run("[team t]\nmembers =\n[deny d]\nwho = @t\n[allow a]\nwho = a\n" FOR_RUN, "a", ""));
    assert_false(may_run("[deny freeze]\n[allow a]\nwho = a\n" FOR_RUN, "a", ""));
    assert_false(may_run("", "a", ""));
}

/* The verdicts are those of Puppet's lib/puppet/network/authstore.rb, but for the last. */
TEST(the_most_specific_classic_entry_wins_in_either_order)
{
    static const struct {
        const char *first;
        const char *second;
        bool allowed; /* for a.b.example.com, calling from 10.1.2.3 */
    } cases[] = {
        {"allow A.B.Example.com", "", true},
        {"allow b.example.com, a", "", false},
        {"allow *.example.com", "", true},
        {"allow *.a.b.example.com", "", true},
        {"allow *.xample.com", "", false},
        {"allow *", "", true},
        {"allow 10.1.2.3", "", true},
        {"allow 10.1.*", "", true},
        {"allow 10.11.*, 10.1.2.30, 10.1.3.0/24, ::/0", "", false},
        {"allow a.b.example.com", "deny a.b.example.com", false},
        {"allow a.b.example.com", "deny *.b.example.com", true},
        {"allow *.b.example.com", "deny *.example.com", true},
        {"allow *.example.com", "deny *.b.example.com", false},
        {"allow 10.1.2.3", "deny a.b.example.com", true},
        {"allow 10.1.2.3/32", "deny a.b.example.com", false},
        {"allow a.b.example.com", "deny 10.1.2.0/24", true},
        {"allow *.b.example.com", "deny 10.*", false},
        {"allow 10.1.2.0/24", "deny 10.1.*", true},
        {"allow 10.1.0.0/16", "deny 10.1.*", false},
        {"allow *", "deny *.com", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases) * 2; i++) {
        const char *lines[] = {cases[i / 2].first, cases[i / 2].second};
        char *text = xasprintf("[puppetrunner]\n  %s\n\t%s\n", lines[i % 2], lines[1 - i % 2]);
        if (may_run(text, "a.b.example.com", "10.1.2.3") != cases[i / 2].allowed)
            fail_msg("%s", text);
        free(text);
    }
}

TEST(only_the_runners_classic_section_counts)
{
    assert_false(may_run("[fileserver]\nallow *\n", "a", ""));
    assert_false(may_run("[puppetrunner]\nallow b\n[puppetmaster]\nallow a", "a", ""));
    assert_true(may_run("[status]\ndeny a\n[puppetrunner]\nallow a", "a", ""));
    static const char *const with_method[] = {
        "[puppetrunner]\nallow a\n[puppetrunner.run]\nallow b",
        "[puppetrunner.run]\nallow b\n[puppetrunner]\nallow a",
    };
    for (size_t i = 0; i < COUNT_OF(with_method); i++) {
        assert_false(may_run(with_method[i], "a", ""));
        assert_true(may_run(with_method[i], "b", ""));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_could_be_misread_is_refused_with_its_line),
        cmocka_unit_test(their_unambiguous_neighbours_are_read),
        cmocka_unit_test(an_empty_team_is_nobody_and_an_empty_deny_is_everybody),
        cmocka_unit_test(the_most_specific_classic_entry_wins_in_either_order),
        cmocka_unit_test(only_the_runners_classic_section_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
