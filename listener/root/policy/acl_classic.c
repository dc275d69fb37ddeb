#include "listener/root/policy/acl_classic.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/words.h"

#define RUNNER_SECTION "puppetrunner"
/* Puppet asked a method's own section, if it had one, instead of its namespace's. */
#define METHOD_SECTION RUNNER_SECTION ".run"

struct reader {
    struct acl *acl;
    int runner_line; /* where each of the two sections starts, or 0 */
    int method_line;
    bool in_section;
    bool collecting;
};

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
    bool classic = false;
    for (char *line; !classic && (line = textfile_next(&copy));) {
        const char *section = section_name(textfile_uncomment(line));
        if (section && strpbrk(section, " \t"))
            break; /* [allow NAME] and its kin */
        for (size_t i = 0; section && i < COUNT_OF(namespaces); i++)
            classic = classic || text_starts(section, namespaces[i]);
    }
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

static bool is_host_name(const char *name)
{
    return text_made_of(name, TEXT_ALNUM "._-@") && strchr(TEXT_ALNUM "_", name[0]) &&
           !text_ends(name, ".") && !strstr(name, "..");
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
                          : is_host_name(name))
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

static bool read_header(struct reader *reader, const char *section, int line, struct error *error)
{
    bool is_runner = strcmp(section, RUNNER_SECTION) == 0;
    bool is_method = strcmp(section, METHOD_SECTION) == 0;
    reader->in_section = true;
    reader->collecting = is_method || (is_runner && !reader->method_line);
    /* Ignoring either would drop a deny that its author relies on. */
    if (!is_runner && !is_method)
        return (!text_starts(section, RUNNER_SECTION) && text_made_of(section, TEXT_ALNUM "._")) ||
               error_set(error, "[%s] is not supported in a namespaceauth.conf", section);
    int *seen = is_method ? &reader->method_line : &reader->runner_line;
    if (*seen)
        return error_set(error, "[%s] is already on line %d", section, *seen);
    *seen = line;
    while (is_method && reader->acl->classic_count)
        free(reader->acl->classic[--reader->acl->classic_count].pattern);
    return true;
}

static bool read_line(struct reader *reader, char *line, int number, struct error *error)
{
    if (!textfile_check_typing(line, error))
        return false;
    const char *section = section_name(line);
    if (section)
        return read_header(reader, section, number, error);
    if (!reader->in_section)
        return error_set(error, "\"%.60s\" comes before any [section]", line);
    bool allows;
    const char *list = after_keyword(line, &allows);
    if (!list)
        return error_set(error, "expected \"allow NAME\" or \"deny NAME\", not \"%.60s\"", line);
    return !reader->collecting || read_entries(reader->acl, list, allows, number, error);
}

bool classic_read(struct acl *acl, struct textfile *file, struct error *error)
{
    struct reader reader = {.acl = acl};
    for (char *line; (line = textfile_next(file));) {
        line = textfile_uncomment(line);
        if (*line && !read_line(&reader, line, file->line, error))
            return error_at(error, file->name, file->line, "%s", error->text);
    }
    return true;
}

static bool matches(const struct acl_classic_entry *entry, const struct caller *caller)
{
    struct in6_addr address;
    /* Through a broker it could be anywhere, so it is in every network that is denied. */
    if (entry->is_network && caller_is_brokered(caller))
        return !entry->allows;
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
    bool exact = !strpbrk(entry->pattern, "*/"); /* even a /32 ranks as a range */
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
