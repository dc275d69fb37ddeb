#include "listener/root/store/lines.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"

bool lines_append(int fd, const json_t *line)
{
    struct buffer text = {0};
    char last = '\n';
    off_t end = lseek(fd, 0, SEEK_END);
    if (end > 0 && pread(fd, &last, 1, end - 1) == 1 && last != '\n')
        buffer_add_char(&text, '\n');
    wire_format(&text, line);
    bool ok = file_append(fd, text.data, text.length);
    buffer_free(&text);
    return ok;
}

json_t *lines_next(FILE *file, off_t *offset)
{
    json_t *line = NULL;
    char *text = NULL;
    size_t capacity = 0;
    for (ssize_t length; !line && (length = getline(&text, &capacity, file)) > 0;) {
        if (text[length - 1] != '\n')
            break;
        struct error ignored;
        line = wire_parse(text, (size_t)length, &ignored);
        *offset += length;
    }
    free(text);
    return line;
}

bool lines_is(const json_t *line, const char *type)
{
    const char *actual = wire_text(line, "type");
    return actual && strcmp(actual, type) == 0;
}

void lines_copy(json_t *line, const json_t *from, const char *const *names)
{
    for (; *names; names++)
        if (json_object_get(from, *names))
            json_object_set(line, *names, json_object_get(from, *names));
}
