/* Genders, ClusterShell's groups, YAML and CSV, and how they are told from a list of hosts. */
#include "tests/unit/trigger/selecting.h"
#include "trigger/targets/expression.h"
#include "trigger/targets/source.h"
#include "trigger/targets/variables.h"

/* The hosts of `target` and any warnings, or "error: " and the cause. The next call frees it. */
static const char *read_as(const char *source, const char *text, const char *target)
{
    static struct buffer result;
    struct inventory inventory;
    struct error error;
    struct ids hosts = {0};
    struct expression_scope scope = {.inventory = &inventory, .has_sources = true};
    buffer_free(&result);
    assert_true(inventory_init(&inventory, NULL, 0, &error));
    inventory.limit = 10000;
    if (!source_parse(&inventory, source, text, strlen(text), &error) ||
        !source_finish(&inventory, &error) || !expression_evaluate(&scope, target, &hosts, &error))
        buffer_printf(&result, "error: %s", error.text);
    for (size_t i = 0; i < hosts.count; i++) {
        struct host host;
        variables_describe(&inventory, hosts.items[i], &host);
        describe_host(&result, &host, host.address || host.problem);
        host_free(&host);
    }
    for (size_t i = 0; i < inventory.warnings.names.count; i++)
        buffer_printf(&result, "; %s", inventory.warnings.names.items[i]);
    free(hosts.items);
    inventory_free(&inventory);
    return buffer_text(&result);
}

#define assert_group(expected, target, source, text)                                               \
    assert_string_equal(read_as(source, text, target), expected)
#define assert_all(expected, source, text) assert_group(expected, "@all", source, text)
#define assert_error(cause, source, text)                                                          \
    do {                                                                                           \
        const char *outcome = read_as(source, text, "@all");                                       \
        assert_contains(outcome, "error: ");                                                       \
        assert_contains(outcome, cause);                                                           \
    } while (0)

TEST(genders_attributes_are_groups)
{
    static const char text[] =
        "# site\nw[1-2],d1\tlive,rack=3 # three\n w[1-2] web, eth=e%n%%\nspare\n";
    assert_all("w1 w2 d1 spare", "/etc/genders", text);
    assert_group("w1 w2", "@web", "genders:x", text);
    assert_group("w1 w2 d1", "@rack&@rack:3", "site.genders", text);
    assert_group("w2", "@eth:ew2%", "genders", text);
    assert_group("spare", "@ungrouped", "genders", text);
    assert_all("w1", "genders", "w1 all\nadmin1 mgmt");
    assert_all("w1(192.0.2.1 8139 w1)", "genders", "w1 port=7,rouse_address=192.0.2.1");
    assert_group("w1", "@web", "hosts", "w1 web,rack=3");
    assert_error("genders:2: \"a b\" has a blank", "genders", "w1 a\nw2 a b");
    assert_error("genders:1: a blank follows \"w1,\"", "genders", "w1, w2 web");
    assert_error("genders:1: bad range", "genders", "w[2-1] a");
}

TEST(what_may_be_genders_or_a_table_is_refused_with_the_way_out)
{
    assert_error("x:2: \"web\" may be a host or an attribute; say which by naming the file as "
                 "list:x or as genders:x",
                 "x", "d1\nw[1-2] web,live\n");
    assert_error("x:1: \"web\" may be", "x", "w[1-2] web");
    assert_error("x:2: \"rack1\" may be", "x", "n1 rack1\nn2 rack1");
    assert_error("x:1: \"web\" may be", "x", "alpha web,live");
    assert_error("x:2: \"db\" may be", "x", "w1 rack=1\nd1 db");
    assert_error("a cell of a table", "x", "w1.example.com,web,north\nd1.example.com,db,south");
    assert_error("a cell of a table", "x", "Server;Job\nw1;web\nd1;db");
    assert_error("a cell of a table", "x", "w1,node\nd1,master");
    assert_error("x:1: these may be hosts or headings", "x", "Server,Role\nalpha,web");
    assert_error("'csv=HEADING:x'", "x", "VM,IP\nw1,192.0.2.1");
    assert_error("x:1: \"192.0.2.1\" may be a host or a cell", "x", "192.0.2.1 w1\n192.0.2.2 w2");
    assert_error("a cell of a table", "x.csv", "a.x,192.0.2.1\nb.x,192.0.2.2");
    assert_error("x:1: \"rack1\" may be a host or an", "x", "w1 rack1,el9\nw2 rack2,el8");
    assert_error("x:1: this may be a host or a heading", "x", "Hostname\nw1\n");
    assert_all("w1 w2 web", "list:x", "w[1-2] web");
    assert_all("w1", "csv:x", "Hostname\nw1\n");
}

