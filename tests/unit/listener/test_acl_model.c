/*
 * The ACL against a model that shares no code with it. Seeded rules are sets of bits; they are
 * written out as text, cleanly and as people save files, and read by the real reader.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/buffer.h"
#include "listener/root/policy/acl.h"
#include "tests/unit/unit.h"

#define BIT(n) (1U << (n))
#define RULES_MAX 5
#define TEAMS 2

static const struct caller callers[] = {
    {.name = "alice"},          {.name = "bob", .role = "Operator"},
    {.name = "ci.example.com"}, {.name = "a.b.example.com", .role = "web"},
    {.name = "example.com"},
};

/* Each word that a list may hold, and as bits what it stands for. */
struct word {
    const char *text;
    unsigned means;
};

#define PLAIN_WHO 8
static const struct word who_words[] = {
    {"alice", 1},
    {"bob", 2},
    {"ci.example.com", 4},
    {"*.example.com", 12},
    {"*", 31},
    {"pp_auth_role=operator", 2},
    {"pp_auth_role=*", 10},
    {"alic", 0},
    {"@t0", 0},
    {"@t1", 0},
    {0},
};
#define GROUP_ALL 4
static const struct word group_words[] = {{"web", 1}, {"db", 2}, {"all", GROUP_ALL}, {0}};
enum {
    RUN,
    SERVICE,
    REBOOT,
    ACTIONS
};
#define STAR BIT(ACTIONS)
static const struct word action_words[] = {
    {"run", BIT(RUN)}, {"service", BIT(SERVICE)}, {"reboot", BIT(REBOOT)}, {"*", STAR}, {0}};
/* The first three are also what requests give. */
static const struct word value_words[] = {{"xa", 1}, {"xb", 2}, {"y", 4}, {"x*", 3}, {"*", 7}, {0}};

enum {
    TAG,
    ENVIRONMENT,
    NAME,
    PARAMS
};
static const struct {
    const char *name;
    int action;
} params[] = {{"tag", RUN}, {"environment", RUN}, {"name", SERVICE}};

/* Sets of words. An empty one is a key left out. */
struct rule {
    bool allows;
    unsigned who, groups, actions, values[PARAMS];
};

struct model {
    unsigned members[TEAMS]; /* t1 may contain t0 */
    struct rule rules[RULES_MAX];
    size_t count;
};

struct question {
    size_t caller;
    unsigned groups;
    int action;
    unsigned values[PARAMS]; /* an empty set is absent */
};

static unsigned meaning(const struct word *words, unsigned set)
{
    unsigned all = 0;
    for (unsigned i = 0; words[i].text; i++)
        all |= set & BIT(i) ? words[i].means : 0;
    return all;
}

static bool model_value_fits(const struct rule *rule, const struct question *asked, int param)
{
    unsigned given = asked->values[param];
    unsigned listed = meaning(value_words, rule->values[param]);
    if (param == ENVIRONMENT && rule->allows)
        return !given || (given & listed);
    if (param == ENVIRONMENT)
        return !listed || (given & listed);
    if (!listed || params[param].action != asked->action)
        return true;
    return rule->allows ? given && !(given & ~listed) : !given || (given & listed);
}

static bool model_allows(const struct model *model, const struct question *asked)
{
    bool allowed = false;
    for (const struct rule *rule = model->rules; rule < model->rules + model->count; rule++) {
        unsigned who = rule->who;
        for (int team = TEAMS - 1; team >= 0; team--)
            who |= who & BIT(PLAIN_WHO + team) ? model->members[team] : 0;
        unsigned actions = meaning(action_words, rule->actions);
        if (actions & STAR)
            actions |= BIT(RUN) | BIT(SERVICE) | (rule->allows ? 0 : BIT(REBOOT));
        bool fits = (!who || (meaning(who_words, who) & BIT(asked->caller))) &&
                    (!rule->groups || (rule->groups & (asked->groups | GROUP_ALL))) &&
                    (!actions || (actions & BIT(asked->action)));
        for (int param = 0; param < PARAMS; param++)
            fits = fits && model_value_fits(rule, asked, param);
        if (fits && !rule->allows)
            return false;
        allowed = allowed || fits;
    }
    return allowed;
}

/* One to three of `count` words, or none in `empty` cases of four. */
static unsigned random_set(uint64_t *seed, size_t count, size_t empty)
{
    unsigned set = 0;
    if (random_below(seed, 4) >= empty)
        for (size_t left = 1 + random_below(seed, 3); left; left--)
            set |= BIT(random_below(seed, count));
    return set;
}

