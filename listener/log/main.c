/*
 * roused-log: answers one `log` request (listener/ipc/log_reader.h). It opens the files, gives up
 * root and enters the sandbox, and only then reads them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/units.h"
#include "common/protocol/reply.h"
#include "common/protocol/wire.h"
#include "listener/ipc/log_reader.h"
#include "listener/log/files.h"
#include "listener/log/search.h"
#include "listener/log/unpack.h"
#include "listener/sandbox/sandbox.h"

#define MEMORY_MAX ((size_t)64 << 20)
#define NICENESS 10
/* While it finds nothing, it says this often that it is still reading. */
#define SIGN_OF_LIFE_MS (2 * SECOND_MS)

struct reader {
    struct search search;
    int64_t sent_at_ms;
};

static bool take_bytes(void *context, const char *bytes, size_t length)
{
    struct reader *reader = context;
    struct buffer *replies = &reader->search.replies;
    search_add(&reader->search, bytes, length);
    if (!replies->length && clock_steady_ms() - reader->sent_at_ms >= SIGN_OF_LIFE_MS)
        reply_format(replies, &(struct reply){.type = REPLY_CONTINUE}, OP_LOG);
    if (replies->length)
        reader->sent_at_ms = clock_steady_ms();
    sandbox_send(replies->data, replies->length);
    buffer_free(replies);
    return !reader->search.is_full;
}

static void read_files(struct reader *reader, struct log_files *files)
{
    struct search *search = &reader->search;
    for (size_t i = 0; i < files->count && !search->is_full; i++) {
        const struct log_file *file = &files->items[i];
        struct search before = *search;
        struct error error;
        if (!unpack_file(file->fd, take_bytes, reader, &error))
            error_set(&files->problem, "%s %s", file->name, error.text);
        else if (search->sound_lines == before.sound_lines &&
                 (search->damaged_lines > before.damaged_lines || search_is_within_rubbish(search)))
            error_set(&files->problem, "%s is not an audit log, plain or gzipped", file->name);
        search_end_file(search);
    }
}

static struct result conclude(const struct search *search, const struct log_files *files)
{
    if (search->is_full)
        return result_saying(OUTCOME_FAILED, "its log has more to tell than one answer holds; "
                                             "narrow it with --since, --by or --action");
    if (files->problem.text[0])
        return result_saying(OUTCOME_FAILED, "%s", files->problem.text);
    bool is_short = search->since_at && !files->has_older &&
                    (!search->oldest_at || search->oldest_at > search->since_at);
    struct buffer message = {0};
    if (is_short)
        buffer_add_text(&message, "its log does not reach back that far");
    if (search->damaged_lines)
        buffer_printf(&message, "%s%zu damaged line%s left out", is_short ? "; " : "",
                      search->damaged_lines, search->damaged_lines == 1 ? " is" : "s are");
    return (struct result){OUTCOME_OK, .message = message.data,
                           .log_begins_at = is_short || !search->since_at ? search->oldest_at : 0};
}

/* Any account can take the name of a directory under /dev/shm first, and write a log there. */
static bool is_in_our_directory(const char *path)
{
    struct stat status;
    char *directory = path_directory(path);
    bool ours = lstat(directory, &status) == 0 && (!status.st_uid || status.st_uid == geteuid());
    free(directory);
    return ours;
}

static struct result answer(char **argv)
{
    static struct reader reader;
    static struct log_files files;
    struct error error;
    int64_t uid, gid, since_ms;
    if (!units_number(argv[LOG_ARGUMENT_UID], 0, UINT32_MAX - 1, &uid, &error) ||
        !units_number(argv[LOG_ARGUMENT_GID], 0, UINT32_MAX - 1, &gid, &error) ||
        !units_number(argv[LOG_ARGUMENT_SINCE_MS], 0, WIRE_NUMBER_MAX, &since_ms, &error))
        return result_saying(OUTCOME_FAILED, "%s", error.text);
    reader.sent_at_ms = clock_steady_ms();
    reader.search =
        (struct search){since_ms ? clock_wall_ms() - since_ms : 0,
                        *argv[LOG_ARGUMENT_BY] ? argv[LOG_ARGUMENT_BY] : NULL,
                        .action = *argv[LOG_ARGUMENT_ACTION] ? argv[LOG_ARGUMENT_ACTION] : NULL};
    log_files_add(&files, argv[LOG_ARGUMENT_PATH], reader.search.since_at);
    if (is_in_our_directory(argv[LOG_ARGUMENT_SPARE_PATH]))
        log_files_add(&files, argv[LOG_ARGUMENT_SPARE_PATH], reader.search.since_at);

    setpriority(PRIO_PROCESS, 0, NICENESS);
    json_object_seed(0); /* it reads /dev/urandom */
    tzset();
    struct confinement confinement = {LOG_READER_NAME, (uid_t)uid, (gid_t)gid,
                                      .memory_max = MEMORY_MAX};
    static struct strlist warnings; /* the front has logged any layer that this system lacks */
    if (!sandbox_enter(&confinement, &warnings, &error))
        return result_saying(OUTCOME_FAILED, "%s", error.text);
    read_files(&reader, &files);
    return conclude(&reader.search, &files);
}

int main(int argc, char **argv)
{
    if (argc != LOG_ARGUMENT_COUNT || strcmp(argv[LOG_ARGUMENT_VERSION], LOG_READER_VERSION) != 0) {
        fputs(LOG_READER_NAME ": only a roused of the same version can start this\n", stderr);
        return EXIT_FAILURE;
    }
    struct buffer line = {0};
    reply_format(&line, &(struct reply){REPLY_RESULT, .result = answer(argv)}, OP_LOG);
    sandbox_send(line.data, line.length);
    _exit(EXIT_SUCCESS); /* the sandbox has too few calls for exit() */
}