TEST(lists_of_hosts_stay_lists)
{
    assert_all("w1 w2 w3 mail", "x", "w1 w2\nw3 mail\n");
    assert_all("alpha beta gamma delta", "x", "alpha beta\ngamma delta");
    assert_all("w1 d1 w2 d2", "x", "w1 d1\nw2 d2");
    assert_all("w1 mail", "x", "w1 mail");
    assert_all("w1 192.0.2.1", "x", "w1 192.0.2.1");
    assert_all("192.0.2.1 192.0.2.2 w1 w2", "x", "192.0.2.1 192.0.2.2\nw1 w2");
    assert_all("w1 w2 192.0.2.1 w3 w4 192.0.2.2", "x", "w1 w2 192.0.2.1\nw3 w4 192.0.2.2");
    assert_all("site mail w1", "x", "site mail\nw1");
    assert_all("w1 d1 mail", "x", "w1, d1, mail");
    assert_all("w1 w2 w3", "x", "w1 w2,w3");
    assert_all("a.x b.x mail", "x", "a.x b.x\na.x mail");
    assert_all("alpha node beta", "x", "alpha\nnode\nbeta");
    assert_all("node w1 w2", "x", "node,w1,w2");
    assert_all("w1", "x", "# name, role\nw1 # web, live");
    assert_all("w1 w2 w3", "x.csv", "w1,w2\nw3");
    assert_all("w1:1(w1 1 w1) fe80::1 abc::1", "x.yml", "w1:1\nfe80::1\nabc::1");
    assert_all("abc::1", "x", "abc::1");
    assert_all("w1(d1 8139 w1)", "x", "w1 address=d1");
}

TEST(clustershell_flat_groups)
{
    static const char text[] = "# site\nlive: @web,@db!w2\nweb: w[1-2] w3 # three\ndb:d1\nnone:\n"
                               "odd: @web^w[3-4]\nr1: w1\nr2: w2\nracks: @r[1-2]&@live\ndb: d2";
    assert_all("w1 w3 d1 d2 w2 w4", "x", text);
    assert_group("w1 w3 d1 d2", "@live", "x", text);
    assert_group("w1 w2 w4", "@odd", "x", text);
    assert_group("w1", "@racks,@none", "x", text);
    assert_group("w1 w2", "@r[1-2]", "x", text);
    assert_all("w1", "x", "adm: a1 a2\nall: w1");
    assert_group("w3", "@rest", "x", "rest: w[1-3]!@ungrouped\nungrouped: w[1-2]");
    assert_group("w2", "@rest", "x", "all: w[1-2]\nrest: @all!w1");
    assert_all("mail", "groups", "smtp: mail");
    assert_error("x:1: this may be a group of hosts or a setting", "x", "user: root\nport: 22");
    assert_error("clustershell:x", "x", "plugin: aws_ec2");
    assert_error("x:2: unknown group \"wbe\" (did you mean \"web\"?)", "x", "web: w1\nb: @wbe");
    assert_error("x:2: the group \"a\" is defined by way of itself", "x", "a: @b\nb: @a");
    assert_error("x:2: expected \"group: hosts\"", "x", "a: w[1-2]\nw3");
    assert_error("x:1: character U+00A0", "x", "web:\xc2\xa0w[1-2]");
    assert_error("x:1: \"w*\" is not a host name", "x", "a: w[1-2],w*");
}