static struct model random_model(uint64_t *seed)
{
    struct model model = {.count = 1 + random_below(seed, RULES_MAX)};
    for (size_t team = 0; team < TEAMS; team++)
        model.members[team] = random_set(seed, PLAIN_WHO + team, 1);
    for (struct rule *rule = model.rules; rule < model.rules + model.count; rule++) {
        rule->allows = random_below(seed, 4);
        rule->who = random_set(seed, PLAIN_WHO + TEAMS, !rule->allows);
        rule->groups = random_set(seed, 3, !rule->allows);
        rule->actions = random_set(seed, 4, !rule->allows);
        for (int param = 0; param < PARAMS; param++)
            rule->values[param] = random_set(seed, 5, 3);
    }
    return model;
}

static struct question random_question(uint64_t *seed)
{
    struct question asked = {.caller = random_below(seed, COUNT_OF(callers))};
    asked.groups = (unsigned)random_below(seed, 4);
    asked.action = (int)random_below(seed, ACTIONS);
    for (int param = 0; param < PARAMS; param++)
        if (params[param].action == asked.action)
            asked.values[param] =
                param == TAG ? random_set(seed, 3, 1) : BIT(random_below(seed, 4)) & 7;
    return asked;
}

/* With no seed it writes a clean file. */
struct writer {
    struct buffer text;
    uint64_t *seed;
    const char *line_end;
};

static size_t choose(struct writer *writer, size_t count)
{
    return writer->seed ? random_below(writer->seed, count) : 0;
}

static void put_blanks(struct writer *writer)
{
    static const char *const blanks[] = {"", " ", "\t", "  \t "};
    buffer_printf(&writer->text, "%s%*s", blanks[choose(writer, COUNT_OF(blanks))],
                  choose(writer, 30) == 1 ? 250 : 0, "");
}

static void put_word(struct writer *writer, const char *word, bool any_case)
{
    for (; *word; word++)
        buffer_add_char(&writer->text, any_case && choose(writer, 4) == 1 ? toupper(*word) : *word);
}

static void end_line(struct writer *writer)
{
    static const char *const comments[] = {
        "", "", " # who = *", "\t; isn't \"it,", " # Zo\xc3\xab \xe2\x80\x94 [deny x]", " #,"};
    do {
        put_blanks(writer);
        buffer_add_text(&writer->text, comments[choose(writer, COUNT_OF(comments))]);
        if (choose(writer, 10) == 1)
            buffer_printf(&writer->text, " #%*swho = *", 150 + (int)choose(writer, 60), "");
        buffer_add_text(&writer->text, writer->line_end);
    } while (choose(writer, 4) == 1);
    put_blanks(writer);
}

static void put_list(struct writer *writer, const char *key, const struct word *words, unsigned set)
{
    static const char *const quotes[] = {"", "", "\"", "'"};
    put_word(writer, key, true);
    put_blanks(writer);
    buffer_add_char(&writer->text, '=');
    for (unsigned i = 0; words[i].text; i++) {
        if (!(set & BIT(i)))
            continue;
        const char *quote = quotes[choose(writer, COUNT_OF(quotes))];
        put_blanks(writer);
        put_word(writer, quote, false);
        put_word(writer, words[i].text, words != value_words);
        put_word(writer, quote, false);
        put_blanks(writer);
        if (set >> (i + 1))
            buffer_add_char(&writer->text, ',');
        if (set >> (i + 1) && choose(writer, 3) == 1)
            end_line(writer);
    }
    end_line(writer);
}

static void put_header(struct writer *writer, const char *kind, size_t number)
{
    buffer_add_char(&writer->text, '[');
    put_blanks(writer);
    put_word(writer, kind, true);
    buffer_printf(&writer->text, "%zu", number);
    put_blanks(writer);
    buffer_add_char(&writer->text, ']');
    end_line(writer);
}

static void put_section(struct writer *writer, const struct model *model, size_t number)
{
    if (number < TEAMS) {
        put_header(writer, "team t", number);
        put_list(writer, "members", who_words, model->members[number]);
        return;
    }
    const struct rule *rule = &model->rules[number - TEAMS];
    const struct {
        const char *key;
        const struct word *words;
        unsigned set;
    } lists[] = {
        {"who", who_words, rule->who},
        {"groups", group_words, rule->groups},
        {"actions", action_words, rule->actions},
        {"param.tag", value_words, rule->values[TAG]},
        {"param.environment", value_words, rule->values[ENVIRONMENT]},
        {"param.name", value_words, rule->values[NAME]},
    };
    put_header(writer, rule->allows ? "allow r" : "deny r", number);
    size_t first = choose(writer, COUNT_OF(lists));
    for (size_t i = first; i < first + COUNT_OF(lists); i++) {
        size_t at = i % COUNT_OF(lists);
        if (lists[at].set)
            put_list(writer, lists[at].key, lists[at].words, lists[at].set);
    }
}

