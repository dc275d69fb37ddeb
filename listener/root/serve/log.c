/* log: starts the confined program that reads the audit log, and passes its bytes on unread. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/files.h"
#include "listener/ipc/log_reader.h"
#include "listener/root/config/libexec.h"
#include "listener/root/policy/names.h"
#include "listener/root/serve/handlers.h"
#include "listener/root/system/detach.h"

#define LOG_READERS_MAX 4
#define PIECE_SIZE 16384

/* It lasts as long as its child, even when nobody waits any more: stuck ones count too. */
struct log_reader {
    LIST_ENTRY(log_reader) link;
    struct client *client; /* NULL once the caller has gone */
    struct event *event;
};

static _Noreturn void become_reader(const struct call *call, int socket)
{
    const struct config *config = call->server->config;
    const struct request *request = &call->request;
    struct error error;
    uid_t uid = 0;
    gid_t gid = 0;
    dup2(socket, STDOUT_FILENO);
    int program = libexec_open(LOG_READER_NAME, &error);
    if (program >= 0 && libexec_find_user(config->fronts.user, &uid, &gid, &error)) {
        const char *argv[LOG_ARGUMENT_COUNT + 1] = {
            LOG_READER_NAME,
            [LOG_ARGUMENT_VERSION] = LOG_READER_VERSION,
            [LOG_ARGUMENT_UID] = xasprintf("%u", (unsigned)uid),
            [LOG_ARGUMENT_GID] = xasprintf("%u", (unsigned)gid),
            [LOG_ARGUMENT_PATH] = config->audit_log,
            [LOG_ARGUMENT_SPARE_PATH] = place_path(call->server->scheduler->setup.places,
                                                   PLACE_VOLATILE, FOLDER_TOP, AUDIT_SPARE_LOG),
            [LOG_ARGUMENT_SINCE_MS] = xasprintf("%" PRId64, request->since_ms),
            [LOG_ARGUMENT_BY] = request->by ? request->by : "",
            [LOG_ARGUMENT_ACTION] = request->action ? request->action : "",
        };
        libexec_execute(program, (char *const *)argv, &error);
    }
    struct buffer line = {0};
    struct reply failure = {REPLY_RESULT,
                            .result = result_saying(OUTCOME_FAILED, "%s", error.text)};
    reply_format(&line, &failure, OP_LOG);
    _exit(!file_write_all(socket, line.data, line.length));
}

static void free_reader(struct log_reader *reader)
{
    int socket = event_get_fd(reader->event);
    LIST_REMOVE(reader, link);
    event_free(reader->event);
    close(socket);
    free(reader);
}

/* One piece for each turn of the loop, and none while the caller lags. */
static void on_readable(evutil_socket_t socket, short what UNUSED, void *context)
{
    struct log_reader *reader = context;
    char piece[PIECE_SIZE];
    ssize_t length = read(socket, piece, sizeof piece);
    if (length > 0 && reader->client)
        client_send(reader->client, piece, (size_t)length);
    if (length <= 0 && reader->client)
        client_end(reader->client);
    if (length <= 0)
        free_reader(reader);
    else if (!reader->client || client_has_room(reader->client))
        event_add(reader->event, NULL);
}

static void on_room(void *context)
{
    event_add(((struct log_reader *)context)->event, NULL);
}

static void on_gone(void *context)
{
    ((struct log_reader *)context)->client = NULL;
    on_room(context);
}

static bool start_reader(struct call *call)
{
    static const struct client_handler handler = {on_room, .on_gone = on_gone};
    size_t count = 0;
    struct log_reader *reader;
    LIST_FOREACH (reader, &call->server->log_readers, link)
        count++;
    int ends[2];
    if (count == LOG_READERS_MAX || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    pid_t pid = detach_fork(NAME_CHORE, &ends[1], 1);
    if (pid == 0)
        become_reader(call, ends[1]);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    reader = xcalloc(1, sizeof *reader);
    reader->event = event_new(call->server->loop, ends[0], EV_READ, on_readable, reader);
    LIST_INSERT_HEAD(&call->server->log_readers, reader, link);
    on_room(reader);
    reader->client = call_take_client(call);
    client_attach(reader->client, &handler, reader);
    return true;
}

void serve_log(struct call *call)
{
    if (call_permit_named(call, PERMISSION_AUDIT) && call_matches(call) &&
        call_is_audited(call, QUOTA_LOOKS, NULL) && !(call->client && start_reader(call)))
        call_answer(call, result_saying(OUTCOME_BUSY, "others are reading its log, or it has no "
                                                      "process to spare"));
}

void log_readers_free(struct server *server)
{
    for (struct log_reader *reader = LIST_FIRST(&server->log_readers), *next; reader;
         reader = next) {
        next = LIST_NEXT(reader, link);
        free_reader(reader);
    }
}
