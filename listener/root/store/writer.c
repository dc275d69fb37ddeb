#include "listener/root/store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "listener/root/store/job_file.h"
#include "listener/root/system/log.h"

#define STALL_MS 2000
#define SHORTAGE_RETRY_MS 100
/* Past this many records, one sync of the filesystem costs less than one for each. */
#define SINGLE_SYNCS_MAX 16
/* Renewals would otherwise grow a hold's record without limit. */
#define APPENDS_MAX 64

struct order {
    STAILQ_ENTRY(order) link;
    struct job *job; /* or else the run. Neither is for the thread */
    struct run *run;

    /* What to write, fixed when the order joins a batch. */
    struct jobid id;
    enum {
        MODE_MEMORY, /* nothing for the thread */
        MODE_CREATE,
        MODE_APPEND,
        MODE_REWRITE,
        MODE_RUN,
    } mode;
    struct buffer text;
    char *events;
    struct run_header header;
    struct runid run_id;
    bool starts;
    bool ends;
    bool syncs;
    bool syncs_name;

    /* From the thread. */
    int error;
    struct run_file file;
};
STAILQ_HEAD(order_list, order);

struct writer {
    const struct places *places;
    const struct writer_handler *handler;
    void *context;
    struct worker *worker;
    struct event *timer;
    struct order_list waiting;
    bool busy;
    struct ration complaints;
};

struct batch {
    struct task task;
    struct writer *writer;
    const struct places *places;
    struct order_list orders;
    size_t sync_count;
    bool was_overdue;
};

/* Has state_dir's outdated copy of a record voided. */
struct voiding {
    struct task task;
    struct writer *writer;
    const struct places *places;
    struct jobid id;
    struct job *job; /* NULL if nobody waits for it */
    bool starts;
    enum write_status status;
    int error;
};

struct note {
    struct task task;
    const struct places *places;
    struct jobid id;
    const char *name;
    char value[JOBID_LENGTH + 1];
};

struct removal {
    struct task task;
    const struct places *places;
    struct jobid id;
};

static bool write_job(const struct batch *batch, const struct order *order)
{
    const char *name = order->id.text;
    if (order->mode == MODE_REWRITE)
        return place_replace(batch->places, PLACE_DURABLE, FOLDER_OPEN, name, &order->text);
    int flags = O_RDWR | O_APPEND | (order->mode == MODE_CREATE ? O_CREAT : 0);
    int fd = place_open(batch->places, PLACE_DURABLE, FOLDER_OPEN, name, flags);
    if (fd < 0)
        return false;
    /* A new record may replace one whose first line was torn. */
    bool ok = (order->mode != MODE_CREATE || lseek(fd, 0, SEEK_END) == 0 || !ftruncate(fd, 0)) &&
              job_file_append(fd, &order->text) &&
              (!order->syncs || batch->sync_count > SINGLE_SYNCS_MAX || fdatasync(fd) == 0);
    int cause = errno;
    close(fd);
    errno = cause;
    return ok;
}

/* Returns an errno. */
static int sync_folder(const struct batch *batch)
{
    int fd = place_open(batch->places, PLACE_DURABLE, FOLDER_OPEN, "", O_RDONLY | O_DIRECTORY);
    bool ok = fd >= 0 && (batch->sync_count > SINGLE_SYNCS_MAX ? syncfs(fd) : fsync(fd)) == 0;
    int error = ok || errno == EINVAL ? 0 : errno; /* some filesystems need no such thing */
    if (fd >= 0)
        close(fd);
    return error;
}

static bool is_for_disk_job(const struct order *order)
{
    return order->mode != MODE_MEMORY && order->mode != MODE_RUN;
}

static void run_batch(struct task *task)
{
    struct batch *batch = (struct batch *)task;
    bool syncs_folder = batch->sync_count > SINGLE_SYNCS_MAX;
    struct order *order;
    STAILQ_FOREACH (order, &batch->orders, link) {
        bool ok = order->mode == MODE_RUN
                      ? run_file_create(&order->file, PLACE_DURABLE, &order->header)
                      : order->mode == MODE_MEMORY || write_job(batch, order);
        order->error = ok ? 0 : errno;
        syncs_folder = syncs_folder || (ok && order->syncs_name);
    }
    int sync_error = syncs_folder ? sync_folder(batch) : 0;
    STAILQ_FOREACH (order, &batch->orders, link) {
        if (!is_for_disk_job(order))
            continue;
        if (!order->error && order->syncs)
            order->error = sync_error;
        if (order->error && order->mode == MODE_CREATE)
            place_remove(batch->places, PLACE_DURABLE, FOLDER_OPEN, order->id.text);
        if (!order->error && order->ends)
            job_file_close(batch->places, PLACE_DURABLE, &order->id);
    }
}

