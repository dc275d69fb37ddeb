/* Targets as typed: names, ranges, set operations and the limits. */
#include "tests/unit/trigger/selecting.h"
#include "trigger/targets/expression.h"
#include "trigger/targets/source.h"

static const char site[] = "[web]\nweb[1:4]\n[db]\ndb1\ndb2 port=9000\n[prod]\nweb1\nweb2\ndb1\n"
                           "[empty]\n";

TEST(names_have_one_spelling)
{
    assert_selects("web01.example.com", "Web01.EXAMPLE.com,web01.example.com.");
    assert_selects("2001:db8::1", "2001:DB8:0::1,[2001:db8::1],[2001:db8::1]:8139");
    assert_selects("b a c", "b,a, b\nc,,a");
    assert_selects("old_name", "old_name");
}

TEST(a_port_is_part_of_the_name_but_not_of_the_address)
{
    assert_selects("a(a 8139 a) a:8140(a 8140 a)", "a,a:8140,a:8139", .detailed = true);
    assert_selects("a:8139", "a:8139,a");
    assert_selects("[::1]:8140(::1 8140 ::1)", "[::1]:8140", .detailed = true);
    assert_selects("db2 db2:8139", "db2,db2:9000,db2:8139", .inventory = site);
}

TEST(a_zone_is_part_of_the_address_but_not_of_the_certname)
{
    assert_selects("fe80::1%Eth0.7(fe80::1%Eth0.7 8139 fe80::1)",
                   "FE80:0::1%Eth0.7,[fe80::1%Eth0.7]", .domain = "x", .detailed = true);
    assert_selects("[fe80::1%2]:1(fe80::1%2 1 fe80::1)", "[fe80::1%2]:[1]", .detailed = true);
    assert_selects("a(fe80::1%lo 8139 a)", "a", .inventory = "a ansible_host=fe80::1%lo",
                   .detailed = true);
    assert_refused("no IPv6 address", "fe80::1%");
    assert_refused("is not a host name", "fe80::1%a/b");
    assert_refused("it has a \"%\"", "192.0.2.1%lo");
}

TEST(the_domain_completes_only_short_names)
{
    assert_selects("a.example.com a.b a.example.com:1 localhost ::1",
                   "a,a.b,a:1,localhost,::1,a.example.com", .domain = ".Example.com");
    assert_selects("a.(a 8139 a)", "a.", .domain = "example.com", .detailed = true);
    assert_selects("db1.example.com", "@db", "db2", site, "example.com");
    assert_refused("the domain \"not one\"", "a", .domain = "not one");
}

TEST(odd_names_are_refused_with_the_cause)
{
    assert_refused("it has a \"/\"", "a/../b");
    assert_refused("it has a \"*\"", "web*");
    assert_refused("it starts with \"-\"", "-web");
    assert_refused("it starts with \".\"", "..");
    assert_refused("two dots", "a..b");
    assert_refused("no IPv4 address", "192.0.2.[255-256]");
    assert_refused("no IPv4 address", "010.0.0.1");
    assert_refused("no IPv6 address", "a:b:c");
    assert_refused("not a number from 1 to 65535", "a:65536");
    assert_refused("not a number from 1 to 65535", "a:");
    assert_refused("it is empty", ":8139");
    assert_refused("U+2013", "web\u20131");
    assert_refused("xn--", "b\u00fccher");
    assert_refused("\"a\\x1bc\"", "a\033c");
    assert_refused("a target is empty", " ");
}

TEST(names_are_as_long_as_dns_allows)
{
    char name[HOSTNAME_LENGTH_MAX + 2] = "";
    memset(name, 'a', HOSTNAME_LENGTH_MAX);
    assert_selects(name, name);
    assert_refused("longer than 253", name, .domain = "b");
    name[HOSTNAME_LENGTH_MAX] = 'a';
    assert_refused("longer than 253", name);
}

TEST(ranges_as_in_pdsh_and_clustershell)
{
    assert_selects("w08 w09 w10 w50", "w[08-10,50]");
    assert_selects("w9 w10", "w[9-10]");
    assert_selects("w1 w4 w7", "w[1-8/3]");
    assert_selects("w99 w100", "w[99-100]");
    assert_selects("w1 w01 w001", "w[1,01,001]");
    assert_selects("r1n1.x r1n2.x r2n1.x r2n2.x", "r[1-2]n[1, 2].x");
    assert_selects("192.0.2.1 192.0.2.2", "192.0.2.[1-2]");
    assert_selects("a:1 a:2", "a:[1-2]");
}

