#include "trigger/targets/expression.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "trigger/targets/detect.h"
#include "trigger/targets/fold.h"
#include "trigger/targets/groups.h"
#include "trigger/targets/hostlist.h"
#include "trigger/targets/range.h"
#include "trigger/targets/variables.h"

/* Blanks too, so that "$(cat list)" works in its quotes. */
#define UNION ", \t\r\n"
#define OPERATORS "&!"
#define DEFINITION_OPERATORS OPERATORS "^"
#define STDIN_NAME "standard input"

struct reader {
    struct expression_scope *scope;
    struct ids *hosts;
};

static bool add_group(const char *name, void *context, struct error *error)
{
    const struct reader *reader = context;
    const struct expression_scope *scope = reader->scope;
    uint32_t group = GROUP_ALL;
    if (!inventory_count_mentions(scope->inventory, 1, error))
        return false;
    if (scope->add_defined_group)
        return scope->add_defined_group(name, scope->context, reader->hosts, error);
    /* An inventory's own group of that name comes first. */
    bool is_online =
        scope->online.list && !scope->inventory->missing.count && strcmp(name, ONLINE_GROUP) == 0;
    if (is_online && !index_find(&scope->inventory->group_names, name, &group) &&
        !online_load(scope->inventory, &scope->online, error))
        return false;
    if (!scope->has_sources && !is_online)
        return error_set(
            error, "@%.100s needs an inventory: give -i FILE, or set inventory under [trigger]",
            name);
    /* The missing source may have had hosts in any group. */
    if (scope->inventory->missing.count)
        return error_set(error, "%s", scope->inventory->missing.items[0]);
    return groups_find(scope->inventory, name, &group, error) &&
           groups_members(scope->inventory, group, reader->hosts, error);
}

static bool add_hosts_or_group(const char *word, void *context, struct error *error)
{
    const struct reader *reader = context;
    struct inventory *inventory = reader->scope->inventory;
    uint32_t group;
    if (*word != '@')
        return inventory_add_pattern(inventory, word, PORT_IS_OURS, reader->hosts, error);
    /* Brackets are a range of groups, unless a group has them in its name. */
    if (index_find(&inventory->group_names, word + 1, &group))
        return add_group(word + 1, context, error);
    return range_expand(word + 1, inventory->limit, add_group, context, error);
}

/* As a list, the headings or attributes of another format would become hosts. */
static bool check_is_list(const struct textfile *file, enum format format, struct error *error)
{
    if (!format && !detect_format(file, &format, error))
        return false;
    /* A file named *.ini may well be a list, and real INI is refused word by word. */
    return format == FORMAT_LIST || format == FORMAT_INI ||
           error_set(error, "%s is an inventory and not a list of hosts; give it to -i",
                     file->name);
}

static bool read_stdin(struct expression_scope *scope, struct buffer *bytes, struct error *error)
{
    if (scope->has_read_stdin)
        return error_set(error, "\"-\" is given twice, but " STDIN_NAME " can be read only once");
    scope->has_read_stdin = true;
    return file_read_fd(STDIN_FILENO, STDIN_NAME, TEXTFILE_SIZE_MAX, bytes, error);
}

static bool add_file(struct reader *reader, const char *path, struct error *error)
{
    struct format_prefix prefix = detect_prefix(path);
    path += prefix.length;
    if (!*path)
        return error_set(error, "a file's name must follow \"^\"");
    bool is_stdin = strcmp(path, "-") == 0;
    /* A shell does not expand the ~ in ^~/hosts. */
    char *name = is_stdin ? xstrdup(STDIN_NAME) : path_beside(".", path);
    struct buffer bytes = {0};
    struct textfile file;
    bool ok = is_stdin ? read_stdin(reader->scope, &bytes, error)
                       : file_read(name, TEXTFILE_SIZE_MAX, &bytes, error);
    ok = ok && textfile_from(&file, name, buffer_text(&bytes), bytes.length, error);
    buffer_free(&bytes);
    free(name);
    if (!ok)
        return false;
    ok = check_is_list(&file, prefix.format, error);
    if (!ok && is_stdin)
        error_set(error, "%s (for standard input, ^list:-)", error->text);
    ok = ok && hostlist_read(&file, add_hosts_or_group, reader, error);
    textfile_close(&file);
    return ok;
}

