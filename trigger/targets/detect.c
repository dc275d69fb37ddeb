#include "trigger/targets/detect.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/text.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/hostlist.h"
#include "trigger/targets/range.h"

#define BLANKS " \t"
#define KEY_CHARACTERS TEXT_ALNUM "_.-\"'"
/* Of a file that may be a table, this many lines are examined. */
#define SAMPLE_LINES 1000

static const char *const prefixes[] = {
    [FORMAT_LIST] = "list",
    [FORMAT_INI] = "ini",
    [FORMAT_JSON] = "json",
    [FORMAT_ANSIBLE_YAML] = "yaml",
    [FORMAT_CLUSTERSHELL] = "clustershell",
    [FORMAT_GENDERS] = "genders",
    [FORMAT_CSV] = "csv",
};

struct format_prefix detect_prefix(const char *source)
{
    struct format_prefix prefix = {.length = strcspn(source, ":") + 1};
    if (!source[prefix.length - 1])
        return (struct format_prefix){0};
    if (sscanf(source, "csv=%63[^:]", prefix.column) == 1)
        prefix.format = FORMAT_CSV;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (prefixes[i] && text_starts(source, prefixes[i]) &&
            strlen(prefixes[i]) + 1 == prefix.length)
            prefix.format = (enum format)i;
    return prefix.format ? prefix : (struct format_prefix){0};
}

static bool is_named(const struct textfile *file, const char *pattern)
{
    return text_glob(pattern, basename(file->name), true);
}

static bool is_named_csv(const struct textfile *file)
{
    return is_named(file, "*.csv") || is_named(file, "*.tsv");
}

static bool is_named_yaml(const struct textfile *file)
{
    return is_named(file, "*.yaml") || is_named(file, "*.yml");
}

/* The first line from `line` on that is neither empty nor a comment, without its indentation. */
static const char *skip_comments(const char *line)
{
    while (*(line += strspn(line, BLANKS "\n")) == '#')
        line += strcspn(line, "\n");
    return line;
}

static const char *next_line(const char *line)
{
    return skip_comments(line + strcspn(line, "\n"));
}

static size_t indentation(const struct textfile *file, const char *line)
{
    const char *start = line;
    while (start > file->text && start[-1] != '\n')
        start--;
    return (size_t)(line - start);
}

static bool is_json(const char *text)
{
    text += strspn(text, BLANKS "\n");
    return *text == '{' ||
           (*text == '[' && strspn(text + 1 + strspn(text + 1, BLANKS "\n"), "\"{]"));
}

/* What follows "key:", or NULL. Neither "web01:8140" nor "fe80::1" has a key. */
static const char *after_key(const char *line)
{
    const char *colon = line + strspn(line, KEY_CHARACTERS);
    if (colon == line || *colon != ':')
        return NULL;
    const char *value = colon + 1;
    bool is_word = isalpha((unsigned char)*value) && value[strcspn(value, ":=" BLANKS "\n")] != ':';
    return strchr(BLANKS "@\n", *value) || is_word ? value + strspn(value, BLANKS) : NULL;
}

static bool opens_yaml(const char *line)
{
    return text_starts(line, "---") || text_starts(line, "%YAML") || text_starts(line, "- ");
}

bool detect_is_nested(const struct textfile *file)
{
    if (is_named_yaml(file))
        return true;
    for (const char *line = skip_comments(file->text); *line; line = next_line(line)) {
        const char *value = after_key(line);
        if (opens_yaml(line) || (value && *value && strchr("{&|>", *value)))
            return true;
        if (value && strchr("#\n", *value) &&
            indentation(file, next_line(line)) > indentation(file, line))
            return true;
    }
    return false;
}

static bool has_section(const struct textfile *file)
{
    for (const char *line = skip_comments(file->text); *line; line = next_line(line))
        if (ansible_is_section(line))
            return true;
    return false;
}

static bool has_assignment(const struct textfile *file)
{
    for (const char *line = skip_comments(file->text); *line; line = next_line(line))
        if (line[strcspn(line, "=#;\n")] == '=')
            return true;
    return false;
}

