/* An audit log, plain or gzipped. Whatever is picked from it, the tool must be able to read. */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/protocol/reply.h"
#include "listener/log/search.h"
#include "listener/log/unpack.h"

static bool take_bytes(void *context, const char *bytes, size_t length)
{
    search_add(context, bytes, length);
    return true;
}

void fuzz(const char *bytes, size_t length)
{
    struct search search = {0};
    struct error error;
    int fd = open(fuzz_file("audit.log", bytes, length), O_RDONLY);
    unpack_file(fd, take_bytes, &search, &error);
    close(fd);
    search_end_file(&search);
    for (const char *line = buffer_text(&search.replies), *end; (end = strchr(line, '\n'));
         line = end + 1) {
        struct reply reply;
        REQUIRE(reply_parse(&reply, line, (size_t)(end - line), &error) && reply.type == REPLY_LOG);
        reply_free(&reply);
    }
    buffer_free(&search.replies);
}
