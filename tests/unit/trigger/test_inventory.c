/* The forms of inventory. tests/real/ compares them with Ansible itself. */
#include "tests/unit/trigger/selecting.h"

#define assert_reads(expected, text)                                                               \
    assert_selects(expected, "@all", .inventory = (text), .detailed = true)
#define assert_unreadable(cause, text) assert_refused(cause, "@all", .inventory = (text))

TEST(groups_children_and_ungrouped_hosts)
{
    static const char text[] =
        "; site\nloose\nw1\n[prod:children]\nweb # later\ndb\n\n"
        "  [web] # tier\n  w[1:2] ; two\n[db]\nd1#first\n[web]\nW3\n[prod]\np\n";
    assert_selects("loose w1 w2 d1 w3 p", "@all", .inventory = text);
    assert_selects("p w1 w2 w3 d1", "@prod", .inventory = text);
    assert_selects("loose", "@ungrouped", .inventory = text);
}

TEST(host_variables_say_how_to_connect)
{
    assert_reads("a(192.0.2.1 9000 a)", "a address=192.0.2.1 port=9000");
    assert_reads("a(::1 8139 a)", "a ansible_host='[::1]' note=\"it's # here\" x=[1]");
    assert_reads("a(a 8139 a.x socks5://b:1)", "a certname=\"'A.x'\" proxy=socks5://b:1");
    assert_reads("a(c 8139 a)", "[x]\na address=b\n[y]\na address=c");
    assert_selects("a:1(b 1 a)", "a:1", .inventory = "a address=b port=2", .detailed = true);
}

TEST(what_is_meant_for_ssh_or_playbooks_is_not_ours)
{
    assert_reads("a(a 8139 a) ::1(::1 8139 ::1)", "[g]\nroot@a:2222\n[::1]:22 ansible_port=22");
    assert_reads("a(a 8139 a)", "a proxy=proxy.atlanta.example.com");
    assert_reads("a(a 1 a)", "a port=http\n[all:vars]\nrouse_port=1");
}

TEST(variables_are_inherited_as_in_ansible)
{
    assert_reads("a(a 3 a) b(b 4 b) c(c 1 c)",
                 "[in]\na\nb port=4\n[out:children]\nin\n[in:vars]\nport = \"3\" # why\n"
                 "[out:vars]\nport=2\n[all:vars]\nport=1\n[other]\nc");
    assert_reads("a(a 2 a)", "[y]\na\n[x]\na\n[y:vars]\nport=2\n[x:vars]\nport=1");
    assert_reads("a(a 1 a)",
                 "[y]\na\n[x]\na\n[y:vars]\nport=2\n[x:vars]\nport=1\nansible_group_priority=5");
    assert_reads("a(a 8139 a)", "a rouse_proxy=\n[all:vars]\nproxy=socks5://b:1");
}

TEST(a_bad_value_matters_only_to_its_host)
{
    static const char text[] = "a\nb port=ssh\nc ansible_host='{{ x }}'\nd address=d:22";
    assert_selects("a", "a", .inventory = text);
    const char *listed = selected((struct query){"@all", .inventory = text, .detailed = true});
    assert_contains(listed, "a(a 8139 a) b(b 8139 b; ");
    assert_contains(listed, ":2: port: \"ssh\" is not a number");
    assert_contains(listed, ":3: ansible_host: \"{{ x }}\" is a template");
    assert_contains(listed, "give that as port=22");
}

TEST(mistakes_are_named_with_their_line)
{
    assert_unreadable(":2: the \"[\" is not closed", "a\n[web\nb");
    assert_unreadable(":1: only a comment may follow", "[web] a");
    assert_unreadable(":1: \"my web\" is not a group's name", "[my web]");
    assert_unreadable(":1: [web:child] is neither", "[web:child]");
    assert_unreadable(":2: expected key=value after the host, not \"b\"", "[g]\na b");
    assert_unreadable(":2: expected key=value in a :vars", "[all:vars]\na");
    assert_unreadable(":1: the quote ' is never closed", "a x='1");
    assert_unreadable(":2: bad range", "[g]\na[3:1]");
    assert_unreadable(":3: the group \"wbe\" is not defined (did you mean \"web\"?)",
                      "[web]\n[p:children]\nwbe");
    assert_unreadable(":1: the group \"g\" is not defined", "[g:vars]\nport=1");
}