static void flush_in(struct writer *writer, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    if (span_ms)
        evtimer_add(writer->timer, &span);
    else
        event_active(writer->timer, EV_TIMEOUT, 0);
}

static void add_order(struct writer *writer, const struct order *wanted)
{
    struct order *order = xcalloc(1, sizeof *order);
    *order = (struct order){.job = wanted->job, .run = wanted->run, .header = wanted->header};
    STAILQ_INSERT_TAIL(&writer->waiting, order, link);
}

static void run_voiding(struct task *task)
{
    struct voiding *voiding = (struct voiding *)task;
    voiding->error = job_file_void(voiding->places, PLACE_DURABLE, &voiding->id) ? 0 : errno;
}

static void warn_of_revival(const struct writer *writer, struct job *job, const char *trouble)
{
    const char *message = job->result.message;
    result_set(&job->result, job->result.outcome,
               "%s%s%s %s, so the job may yet start after a reboot", message ? message : "",
               message ? "; " : "", writer->places->directories[PLACE_DURABLE], trouble);
}

static void finish_voiding(struct task *task, enum task_end end)
{
    struct voiding *voiding = (struct voiding *)task;
    struct writer *writer = voiding->writer;
    struct job *job = voiding->job;
    if (!job)
        return;
    if (end == TASK_DONE && error_is_shortage(voiding->error)) {
        add_order(writer, &(struct order){.job = job});
        flush_in(writer, SHORTAGE_RETRY_MS);
        return;
    }
    bool voided = end == TASK_DONE && !voiding->error;
    job->file.outdated_on_disk = !voided;
    if (!voided && voiding->starts)
        voiding->status = end == TASK_DONE ? WRITE_FAILED : WRITE_STALLED;
    else if (!voided && job->kind == JOB_ACTION)
        warn_of_revival(writer, job, end == TASK_DONE ? "is read-only or failing" : "has stalled");
    writer->handler->on_saved(writer->context, job, voiding->status);
}

/* The copy in runtime_dir wins, but only until a reboot. */
static void answer_volatile(struct writer *writer, const struct order *order,
                            enum write_status status)
{
    struct job *job = order->job;
    bool starts = order->starts && status == WRITE_DONE;
    /* A new record that names its run starts nothing, whenever it lands. */
    bool must_wait = order->syncs && (order->ends || starts) && order->mode != MODE_CREATE;
    bool voids = job->file.outdated_on_disk && (order->ends || must_wait);
    if (voids) {
        struct voiding *voiding = xcalloc(1, sizeof *voiding);
        *voiding =
            (struct voiding){{run_voiding, finish_voiding, task_free, .outlasts_stall = true},
                             writer,
                             writer->places,
                             job->id,
                             must_wait ? job : NULL,
                             starts,
                             status,
                             0};
        worker_add(writer->worker, &voiding->task);
    }
    if (!voids || !must_wait)
        writer->handler->on_saved(writer->context, job, status);
}

static void note_written(struct job *job, const struct order *order)
{
    free(job->file.events);
    job->file.events = xstrdup(order->events);
    job->file.exists = true;
    job->file.appends = order->mode == MODE_APPEND ? job->file.appends + 1 : 0;
    job->file.named_durably = job->file.named_durably || order->syncs_name;
}

/* False if it has to be tried again. */
static bool save_in_memory(struct writer *writer, const struct order *order)
{
    struct job *job = order->job;
    struct buffer whole = {0};
    job_file_format_request(&whole, job);
    buffer_add_text(&whole, order->events);
    bool ok = place_replace(writer->places, PLACE_VOLATILE, FOLDER_OPEN, job->id.text, &whole);
    bool is_shortage = !ok && error_is_shortage(errno);
    buffer_free(&whole);
    if (is_shortage)
        return false;
    if (ok) {
        note_written(job, order);
        job->file.is_volatile = true;
    }
    if (ok && order->ends)
        job_file_close(writer->places, PLACE_VOLATILE, &job->id);
    else if (order->ends && order->syncs)
        job_file_void(writer->places, PLACE_VOLATILE, &job->id);
    answer_volatile(writer, order, ok ? WRITE_DONE : WRITE_FAILED);
    return true;
}

