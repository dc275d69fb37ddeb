/* Wildcards, UTF-8, escaping and quoting. */
#include <fnmatch.h>
#include <stdlib.h>

#include "common/base/text.h"
#include "common/base/words.h"
#include "tests/unit/unit.h"

static void random_text(uint64_t *seed, const char *alphabet, char *text, size_t size)
{
    size_t length = random_below(seed, size);
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[random_below(seed, strlen(alphabet))];
    text[length] = '\0';
}

TEST(glob_agrees_with_fnmatch)
{
    uint64_t seed = 1;
    int matches = 0;
    for (int round = 0; round < 50000; round++) {
        char pattern[7];
        char text[8];
        random_text(&seed, "abA.**", pattern, sizeof pattern);
        random_text(&seed, "aabB.*", text, sizeof text);
        bool fold = round % 2;
        bool expected = fnmatch(pattern, text, fold ? FNM_CASEFOLD : 0) == 0;
        if (text_glob(pattern, text, fold) != expected)
            fail_msg("\"%s\" against \"%s\"", pattern, text);
        matches += expected;
    }
    assert_in_range(matches, 2000, 48000);
    assert_false(text_glob("a?", "ab", false));
    assert_false(text_glob("[a]", "a", false));
}

TEST(only_well_formed_utf8_passes)
{
    static const char *const good[] = {"", "\xc2\x80", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf"};
    static const char *const bad[] = {"\x80",         "\xc0\xaf",         "\xe0\x9f\xbf",
                                      "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82",
                                      "\xc3(",        "\xf0\x8f\xbf\xbf", "\xff"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(text_is_utf8(good[i], strlen(good[i])));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_is_utf8(bad[i], strlen(bad[i])));
}

TEST(escaping_shows_what_would_drive_a_terminal)
{
    static const char bytes[] = "a\x1b[2J\0\n\t\xc2\x9b\xe2\x80\xa8\xff\xc3\xa9\x7f";
    struct buffer out = {0};
    text_escape(&out, bytes, sizeof bytes - 1, "\n");
    assert_string_equal(out.data, "a\\x1b[2J\\x00\n\\x09\\u009b\\u2028\\xff\xc3\xa9\\x7f");
    buffer_free(&out);
}

TEST(escaped_bytes_are_plain_and_plain_ones_are_kept)
{
    static const char alphabet[] = "ab \\\n\x1b\x7f\x80\x9b\xa8\xae\xc2\xc3\xe2\xf0\xff";
    uint64_t seed = 2;
    for (int round = 0; round < 20000; round++) {
        char text[8];
        random_text(&seed, alphabet, text, sizeof text);
        struct buffer out = {0};
        text_escape(&out, text, strlen(text), "");
        assert_true(text_is_plain(out.data));
        assert_null(strpbrk(out.data, "\n\x1b\x7f\xff"));
        assert_int_equal(strcmp(out.data, text) == 0, text_is_plain(text));
        buffer_free(&out);
    }
}

TEST(only_near_words_are_suggested)
{
    struct suggestion near = {.word = "actoin"};
    struct suggestion far = {.word = "colour"};
    static const char *const known[] = {"who", "actions", "action", "groups"};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        text_suggest(&near, known[i]);
        text_suggest(&far, known[i]);
    }
    assert_string_equal(near.text, " (did you mean \"action\"?)");
    assert_string_equal(far.text, "");
}

/* `expected` is the items joined by "|", or "!" and a part of the error. */
static void expect(bool (*split)(const char *, struct strlist *, struct error *), const char *text,
                   const char *expected)
{
    struct strlist items = {0};
    struct error error;
    assert_int_equal(split(text, &items, &error), expected[0] != '!');
    char *joined = strlist_join(&items, "|");
    if (expected[0] == '!')
        assert_contains(error.text, expected + 1);
    else
        assert_string_equal(joined, expected);
    free(joined);
    strlist_free(&items);
}

TEST(commands_split_as_in_a_shell_and_expand_nothing)
{
    expect(words_split, " a \t b  ", "a|b");
    expect(words_split, "a'b c'\"d e\" '' x", "ab cd e||x");
    expect(words_split, "a\\ b '\\' \"\\\" \\n \\$\"", "a b|\\|\" \\n $");
    expect(words_split, "$HOME ~ * `id` a;b", "$HOME|~|*|`id`|a;b");
    expect(words_split, "echo 'a", "!never closed");
    expect(words_split, "echo \\", "!does not continue");
}

TEST(lists_need_their_commas)
{
    expect(words_split_list, "", "");
    expect(words_split_list, "a,b ,\tc", "a|b|c");
    expect(words_split_list, "'a b', \"c,d\", o'brien, x='y z'", "a b|c,d|o'brien|x=y z");
    expect(words_split_list, "a b", "!a comma is missing after \"a\"");
    expect(words_split_list, "a,,b", "!empty item");
    expect(words_split_list, "a,", "!empty item");
    expect(words_split_list, "\"a, b", "!never closed");
    expect(words_split_list, "a,\xc2\xa0z", "!U+00A0");
    expect(words_split_list, "\xe2\x80\x9cz\xe2\x80\x9d", "!U+201C");
}

TEST(a_quoted_word_splits_back_to_itself)
{
    uint64_t seed = 3;
    for (int round = 0; round < 10000; round++) {
        char word[9];
        random_text(&seed, "a '\"\\$#\t*", word, sizeof word);
        struct buffer quoted = {0};
        words_quote(&quoted, word);
        struct strlist words = {0};
        struct error error;
        assert_true(words_split(quoted.data, &words, &error));
        assert_int_equal(words.count, 1);
        assert_string_equal(words.items[0], word);
        strlist_free(&words);
        buffer_free(&quoted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(glob_agrees_with_fnmatch),
        cmocka_unit_test(only_well_formed_utf8_passes),
        cmocka_unit_test(escaping_shows_what_would_drive_a_terminal),
        cmocka_unit_test(escaped_bytes_are_plain_and_plain_ones_are_kept),
        cmocka_unit_test(only_near_words_are_suggested),
        cmocka_unit_test(commands_split_as_in_a_shell_and_expand_nothing),
        cmocka_unit_test(lists_need_their_commas),
        cmocka_unit_test(a_quoted_word_splits_back_to_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