/* What the lines of a file say about whether all of their words are hosts. */
struct evidence {
    size_t lines;
    size_t wide_lines;   /* with several words */
    size_t labelled;     /* lines that seem to hold a host and something said about it */
    bool unlike_genders; /* a line is more than "HOSTS ATTRIBUTE,ATTRIBUTE" */
    bool lists_hosts;    /* a line has two names of one kind, such as web1 and web2 */
    bool has_plain_word; /* anywhere */
    bool mixes_flags;    /* as in "compute,rack=3", which is how genders has it and INI does not */
    bool has_attribute;  /* a label that follows the hosts, as in genders */
    bool is_bare_pair;   /* the last labelled line is just two words, with no range */
    int header_line;     /* the first, if it has words such as "Role" and no likely host */
    struct index later;  /* the words seen after the first of a line */
    int line;            /* of the first label */
    char label[64];
};

/* "web1" and "web2", or "a.example.com" and "b.example.org". */
static bool are_alike(const char *a, const char *b)
{
    size_t stem = strcspn(a, TEXT_DIGITS "[");
    bool numbered = a[stem] && stem == strcspn(b, TEXT_DIGITS "[") && b[stem];
    bool qualified = strchr(a, '.') && strchr(b, '.') && isalpha((unsigned char)*a) &&
                     isalpha((unsigned char)*b);
    return (numbered && strncasecmp(a, b, stem) == 0) || qualified;
}

static void examine_fields(struct evidence *evidence, const char *line, const char *attributes)
{
    size_t length = range_span(line, BLANKS);
    if (line[length - 1] == ',' || strpbrk(attributes, BLANKS) ||
        (strpbrk(attributes, "[;@") && !strchr(attributes, '=')) || memchr(line, ';', length))
        evidence->unlike_genders = true;
    if (strchr(attributes, '=') && attributes[strcspn(attributes, ",=")] == ',')
        evidence->mixes_flags = true;
}

/* A header whose host column has a heading that the reader of CSV does not know, like "Server". */
static bool are_headings(const struct strlist *words)
{
    static const char *const usual[] = {"ip",       "address", "role",       "os",   "site",
                                        "location", "owner",   "status",     "type", "environment",
                                        "group",    "notes",   "description"};
    bool found = false;
    for (size_t i = 0; i < words->count; i++) {
        if (hostname_is_likely(words->items[i]))
            return false;
        for (size_t j = 0; j < COUNT_OF(usual); j++)
            found |= strcasecmp(words->items[i], usual[j]) == 0;
    }
    return found && words->count > 1;
}

static bool is_address(const char *word)
{
    struct in6_addr address;
    return address_parse(word, &address);
}

/* The address on a line that has a name too, as in /etc/hosts; or NULL. */
static const char *address_beside_name(const struct strlist *words)
{
    const char *found = NULL;
    bool has_name = false;
    for (size_t i = 0; i < words->count; i++) {
        if (is_address(words->items[i]))
            found = words->items[i];
        else
            has_name |= isalpha((unsigned char)*words->items[i]) && !strpbrk(words->items[i], "=:");
    }
    return has_name ? found : NULL;
}

static void examine_line(struct evidence *evidence, const char *line, int number)
{
    struct strlist words = {0};
    hostlist_split(line, &words);
    const char *attributes = line + range_span(line, BLANKS);
    attributes += strspn(attributes, BLANKS);
    examine_fields(evidence, line, attributes);

    const char *label = NULL;
    bool has_host = strchr(attributes, ',') != NULL;
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        bool is_plain = !hostname_is_likely(word) && !strchr(word, '=');
        size_t known = evidence->later.names.count;
        bool repeats = i && !strpbrk(word, "=.[") && index_add(&evidence->later, word) < known;
        evidence->has_plain_word |= is_plain;
        evidence->lists_hosts |= i && !strchr(word, '=') && are_alike(words.items[0], word);
        has_host |= !is_plain || repeats;
        if ((is_plain || repeats) && (!label || label == words.items[0]))
            label = word;
    }
    if (!evidence->lines && are_headings(&words))
        evidence->header_line = number;
    if (!label)
        label = address_beside_name(&words);
    /* A list has blanks or commas between its hosts, and seldom one blank and then commas. */
    if (!label && words.count > 2 && strchr(attributes, ',') && !strchr(line, '='))
        label = words.items[1];
    evidence->lines++;
    evidence->wide_lines += words.count > 1;
    if (label && has_host && words.count > 1) {
        if (!evidence->labelled++) {
            evidence->line = number;
            snprintf(evidence->label, sizeof evidence->label, "%s", label);
        }
        evidence->has_attribute |=
            label != words.items[0] && !is_address(label) && strstr(attributes, label);
        evidence->is_bare_pair = words.count == 2 && !strchr(line, '[');
    }
    strlist_free(&words);
}

