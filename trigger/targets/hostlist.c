#include "trigger/targets/hostlist.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/words.h"
#include "trigger/targets/range.h"

#define BLANKS " \t"
#define SEPARATORS BLANKS ",;"

const char *hostlist_without_login(const char *word)
{
    size_t length = strspn(word, TEXT_ALNUM "._-");
    return length && word[length] == '@' ? word + length + 1 : word;
}

/* pdsh reads another file here. Taking the line for a comment would silently drop those hosts. */
static bool is_include(const char *line)
{
    if (!text_starts(line, "#include"))
        return false;
    line += strlen("#include");
    size_t gap = strspn(line, BLANKS);
    return gap && !strpbrk(line + gap, BLANKS);
}

void hostlist_split(const char *line, struct strlist *words)
{
    while (*(line += strspn(line, SEPARATORS))) {
        char *quoted = xstrndup(line, range_span(line, SEPARATORS));
        strlist_take(words, words_unquote(quoted));
        line += strlen(quoted);
        free(quoted);
    }
}

static bool read_line(char *line, hostlist_visitor *visit, void *context, struct error *error)
{
    if (is_include(line))
        return error_set(error, "pdsh's #include is not followed; name that file as well");
    line = textfile_uncomment(line);
    line[strcspn(line, "#")] = '\0';
    struct strlist words = {0};
    hostlist_split(line, &words);
    bool ok = true;
    for (size_t i = 0; ok && i < words.count; i++)
        ok = visit(hostlist_without_login(words.items[i]), context, error);
    strlist_free(&words);
    return ok;
}

bool hostlist_read(struct textfile *file, hostlist_visitor *visit, void *context,
                   struct error *error)
{
    for (char *line; (line = textfile_next(file));)
        if (!read_line(line, visit, context, error))
            return error_at(error, file->name, file->line, "%s", error->text);
    return true;
}
