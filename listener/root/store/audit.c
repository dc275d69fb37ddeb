#include "listener/root/store/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/protocol/log_entry.h"
#include "common/protocol/wire.h"
#include "listener/root/system/log.h"
#include "listener/root/system/worker.h"

#define AUDIT_FORMAT 1
#define STALL_MS 500
#define SHORTAGE_RETRY_MS 100
#define BACKLOG_MAX ((size_t)1 << 20)
#define SPARE_LOG_SIZE_MAX (1 << 20)
#define APPEND_FLAGS                                                                               \
    (O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW)
/* What is kept of each list in a request that starts nothing. */
#define CUT_ITEMS 8
#define CUT_LENGTH 128

struct waiter {
    void (*done)(void *context, void *subject, bool written);
    void *context;
    void *subject;
};

struct batch {
    struct task task;
    struct audit *audit;
    char *path;
    struct buffer text;
    struct waiter *waiters;
    size_t waiter_count;
    int error;
};

struct audit {
    const struct places *places;
    char *path;
    char *syslog;
    struct worker *worker;
    struct event *timer;
    struct batch *next; /* the lines that gather while another batch is written */
    bool busy;
    struct ration complaints;
};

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
static int open_spare_log(const struct places *places)
{
    struct stat status;
    int fd = place_open(places, PLACE_VOLATILE, FOLDER_TOP, AUDIT_SPARE_LOG, APPEND_FLAGS);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size < SPARE_LOG_SIZE_MAX)
        return fd;
    close(fd);
    char *path = place_path(places, PLACE_VOLATILE, FOLDER_TOP, AUDIT_SPARE_LOG);
    char *older = place_path(places, PLACE_VOLATILE, FOLDER_TOP, AUDIT_SPARE_LOG ".1");
    rename(path, older);
    free(path);
    free(older);
    return place_open(places, PLACE_VOLATILE, FOLDER_TOP, AUDIT_SPARE_LOG, APPEND_FLAGS);
}

/* The file is opened each time, so logrotate needs no signal. */
static void run_batch(struct task *task)
{
    struct batch *batch = (struct batch *)task;
    int fd = open(batch->path, APPEND_FLAGS, 0600);
    if (fd < 0 && errno == ENOENT) {
        struct error error;
        char *directory = path_directory(batch->path);
        if (directory_make(directory, 0700, &error))
            fd = open(batch->path, APPEND_FLAGS, 0600);
        free(directory);
    }
    batch->error = append_and_close(fd, &batch->text) ? 0 : errno;
}

static void free_batch(struct task *task)
{
    struct batch *batch = (struct batch *)task;
    free(batch->path);
    buffer_free(&batch->text);
    free(batch->waiters);
    free(batch);
}

static struct batch *next_batch(struct audit *audit)
{
    if (!audit->next)
        audit->next = xcalloc(1, sizeof *audit->next);
    return audit->next;
}

/* For want of descriptors, lines wait in memory. */
static void keep_for_later(struct audit *audit, const struct buffer *text)
{
    struct batch *next = next_batch(audit);
    struct buffer all = {0};
    buffer_add(&all, text->data, text->length);
    buffer_add(&all, next->text.data, next->text.length);
    buffer_free(&next->text);
    next->text = all;
    struct timeval pause = clock_timeval(SHORTAGE_RETRY_MS);
    evtimer_add(audit->timer, &pause);
}

static void finish_batch(struct task *task, enum task_end end)
{
    struct batch *batch = (struct batch *)task;
    struct audit *audit = batch->audit;
    bool written = end == TASK_DONE && !batch->error;
    audit->busy = false;
    if (audit->next)
        event_active(audit->timer, EV_TIMEOUT, 0);
    if (end == TASK_DONE && error_is_shortage(batch->error) && batch->text.length < BACKLOG_MAX) {
        keep_for_later(audit, &batch->text);
        written = true;
    } else if (!written) {
        if (ration_take(&audit->complaints))
            log_error("cannot write %s (%s); trying %s/" AUDIT_SPARE_LOG, batch->path,
                      end == TASK_DONE ? strerror(batch->error) : "it has stalled",
                      audit->places->directories[PLACE_VOLATILE]);
        written = (end == TASK_DONE || audit->places->has_memory) &&
                  append_and_close(open_spare_log(audit->places), &batch->text);
    }
    for (struct waiter *waiter = batch->waiters; waiter < batch->waiters + batch->waiter_count;
         waiter++)
        waiter->done(waiter->context, waiter->subject, written);
}

static void on_flush(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct audit *audit = context;
    struct batch *batch = audit->next;
    if (audit->busy || !batch)
        return;
    audit->next = NULL;
    audit->busy = true;
    batch->task = (struct task){run_batch, finish_batch, .release = free_batch};
    batch->audit = audit;
    batch->path = xstrdup(audit->path);
    worker_add(audit->worker, &batch->task);
}

void audit_then(struct audit *audit, void (*done)(void *context, void *subject, bool written),
                void *context, void *subject)
{
    struct batch *batch = next_batch(audit);
    *ARRAY_PUSH(batch->waiters, batch->waiter_count) = (struct waiter){done, context, subject};
}