static bool finish_job(struct writer *writer, const struct order *order, enum task_end end)
{
    struct job *job = order->job;
    job->file.in_batch = false;
    if (order->mode == MODE_MEMORY)
        return save_in_memory(writer, order);
    if (end == TASK_DONE && !order->error) {
        note_written(job, order);
        if (job->file.replaces_tombstone)
            place_remove(writer->places, PLACE_VOLATILE, FOLDER_ENDED, job->id.text);
        job->file.replaces_tombstone = false;
        writer->handler->on_saved(writer->context, job, WRITE_DONE);
        return true;
    }
    if (end == TASK_DONE && error_is_shortage(order->error))
        return false;
    if (end != TASK_DONE && order->starts && job->file.exists) {
        writer->handler->on_saved(writer->context, job, WRITE_STALLED);
        return true;
    }
    if (ration_take(&writer->complaints))
        log_error("cannot record job %s in %s (%s); trying %s, which lasts only until a reboot",
                  job->id.text, writer->places->directories[PLACE_DURABLE],
                  end == TASK_DONE ? strerror(order->error) : "it has stalled",
                  writer->places->directories[PLACE_VOLATILE]);
    job->file.outdated_on_disk |= job->file.exists || end == TASK_OVERDUE;
    if (end == TASK_DONE || writer->places->has_memory)
        return save_in_memory(writer, order);
    answer_volatile(writer, order, WRITE_FAILED);
    return true;
}

static bool finish_run(struct writer *writer, struct order *order, enum task_end end)
{
    struct run_file file = {writer->places, order->run_id, .lock_fd = -1};
    bool ok = end == TASK_DONE && !order->error;
    if (ok) {
        file = order->file;
        order->file.lock_fd = -1;
    } else if (end == TASK_DONE && error_is_shortage(order->error)) {
        return false;
    } else if (end == TASK_DONE || writer->places->has_memory) {
        ok = run_file_create(&file, PLACE_VOLATILE, &order->header);
        if (!ok && error_is_shortage(errno))
            return false;
    }
    writer->handler->on_created(writer->context, order->run, ok ? &file : NULL);
    return true;
}

static void finish_batch(struct task *task, enum task_end end)
{
    struct batch *batch = (struct batch *)task;
    struct writer *writer = batch->writer;
    bool is_shortage = false;
    batch->was_overdue = end == TASK_OVERDUE;
    struct order *order;
    STAILQ_FOREACH (order, &batch->orders, link) {
        if (order->run ? finish_run(writer, order, end) : finish_job(writer, order, end))
            continue;
        add_order(writer, order);
        is_shortage = true;
    }
    writer->busy = false;
    if (!STAILQ_EMPTY(&writer->waiting))
        flush_in(writer, is_shortage ? SHORTAGE_RETRY_MS : 0);
}

static void free_orders(struct order_list *orders)
{
    for (struct order *order = STAILQ_FIRST(orders), *next; order; order = next) {
        next = STAILQ_NEXT(order, link);
        if (order->mode == MODE_RUN)
            run_file_close(&order->file);
        buffer_free(&order->text);
        free(order->events);
        free(order);
    }
}

/* Without a note of late starts, no job could begin on a disk where each sync takes too long. */
static void free_batch(struct task *task)
{
    struct batch *batch = (struct batch *)task;
    const struct writer *writer = batch->writer;
    const struct order *order;
    STAILQ_FOREACH (order, &batch->orders, link) {
        bool landed_late = batch->was_overdue && order->starts && order->syncs && !order->error;
        struct job *job = landed_late ? writer->handler->find(writer->context, &order->id) : NULL;
        if (job && !job->file.is_volatile)
            job->file.start_is_synced = job->file.named_durably = true;
    }
    free_orders(&batch->orders);
    free(task);
}

static void add_new_lines(struct buffer *out, const char *events, const char *written)
{
    for (size_t length; *events; events += length) {
        length = strcspn(events, "\n") + 1;
        if (!memmem(written, strlen(written), events, length))
            buffer_add(out, events, length);
    }
}

/* What follows from a run's own record needs no sync: losing it costs only an `interrupted`. */
static bool needs_sync(const struct job *job)
{
    if (job_keeps_runs_out(job))
        return job->state != JOB_CANCELLING;
    return !job->run_id.text[0] || (job->state == JOB_STARTING && !job->file.start_is_synced);
}