/* As it is, with a byte-order mark, or as UTF-16 of either order. */
static struct buffer encode(const struct buffer *text, size_t encoding)
{
    static const char *const marks[] = {"", "\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"};
    struct buffer bytes = {0};
    buffer_add_text(&bytes, marks[encoding]);
    for (size_t at = 0; at < text->length; at++) {
        if (encoding == 3)
            buffer_add_char(&bytes, '\0');
        buffer_add_char(&bytes, buffer_text(text)[at]);
        if (encoding == 2)
            buffer_add_char(&bytes, '\0');
    }
    return bytes;
}

static struct acl *save_and_read(struct writer *writer, const struct model *model,
                                 const size_t *order)
{
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    writer->line_end = line_ends[choose(writer, COUNT_OF(line_ends))];
    if (choose(writer, 2))
        end_line(writer);
    for (size_t i = 0; i < TEAMS + model->count; i++)
        put_section(writer, model, order[i]);
    if (choose(writer, 2))
        while (isspace((unsigned char)buffer_text(&writer->text)[writer->text.length - 1]))
            writer->text.length--;
    struct buffer bytes = encode(&writer->text, choose(writer, 4));
    struct textfile file;
    struct error error;
    assert_true(textfile_from(&file, "acl", bytes.data, bytes.length, &error));
    struct acl *acl = acl_read(&file, &error);
    if (!acl)
        fail_msg("%s in\n%s", error.text, writer->text.data);
    textfile_close(&file);
    buffer_free(&bytes);
    return acl;
}

static bool acl_allows(const struct acl *acl, const struct question *asked)
{
    static const char *const texts[] = {NULL, "xa", "xb", "xa,xb", "y", "y,xa", "xb,y", "xa,y,xb"};
    struct strlist groups = {0};
    for (unsigned i = 0; i < 2; i++)
        if (asked->groups & BIT(i))
            strlist_add(&groups, group_words[i].text);
    struct acl_value values[PARAMS];
    struct acl_request request = {.caller = &callers[asked->caller],
                                  .groups = &groups,
                                  .action = action_words[asked->action].text,
                                  .explicit = asked->action == REBOOT,
                                  .values = values};
    for (int param = 0; param < PARAMS; param++)
        if (params[param].action == asked->action)
            values[request.value_count++] =
                (struct acl_value){params[param].name, texts[asked->values[param]],
                                   param == TAG ? VALUE_TAGS : VALUE_TEXT};
    bool allowed = acl_judge(acl, &request).allowed;
    /* The coarser questions that are asked first must never stand in its way. */
    request.any_values = true;
    if (allowed)
        assert_true(acl_judge(acl, &request).allowed &&
                    acl_judge_any(acl, request.caller, &groups).allowed);
    strlist_free(&groups);
    return allowed;
}

#define ROUNDS 1000
#define QUESTIONS 60

static void compare(uint64_t seed, bool shuffled, bool untidy)
{
    int allowed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct model model = random_model(&seed);
        size_t order[TEAMS + RULES_MAX] = {0};
        for (size_t i = 0; i < TEAMS + model.count; i++) {
            size_t other = shuffled ? random_below(&seed, i + 1) : i;
            order[i] = order[other];
            order[other] = i;
        }
        struct writer writer = {.seed = untidy ? &seed : NULL};
        struct acl *acl = save_and_read(&writer, &model, order);
        for (int i = 0; i < QUESTIONS; i++) {
            struct question asked = random_question(&seed);
            bool expected = model_allows(&model, &asked);
            if (acl_allows(acl, &asked) != expected)
                fail_msg("round %d: %s should%s have %s in\n%s", round, callers[asked.caller].name,
                         expected ? "" : " not", action_words[asked.action].text, writer.text.data);
            allowed += expected;
        }
        acl_free(acl);
        buffer_free(&writer.text);
    }
    assert_in_range(allowed, ROUNDS * QUESTIONS / 10, ROUNDS * QUESTIONS * 9 / 10);
}

TEST(the_acl_agrees_with_the_model)
{
    compare(1, false, false);
}

TEST(order_does_not_matter)
{
    compare(2, true, false);
}

TEST(a_file_as_people_save_it_reads_like_the_clean_one)
{
    compare(3, false, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_acl_agrees_with_the_model),
        cmocka_unit_test(order_does_not_matter),
        cmocka_unit_test(a_file_as_people_save_it_reads_like_the_clean_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
