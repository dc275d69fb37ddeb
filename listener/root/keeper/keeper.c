/* What all keepers share, and the one that clears up after another. */
#include "listener/root/keeper/keeper.h"

#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/keeper/events.h"
#include "listener/root/keeper/family.h"
#include "listener/root/system/detach.h"

#define ORPHAN_STEP_MS 20

bool keeper_record_process(struct keeper_setup *setup, const char *type, pid_t pid)
{
    return run_file_append(&setup->file, json_pack("{ss si sI}", "type", type, "pid", pid, "seen",
                                                   (json_int_t)process_clock()));
}

/* If the pipe is full or has no warden, the record will have to tell. */
static void notify(const struct keeper_setup *setup, const char *line, size_t length)
{
    file_write_all(setup->pipe, line, length);
}

void keeper_notify_output(const struct keeper_setup *setup, struct capture *capture)
{
    if (capture->has_news)
        notify(setup, "\n", 1);
    capture->has_news = false;
}

bool keeper_announce(struct keeper_setup *setup, json_t *line)
{
    struct buffer text = {0};
    wire_format(&text, line);
    bool recorded = run_file_append(&setup->file, line);
    notify(setup, text.data, text.length);
    buffer_free(&text);
    return recorded;
}

/* In one write, which wakes the warden once. The result comes last, since it acts on that. */
void keeper_conclude(struct keeper_setup *setup, struct result *result, bool has_output)
{
    struct buffer news = {0};
    if (result) {
        result->is_volatile = setup->file.place == PLACE_VOLATILE;
        json_t *line = json_pack("{ss}", "type", "result");
        schema_write(result_fields, VARIANT(OP_START), result, line);
        bool recorded = run_file_append(&setup->file, json_incref(line));
        buffer_printf(&news, "%s{\"type\":\"size\",\"bytes\":%lld}\n", has_output ? "\n" : "",
                      (long long)setup->file.size);
        if (recorded && run_file_has_whole_copy(&setup->file))
            buffer_add(&news, setup->file.copy.lines.data, setup->file.copy.lines.length);
        else
            wire_format(&news, line);
        json_decref(line);
    }
    flock(setup->file.lock_fd, LOCK_UN);
    notify(setup, news.data, news.length);
    close(setup->pipe);
    buffer_free(&news);
}

int keeper_signals(void)
{
    int signals;
    while ((signals = detach_signals()) < 0)
        poll(NULL, 0, KEEPER_SHORTAGE_RETRY_MS);
    return signals;
}

void keeper_end_orphans(struct keeper_setup *setup, const struct run_summary *summary,
                        struct locks *locks)
{
    struct family family = {.run_id = setup->file.id.text};
    family_add(&family,
               &(struct process){.pid = summary->child.pid, .started = summary->child.seen_at});
    struct error ignored;
    bool locked = locks_take(locks, &ignored) == LOCKS_FREE;
    /* A child caught in the middle of exec() does not show its mark yet. */
    poll(NULL, 0, ORPHAN_STEP_MS);
    if (!locked) /* the dead keeper may not have let go of all at once */
        locks_take(locks, &ignored);
    int64_t kill_at_ms = clock_steady_ms() + summary->header.kill_after_ms;
    for (int alive = family_signal(&family, SIGTERM); alive != 0;) {
        int64_t late_ms = clock_steady_ms() - kill_at_ms;
        if (alive < 0 && access("/proc/self", F_OK) != 0)
            break; /* without /proc there is nothing to wait for */
        poll(NULL, 0, late_ms > SECOND_MS ? SECOND_MS : ORPHAN_STEP_MS);
        alive = family_signal(&family, late_ms >= 0 ? SIGKILL : 0);
    }
    events_remove_file(&setup->file.id);
    locks_release(locks);
    notify(setup, "\n", 1);
    _exit(0);
}
