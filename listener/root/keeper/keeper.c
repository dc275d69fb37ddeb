/* What all keepers share, and the one that clears up after another. */
#include "listener/root/keeper/keeper.h"

#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/keeper/family.h"

#define BURY_STEP_MS 20

bool keeper_record_process(struct keeper_post *post, const char *type, pid_t pid)
{
    return record_append(&post->record, json_pack("{ss si sI}", "type", type, "pid", pid, "seen",
                                                  (json_int_t)process_clock()));
}

void keeper_ring(const struct keeper_post *post)
{
    /* A full pipe has rung already, and a broken one has no warden. */
    file_write_all(post->bell, "", 1);
}

void keeper_conclude(struct keeper_post *post, json_t *result)
{
    if (result && post->record.place == PLACE_VOLATILE)
        json_object_set_new(result, "volatile", json_true());
    if (result)
        record_append(&post->record, result);
    flock(post->record.lock_fd, LOCK_UN);
    close(post->bell);
}

void keeper_bury(const struct runid *run, const json_t *summary, struct locks *locks, int bell)
{
    const json_t *child = json_object_get(summary, "child");
    struct family family = {.run_id = run->text};
    family_add(&family, &(struct process){.pid = (pid_t)wire_number(child, "pid", 0),
                                          .started = wire_number(child, "seen", 0)});
    struct error ignored;
    bool locked = locks_take(locks, &ignored) == LOCKS_FREE;
    /* A child caught in the middle of exec() does not show its mark yet. */
    poll(NULL, 0, BURY_STEP_MS);
    if (!locked) /* the dead keeper may not have let go of all at once */
        locks_take(locks, &ignored);
    int64_t kill_at_ms =
        clock_steady_ms() + wire_number(json_object_get(summary, "run"), "kill_after_ms", 0);
    for (int alive = family_signal(&family, SIGTERM); alive > 0;) {
        int64_t late_ms = clock_steady_ms() - kill_at_ms;
        poll(NULL, 0, late_ms > SECOND_MS ? SECOND_MS : BURY_STEP_MS);
        alive = family_signal(&family, late_ms >= 0 ? SIGKILL : 0);
    }
    locks_release(locks);
    keeper_ring(&(struct keeper_post){.bell = bell});
    _exit(0);
}
