#include "listener/root/fronts/push.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/base/files.h"
#include "listener/root/config/ownership.h"
#include "listener/root/system/worker.h"

#define PUSHES_WAITING_MAX 8

enum push_state {
    PUSH_WAITING,
    PUSH_JUDGING,
    PUSH_STORING,
    PUSH_STORED, /* it is answered just before the front that has it takes over */
};

struct push {
    STAILQ_ENTRY(push) link;
    enum push_state state;
    struct memfd *offered; /* NULL if it could not be kept, and `message` says why */
    struct buffer merged;  /* what is to be stored: the newest pushed list of each CA */
    enum crl_verdict verdict;
    struct error message;
    struct error disk_error;
    crl_done *done;
    void *context;
};

struct pushes {
    struct launcher *launcher;
    const struct fronts_settings *settings;
    void (*on_stored)(void *context);
    void *context;
    STAILQ_HEAD(, push) queue; /* only the first gets past PUSH_WAITING */
    size_t count;
    bool paused;
    const struct snapshot *in_force;
    struct event *next;
    struct child *checker;
    /* One for each directory, so that a stalled state_dir does not hold up runtime_dir. */
    struct worker *state_writer;
    struct worker *runtime_writer;
};

enum write_kind {
    WRITE_DURABLE,
    WRITE_VOLATILE,
    REMOVE_VOLATILE,
};

struct write {
    struct task task;
    struct pushes *pushes;
    enum write_kind kind;
    char *directory;
    struct buffer bytes;
    bool ok;
    struct error error;
};

static void answer(struct pushes *pushes, enum crl_verdict verdict)
{
    struct push *push = STAILQ_FIRST(&pushes->queue);
    STAILQ_REMOVE_HEAD(&pushes->queue, link);
    pushes->count--;
    event_active(pushes->next, EV_TIMEOUT, 0);
    push->done(push->context, verdict, push->message.text);
    memfd_release(push->offered);
    buffer_free(&push->merged);
    free(push);
}

static void run_write(struct task *task)
{
    struct write *write = (struct write *)task;
    bool durable = write->kind == WRITE_DURABLE;
    char *path = xasprintf("%s/" PUSHED_CRL_NAME, write->directory);
    if (write->kind == REMOVE_VOLATILE)
        unlink(path);
    else
        write->ok = (durable || directory_make(write->directory, 0700, &write->error)) &&
                    ownership_check(write->directory, &write->error) &&
                    file_replace(path, write->bytes.data, write->bytes.length, 0644,
                                 durable ? FILE_SYNCED : FILE_CACHED, &write->error);
    free(path);
}

static void release_write(struct task *task)
{
    struct write *write = (struct write *)task;
    free(write->directory);
    buffer_free(&write->bytes);
    free(write);
}

static void start_write(struct pushes *pushes, enum write_kind kind);

static void on_written(struct task *task, enum task_end end)
{
    const struct write *write = (struct write *)task;
    struct pushes *pushes = write->pushes;
    struct push *push = STAILQ_FIRST(&pushes->queue);
    bool ok = end == TASK_DONE && write->ok;
    struct error error;
    if (end == TASK_DONE)
        error = write->error;
    else
        error_set(&error, "writing to %s has stalled", write->directory);

    if (write->kind == WRITE_DURABLE) {
        push->disk_error = error;
        start_write(pushes, ok ? REMOVE_VOLATILE : WRITE_VOLATILE);
    } else if (write->kind == WRITE_VOLATILE && !ok) {
        error_set(&push->message, "%s; %s", push->disk_error.text, error.text);
        answer(pushes, CRL_NOT_STORED);
    } else {
        if (write->kind == WRITE_VOLATILE)
            error_set(&push->message, "%s; it lasts only until a reboot (%s)", push->message.text,
                      push->disk_error.text);
        push->state = PUSH_STORED;
        pushes->on_stored(pushes->context);
    }
}

static void start_write(struct pushes *pushes, enum write_kind kind)
{
    const struct buffer *merged = &STAILQ_FIRST(&pushes->queue)->merged;
    const struct fronts_settings *settings = pushes->settings;
    bool durable = kind == WRITE_DURABLE;
    struct write *write = xcalloc(1, sizeof *write);
    write->task = (struct task){.run = run_write, .done = on_written, .release = release_write};
    write->pushes = pushes;
    write->kind = kind;
    write->directory = xstrdup(durable ? settings->state_dir : settings->runtime_dir);
    if (kind != REMOVE_VOLATILE)
        buffer_add(&write->bytes, merged->data, merged->length);
    worker_add(durable ? pushes->state_writer : pushes->runtime_writer, &write->task);
}

static void end_checker(struct pushes *pushes)
{
    child_kill(pushes->checker);
    pushes->checker = NULL;
}

