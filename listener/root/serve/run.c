#include "listener/root/serve/run.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/protocol/wire.h"
#include "listener/root/keeper/detach.h"
#include "listener/root/keeper/family.h"
#include "listener/root/keeper/keeper.h"
#include "listener/root/serve/chores.h"
#include "listener/root/serve/warden.h"
#include "listener/root/system/log.h"

#define ADOPTED_STEP_MS 50

static struct run_list runs = TAILQ_HEAD_INITIALIZER(runs);

static void on_bell(evutil_socket_t fd, short what, void *context);
static void on_tick(evutil_socket_t fd, short what, void *context);

struct run_list *run_all(void)
{
    return &runs;
}

static struct run *new_run(const struct runid *id, const struct job *job,
                           const struct run_handler *handler)
{
    struct run *run = xcalloc(1, sizeof *run);
    *run = (struct run){.id = *id,
                        .action = xstrdup(job->action),
                        .started_at = clock_wall_ms(),
                        .handler = handler,
                        .record = {.fd = -1, .lock_fd = -1}};
    TAILQ_INSERT_TAIL(&runs, run, link);
    return run;
}

static void stop_watching(struct run *run)
{
    if (!run->event)
        return;
    int fd = event_get_fd(run->event);
    event_free(run->event);
    run->event = NULL;
    if (fd >= 0)
        close(fd);
}

static void free_run(struct run *run)
{
    stop_watching(run);
    if (run->record.fd >= 0)
        record_close(&run->record);
    free(run->action);
    free(run);
}

void run_discard(struct run *run)
{
    TAILQ_REMOVE(&runs, run, link);
    free_run(run);
}

static void watch_by_timer(struct run *run, int64_t span_ms)
{
    if (!run->event)
        run->event = evtimer_new(warden_loop(), on_tick, run);
    warden_arm(run->event, span_ms);
}

/* Like fork(). The child has the record's lock and the bell, and we have neither. */
static pid_t fork_keeper(struct run *run, const char *name, int *bell)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return -1;
    *bell = ends[1];
    int keep[] = {ends[1], run->record.lock_fd};
    pid_t pid = detach_fork(name, keep, COUNT_OF(keep));
    if (pid == 0)
        return 0;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return -1;
    }
    record_close(&run->record);
    run->event = event_new(warden_loop(), ends[0], EV_READ | EV_PERSIST, on_bell, run);
    event_add(run->event, NULL);
    return pid;
}

struct run *run_prepare(const struct job *job, const struct action *action,
                        const struct run_handler *handler)
{
    struct runid id = runid_new(&job->id);
    struct run *run = new_run(&id, job, handler);
    run->exclusive = action && action->exclusive;
    run->silent = true;
    json_t *header = json_pack("{ss si ss sb ss sI sI}", "type", "run", "format", STORE_FORMAT,
                               "action", job->action, "exclusive", run->exclusive, "boot_id",
                               store_boot_id(), "started_at", (json_int_t)run->started_at,
                               "kill_after_ms", (json_int_t)(action ? action->kill_after_ms : 0));
    bool ok = record_create(&run->record, &id, header);
    json_decref(header);
    if (ok)
        return run;
    run_discard(run);
    return NULL;
}

bool run_launch(struct run *run, const struct job *job, const struct action *action,
                bool under_hold)
{
    struct keeper_post post = {.config = warden_config(), .job = job, .record = run->record};
    run->keeper = fork_keeper(run, action ? NAME_KEEPER : NAME_HOLD, &post.bell);
    if (run->keeper == 0 && action)
        keeper_run(&post, action, under_hold);
    if (run->keeper == 0)
        keeper_hold(&post);
    return run->keeper > 0;
}

static bool is_of_this_boot(const json_t *summary)
{
    const char *boot_id = wire_text(json_object_get(summary, "run"), "boot_id");
    return boot_id && strcmp(boot_id, store_boot_id()) == 0;
}

/* Its child may live on, and must not overlap the next run. */
static void bury(struct run *run, const json_t *summary)
{
    int bell;
    pid_t pid = record_take(&run->record, &run->id) ? fork_keeper(run, NAME_KEEPER, &bell) : -1;
    if (pid == 0) {
        const struct action *action = config_action(warden_config(), run->action);
        /* Taken as under a hold, which keeps cron out whether or not there is one. */
        struct locks locks =
            action ? locks_for(warden_config(), action, action->exclusive) : (struct locks){0};
        keeper_bury(&run->id, summary, &locks, bell);
    }
    if (pid > 0) {
        log_warning("the keeper of run %s died; ending what it started", run->id.text);
        run->burying = true;
        return;
    }
    if (run->record.fd >= 0)
        record_close(&run->record);
    watch_by_timer(run, ADOPTED_STEP_MS);
}

static void conclude(struct run *run)
{
    stop_watching(run);
    run->keeper = 0;
    off_t size;
    json_t *result = record_result(&run->id, &size);
    json_t *summary = result ? NULL : record_summary(&run->id);
    bool had_children = strcmp(run->action, JOB_HOLD_ACTION) != 0 && is_of_this_boot(summary);
    if (!result && had_children && !run->buried) {
        bury(run, summary);
    } else {
        chores_charge(size);
        TAILQ_REMOVE(&runs, run, link);
        run->handler->on_end(run, result);
        free_run(run);
        warden_stir();
    }
    json_decref(summary);
}

static void on_bell(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct run *run = context;
    char rings[256];
    run->silent = false;
    if (read(fd, rings, sizeof rings) == 0)
        conclude(run);
    else if (run->burying)
        run->buried = true;
    else
        run->handler->on_growth(run);
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct run *run = context;
    if (!record_has_keeper(&run->id)) {
        conclude(run);
        return;
    }
    if (run->cancelling && !run->keeper)
        run_cancel(run);
    watch_by_timer(run, ADOPTED_STEP_MS);
    run->handler->on_growth(run);
}

struct run *run_adopt(const struct job *job, const struct run_handler *handler)
{
    struct run *run;
    TAILQ_FOREACH (run, &runs, link)
        if (strcmp(run->id.text, job->run_id.text) == 0)
            return run;
    /* The lock first: once it is free, the record is complete. */
    bool lives = record_has_keeper(&job->run_id);
    json_t *summary = record_summary(&job->run_id);
    const json_t *header = json_object_get(summary, "run");
    if (lives || !is_of_this_boot(summary) || json_object_get(summary, "keeper")) {
        run = new_run(&job->run_id, job, handler);
        run->exclusive = wire_flag(header, "exclusive");
        run->started_at = wire_number(header, "started_at", run->started_at);
        watch_by_timer(run, 0);
    }
    json_decref(summary);
    return run;
}

void run_cancel(struct run *run)
{
    run->cancelling = true;
    if (run->burying)
        return;
    if (!run->keeper) {
        json_t *summary = record_summary(&run->id);
        const json_t *keeper = json_object_get(summary, "keeper");
        struct process process;
        pid_t pid = (pid_t)wire_number(keeper, "pid", 0);
        /* After a reboot, or while the lock's holder buries that keeper, its pid is anyone's. */
        if (pid > 1 && is_of_this_boot(summary) && process_read(pid, &process) &&
            process_is(&process, pid, wire_number(keeper, "seen", 0)))
            run->keeper = pid;
        json_decref(summary);
    }
    if (run->keeper > 0)
        kill(run->keeper, SIGNAL_CANCEL);
}
