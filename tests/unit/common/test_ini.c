/* The syntax that all configuration files share, with each of inih's traps. */
#include <stdlib.h>

#include "common/base/buffer.h"
#include "common/base/strlist.h"
#include "common/config/settings.h"
#include "tests/unit/unit.h"

static bool read_bytes(struct ini *ini, const char *bytes, size_t length, struct error *error)
{
    struct textfile file;
    if (!textfile_from(&file, "/etc/f", bytes, length, error))
        return false;
    bool ok = ini_read(ini, &file, error);
    textfile_close(&file);
    return ok;
}

/* `expected` has "[kind name]" for a section and "line:key=value|" for a setting. */
static void expect_bytes(const char *bytes, size_t length, const char *expected)
{
    struct ini ini = {0};
    struct error error;
    if (!read_bytes(&ini, bytes, length, &error))
        fail_msg("%s", error.text);
    struct buffer seen = {0};
    for (size_t i = 0; i < ini.section_count; i++) {
        const struct ini_section *section = &ini.sections[i];
        buffer_printf(&seen, "[%s %s]", section->kind, section->name);
        for (size_t j = 0; j < section->entry_count; j++)
            buffer_printf(&seen, "%d:%s=%s|", section->entries[j].line, section->entries[j].key,
                          section->entries[j].value);
    }
    assert_string_equal(buffer_text(&seen), expected);
    buffer_free(&seen);
    ini_free(&ini);
}

static void expect(const char *text, const char *expected)
{
    expect_bytes(text, strlen(text), expected);
}

TEST(sections_settings_and_comments)
{
    expect("", "");
    expect("[Deny  X]\n[ b ] # why\n", "[deny x][b ]");
    expect("[a]\nx = 1\n    Y=2\n\tz\t=\n", "[a ]2:x=1|3:y=2|4:z=|");
    expect("[a]\nx = 1 # c\ny = 1 ; c\nz = a#b;c", "[a ]2:x=1|3:y=1|4:z=a#b;c|");
    expect("[a]\nx = \"a ; b\" 'c # d' # e", "[a ]2:x=\"a ; b\" 'c # d'|");
    expect("[a]\nx = o'brien # isn't here", "[a ]2:x=o'brien|");
    expect("[a]\nx = 2001:db8::1 = b", "[a ]2:x=2001:db8::1 = b|");
    expect("[a]\nEnv.no_proxy = 1\nenv.NO_PROXY = 2", "[a ]2:env.no_proxy=1|3:env.NO_PROXY=2|");
}

TEST(a_list_goes_on_only_after_a_comma)
{
    expect("[a]\nx = a, # one\n\n# two\nb,\n  pp_auth_role=c,\n[::1]:1\ny = 1",
           "[a ]2:x=a, b, pp_auth_role=c, [::1]:1|8:y=1|");
}

TEST(no_line_is_too_long)
{
    for (int width = 1; width < 450; width++) {
        char *text = xasprintf("[a %0*d]\n#%*sevil = 1\nx%*s= %0*d\n", width, 0, width, "", width,
                               "", width, 7);
        char *expected = xasprintf("[a %0*d]3:x=%0*d|", width, 0, width, 7);
        expect(text, expected);
        free(expected);
        free(text);
    }
}

TEST(encodings_and_line_ends)
{
    expect("\xef\xbb\xbf[a]\r\nx = 1 \r\n\r\ny = 2\r\n\x1a", "[a ]2:x=1|4:y=2|");
    expect("[a]\r# c\rx = 1\r", "[a ]3:x=1|");
    expect("[a]\n# caf\xe9 in Latin-1\nx = caf\xc3\xa9", "[a ]3:x=caf\xc3\xa9|");
    static const char little[] = "\xff\xfe[\0a\0]\0\n\0x\0=\0\x3d\xd8\x00\xde";
    static const char big[] = "\xfe\xff\0[\0a\0]\0\n\0x\0=\xd8\x3d\xde\x00";
    expect_bytes(little, sizeof little - 1, "[a ]2:x=\xf0\x9f\x98\x80|");
    expect_bytes(big, sizeof big - 1, "[a ]2:x=\xf0\x9f\x98\x80|");
    struct error error;
    assert_false(read_bytes(&(struct ini){0}, little, sizeof little - 2, &error));
    assert_contains(error.text, "f:2: the UTF-16 is damaged");
    assert_false(read_bytes(&(struct ini){0}, "[a]\n\0[b]", 8, &(struct error){0}));
}