TEST(a_cycle_is_spelled_out)
{
    assert_unreadable("cycle: a is in a", "[a:children]\na");
    assert_unreadable("cycle: a is in b, which is in a",
                      "[top:children]\na\n[a:children]\nb\n[b:children]\na\nc\n[c]\nh");
    assert_unreadable("cycle", "[a:children]\nall");
    assert_selects("h", "@a", .inventory = "[a:children]\nb\nc\n[b:children]\nc\n[c]\nh");
}

/* Every level has two ways down, so a walk that forgot where it had been would never end. */
TEST(deep_nesting_needs_neither_stack_nor_time)
{
    struct buffer text = {0};
    const int levels = 20000;
    for (int i = 0; i < levels; i++)
        buffer_printf(&text, "[g%d:children]\ng%d\ng%d\n", i, i + 1, i + 2);
    buffer_printf(&text, "[g%d]\n[g%d]\nh\n[g0:vars]\nport=1\n", levels, levels + 1);
    assert_selects("h(h 1 h)", "@g0", .inventory = text.data, .detailed = true);
    buffer_free(&text);
}

TEST(plain_lists_keep_their_ports)
{
    assert_selects("a b1 b2 c:1 d ::1 e", "@all",
                   .inventory = "# x=1\nA b[1,2], c:1 # note\nroot@d\n[::1]\n\"e\"\n");
    assert_unreadable(":2: \"b/c\" is not a host name", "a\nb/c");
    assert_unreadable("#include is not followed", "a\n#include more");
    assert_selects("a", "@all", .inventory = "a\n#include the others later");
}

TEST(files_as_other_systems_save_them)
{
    assert_reads("a(a 1 a)", "\xef\xbb\xbf[g]\r\n\ta\tport=1 \r\n");
    assert_reads("a(a 8139 a)", "[g]\r# caf\xe9\ra owner=Ren\xe9");
    assert_unreadable("U+00A0", "[g]\na\u00a0port=1");
    assert_unreadable("U+00A0", "[g]\na \u00a0port=1");
}

TEST(ansible_json)
{
    static const char text[] =
        "{\"web\": {\"hosts\": [\"W1\", \"w2:22\"], \"vars\": {\"port\": 1, \"x\": [{}]}},"
        " \"role::db\": [\"d1\"], \"all\": {\"children\": [\"web\", \"ungrouped\", \"none\"]},"
        " \"solo\": {\"address\": \"s\"}, \"empty\": {},"
        " \"_meta\": {\"hostvars\": {\"W1\": {\"ansible_host\": {\"__ansible_unsafe\": \"::1\"}},"
        " \"stray\": {}}}}";
    assert_reads("w1(::1 1 w1) w2(w2 1 w2) d1(d1 8139 d1) solo(s 8139 solo)", text);
    assert_selects("d1", "@role::db,@empty,@none", .inventory = text);
    assert_selects("a b", "@all", .inventory = "[\n \"a\", \"b\"]");
    assert_selects("a", "a,@all", .inventory = "[]\n");
}

TEST(bad_json_is_refused_and_shown_harmlessly)
{
    assert_unreadable(":2: bad JSON", "{\"a\":\n[");
    assert_unreadable("group \"a\": hosts and children must be lists", "{\"a\": \"b\"}");
    assert_unreadable("must be lists", "{\"a\": {\"hosts\": [1]}}");
    assert_unreadable("must be lists", "[{\"certname\": \"a\"}]");
    assert_unreadable("variables must be an object", "{\"a\": {\"vars\": []}}");
    assert_unreadable("\"b\\x1bc\" is not a host name", "{\"a\": [\"b\\u001bc\"]}");
    assert_unreadable("is not a host name", "{\"a\": [\"w[1-999]\"]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_children_and_ungrouped_hosts),
        cmocka_unit_test(host_variables_say_how_to_connect),
        cmocka_unit_test(what_is_meant_for_ssh_or_playbooks_is_not_ours),
        cmocka_unit_test(variables_are_inherited_as_in_ansible),
        cmocka_unit_test(a_bad_value_matters_only_to_its_host),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(a_cycle_is_spelled_out),
        cmocka_unit_test(deep_nesting_needs_neither_stack_nor_time),
        cmocka_unit_test(plain_lists_keep_their_ports),
        cmocka_unit_test(files_as_other_systems_save_them),
        cmocka_unit_test(ansible_json),
        cmocka_unit_test(bad_json_is_refused_and_shown_harmlessly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