static bool add_operand(struct expression_scope *scope, const char *operand, struct ids *hosts,
                        struct error *error)
{
    struct reader reader = {scope, hosts};
    if (scope->may_read_files && (*operand == '^' || strcmp(operand, "-") == 0))
        return add_file(&reader, operand + (*operand == '^'), error);
    return add_hosts_or_group(operand, &reader, error);
}

void expression_check_exclusion(struct expression_scope *scope, const char *text,
                                const struct set *hosts, const struct ids *excluded)
{
    if (!scope->warnings)
        return;
    const struct entry *entries = scope->inventory->entries;
    const char **unknown = NULL;
    size_t unknown_count = 0;
    bool removes_some = false;
    for (size_t i = 0; i < excluded->count; i++) {
        uint32_t id = excluded->items[i];
        if (set_matches(hosts, id))
            removes_some = true;
        else if (!entries[id].listed && !entries[variables_identity(scope->inventory, id)].listed)
            *ARRAY_PUSH(unknown, unknown_count) = inventory_host_name(scope->inventory, id);
    }
    if (!removes_some || unknown_count) {
        char *missed = removes_some ? fold_names(unknown, unknown_count) : xstrdup(text);
        strlist_take(scope->warnings, xasprintf("leaving out \"%.100s\" removed no host", missed));
        free(missed);
    }
    free(unknown);
}

/* Most targets have no "&" or "!", and so need no set. */
struct result {
    struct ids added; /* since the last of those operators */
    struct set *set;  /* everything before it; or NULL */
};

static void move_into_set(const struct inventory *inventory, struct result *result)
{
    if (!result->set)
        result->set = set_new(inventory);
    set_add(result->set, &result->added);
    result->added.count = 0;
}

static void keep_either_but_not_both(struct set *set, const struct ids *other)
{
    struct ids both = {0};
    for (size_t i = 0; i < other->count; i++)
        if (set_has(set, other->items[i]))
            ids_add(&both, other->items[i]);
    set_add(set, other);
    set_remove(set, &both);
    free(both.items);
}

static bool apply(struct expression_scope *scope, char operation, const char *operand,
                  struct result *result, struct error *error)
{
    if (!*operand)
        return error_set(error, "hosts or a group must follow \"%c\"", operation);
    if (operation == ',')
        return add_operand(scope, operand, &result->added, error);
    move_into_set(scope->inventory, result);
    struct ids other = {0};
    bool ok = add_operand(scope, operand, &other, error);
    if (ok && operation == '&') {
        set_intersect(result->set, &other);
    } else if (ok && operation == '^') {
        keep_either_but_not_both(result->set, &other);
    } else if (ok && scope->add_defined_group) {
        set_remove(result->set, &other);
    } else if (ok) {
        expression_check_exclusion(scope, operand, result->set, &other);
        ok = set_exclude(result->set, &other, error);
    }
    free(other.items);
    return ok;
}

/* From left to right, as in ClusterShell. Ansible's "a,&b" and "a,!b" mean the same here. */
static bool evaluate(struct expression_scope *scope, const char *at, struct result *result,
                     struct error *error)
{
    const char *operators = scope->add_defined_group ? DEFINITION_OPERATORS : OPERATORS;
    const char *ends = scope->add_defined_group ? UNION DEFINITION_OPERATORS : UNION OPERATORS;
    at += strspn(at, UNION);
    if (!*at)
        return error_set(error, "a target is empty");
    if (strchr(operators, *at))
        return error_set(error,
                         "\"%.100s\" has no hosts before its \"%c\"; write 'a%cb' as one word", at,
                         *at, *at);
    bool ok = true;
    while (ok && *(at += strspn(at, UNION))) {
        char operation = ',';
        if (strchr(operators, *at)) {
            operation = *at++;
            at += strspn(at, " \t");
        }
        /* A file's name may have blanks. */
        size_t length = *at == '^' ? strcspn(at, "," OPERATORS) : range_span(at, ends);
        char *operand = xstrndup(at, length);
        ok = apply(scope, operation, text_trim(operand), result, error);
        free(operand);
        at += length;
    }
    return ok;
}

bool expression_evaluate(struct expression_scope *scope, const char *target, struct ids *hosts,
                         struct error *error)
{
    struct result result = {0};
    bool ok = evaluate(scope, target, &result, error);
    if (ok && result.set)
        set_list(result.set, hosts);
    for (size_t i = 0; ok && i < result.added.count; i++)
        ids_add(hosts, result.added.items[i]);
    free(result.added.items);
    set_free(result.set);
    return ok;
}
