#include "listener/root/serve/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/serve/datagram.h"
#include "listener/root/serve/ledger.h"
#include "listener/root/serve/warden.h"
#include "listener/root/store/lines.h"
#include "listener/root/system/log.h"

#define SPARE_LOG "audit.log"
#define SPARE_LOG_SIZE_MAX (1 << 20)
#define APPEND_FLAGS                                                                               \
    (O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW)

static bool append_and_close(int fd, const struct buffer *text)
{
    if (fd < 0)
        return false;
    bool ok = file_append(fd, text->data, text->length);
    int cause = errno;
    close(fd);
    errno = cause;
    return ok;
}

/* Nobody else rotates this one, and the jobs' records need the same memory. */
static int open_spare_log(void)
{
    struct stat status;
    int fd = store_open(PLACE_VOLATILE, SHELF_TOP, SPARE_LOG, APPEND_FLAGS);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size < SPARE_LOG_SIZE_MAX)
        return fd;
    close(fd);
    char *path = store_path(PLACE_VOLATILE, SHELF_TOP, SPARE_LOG);
    char *older = store_path(PLACE_VOLATILE, SHELF_TOP, SPARE_LOG ".1");
    rename(path, older);
    free(path);
    free(older);
    return store_open(PLACE_VOLATILE, SHELF_TOP, SPARE_LOG, APPEND_FLAGS);
}

/* Opened for each line, so logrotate needs no signal. */
static bool write_to_file(const struct buffer *text)
{
    static struct ration ration = {.what = "notes on the failing audit log"};
    const char *path = warden_config()->audit_log;
    int fd = open(path, APPEND_FLAGS, 0600);
    if (fd < 0 && errno == ENOENT) {
        struct error error;
        char *directory = path_directory(path);
        if (directory_make(directory, 0700, &error))
            fd = open(path, APPEND_FLAGS, 0600);
        free(directory);
    }
    if (append_and_close(fd, text))
        return true;
    if (ration_take(&ration))
        log_error("cannot write %s (%s); trying %s/" SPARE_LOG, path, strerror(errno),
                  store_directory(PLACE_VOLATILE));
    return append_and_close(open_spare_log(), text);
}

/* Takes over the entry. */
static bool write_entry(json_t *entry)
{
    /* In ASCII, so that reading the log cannot drive a terminal. */
    char *json = json_dumps(entry, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(entry);
    if (!json)
        return false;
    struct buffer text = {0};
    if (strcmp(warden_config()->syslog, SETTING_NONE) != 0) {
        buffer_printf(&text, "<%d>roused[%d]: %s", LOG_AUTHPRIV | LOG_INFO, (int)getpid(), json);
        datagram_send(warden_config()->syslog, text.data, text.length);
        buffer_free(&text);
    }
    buffer_printf(&text, "%s\n", json);
    bool ok = write_to_file(&text);
    buffer_free(&text);
    free(json);
    return ok;
}

static json_t *new_entry(const char *event, const struct caller *caller)
{
    json_t *entry = json_pack("{si ss ss}", "format", STORE_FORMAT, "time",
                              clock_timestamp(clock_wall_ms()).text, "event", event);
    wire_set_text(entry, "caller", caller->name);
    wire_set_text(entry, "role", caller->role[0] ? caller->role : NULL);
    wire_set_text(entry, "serial", caller->serial);
    wire_set_text(entry, "address", caller->address.text);
    if (caller->local)
        json_object_set_new(entry, "local", json_true());
    return entry;
}

static const char *const result_members[] = {"outcome",   "message",  "exit_code", "duration_ms",
                                             "resources", "volatile", "rule",      NULL};

bool audit_decision(const struct call *call, const json_t *reply)
{
    static const char *const asked[] = {
        "op",       "action",       "params", "job",    "reason", "where", "dry_run", "delay_ms",
        "splay_ms", "until_stable", "hold",   "for_ms", "renew",  "holds", "force",   NULL};
    json_t *entry = new_entry("decision", call->caller);
    lines_copy(entry, call->request, asked);
    if (call->op == OP_START && !reply)
        wire_set_text(entry, "job", call->job.text);
    wire_set_text(entry, "decision", call->verdict.allowed ? "allow" : "deny");
    wire_set_text(entry, "rule", call->verdict.rule[0] ? call->verdict.rule : "default");
    lines_copy(entry, reply, result_members);
    return write_entry(entry);
}

void audit_result(const struct job *job, const json_t *result)
{
    static const char *const asked[] = {"action", "params", "job", "reason", "rule", NULL};
    json_t *entry = new_entry("result", &job->caller);
    lines_copy(entry, job->header, asked);
    wire_set_text(entry, "run", job->has_run ? job->run_id.text : NULL);
    lines_copy(entry, result, result_members);
    write_entry(entry);
}

void audit_untrusted(const struct caller *caller, const char *cause)
{
    json_t *entry = new_entry("decision", caller);
    wire_set_text(entry, "decision", "deny");
    wire_set_text(entry, "outcome", outcome_name(OUTCOME_UNTRUSTED));
    wire_set_text(entry, "message", cause);
    write_entry(entry);
    ledger_count_refusal(OUTCOME_UNTRUSTED);
    warden_stir();
}