static void take_verdict(struct pushes *pushes, struct push *push, const struct message *message)
{
    error_set(&push->message, "%s", message->bytes);
    if (message->numbers[0] == OFFER_NEWER)
        push->verdict = CRL_TAKEN;
    else
        push->verdict = message->numbers[0] == OFFER_KNOWN ? CRL_KNOWN : CRL_REFUSED;
    end_checker(pushes);
    push->state = PUSH_STORING;
    if (push->verdict != CRL_REFUSED && push->merged.length)
        start_write(pushes, WRITE_DURABLE);
    else
        answer(pushes, push->verdict);
}

static void on_lost(void *context, const char *cause)
{
    struct pushes *pushes = context;
    error_set(&STAILQ_FIRST(&pushes->queue)->message, "the CRL was not judged: its checker %s",
              cause);
    end_checker(pushes);
    answer(pushes, CRL_NOT_STORED);
}

static bool on_message(void *context, const struct message *message)
{
    struct pushes *pushes = context;
    struct push *push = STAILQ_FIRST(&pushes->queue);
    if (message->type == MESSAGE_CRL_PART &&
        push->merged.length + message->length <= TLS_CRL_FILE_MAX)
        buffer_add(&push->merged, message->bytes, message->length);
    else if (message->type == MESSAGE_CRL_VERDICT)
        take_verdict(pushes, push, message);
    else if (message->type == MESSAGE_FAILED)
        on_lost(pushes, "could not start");
    else /* These were logged when the front said the same. */
        return message->type == MESSAGE_WARNING || message->type == MESSAGE_ERROR;
    return true;
}

static void on_next(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    static const struct child_handler handler = {on_message, on_lost};
    struct pushes *pushes = context;
    struct push *push = STAILQ_FIRST(&pushes->queue);
    if (!push || push->state != PUSH_WAITING || pushes->paused)
        return;
    push->state = PUSH_JUDGING;
    struct child_order order = {
        .name = CHECKER_NAME, .snapshot = pushes->in_force, .offered_crl = push->offered};
    /* Merging without the lists that were pushed earlier would lose them. */
    if (!pushes->in_force || pushes->in_force->crl_problem)
        error_set(&push->message, "this node cannot read its own CRLs just now");
    else if (push->offered)
        pushes->checker = child_start(pushes->launcher, &order, &handler, pushes, &push->message);
    if (!pushes->checker)
        answer(pushes, CRL_NOT_STORED);
}

void pushes_add(struct pushes *pushes, const char *bytes, size_t length, crl_done *done,
                void *context)
{
    struct push *push = xcalloc(1, sizeof *push);
    push->done = done;
    push->context = context;
    if (pushes->count < PUSHES_WAITING_MAX)
        push->offered = memfd_from_bytes("the pushed CRL", bytes, length, &push->message);
    else
        error_set(&push->message, "%d other CRLs are waiting to be judged", PUSHES_WAITING_MAX);
    STAILQ_INSERT_TAIL(&pushes->queue, push, link);
    pushes->count++;
    event_active(pushes->next, EV_TIMEOUT, 0);
}

void pushes_pause(struct pushes *pushes)
{
    pushes->paused = true;
}

void pushes_resume(struct pushes *pushes, const struct snapshot *in_force)
{
    const struct push *push = STAILQ_FIRST(&pushes->queue);
    pushes->paused = false;
    pushes->in_force = in_force;
    if (push && push->state == PUSH_STORED)
        answer(pushes, push->verdict);
    else if (push)
        event_active(pushes->next, EV_TIMEOUT, 0);
}

bool pushes_are_idle(const struct pushes *pushes)
{
    return !pushes->count;
}

struct pushes *pushes_new(struct launcher *launcher, const struct fronts_settings *settings,
                          void (*on_stored)(void *context), void *context)
{
    struct pushes *pushes = xcalloc(1, sizeof *pushes);
    *pushes = (struct pushes){
        .launcher = launcher,
        .settings = settings,
        .on_stored = on_stored,
        .context = context,
        .next = evtimer_new(launcher->loop, on_next, pushes),
        .state_writer = worker_new(launcher->loop, DISK_PATIENCE_MS, NULL, NULL),
        .runtime_writer = worker_new(launcher->loop, DISK_PATIENCE_MS, NULL, NULL),
    };
    STAILQ_INIT(&pushes->queue);
    return pushes;
}

void pushes_free(struct pushes *pushes)
{
    end_checker(pushes);
    /* In this order, since a write to state_dir is followed by one to runtime_dir. */
    worker_free(pushes->state_writer);
    worker_free(pushes->runtime_writer);
    pushes_resume(pushes, NULL);
    while (pushes->count) {
        error_set(&STAILQ_FIRST(&pushes->queue)->message, "the listener is stopping");
        answer(pushes, CRL_NOT_STORED);
    }
    event_free(pushes->next);
    free(pushes);
}