static void fix_job_order(struct order *order)
{
    struct job *job = order->job;
    if (!job->file.format)
        job->file.format = JOB_FILE_FORMAT;
    job->file.in_batch = true;
    order->id = job->id;
    order->events = job_file_format_events(job);
    order->starts = job->kind == JOB_ACTION && job->state == JOB_STARTING;
    order->ends = job_has_ended(job);
    order->syncs = needs_sync(job);
    if (job->file.is_volatile)
        return;
    order->syncs_name = order->syncs && !job->file.named_durably;
    if (job->file.exists && job->file.appends < APPENDS_MAX && !job->file.has_new_caller) {
        order->mode = MODE_APPEND;
        add_new_lines(&order->text, order->events, job->file.events);
        return;
    }
    job->file.has_new_caller = false;
    order->mode = job->file.exists ? MODE_REWRITE : MODE_CREATE;
    job_file_format_request(&order->text, job);
    buffer_add_text(&order->text, order->events);
}

static void on_flush(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct writer *writer = context;
    if (writer->busy || STAILQ_EMPTY(&writer->waiting))
        return;
    struct batch *batch = xcalloc(1, sizeof *batch);
    *batch = (struct batch){
        {run_batch, finish_batch, .release = free_batch}, writer, .places = writer->places};
    STAILQ_INIT(&batch->orders);
    struct order_list all = STAILQ_HEAD_INITIALIZER(all);
    STAILQ_CONCAT(&all, &writer->waiting);
    for (struct order *order = STAILQ_FIRST(&all), *next; order; order = next) {
        next = STAILQ_NEXT(order, link);
        if (order->job && order->job->file.in_batch) {
            STAILQ_INSERT_TAIL(&writer->waiting, order, link);
            continue;
        }
        if (order->job) {
            fix_job_order(order);
        } else {
            order->mode = MODE_RUN;
            order->run_id = order->run->id;
            order->file = (struct run_file){writer->places, order->run_id, .lock_fd = -1};
        }
        batch->sync_count += order->syncs && is_for_disk_job(order);
        STAILQ_INSERT_TAIL(&batch->orders, order, link);
    }
    writer->busy = true;
    worker_add(writer->worker, &batch->task);
}

void writer_save(struct writer *writer, struct job *job)
{
    add_order(writer, &(struct order){.job = job});
    flush_in(writer, 0);
}

void writer_create_run(struct writer *writer, struct run *run, const struct run_header *header)
{
    add_order(writer, &(struct order){.run = run, .header = *header});
    flush_in(writer, 0);
}

static void run_note(struct task *task)
{
    const struct note *note = (struct note *)task;
    job_file_add_note(note->places, &note->id, note->name, note->value);
}

void writer_add_note(struct writer *writer, const struct jobid *id, const char *name,
                     const char *value)
{
    struct note *note = xcalloc(1, sizeof *note);
    *note = (struct note){{run_note, .release = task_free}, writer->places, *id, .name = name};
    snprintf(note->value, sizeof note->value, "%s", value);
    worker_add(writer->worker, &note->task);
}

static void run_removal(struct task *task)
{
    const struct removal *removal = (struct removal *)task;
    job_file_remove_unwritten(removal->places, &removal->id);
}

void writer_remove_unwritten(struct writer *writer, const struct jobid *id)
{
    struct removal *removal = xcalloc(1, sizeof *removal);
    *removal = (struct removal){
        {run_removal, .release = task_free, .outlasts_stall = true}, writer->places, *id};
    worker_add(writer->worker, &removal->task);
}

bool writer_can_record_start(const struct writer *writer, const struct job *job)
{
    bool is_on_disk = job->file.is_volatile ? job->file.outdated_on_disk : job->file.exists;
    return !is_on_disk || !worker_is_stalled(writer->worker);
}

struct worker *writer_worker(const struct writer *writer)
{
    return writer->worker;
}

struct writer *writer_new(struct event_base *loop, const struct places *places,
                          const struct writer_handler *handler, void *context)
{
    struct writer *writer = xcalloc(1, sizeof *writer);
    *writer = (struct writer){.places = places,
                              .handler = handler,
                              .context = context,
                              .worker = worker_new(loop, STALL_MS, handler->on_recovery, context),
                              .timer = evtimer_new(loop, on_flush, writer),
                              .complaints = {.what = "notes on the failing state_dir"}};
    STAILQ_INIT(&writer->waiting);
    return writer;
}

void writer_finish(struct writer *writer)
{
    /* One round for the batch under way, one for what waits, one for a job's second order. */
    for (int round = 0; round < 3; round++) {
        on_flush(-1, 0, writer);
        worker_finish(writer->worker);
    }
}

void writer_free(struct writer *writer)
{
    worker_free(writer->worker);
    free_orders(&writer->waiting);
    event_free(writer->timer);
    free(writer);
}
