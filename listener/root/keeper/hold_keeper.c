/*
 * The keeper of a hold or a disable. It lives on without the warden, so they both last and expire.
 * Once a disable has had Puppet's file, only the warden removes it: a hold may still need it.
 */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "listener/root/engine/agent.h"
#include "listener/root/keeper/keeper.h"
#include "listener/root/store/job_file.h"
#include "listener/root/system/detach.h"

#define WAITING_STEP_MS 100
/* Someone may run "puppet agent --enable" meanwhile. */
#define GUARDING_STEP_MS 500

struct guard {
    struct keeper_setup *setup;
    struct locks locks;
    char *message;
    bool quiet;
    struct error failure; /* empty unless the hold cannot be kept */
};

/* The warden appends each renewal to the job's record. While that cannot be read, it may have. */
static int64_t read_expiry_ms(const struct keeper_setup *setup)
{
    struct job *job;
    errno = 0;
    enum job_lookup found = job_file_load(setup->file.places, &setup->job->id, false, &job);
    if (found == JOB_UNREADABLE && error_is_shortage(errno))
        return clock_steady_ms() + KEEPER_SHORTAGE_RETRY_MS;
    int64_t expires_ms = job && job->state == JOB_WAITING ? job->expiry.steady_ms : 0;
    job_free(job);
    return expires_ms;
}

static bool no_room(struct guard *guard)
{
    return error_set(&guard->failure, "there is no room to record the hold");
}

static bool keep_runs_out(struct guard *guard)
{
    /* Puppet looks at this file again once it has its lock, so in this order none slips by. */
    struct error why;
    const struct puppet *puppet = guard->locks.puppet;
    const char *owner = guard->setup->config->fronts.state_dir;
    if (puppet && (!agent_disable(puppet, owner, guard->message, &why) ||
                   (guard->setup->job->kind == JOB_DISABLE &&
                    !agent_make_lasting(puppet, owner, guard->message, &why))))
        return error_is_shortage(errno) ||
               error_set(&guard->failure, "cannot disable Puppet: %s", why.text);
    enum lock_state state = guard->quiet ? LOCKS_BUSY : locks_take(&guard->locks, &why);
    if (state == LOCKS_BROKEN)
        return error_set(&guard->failure, "%s", why.text);
    if (state == LOCKS_BUSY)
        return true;
    guard->quiet = true;
    return keeper_announce(guard->setup, json_pack("{ss}", "type", "quiet")) || no_room(guard);
}

static void guard_until_end(struct guard *guard)
{
    int signals = keeper_signals();
    for (int64_t expires_ms = guard->setup->job->expiry.steady_ms;;) {
        if (clock_steady_ms() >= expires_ms)
            expires_ms = read_expiry_ms(guard->setup);
        int64_t left_ms = expires_ms - clock_steady_ms();
        if (left_ms <= 0 || !keep_runs_out(guard))
            return;
        int64_t step_ms = guard->quiet ? GUARDING_STEP_MS : WAITING_STEP_MS;
        int stop = detach_sleep(signals, left_ms < step_ms ? left_ms : step_ms);
        if (stop == SIGNAL_CANCEL)
            return;
        if (stop)
            _exit(0); /* the node is going down, and stays disabled until the listener is back */
    }
}

void keeper_hold(struct keeper_setup *setup)
{
    const struct job *job = setup->job;
    struct guard guard = {.setup = setup,
                          .locks = locks_for_hold(setup->config),
                          .message = xasprintf("%s through rouse by %s: %s",
                                               job->kind == JOB_HOLD ? "held" : "disabled",
                                               job->caller.name, job->reason ? job->reason : "")};
    if (keeper_record_process(setup, "keeper", getpid()) || no_room(&guard))
        guard_until_end(&guard);
    while (guard.locks.puppet && job->kind == JOB_HOLD &&
           !agent_enable(guard.locks.puppet, setup->config->fronts.state_dir, false))
        poll(NULL, 0, KEEPER_SHORTAGE_RETRY_MS);
    locks_release(&guard.locks);
    struct result failure = result_saying(OUTCOME_BUSY, "%s", guard.failure.text);
    keeper_conclude(setup, failure.message ? &failure : NULL, false);
    _exit(0);
}
