#include "listener/acl/classic.h"

#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/words.h"

#define RUNNER_SECTION "puppetrunner"

/* The list that follows "allow" or "deny", or NULL if the line is something else. */
static const char *after_keyword(const char *line, bool *allows)
{
    size_t length = strcspn(line, " \t");
    *allows = length == 5 && strncasecmp(line, "allow", length) == 0;
    if (!*allows && !(length == 4 && strncasecmp(line, "deny", length) == 0))
        return NULL;
    return line + length + strspn(line + length, " \t");
}

/* The name in a header line, or NULL. */
static char *section_name(char *line)
{
    if (line[0] != '[' || !text_ends(line, "]"))
        return NULL;
    line[strlen(line) - 1] = '\0';
    return text_lower(text_trim(line + 1));
}

bool classic_recognise(const struct textfile *file)
{
    static const char *const namespaces[] = {RUNNER_SECTION, "fileserver",    "puppetmaster",
                                             "puppetbucket", "puppetreports", "resource",
                                             "puppetca",     "pelementserver"};
    struct textfile copy = {.text = xstrdup(file->text)};
    copy.rest = copy.text;
    const char *first = NULL;
    for (char *line; !first && (line = textfile_next(&copy));)
        first = section_name(textfile_uncomment(line));
    bool classic = false;
    for (size_t i = 0; first && i < COUNT_OF(namespaces); i++)
        classic = classic || (text_starts(first, namespaces[i]) && !strchr(first, ' '));
    textfile_close(&copy);
    return classic;
}

/* "10.1.*" or "10.1.*.*" */
static bool parse_starred_network(const char *pattern, struct network *network, struct error *error)
{
    static const char *const padding[] = {"0.0.0/8", "0.0/16", "0/24"};
    size_t length = strcspn(pattern, "*");
    size_t dots = 0;
    for (size_t i = 0; i < length; i++)
        dots += pattern[i] == '.';
    if (dots < 1 || dots > 3 || pattern[length - 1] != '.' || !text_made_of(pattern + length, "*."))
        return false;
    char *cidr = xasprintf("%.*s%s", (int)length, pattern, padding[dots - 1]);
    bool ok = network_parse(cidr, network, error);
    free(cidr);
    return ok;
}

static bool parse_entry(struct acl_classic_entry *entry, struct error *error)
{
    const char *pattern = entry->pattern;
    const char *name = text_starts(pattern, "*.") ? pattern + 2 : pattern;
    if (strcmp(pattern, "*") == 0)
        return true;
    entry->is_network = text_made_of(pattern, TEXT_DIGITS ".*/") || strchr(pattern, ':');
    if (entry->is_network ? network_parse(pattern, &entry->network, error) ||
                                parse_starred_network(pattern, &entry->network, error)
                          : text_made_of(name, TEXT_ALNUM "._-@"))
        return true;
    return error_set(error, "\"%s\" is not a name, *.domain, *, an address or a network", pattern);
}

static bool read_entries(struct acl *acl, const char *list, bool allows, int line,
                         struct error *error)
{
    struct strlist patterns = {0};
    char *trimmed = xstrndup(list, strlen(list) - text_ends(list, ","));
    bool ok = words_split_list(trimmed, &patterns, error) &&
              (patterns.count || error_set(error, "no name follows"));
    for (size_t i = 0; ok && i < patterns.count; i++) {
        struct acl_classic_entry *entry = ARRAY_PUSH(acl->classic, acl->classic_count);
        *entry = (struct acl_classic_entry){
            .allows = allows, .line = line, .pattern = text_lower(xstrdup(patterns.items[i]))};
        ok = parse_entry(entry, error);
    }
    free(trimmed);
    strlist_free(&patterns);
    return ok;
}

static bool read_line(struct acl *acl, char *line, int number, bool *in_runner, struct error *error)
{
    if (!textfile_check_typing(line, error))
        return false;
    const char *section = section_name(line);
    if (section) {
        /* Ignoring either would drop a deny that its author relies on. */
        if (text_starts(section, RUNNER_SECTION ".") || !text_made_of(section, TEXT_ALNUM "._"))
            return error_set(error, "[%s] is not supported in a namespaceauth.conf", section);
        *in_runner = strcmp(section, RUNNER_SECTION) == 0;
        return true;
    }
    bool allows;
    const char *list = after_keyword(line, &allows);
    if (!list)
        return error_set(error, "expected \"allow NAME\" or \"deny NAME\", not \"%.60s\"", line);
    return !*in_runner || read_entries(acl, list, allows, number, error);
}

bool classic_read(struct acl *acl, struct textfile *file, struct error *error)
{
    bool in_runner = false;
    bool in_section = false;
    for (char *line; (line = textfile_next(file));) {
        line = textfile_uncomment(line);
        if (!*line)
            continue;
        in_section = in_section || line[0] == '[';
        if (!in_section)
            return error_at(error, file->name, file->line, "\"%.60s\" comes before any [section]",
                            line);
        if (!read_line(acl, line, file->line, &in_runner, error))
            return error_at(error, file->name, file->line, "%s", error->text);
    }
    return true;
}

static bool matches(const struct acl_classic_entry *entry, const struct caller *caller)
{
    struct in6_addr address;
    if (entry->is_network)
        return address_parse(caller->address.text, &address) &&
               network_contains(&entry->network, &address);
    /* "*.example.com" covers example.com too, as it always did. */
    return text_glob(entry->pattern, caller->name, true) ||
           (text_starts(entry->pattern, "*.") && strcasecmp(entry->pattern + 2, caller->name) == 0);
}

/* Exact before wildcard, then address before name, then the longer, then deny before allow. */
static int specificity(const struct acl_classic_entry *entry)
{
    bool exact = entry->is_network ? entry->network.bits == 128 : entry->pattern[0] != '*';
    int length = entry->is_network ? entry->network.bits : 0;
    for (const char *at = entry->pattern; !entry->is_network && *at && length < 255; at++)
        length += *at == '.';
    return exact * 4096 + entry->is_network * 2048 + length * 2 + !entry->allows;
}

const struct acl_classic_entry *classic_match(const struct acl *acl, const struct caller *caller)
{
    const struct acl_classic_entry *best = NULL;
    for (size_t i = 0; i < acl->classic_count; i++) {
        const struct acl_classic_entry *entry = &acl->classic[i];
        if (matches(entry, caller) && (!best || specificity(entry) > specificity(best)))
            best = entry;
    }
    return best;
}