TEST(ranges_as_in_ansible)
{
    assert_selects("w01 w03 w05", "w[01:05:2]");
    assert_selects("w0 w1", "w[:1]");
    assert_selects("db-a db-c", "db-[a:d:2]");
    assert_selects("1.x 2.x", "[1:2].x");
}

TEST(brackets_hold_an_address_or_a_range)
{
    assert_selects("[::1]:1 [::1]:2", "[::1]:[1-2]");
    assert_selects("1::3", "[1::3]");
    assert_selects("1 2 3", "[1:3]");
    assert_selects("2001:db8::1 2001:db8::2", "2001:db8::[1-2]");
    assert_refused("not of the form [address]:port", "[::1]x");
}

TEST(malformed_ranges_are_refused)
{
    assert_refused("is not closed", "w[1-3");
    assert_refused("is not closed", "w[[1-3]]");
    assert_refused("has no \"[\"", "w1-3]");
    assert_refused("a number is missing", "w[]");
    assert_refused("a number is missing", "w[1-]");
    assert_refused("a number is missing", "w[1,]");
    assert_refused("counts down from 5 to 1", "w[5-1]");
    assert_refused("the step is 0", "w[1-5/0]");
    assert_refused("padded differently", "w[1-05]");
    assert_refused("\"1..5\" is not a number", "w[1..5]");
    assert_refused("\"a\" is not a number", "w[a-5]");
    assert_refused("more than 18 digits", "w[1-18446744073709551617]");
}

TEST(absurd_ranges_are_refused_before_they_are_expanded)
{
    assert_refused("limit of 1048576 hosts", "w[0-1048576]");
    assert_refused("limit of 1048576 hosts", "w[1-999999999999999999]");
    assert_refused("limit of 1048576 hosts", "[1-65536]a[1-65536]b[1-65536]c[1-65536]");
    assert_selects("w1 w500000000000000001", "w[1-999999999999999999/500000000000000000]");
}

/* What is wrong under a limit of ten hosts, or "". */
static struct error under_small_limit(const char *source, const char *target)
{
    struct inventory inventory;
    struct error error = {""};
    struct ids hosts = {0};
    struct expression_scope scope = {.inventory = &inventory, .has_sources = true};
    assert_true(inventory_init(&inventory, NULL, 0, &error));
    inventory.limit = 10;
    if (source_parse(&inventory, "source", source, strlen(source), &error) &&
        source_finish(&inventory, &error) && expression_evaluate(&scope, target, &hosts, &error))
        error.text[0] = '\0';
    free(hosts.items);
    inventory_free(&inventory);
    return error;
}

TEST(many_small_ranges_meet_the_limits_too)
{
    assert_string_equal(under_small_limit("a[1-5] b[1-5]", "@all,@all").text, "");
    assert_contains(under_small_limit("a[1-5] b[1-6]", "a").text, "limit of 10 hosts");
    assert_contains(under_small_limit("", "a[0-9],b[0-9],c[0-9],d[0-9]").text, "limit of 10 hosts");
    assert_contains(under_small_limit("a[0-9]", "@all,@all,@all,@all,@all,@all,@all,@all,@all,"
                                                "@all,@all,@all,@all,@all,@all,@all")
                        .text,
                    "limit of 160 times");
}

TEST(operators_work_from_left_to_right)
{
    assert_selects("web1 web2", "@web&@prod", .inventory = site);
    assert_selects("web3 web4", "@web!@prod", .inventory = site);
    assert_selects("db1 web1 web2", "@db,@web&@prod", .inventory = site);
    assert_selects("web1 web2 db2", "@web & @prod,db2", .inventory = site);
    assert_selects("web2", "@web,&@prod,!web1", .inventory = site);
    assert_refused("must follow \"&\"", "a&");
    assert_refused("has no hosts before", "!a");
}

TEST(exclusion_without_a_port_covers_every_port)
{
    assert_selects("b", "a,a:1,b", "A");
    assert_selects("a a:2", "a,a:1,a:2", "a:1");
    assert_selects("a:1", "a,a:1", "a:8139");
    assert_selects("web3 web4 db2", "@all", "@prod,nowhere", site);
}

TEST(a_short_name_that_excludes_nothing_is_refused)
{
    assert_refused("leaving out \"w2\" would not leave out \"w2.x\"", "w[1-3].x", "w2");
    assert_refused("would not leave out", "w[1-3].x!w2");
    assert_selects("w1.x w3.x", "w[1-3].x", "w2", .domain = "x");
    assert_selects("w2.x", "w2,w2.x", "w2");
}