static struct evidence gather_evidence(const struct textfile *file)
{
    struct evidence evidence = {0};
    const char *at = file->text;
    for (int number = 1; *at && evidence.lines < SAMPLE_LINES; number++) {
        char *copy = xstrndup(at, strcspn(at, "#\n"));
        const char *line = textfile_uncomment(copy);
        if (*line)
            examine_line(&evidence, line, number);
        free(copy);
        at += strcspn(at, "\n");
        at += *at == '\n';
    }
    index_free(&evidence.later);
    return evidence;
}

static bool may_be_genders(const struct evidence *evidence)
{
    return evidence->has_attribute && !evidence->unlike_genders && !evidence->lists_hosts &&
           !(evidence->lines == 1 && evidence->is_bare_pair);
}

/* Every line but a header has a label. */
static bool may_be_table(const struct evidence *evidence)
{
    return evidence->labelled >= 2 && evidence->labelled + 1 >= evidence->wide_lines &&
           !evidence->lists_hosts;
}

/* The formats that are nothing but words: a list, genders, and INI without sections. */
static bool detect_words(const struct textfile *file, enum format *format, struct error *error)
{
    struct evidence evidence = gather_evidence(file);
    bool assigns = has_assignment(file);
    const char *name = file->name;
    if (evidence.has_plain_word && is_named_csv(file))
        *format = FORMAT_CSV; /* whose reader will say that the header is missing */
    else if (evidence.header_line && evidence.wide_lines >= 2)
        return error_at(error, name, evidence.header_line,
                        "these may be hosts or headings; say which by naming the file as list:%s "
                        "or, with its host column, as 'csv=HEADING:%s'",
                        name, name);
    else if (evidence.mixes_flags && !evidence.unlike_genders)
        *format = FORMAT_GENDERS;
    else if (may_be_genders(&evidence))
        return error_at(error, name, evidence.line,
                        "\"%s\" may be a host or an attribute; say which by naming the file as "
                        "list:%s or as genders:%s",
                        evidence.label, name, name);
    else if (!assigns && may_be_table(&evidence))
        return error_at(error, name, evidence.line,
                        "\"%s\" may be a host or a cell of a table; name the file as list:%s, or "
                        "put the heading \"host\" above its host column",
                        evidence.label, name);
    else
        *format = assigns ? FORMAT_INI : FORMAT_LIST;
    return true;
}

bool detect_format(const struct textfile *file, enum format *format, struct error *error)
{
    const char *first = skip_comments(file->text);
    if (text_starts(first, "$ANSIBLE_VAULT;"))
        return error_set(error, "%s is encrypted; give -i <(ansible-vault view %s)", file->name,
                         file->name);
    struct spreadsheet_header header = spreadsheet_find_header(file, NULL);
    bool is_yaml = opens_yaml(first) || (after_key(first) && detect_is_nested(file));
    if (is_json(file->text))
        *format = is_named_yaml(file) && *first == '{' ? FORMAT_YAML : FORMAT_JSON;
    else if ((header.line && is_named_csv(file)) ||
             (header.is_convincing && !is_yaml && !has_section(file)))
        *format = FORMAT_CSV;
    else if (is_yaml)
        *format = FORMAT_YAML;
    else if (after_key(first))
        *format = FORMAT_CLUSTERSHELL;
    else if (is_named(file, "*.ini") || has_section(file))
        *format = FORMAT_INI;
    else if (is_named(file, "genders") || is_named(file, "genders.*") ||
             is_named(file, "*.genders"))
        *format = FORMAT_GENDERS;
    else if (header.is_first_row && header.headings == 1 && *next_line(first))
        return error_at(error, file->name, header.line,
                        "this may be a host or a heading; say which by naming the file as list:%s "
                        "or as csv:%s",
                        file->name, file->name);
    else
        return detect_words(file, format, error);
    return true;
}