TEST(what_is_ambiguous_is_refused_with_its_line)
{
    static const char *const cases[][2] = {
        {"x = 1", "f:1: \"x\" comes before any [section]"},
        {"[a]\n[A]", "f:2: [a] is already on line 1"},
        {"[a]\nx = 1\nX = 2", "f:3: \"X\" is already set on line 2"},
        {"[a]\nenv.X = 1\nENV.X = 2", "f:3: \"ENV.X\" is already set"},
        {"[a]\nx = 1\n  2", "f:3: expected \"key = value\""},
        {"[a]\nx: 1", "f:2: expected \"key = value\""},
        {"[a]\n= 1", "f:2: expected \"key = value\""},
        {"[a]\nx = 1,\ny = 2", "f:2: the list ends with a comma"},
        {"[a]\nx = 1,\n2,\n[deny b]", "f:3: the list ends with a comma"},
        {"[a]\nx = 1,", "f:2: the list ends with a comma"},
        {"[a", "f:1: the section lacks"},
        {"[a] x = 1", "f:1: unexpected text"},
        {"[a b c]", "f:1: a section is"},
        {"[]", "f:1: a section is"},
        {"[a]\n# c\rx = 1\n", "f:2: control character \\x0d"},
        {"[a]\n# c\xe2\x80\xa8x = 1\n", "f:2: character U+2028"},
        {"[a]\n\xc2\xa0x = 1", "f:2: character U+00A0"},
        {"[a]\n\xef\xbb\xbf[b]", "f:2: character U+FEFF"},
        {"[a]\nx = caf\xe9", "f:2: the value is not UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ini ini;
        struct error error;
        if (read_bytes(&ini, cases[i][0], strlen(cases[i][0]), &error))
            fail_msg("accepted: %s", cases[i][0]);
        assert_contains(error.text, cases[i][1]);
    }
}

struct sample {
    char *path;
    struct strlist list;
    int64_t wait_ms;
};

static const struct setting table[] = {
    {"path", offsetof(struct sample, path), .type = SETTING_PATH},
    {"list", offsetof(struct sample, list), .type = SETTING_LIST},
    {"wait", offsetof(struct sample, wait_ms), .type = SETTING_DURATION, .least = 1000},
    {0},
};

static bool apply(const char *text, struct sample *sample, struct error *error)
{
    struct ini ini = {0};
    bool ok = read_bytes(&ini, text, strlen(text), error) &&
              settings_apply(table, ini.sections, sample, error);
    ini_free(&ini);
    return ok;
}

TEST(a_table_fills_a_struct)
{
    struct sample sample = {.wait_ms = 7};
    struct error error;
    assert_true(apply("[a]\npath = \"./my file\"\nlist = a, 'b c'", &sample, &error));
    assert_string_equal(sample.path, "/etc/my file");
    assert_int_equal(sample.list.count, 2);
    assert_int_equal(sample.wait_ms, 7);
    static const char *const cases[][2] = {
        {"[a]\npaht = x", "f:2: unknown key \"paht\" (did you mean \"path\"?)"},
        {"[a]\npath =", "f:2: path: the value is missing"},
        {"[a]\nlist = \"a, b\"", "f:2: list: the quotes enclose the whole list"},
        {"[a]\nwait = 5ms", "f:2: wait: must be at least 1s"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(apply(cases[i][0], &sample, &error));
        assert_contains(error.text, cases[i][1]);
    }
    settings_free(table, &sample);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sections_settings_and_comments),
        cmocka_unit_test(a_list_goes_on_only_after_a_comma),
        cmocka_unit_test(no_line_is_too_long),
        cmocka_unit_test(encodings_and_line_ends),
        cmocka_unit_test(what_is_ambiguous_is_refused_with_its_line),
        cmocka_unit_test(a_table_fills_a_struct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
