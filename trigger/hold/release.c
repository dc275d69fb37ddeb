/*
 * release. A request names the holds that it may end, and has room for few. So it first names the
 * latest, and a node that is still held is asked again if its hold turns out to be on record here.
 */
#include <stdlib.h>

#include "trigger/history/history.h"
#include "trigger/hold/hold.h"
#include "trigger/process/console.h"
#include "trigger/process/status.h"
#include "trigger/rollout/fanout.h"

#define RECORDS_SEARCHED 200

struct release {
    const struct hold_plan *plan;
    struct report *report;
    /* One for each host: */
    struct request *second_requests;
    bool *settled; /* by the first */
};

/* A hold whose command is still running belongs to that command. */
static bool is_releasable(const char *state_dir, const char *id, bool *with_command)
{
    struct header header = history_header(state_dir, id);
    bool is_hold = header.request.op == OP_HOLD;
    *with_command = header.with_command;
    header_free(&header);
    return is_hold && !history_alive(state_dir, id);
}

static void add_latest_holds(const char *state_dir, struct strlist *holds)
{
    struct strlist ids = {0};
    history_list(state_dir, RECORDS_SEARCHED, &ids);
    /* Those without a command come first: the others have mostly been released already. */
    for (int wanted = false; wanted <= true; wanted++) {
        bool with_command;
        for (size_t i = ids.count; i-- && holds->count < REQUEST_HOLDS_MAX;)
            if (is_releasable(state_dir, ids.items[i], &with_command) && with_command == wanted)
                strlist_add(holds, ids.items[i]);
    }
    strlist_free(&ids);
}

static void on_first_answer(void *context, size_t host, struct answer *answer)
{
    struct release *release = context;
    const struct hold_plan *plan = release->plan;
    const struct hold_info *hold = answer->result.hold;
    struct jobid job;
    bool with_command;
    if (answer->result.outcome == OUTCOME_HELD && !plan->request.holds.count &&
        hold_is_own(plan->fleet, hold) && jobid_parse(hold->job.text, &job) &&
        is_releasable(plan->recording.state_dir, job.text, &with_command)) {
        release->second_requests[host] = request_copy(&plan->request);
        strlist_add(&release->second_requests[host].holds, job.text);
    } else {
        release->settled[host] = true;
        report_answer(release->report, host, answer);
    }
}

static void adjust(void *context, size_t host, struct exchange_plan *plan)
{
    const struct release *release = context;
    plan->request = &release->second_requests[host];
}

int hold_release(const struct hold_plan *plan)
{
    size_t total = plan->fleet->hosts.count;
    struct error error;
    struct release release = {
        plan, .report = report_new(plan->fleet, &plan->style, &(struct report_plan){0}, &error)};
    if (!release.report) {
        console_note("%s", error.text);
        return STATUS_NOTHING_SENT;
    }
    release.second_requests = xcalloc(total, sizeof *release.second_requests);
    release.settled = xcalloc(total, sizeof *release.settled);
    struct request first = request_copy(&plan->request);
    if (!first.holds.count)
        add_latest_holds(plan->recording.state_dir, &first.holds);
    struct fanout fanout = fanout_new(plan->fleet, &first, plan->window, plan->timeout_ms);
    fanout.on_answer = on_first_answer;
    fanout.context = &release;
    fanout_run(&fanout);

    fanout.left_out = release.settled;
    fanout.report = release.report;
    fanout.adjust = adjust;
    fanout.on_answer = NULL;
    fanout.follows_up = true;
    fanout_run(&fanout);

    for (size_t host = 0; host < total; host++)
        request_free(&release.second_requests[host]);
    request_free(&first);
    free(release.second_requests);
    free(release.settled);
    return report_finish(release.report);
}