TEST(a_group_without_its_sign_is_not_excluded_in_vain)
{
    assert_refused("did you mean \"@prod\"", "@all", "prod", site);
    assert_refused("did you mean \"@prod\"", "@all", "web1,PROD", site, .domain = "x");
    assert_refused("did you mean \"@prod\"", "@web!prod", .inventory = site);
    assert_selects("a", "a,prod", "prod", site);
    assert_selects("a", "a", "db", "db\n[db]\nb\n");
}

TEST(a_full_name_that_excludes_nothing_is_refused)
{
    assert_refused("leaving out \"w2.x\" would not leave out \"w2\"", "w[1-3]", "w2.x");
    assert_refused("would not leave out", "w2:1,w3", "w2.x");
    assert_selects("w1", "w[1-2]", "w2,w2.x");
    assert_selects("w2", "w2,w2.x", "w2.x");
    assert_selects("w2", "w2", "w2.x", "w2.x\n");
}

/* Hosts are 0 to 5, each on the default port (0) or on one of two others. */
static void add_random_host(uint64_t *seed, struct buffer *target, size_t *host, size_t *port)
{
    *host = random_below(seed, 6);
    *port = random_below(seed, 3);
    buffer_printf(target, *port ? "h%zu:%zu" : "h%zu", *host, *port);
}

TEST(long_expressions_agree_with_a_table_of_flags)
{
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        size_t added_at[6][3] = {{0}}, host, port;
        struct buffer target = {0}, expected = {0};
        buffer_add_text(&target, "x!x");
        for (size_t step = 1; step <= 40; step++) {
            char operation = ",,,,,,,,,,,,!!!!!!!&"[random_below(&seed, 20)];
            buffer_add_char(&target, operation);
            add_random_host(&seed, &target, &host, &port);
            if (operation == ',' && !added_at[host][port])
                added_at[host][port] = step;
            for (size_t i = 0; operation != ',' && i < 18; i++)
                if ((i / 3 == host && (!port || i % 3 == port)) == (operation == '!'))
                    added_at[i / 3][i % 3] = 0;
        }
        for (size_t step = 1; step <= 40; step++)
            for (size_t i = 0; i < 18; i++)
                if (added_at[i / 3][i % 3] == step)
                    buffer_printf(&expected, i % 3 ? "h%zu:%zu " : "h%zu ", i / 3, i % 3);
        buffer_add_text(&target, ",last");
        buffer_add_text(&expected, "last");
        assert_selects(expected.data, target.data);
        buffer_free(&target);
        buffer_free(&expected);
    }
}

TEST(groups_must_exist_and_something_must_be_left)
{
    assert_refused("unknown group \"wbe\" (did you mean \"web\"?)", "@wbe", .inventory = site);
    assert_refused("unknown group \"prd\"", "@web", "@prd", site);
    assert_refused("@all needs an inventory", "@all");
    assert_refused("\"@empty\" selects no host", "@empty", .inventory = site);
    assert_refused("selects no host", "@web&@db", .inventory = site);
    assert_refused("-x leaves out every host", "@db", "@all", site);
    assert_selects("db1 db2", "@DB", .inventory = site);
    assert_refused("unknown group", "@DB", .inventory = "[db]\na\n[Db]\nb\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_have_one_spelling),
        cmocka_unit_test(a_port_is_part_of_the_name_but_not_of_the_address),
        cmocka_unit_test(a_zone_is_part_of_the_address_but_not_of_the_certname),
        cmocka_unit_test(the_domain_completes_only_short_names),
        cmocka_unit_test(odd_names_are_refused_with_the_cause),
        cmocka_unit_test(names_are_as_long_as_dns_allows),
        cmocka_unit_test(ranges_as_in_pdsh_and_clustershell),
        cmocka_unit_test(ranges_as_in_ansible),
        cmocka_unit_test(brackets_hold_an_address_or_a_range),
        cmocka_unit_test(malformed_ranges_are_refused),
        cmocka_unit_test(absurd_ranges_are_refused_before_they_are_expanded),
        cmocka_unit_test(many_small_ranges_meet_the_limits_too),
        cmocka_unit_test(operators_work_from_left_to_right),
        cmocka_unit_test(exclusion_without_a_port_covers_every_port),
        cmocka_unit_test(a_short_name_that_excludes_nothing_is_refused),
        cmocka_unit_test(a_group_without_its_sign_is_not_excluded_in_vain),
        cmocka_unit_test(a_full_name_that_excludes_nothing_is_refused),
        cmocka_unit_test(long_expressions_agree_with_a_table_of_flags),
        cmocka_unit_test(groups_must_exist_and_something_must_be_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
