#include "listener/root/serve/turn.h"

#include <stdarg.h>
#include <string.h>

#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "listener/root/engine/agent.h"
#include "listener/root/engine/locks.h"
#include "listener/root/serve/hold.h"
#include "listener/root/serve/ledger.h"
#include "listener/root/serve/queue.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/run.h"
#include "listener/root/serve/warden.h"

#define LOCK_STEP_MS 200

void round_free(struct round *round)
{
    json_decref(round->locked);
}

static void look_again(struct round *round, int64_t at_ms)
{
    if (!round->next_ms || at_ms < round->next_ms)
        round->next_ms = at_ms;
}

PRINTF_LIKE(1, 2) static struct turn wait_for(const char *format, ...)
{
    struct turn turn = {.waiting_for = "waiting for "};
    size_t used = strlen(turn.waiting_for);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(turn.waiting_for + used, sizeof turn.waiting_for - used, format, arguments);
    va_end(arguments);
    return turn;
}

static struct turn refuse(json_t *refusal)
{
    return (struct turn){.refusal = refusal};
}

/* For what others do, which nothing of ours bounds. */
static bool has_patience(struct job *job, const struct action *action, struct round *round)
{
    int64_t now_ms = clock_steady_ms();
    if (!job->blocked_since_ms)
        job->blocked_since_ms = now_ms;
    look_again(round, job->blocked_since_ms + action->max_wait_ms);
    return now_ms < job->blocked_since_ms + action->max_wait_ms;
}

static int64_t count_running(const struct action *action)
{
    int64_t count = 0;
    const struct run *run;
    TAILQ_FOREACH (run, run_all(), link)
        count += strcmp(run->action, action->name) == 0;
    return count;
}

static int64_t rest_left_ms(const struct action *action)
{
    int64_t rested_ms = clock_wall_ms() - ledger_last_start_at(action->name);
    return rested_ms < 0 ? 0 : action->min_interval_ms - rested_ms; /* the clock was set back */
}

static struct turn behind_locks(struct job *job, const struct action *action, struct round *round)
{
    struct error why;
    if (!wire_text(round->locked, action->name)) {
        struct locks locks = locks_for(warden_config(), action, action->exclusive && hold_job());
        enum lock_state state = locks_probe(&locks, &why);
        if (state != LOCKS_BUSY)
            return refuse(state == LOCKS_FREE ? NULL : result_line(OUTCOME_BUSY, "%s", why.text));
        if (!round->locked)
            round->locked = json_object();
        wire_set_text(round->locked, action->name, why.text);
    }
    const char *lock = wire_text(round->locked, action->name);
    if (!has_patience(job, action, round))
        return refuse(result_line(OUTCOME_BUSY, "gave up after waiting %s for %s",
                                  units_span(action->max_wait_ms).text, lock));
    look_again(round, clock_steady_ms() + LOCK_STEP_MS);
    return wait_for("%s", lock);
}

static json_t *refuse_if_disabled(const struct action *action)
{
    struct error why;
    if (!action->engine || !agent_disabled_by_other(&warden_config()->puppet, &why))
        return NULL;
    return result_line(OUTCOME_HELD, "Puppet is disabled: %s", why.text);
}

json_t *turn_foresee(const struct job *job, const struct action *action, int64_t delay_ms)
{
    if (action->exclusive && hold_bars(job) && hold_left_ms() > delay_ms)
        return hold_refusal();
    return refuse_if_disabled(action);
}

struct turn turn_of(struct job *job, const struct action *action, struct round *round)
{
    if (job->due_ms > clock_steady_ms()) {
        look_again(round, job->due_ms);
        return wait_for("its time");
    }
    if (warden_config()->left_out.count && (!action || action->exclusive))
        return wait_for("a file in actions.d to be mended");
    if (!action)
        return refuse(result_line(OUTCOME_INVALID, "this node no longer has \"%s\"", job->action));
    /* Nobody is there to try a scheduled job again, so it outlasts a short hold by itself. */
    bool scheduled = wire_number(job->header, "due_at", 0);
    if (action->exclusive && hold_bars(job))
        return scheduled && has_patience(job, action, round) ? wait_for("the hold to end")
                                                             : refuse(hold_refusal());
    json_t *disabled = refuse_if_disabled(action);
    if (disabled)
        return refuse(disabled);
    if (action->exclusive && queue_exclusive_is_running()) {
        job->blocked_since_ms = 0;
        return wait_for("the run under way");
    }
    if (action->exclusive && hold_job() && !hold_is_quiet())
        return wait_for("the hold to settle");
    if (count_running(action) >= action->concurrency)
        return wait_for("a free slot");
    int64_t rest_ms = rest_left_ms(action);
    if (rest_ms > 0) {
        look_again(round, clock_steady_ms() + rest_ms);
        return wait_for("its min_interval of %s", units_span(action->min_interval_ms).text);
    }
    return behind_locks(job, action, round);
}