TEST(clustershell_yaml_sources)
{
    static const char text[] = "roles:\n  adm: a1\n  work: '@racks:r[1-2]!@adm'\n  all: '@work'\n"
                               "racks:\n  r1: a1,n[1-2]\n  r2:\n  - n3\n  - n4 n5\n  old: '@r1'\n"
                               "local:\n  every: '@racks:*'\n";
    assert_all("a1 n1 n2 n3 n4 n5", "x", text);
    assert_group("n1 n2 n3 n4 n5", "@roles:all", "x", text);
    assert_group("a1 n1 n2", "@racks:old", "clustershell:x", text);
    assert_group("a1 n1 n2 n3 n4 n5", "@every", "x", text);
    assert_error("x:2: this may be a group of hosts or a setting", "x", "w1:\n  role: web");
    assert_error("x:3: expected the hosts of \"b\"", "x", "a:\n  b:\n    c: d1");
    assert_error("x.yml:1: expected lines of \"name:\" here, not text", "x.yml", "ntp: ntp1");
}

TEST(settings_that_look_like_hosts_are_not_taken_for_clustershell_groups)
{
    static const char *const texts[] = {
        "w1:\n  ip: 192.0.2.1\n  os: el9",
        "w1:\n  ports: 22, 80\n  ip: 192.0.2.1",
        "# site\nntp_server: ntp1.example.com\ndns_server: 192.0.2.53",
        "# site\nos: Debian 12",
        "# site\nports: [22,80]",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_error("x:2: this may be a group of hosts or a setting", "x", texts[i]);
    assert_all("w1 w2 d1", "x", "web: w1,w2\ndb: d1");
    assert_all("w1", "clustershell:x", "roles:\n  web: w1");
    assert_all("mail", "/etc/clustershell/groups.d/x.yaml", "roles:\n  smtp: mail");
}

TEST(a_long_value_cannot_be_copied_for_every_host)
{
    char *text = xasprintf("w[1-1000] note=%%n%010000d", 0);
    assert_error("genders:1: hosts are named more than the limit", "genders", text);
    free(text);
}

TEST(ansible_yaml)
{
    static const char text[] = "---\nall:\n  hosts: loose\n  children:\n    web:\n      hosts:\n"
                               "        w[1:2]:\n        w3:2222: {ansible_host: 192.0.2.3}\n"
                               "    prod:\n      children: {web: ~, db: {hosts: {007: }}}\n"
                               "      vars: {port: 1, x: [a, {b: c}]}\nempty:\n";
    assert_all("loose w1 w2 w3(192.0.2.3 1 w3) 007", "x", text);
    assert_group("w1 w2 w3(192.0.2.3 1 w3) 007", "@prod,@empty", "x", text);
    assert_all("a b", "x.json", "{\"web\": {\"hosts\": {\"a\": null, \"b\": {}}}}");
    assert_all("a", "x.yml", "{web: {hosts: {a: }}}");
    assert_all("b; x:4: \"hosts\" replaces the one on line 2", "x",
               "web:\n  hosts:\n    a:\n  hosts:\n    b:");
    assert_all("a; x:3: skipping \"b\": a group has only hosts, children and vars", "x",
               "web:\n  hosts: a\n  b:");
    assert_all("a; x:4: skipping \"vars\", which is indented as if it were a host", "x",
               "web:\n  hosts:\n    a:\n    vars:\n      b: c");
}

TEST(yaml_anchors_merges_and_vaults)
{
    assert_all("a(x1 1 a) b(x2 1 b) c(x1 2 c)", "x",
               "g:\n  hosts: &all\n    a: &one {address: x1, port: 1}\n"
               "    b: {address: x2, <<: *one}\n    c: {<<: [{port: 2}, *one]}\nh:\n  hosts: *all");
    assert_all(
        "a b(b 8139 b; x:7: ansible_host: it is encrypted, and only Ansible can read it)", "x",
        "g:\n  hosts:\n    a:\n      password: !vault |\n        $ANSIBLE_VAULT;1.1\n    b:\n"
        "      ansible_host: !vault |\n        $ANSIBLE_VAULT;1.1\n");
    assert_error("x is encrypted", "x", "$ANSIBLE_VAULT;1.1;AES256\n6162");
}

TEST(bad_yaml_is_refused_with_its_line)
{
    assert_error("x:3: bad YAML: indent with spaces", "x", "all:\n  hosts:\n\ta:");
    assert_error("x:2: bad YAML: character U+00A0", "x", "all:\n  hosts:\xc2\xa0w1\n  vars:");
    assert_error("x:4: character U+00A0", "x",
                 "g:\n  hosts:\n    a:\n      port:\xc2\xa0"
                 "1");
    assert_error("x:3: character U+00A0", "x", "g:\n  vars:\n    \xc2\xa0port: 1");
    assert_error("x:2: bad YAML: invalid", "x", "all:\n  # caf\xe9 au lait\n  hosts: a");
    assert_error("x:3: expected lines of \"name:\" here, not a list", "x", "g:\n  hosts:\n  - a");
    assert_error("x:3: \"a b\" is not a host name", "x", "g:\n  hosts:\n    a\n    b");
    assert_error("x:4: a second YAML document", "x", "g:\n  hosts: a\n---\nh:\n  hosts: b");
    assert_error("x.yml:1: this configures a plugin", "x.yml", "plugin: aws_ec2\nregions: [a]");
    assert_error("x:1: expected lines", "x", "- hosts: all\n  tasks: []");
    assert_error("a key must be text", "x", "g:\n  hosts:\n    \"a\\0b\":");
}

TEST(aliases_and_nesting_cannot_make_a_file_endless)
{
    assert_error("cycle", "x", "g: &g\n  children:\n    h: *g");
    assert_all("a", "x", "g:\n  hosts: &h\n    a:\n    <<: *h");
    struct buffer text = {0};
    buffer_add_text(&text, "g0: &g0\n  hosts: a\n");
    for (int i = 1; i < 60; i++)
        buffer_printf(&text, "g%d: &g%d {children: {l%d: *g%d, r%d: *g%d}}\n", i, i, i, i - 1, i,
                      i - 1);
    assert_group("a", "@g59", "x", text.data);
    buffer_add_text(&text, "deep: ");
    for (int i = 0; i < 100000; i++)
        buffer_add_char(&text, '[');
    assert_error("more than 200 levels deep", "x", text.data);
    buffer_free(&text);
}

TEST(csv_columns_are_groups)
{
    static const char text[] = "Role,Host Name,Data Centre,,rouse_address\nWeb,W1,\"New York\",x\n"
                               "\"web, db\", w2 ,Oslo\n,w3,,,192.0.2.3\n";
    assert_all("w1 w2 w3(192.0.2.3 8139 w3)", "x", text);
    assert_group("w1 w2", "@role:web", "x", text);
    assert_group("w2", "@Role:DB", "x", text);
    assert_group("w1", "@data_centre:new_york", "x", text);
    assert_all("w1.x", "x", "name,FQDN,role\nW1,w1.x,a");
    assert_all("w1", "csv=server:x", "Server,Name\nw1,Alice");
}

TEST(csv_as_spreadsheets_save_it)
{
    static const char *const texts[] = {
        "\xef\xbb\xbfNODE;Role\r\nw1;a\r\n;\r\n\r\nw2;b\r\n",
        "host\trole\tnote\nw1\ta\t\nw2\t\t\"two\nlines, \"\"quoted\"\"\"",
        "sep=,\nFleet 2024,\nExported: today,\n,\n\"Name\",\"Role\"\n\"w1\",\"a\"\n\"w2\",\"b\"",
        "Exported: today\n\nName,Role\nw1,a\nName,Role\nw2,b",
        "Node\n#,certname,role\n1,w1,node\n# \"w3 is gone\n2,w2\xc2\xa0,caf\xe9,,\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_all("w1 w2", "x", texts[i]);
        assert_all("w1 w2", "X.CSV", texts[i]);
    }
    assert_all("w1 w2", "x.csv", "Our fleet\nhost\nw1\nw2");
    assert_all("w1; x:3: the row has no host", "x", "host,role\nw1,a\n,b");
}

TEST(doubtful_csv_is_refused_with_its_line)
{
    assert_error("x:2: the columns \"Host\" and \"Name\" name different hosts; say which to use by "
                 "naming the file as 'csv=Name:x'",
                 "x", "Name,Host,OS\nvm1,esx1,linux");
    assert_error("x.csv:1: no column is headed host", "x.csv", "Server\nw1");
    assert_error("no column is headed \"vm\"", "csv=vm:x", "Name,Role\nw1,a");
    assert_error("x:4: the row has more cells", "x", "role,host\n\"a\nb\",w1\nweb,db,w2");
    assert_error("x:3: a quote is stray or not closed", "x", "host,role\nw1,a\nw2,\"b\nw3,c");
    assert_error("x:3: \"Total\" may be a host or a caption", "x", "host,cpus\nw1,2\nTotal,2");
    assert_error("x.csv:2: \"Staging\" may be a host", "x.csv", "host,cpus\nStaging,\nw1,2");
    assert_error("x:2: \"w 1\" is not a host name", "x", "host,role\nw 1,a");
}

TEST(a_total_a_placeholder_or_another_header_is_no_host)
{
    assert_error("x:3: \"1\" may be a host or a caption", "x", "role,host\nweb,w1\nTotal,1");
    assert_error("x:3: \"2026-01-02\" may be", "x", "host,role\nw1,web\n2026-01-02,");
    assert_error("x:3: \"TBD\" may be", "x", "host,role\nw1,web\nTBD,db");
    assert_error("x:2: \"Host\" may be", "x", "Name,Our fleet\nHost,Role\nw1,web");
    assert_error("x:3: \"role\" may be", "x", "host,role\nw1,web\nrole,host\ndb,d1");
    assert_error("x:3: \"host\" may be", "x", "host,role,site\nw1,a,b\nhost,site,role\nw2,b,a");
    assert_error("x:4: \"Owner\" may be", "x", "host,role\nw1,web\n\nOwner,Phone\nAlice,123");
    assert_all("w1 mail node", "x", "host,role\nw1,web\nmail,smtp\n\nnode.,a");
    assert_all("w1 mail", "x", "host,os\nw1,el9\n\nmail,el9");
    assert_all("101 102", "x", "host,role\n101,web\n102,db");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(genders_attributes_are_groups),
        cmocka_unit_test(what_may_be_genders_or_a_table_is_refused_with_the_way_out),
        cmocka_unit_test(lists_of_hosts_stay_lists),
        cmocka_unit_test(clustershell_flat_groups),
        cmocka_unit_test(clustershell_yaml_sources),
        cmocka_unit_test(settings_that_look_like_hosts_are_not_taken_for_clustershell_groups),
        cmocka_unit_test(a_long_value_cannot_be_copied_for_every_host),
        cmocka_unit_test(ansible_yaml),
        cmocka_unit_test(yaml_anchors_merges_and_vaults),
        cmocka_unit_test(bad_yaml_is_refused_with_its_line),
        cmocka_unit_test(aliases_and_nesting_cannot_make_a_file_endless),
        cmocka_unit_test(csv_columns_are_groups),
        cmocka_unit_test(csv_as_spreadsheets_save_it),
        cmocka_unit_test(doubtful_csv_is_refused_with_its_line),
        cmocka_unit_test(a_total_a_placeholder_or_another_header_is_no_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
