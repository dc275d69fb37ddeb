#include "listener/root/system/worker.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/files.h"

#define STACK_SIZE ((size_t)512 << 10)
#define THREAD_RETRY_MS 50

/* The thread touches only `wake`, `current`, `finished` and `finished_fd`. */
struct worker {
    struct event_base *loop;
    int64_t patience_ms;
    void (*on_recovery)(void *context);
    void *context;

    STAILQ_HEAD(, task) waiting;
    struct task *current;
    int64_t deadline_ms; /* for the task that is running, or is next; 0 when idle */
    bool stalled;

    bool has_thread;
    pthread_t thread;
    sem_t wake;
    atomic_bool finished;
    int finished_fd;
    struct event *event; /* that descriptor, and the deadline */
};

void task_free(struct task *task)
{
    free(task);
}

static void *work(void *context)
{
    struct worker *worker = context;
    while (TEMP_FAILURE_RETRY(sem_wait(&worker->wake)) == 0 && worker->current) {
        worker->current->run(worker->current);
        worker->finished = true;
        eventfd_write(worker->finished_fd, 1);
    }
    return NULL;
}

/* It fails while the node is out of pids or descriptors. Signals are for the loop alone. */
static bool start_thread(struct worker *worker)
{
    if (worker->finished_fd < 0)
        worker->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (worker->finished_fd < 0)
        return false;
    sigset_t all;
    sigset_t before;
    pthread_attr_t attributes;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    worker->has_thread = pthread_create(&worker->thread, &attributes, work, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return worker->has_thread;
}

static void answer(struct task *task, enum task_end end)
{
    bool answered = task->answered;
    task->answered = true;
    if (!answered && task->done)
        task->done(task, end);
}

static struct task *first_unanswered(struct worker *worker)
{
    struct task *task = STAILQ_FIRST(&worker->waiting);
    while (task && task->answered)
        task = STAILQ_NEXT(task, link);
    return task;
}

static void give_up_waiting(struct worker *worker)
{
    if (worker->current)
        answer(worker->current, TASK_OVERDUE);
    for (struct task *task; (task = first_unanswered(worker));) {
        if (task->outlasts_stall) {
            answer(task, TASK_OVERDUE);
            continue;
        }
        STAILQ_REMOVE(&worker->waiting, task, task, link);
        answer(task, TASK_DROPPED);
        task->release(task);
    }
}

static void start_next(struct worker *worker)
{
    if (worker->current || STAILQ_EMPTY(&worker->waiting))
        return;
    if (!worker->deadline_ms)
        worker->deadline_ms = clock_steady_ms() + worker->patience_ms;
    if (!worker->has_thread && !start_thread(worker))
        return;
    worker->current = STAILQ_FIRST(&worker->waiting);
    STAILQ_REMOVE_HEAD(&worker->waiting, link);
    sem_post(&worker->wake);
}

/* How long until there is something to do without the thread's word; or -1. */
static int64_t next_wait_ms(struct worker *worker)
{
    if (worker_is_idle(worker))
        return -1;
    if (worker->stalled && first_unanswered(worker))
        return 0;
    if (!worker->current)
        return THREAD_RETRY_MS;
    int64_t left_ms = worker->deadline_ms - clock_steady_ms();
    if (worker->stalled)
        return -1;
    return left_ms > 0 ? left_ms : 0;
}

static void attend(struct worker *worker)
{
    bool was_stalled = worker->stalled;
    if (worker->current && eventfd_read(worker->finished_fd, &(eventfd_t){0}) == 0 &&
        atomic_exchange(&worker->finished, false)) {
        struct task *task = worker->current;
        worker->current = NULL;
        worker->deadline_ms = 0;
        worker->stalled = false;
        answer(task, TASK_DONE);
        task->release(task);
    }
    start_next(worker);
    if (worker->deadline_ms && clock_steady_ms() >= worker->deadline_ms) {
        worker->stalled = true;
        give_up_waiting(worker);
    }
    if (worker_is_idle(worker)) {
        worker->deadline_ms = 0;
        worker->stalled = false;
    }
    if (was_stalled && !worker->stalled && worker->on_recovery)
        worker->on_recovery(worker->context);
}

static void on_event(evutil_socket_t fd, short what, void *context);

static void watch(struct worker *worker)
{
    if (!worker->loop)
        return;
    if (worker->event && event_get_fd(worker->event) != worker->finished_fd) {
        event_free(worker->event);
        worker->event = NULL;
    }
    short what = worker->finished_fd < 0 ? 0 : EV_READ | EV_PERSIST;
    if (!worker->event)
        worker->event = event_new(worker->loop, worker->finished_fd, what, on_event, worker);
    int64_t wait_ms = next_wait_ms(worker);
    struct timeval span = clock_timeval(wait_ms);
    event_remove_timer(worker->event);
    event_add(worker->event, wait_ms < 0 ? NULL : &span);
}

static void on_event(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    attend(context);
    watch(context);
}

struct worker *worker_new(struct event_base *loop, int64_t patience_ms,
                          void (*on_recovery)(void *context), void *context)
{
    struct worker *worker = xcalloc(1, sizeof *worker);
    *worker = (struct worker){.loop = loop,
                              .patience_ms = patience_ms,
                              .on_recovery = on_recovery,
                              .context = context,
                              .finished_fd = -1};
    STAILQ_INIT(&worker->waiting);
    sem_init(&worker->wake, 0, 0);
    return worker;
}

void worker_add(struct worker *worker, struct task *task)
{
    task->answered = false;
    STAILQ_INSERT_TAIL(&worker->waiting, task, link);
    start_next(worker);
    watch(worker);
}

bool worker_is_stalled(const struct worker *worker)
{
    return worker->stalled;
}

bool worker_is_idle(const struct worker *worker)
{
    return !worker->current && STAILQ_EMPTY(&worker->waiting);
}

void worker_finish(struct worker *worker)
{
    while (!worker_is_idle(worker) && !(worker->stalled && !first_unanswered(worker))) {
        struct pollfd wait = {.fd = worker->finished_fd, .events = POLLIN};
        poll(&wait, 1, (int)next_wait_ms(worker));
        attend(worker);
    }
    watch(worker);
}

struct append {
    struct task task;
    int fd;
    struct buffer text;
    bool written;
    bool *outcome;
};

static void run_append(struct task *task)
{
    struct append *append = (struct append *)task;
    append->written = file_append(append->fd, append->text.data, append->text.length);
}

static void finish_append(struct task *task, enum task_end end)
{
    struct append *append = (struct append *)task;
    *append->outcome = end == TASK_DONE && append->written;
}

static void free_append(struct task *task)
{
    buffer_free(&((struct append *)task)->text);
    free(task);
}

bool worker_append(struct worker *worker, int fd, const struct buffer *text)
{
    bool written = false;
    struct append *append = xcalloc(1, sizeof *append);
    *append = (struct append){
        {run_append, finish_append, .release = free_append}, fd, .outcome = &written};
    buffer_add(&append->text, text->data, text->length);
    worker_add(worker, &append->task);
    worker_finish(worker);
    return written;
}

void worker_free(struct worker *worker)
{
    worker_finish(worker);
    if (worker->event)
        event_free(worker->event);
    if (!worker_is_idle(worker))
        return;
    if (worker->has_thread) {
        sem_post(&worker->wake);
        pthread_join(worker->thread, NULL);
    }
    if (worker->finished_fd >= 0)
        close(worker->finished_fd);
    sem_destroy(&worker->wake);
    free(worker);
}
