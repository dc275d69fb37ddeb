/* A hold's keeper. It lives on without the warden, so the hold both lasts and expires. */
#include <stdlib.h>
#include <unistd.h>

#include "common/protocol/wire.h"
#include "listener/root/engine/agent.h"
#include "listener/root/engine/locks.h"
#include "listener/root/keeper/detach.h"
#include "listener/root/keeper/keeper.h"
#include "listener/root/serve/result.h"

#define WAITING_STEP_MS 100
/* Someone may run "puppet agent --enable" meanwhile. */
#define GUARDING_STEP_MS 500

/* The warden appends each renewal to the job's record. */
static int64_t current_expiry_ms(const struct jobid *id)
{
    struct job *job;
    bool open = job_load(id, &job) == JOB_FOUND && !job->result && !job->cancelling;
    int64_t expires_ms = open ? job->expires_ms : 0;
    job_free(job);
    return expires_ms;
}

static json_t *no_room(void)
{
    return result_line(OUTCOME_BUSY, "there is no room to record the hold");
}

static json_t *guard(struct keeper_post *post, struct locks *locks, const char *message)
{
    int signals = detach_signals();
    bool quiet = false;
    for (int64_t expires_ms = post->job->expires_ms;;) {
        if (clock_steady_ms() >= expires_ms)
            expires_ms = current_expiry_ms(&post->job->id);
        int64_t left_ms = expires_ms - clock_steady_ms();
        if (left_ms <= 0)
            return NULL;
        /* Puppet looks at this file again once it has its lock, so in this order none slips by. */
        struct error why;
        if (locks->puppet && !agent_disable(locks->puppet, message, &why))
            return result_line(OUTCOME_BUSY, "cannot disable Puppet: %s", why.text);
        enum lock_state state = quiet ? LOCKS_FREE : locks_take(locks, &why);
        if (state == LOCKS_BROKEN)
            return result_line(OUTCOME_BUSY, "%s", why.text);
        if (state == LOCKS_FREE && !quiet) {
            quiet = record_append(&post->record, json_pack("{ss}", "type", "quiet"));
            if (!quiet)
                return no_room();
            keeper_ring(post);
        }
        int64_t step_ms = quiet ? GUARDING_STEP_MS : WAITING_STEP_MS;
        int stop = detach_sleep(signals, left_ms < step_ms ? left_ms : step_ms);
        if (stop == SIGNAL_CANCEL)
            return NULL;
        if (stop)
            _exit(0); /* the node is going down, and stays disabled until the listener is back */
    }
}

void keeper_hold(struct keeper_post *post)
{
    const struct job *job = post->job;
    struct locks locks = locks_for_hold(post->config);
    const char *reason = wire_text(job->header, "reason");
    char *message =
        xasprintf("held through rouse by %s: %s", job->caller.name, reason ? reason : "");
    json_t *failure =
        keeper_record_process(post, "keeper", getpid()) ? guard(post, &locks, message) : no_room();
    if (locks.puppet)
        agent_enable(locks.puppet);
    locks_release(&locks);
    keeper_conclude(post, failure);
    free(message);
    _exit(0);
}