/* Takes over the entry. */
static size_t add_entry(struct audit *audit, json_t *entry)
{
    /* In ASCII, so that reading the log cannot drive a terminal. */
    char *json = json_dumps(entry, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!json)
        abort(); /* only for want of memory */
    json_decref(entry);
    if (strcmp(audit->syslog, SETTING_NONE) != 0) {
        char *message = xasprintf("<%d>roused[%d]: %s", LOG_AUTHPRIV | LOG_INFO, getpid(), json);
        log_send_datagram(audit->syslog, message, strlen(message));
        free(message);
    }
    size_t size = strlen(json) + 1;
    buffer_printf(&next_batch(audit)->text, "%s\n", json);
    free(json);
    event_active(audit->timer, EV_TIMEOUT, 0);
    return size;
}

static json_t *new_entry(const char *event, const struct caller *caller)
{
    json_t *entry = json_pack("{si ss ss}", "format", AUDIT_FORMAT, "time",
                              clock_timestamp(clock_wall_ms()).text, "event", event);
    wire_set_text(entry, "caller", caller->name);
    wire_set_text(entry, "role", caller->role[0] ? caller->role : NULL);
    wire_set_text(entry, "serial", caller->serial);
    wire_set_text(entry, "address", caller->address.text);
    if (caller->local)
        json_object_set_new(entry, "local", json_true());
    return entry;
}

static void leave_out(json_t *object, const char *const *names)
{
    for (; *names; names++)
        json_object_del(object, *names);
}

static void add_result(json_t *entry, const struct result *result)
{
    static const char *const for_callers[] = {"job",    "cause", "passes",  "truncated", "missing",
                                              "pruned", "hold",  "boot_id", NULL};
    struct result brief = *result;
    brief.info = NULL;
    json_t *members = json_object();
    schema_write(result_fields, VARIANT(OP_START), &brief, members);
    leave_out(members, for_callers);
    json_object_update_new(entry, members);
}

static char *cut_text(const char *text)
{
    size_t length = text_whole_characters(text, strnlen(text, CUT_LENGTH));
    return xasprintf("%.*s%s", (int)length, text, text[length] ? "..." : "");
}

static struct request cut_short(const struct request *request)
{
    struct request cut = *request;
    cut.params = (struct strmap){0};
    cut.where = (struct strlist){0};
    for (size_t i = 0; i < request->params.count && i < CUT_ITEMS; i++)
        *ARRAY_PUSH(cut.params.items, cut.params.count) = (struct strpair){
            cut_text(request->params.items[i].name), cut_text(request->params.items[i].value)};
    for (size_t i = 0; i < request->where.count && i < CUT_ITEMS; i++)
        strlist_take(&cut.where, cut_text(request->where.items[i]));
    return cut;
}

static void add_request(json_t *entry, const struct request *request, bool is_cut)
{
    static const char *const mechanics[] = {
        "wait", "from", "ask_pace", "resent_after_ms", "settle", "size", "names", "raw", NULL};
    struct request shown = is_cut ? cut_short(request) : *request;
    schema_write(request_fields, VARIANT(request->op), &shown, entry);
    leave_out(entry, mechanics);
    if (is_cut) {
        strmap_free(&shown.params);
        strlist_free(&shown.where);
    }
}

size_t audit_decision(struct audit *audit, const struct decision *decision)
{
    json_t *entry = new_entry(LOG_DECISION, decision->caller);
    if (decision->request)
        add_request(entry, decision->request, decision->starts_nothing);
    wire_set_text(entry, "decision", decision->allowed ? "allow" : "deny");
    if (decision->rule)
        wire_set_text(entry, "rule", decision->rule[0] ? decision->rule : "default");
    if (decision->answer)
        add_result(entry, decision->answer);
    wire_set_text(entry, "message", decision->note);
    return add_entry(audit, entry);
}

size_t audit_result(struct audit *audit, const struct job *job)
{
    static const struct field asked[] = {
        {"action", FIELD(struct job, action), .type = FIELD_TEXT},
        {"params", FIELD(struct job, params), FIELD_MAP, .required = VARIANT(JOB_ACTION)},
        {"job", FIELD(struct job, id), .type = FIELD_CHARS},
        {"reason", FIELD(struct job, reason), .type = FIELD_TEXT},
        {"rule", FIELD(struct job, rule), .type = FIELD_TEXT},
        {"run", FIELD(struct job, run_id), .type = FIELD_CHARS},
        {0},
    };
    json_t *entry = new_entry(LOG_RESULT, &job->caller);
    schema_write(asked, VARIANT(job->kind), job, entry);
    add_result(entry, &job->result);
    return add_entry(audit, entry);
}

struct audit *audit_new(struct event_base *loop, const struct places *places)
{
    struct audit *audit = xcalloc(1, sizeof *audit);
    *audit = (struct audit){.places = places,
                            .worker = worker_new(loop, STALL_MS, NULL, NULL),
                            .timer = evtimer_new(loop, on_flush, audit),
                            .complaints = {.what = "notes on the failing audit log"}};
    return audit;
}

void audit_configure(struct audit *audit, const char *path, const char *syslog)
{
    free(audit->path);
    free(audit->syslog);
    audit->path = xstrdup(path);
    audit->syslog = xstrdup(syslog);
}

bool audit_is_idle(const struct audit *audit)
{
    return !audit->next && worker_is_idle(audit->worker);
}

bool audit_is_stalled(const struct audit *audit)
{
    return worker_is_stalled(audit->worker);
}

void audit_finish(struct audit *audit)
{
    worker_finish(audit->worker);
    on_flush(-1, 0, audit);
    worker_finish(audit->worker);
}

void audit_free(struct audit *audit)
{
    worker_free(audit->worker);
    if (audit->next)
        free_batch(&audit->next->task);
    event_free(audit->timer);
    free(audit->path);
    free(audit->syslog);
    free(audit);
}
