#include "trigger/targets/expression.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "trigger/targets/fold.h"
#include "trigger/targets/groups.h"
#include "trigger/targets/hostlist.h"
#include "trigger/targets/range.h"
#include "trigger/targets/variables.h"

/* Blanks too, so that "$(cat list)" works in its quotes. */
#define UNION ", \t\r\n"
#define OPERATORS "&!"
#define STDIN_NAME "standard input"

struct reader {
    struct expression_scope *scope;
    struct ids *hosts;
};

static bool add_hosts_or_group(const char *word, void *context, struct error *error)
{
    const struct reader *reader = context;
    struct inventory *inventory = reader->scope->inventory;
    if (*word != '@')
        return inventory_add_pattern(inventory, word, PORT_IS_OURS, reader->hosts, error);
    if (!reader->scope->has_sources)
        return error_set(
            error, "%.100s needs an inventory: give -i FILE, or set inventory under [trigger]",
            word);
    return groups_members(inventory, word + 1, reader->hosts, error);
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
    ok = hostlist_read(&file, add_hosts_or_group, reader, error);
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
    at += strspn(at, UNION);
    if (!*at)
        return error_set(error, "a target is empty");
    if (strchr(OPERATORS, *at))
        return error_set(error,
                         "\"%.100s\" has no hosts before its \"%c\"; write 'a%cb' as one word", at,
                         *at, *at);
    bool ok = true;
    while (ok && *(at += strspn(at, UNION))) {
        char operation = ',';
        if (strchr(OPERATORS, *at)) {
            operation = *at++;
            at += strspn(at, " \t");
        }
        /* A file's name may have blanks. */
        size_t length = *at == '^' ? strcspn(at, "," OPERATORS) : range_span(at, UNION OPERATORS);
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
