#include "trigger/net/exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/units.h"
#include "trigger/net/revision.h"
#include "trigger/process/stall.h"

/* How long to wait in all, when there is no --timeout. */
#define JOB_TIMEOUT_MS (3 * HOUR_MS)
#define ASK_TIMEOUT_MS MINUTE_MS
#define REBOOT_TIMEOUT_MS (15 * MINUTE_MS)
/* From the handshake to the first reply. */
#define ANSWER_MS (20 * SECOND_MS)
/* A silent run looks like a hung listener, so after this long a new connection asks again. */
#define SILENCE_MS (2 * MINUTE_MS)
/* How long a listener may be away, as for an upgrade. */
#define OUTAGE_MS MINUTE_MS
/* A connection that lasted this long ends an outage. */
#define STEADY_MS (3 * SECOND_MS)
#define PAUSE_FIRST_MS INT64_C(50)
#define PAUSE_LONGEST_MS SECOND_MS
#define ASK_ATTEMPTS 4
/* How long a node that is sent a CRL may keep hanging up. */
#define RELOADS_MS (10 * SECOND_MS)

#define OUTPUT_KEPT_MAX ((size_t)16 << 20)
#define RECEIVED_MAX ((size_t)64 << 20)
/* Added to the length of each line, so that a flood of tiny ones ends as soon. */
#define LINE_COST 256
#define BOOT_ID_SIZE 64

enum phase {
    PHASE_CONNECTING,
    PHASE_ASKED,     /* no reply yet on this connection */
    PHASE_LISTENING, /* the node has the job */
    PHASE_PAUSED,    /* between connections */
};

struct exchange {
    struct net *net;
    const struct host *host;
    struct exchange_plan plan;
    const struct exchange_handler *handler;
    void *context;
    struct event *timer;
    struct connection *connection;

    enum phase phase;
    int failures;        /* connections lost or refused in this outage */
    int64_t began_at_ms; /* these are on the clock of now_ms() */
    int64_t give_up_at_ms;
    int64_t phase_ends_at_ms;
    int64_t connected_at_ms;
    int64_t outage_from_ms;
    int64_t stalled_ms; /* stall_total_ms() when this connection was opened */
    char *last_failure;

    int sent; /* copies of the request that may have arrived */
    bool accepted;
    bool found_ended; /* when the node was first asked, so someone else had started it */
    bool uploading;
    bool rebooting; /* the job has done its part, and the node is to come back */
    bool output_cut;
    int64_t first_sent_ms;
    uint64_t instance; /* of the machine that got them */
    size_t uploaded;
    char boot_id[BOOT_ID_SIZE];
    int64_t from;
    size_t received;
    struct answer answer;
};

/* Stands still while the tool itself is stalled. */
static int64_t now_ms(void)
{
    int64_t stalled_ms = stall_total_ms();
    return clock_steady_ms() - stalled_ms;
}

static void arm(struct exchange *exchange)
{
    int64_t at_ms = exchange->give_up_at_ms;
    if (exchange->phase != PHASE_CONNECTING && exchange->phase_ends_at_ms < at_ms)
        at_ms = exchange->phase_ends_at_ms;
    struct timeval span = clock_timeval(at_ms - now_ms());
    evtimer_add(exchange->timer, &span);
}

static void enter(struct exchange *exchange, enum phase phase, int64_t for_ms)
{
    exchange->phase = phase;
    exchange->phase_ends_at_ms = now_ms() + for_ms;
    arm(exchange);
}

static void hang_up(struct exchange *exchange)
{
    if (exchange->connection)
        connection_close(exchange->connection);
    exchange->connection = NULL;
}

static void destroy(struct exchange *exchange)
{
    hang_up(exchange);
    event_free(exchange->timer);
    answer_free(&exchange->answer);
    free(exchange->last_failure);
    free(exchange);
}

static void finish(struct exchange *exchange)
{
    struct answer answer = exchange->answer;
    if (!answer.result.duration_ms.known)
        answer.result.duration_ms = KNOWN_NUMBER(now_ms() - exchange->began_at_ms);
    answer.result.is_volatile |= exchange->plan.was_volatile;
    const struct exchange_handler *handler = exchange->handler;
    void *context = exchange->context;
    exchange->answer = (struct answer){0};
    destroy(exchange);
    handler->on_answer(context, &answer);
    answer_free(&answer);
}

static void finish_as(struct exchange *exchange, enum outcome outcome, const char *message)
{
    result_set(&exchange->answer.result, outcome, "%s", message);
    finish(exchange);
}

static void pause_before_redial(struct exchange *exchange)
{
    int64_t pause_ms = PAUSE_FIRST_MS;
    for (int i = 1; i < exchange->failures && pause_ms < PAUSE_LONGEST_MS; i++)
        pause_ms *= 2;
    /* Spread out, as a fleet is often cut off all at once. */
    enter(exchange, PHASE_PAUSED, pause_ms / 2 + (int64_t)(jobid_random() % (uint64_t)pause_ms));
}

static void give_up(struct exchange *exchange)
{
    result_set(&exchange->answer.result, OUTCOME_UNKNOWN, "contact was lost after the %s: %s",
               exchange->accepted ? "node accepted the job" : "request left",
               exchange->last_failure);
    finish(exchange);
}

/*
 * A new CRL makes a node reload, which cuts every connection. That can happen several times in a
 * row, as the same list often reaches its file and comes from other admins at about that time.
 */
static bool may_be_reloading(const struct exchange *exchange)
{
    return exchange->plan.upload &&
           (!exchange->failures || now_ms() - exchange->outage_from_ms < RELOADS_MS);
}

static bool is_patient(const struct exchange *exchange)
{
    if (exchange->plan.kind != EXCHANGE_START && !exchange->accepted)
        return exchange->failures < ASK_ATTEMPTS || may_be_reloading(exchange);
    /* With a limit of its own, the wait ends there. */
    return exchange->rebooting || exchange->plan.timeout_ms ||
           now_ms() - exchange->outage_from_ms < OUTAGE_MS;
}

static void count_failure(struct exchange *exchange)
{
    if (!exchange->failures++)
        exchange->outage_from_ms = now_ms();
}

/* The request may have arrived, and this connection has ended without a result. */
static void lose_contact(struct exchange *exchange, const char *cause)
{
    char *copy = xstrdup(cause);
    free(exchange->last_failure);
    exchange->last_failure = copy;
    hang_up(exchange);
    if (exchange->phase == PHASE_LISTENING && now_ms() - exchange->connected_at_ms >= STEADY_MS)
        exchange->failures = 0;
    count_failure(exchange);

    if (exchange->plan.kind == EXCHANGE_START && exchange->accepted &&
        !request_waits(exchange->plan.request)) {
        exchange->answer.about_job = true;
        finish_as(exchange, OUTCOME_STARTED, "");
    } else if (is_patient(exchange)) {
        pause_before_redial(exchange);
    } else {
        give_up(exchange);
    }
}

/* The request for this connection, by "Job ids" in docs/protocol.md. It borrows from the plan's. */
static struct request next_request(const struct exchange *exchange)
{
    const struct exchange_plan *plan = &exchange->plan;
    if (plan->kind == EXCHANGE_START && (exchange->accepted || exchange->rebooting))
        return (struct request){OP_SHOW, .job = *plan->job,
                                .wait = exchange->rebooting ? MAYBE_FALSE : MAYBE_TRUE,
                                .from = exchange->from};
    struct request request = *plan->request;
    request.ask_pace = plan->ask_pace;
    request.settle = plan->settle;
    request.from = exchange->from;
    if (plan->kind == EXCHANGE_START && exchange->sent)
        request.resent_after_ms = KNOWN_NUMBER(clock_steady_ms() - exchange->first_sent_ms);
    return request;
}

/*
 * Built just before it leaves: if `resent_after_ms` were too small, a node could overlook
 * that it has rebooted since the first copy.
 */
static void send_request(struct exchange *exchange)
{
    struct request request = next_request(exchange);
    request.raw = request.op == OP_START || request.op == OP_SHOW;
    revision_fit_request(&request, exchange->answer.revision);
    struct buffer line = {0};
    request_format(&line, &request);
    connection_send(exchange->connection, line.data, line.length);
    buffer_free(&line);
}

static void on_connected(void *context)
{
    struct exchange *exchange = context;
    if (!exchange->sent && exchange->handler->may_send &&
        !exchange->handler->may_send(exchange->context,
                                     connection_instance(exchange->connection))) {
        finish_as(exchange, OUTCOME_SKIPPED, "");
        return;
    }
    exchange->answer.revision = connection_revision(exchange->connection);
    send_request(exchange);
    if (!exchange->sent++)
        exchange->first_sent_ms = clock_steady_ms();
    exchange->instance = connection_instance(exchange->connection);
    exchange->connected_at_ms = now_ms();
    exchange->uploading = false;
    exchange->uploaded = 0;
    enter(exchange, PHASE_ASKED, ANSWER_MS);
}

/* For a request that has not left. A broken handshake has been tried again already. */
static bool is_worth_redialling(const struct exchange *exchange,
                                const struct connection_closed *closed)
{
    return closed->cut_off && (may_be_reloading(exchange) ||
                               (closed->step == STEP_REPLY && exchange->failures < ASK_ATTEMPTS));
}

static void on_closed(void *context, const struct connection_closed *closed)
{
    struct exchange *exchange = context;
    exchange->connection = NULL;
    if (exchange->phase == PHASE_ASKED && !closed->request_left)
        exchange->sent--;
    bool refused = closed->kind == CONNECTION_UNTRUSTED;
    bool our_fault = !refused && stall_total_ms() != exchange->stalled_ms;
    if (!exchange->sent && our_fault) {
        enter(exchange, PHASE_PAUSED, 0);
    } else if (!exchange->sent && is_worth_redialling(exchange, closed)) {
        count_failure(exchange);
        pause_before_redial(exchange);
    } else if (!exchange->sent) {
        finish_as(exchange, refused ? OUTCOME_UNTRUSTED : OUTCOME_UNREACHABLE, closed->message);
    } else if (!exchange->rebooting && (refused || closed->kind == CONNECTION_MISBEHAVED)) {
        free(exchange->last_failure);
        exchange->last_failure = xstrdup(closed->message);
        give_up(exchange);
    } else {
        lose_contact(exchange, closed->kind == CONNECTION_CLEAN
                                   ? "the node hung up without a result"
                                   : closed->message);
    }
}

static void note_boot(struct exchange *exchange, const char *boot_id)
{
    if (boot_id)
        snprintf(exchange->boot_id, sizeof exchange->boot_id, "%s", boot_id);
}

static bool has_rebooted(const struct exchange *exchange, const char *boot_id)
{
    return boot_id && *exchange->boot_id &&
           strncmp(boot_id, exchange->boot_id, BOOT_ID_SIZE - 1) != 0;
}

static void take_state(struct exchange *exchange, const struct reply *reply)
{
    if (exchange->rebooting)
        return;
    if (!*exchange->boot_id) {
        note_boot(exchange, reply->boot_id);
        exchange->found_ended =
            reply->state == PROGRESS_ENDED && (exchange->sent == 1 || exchange->plan.follows);
    }
    exchange->accepted = true;
    exchange->plan.was_volatile |= reply->is_volatile;
    enter(exchange, PHASE_LISTENING, SILENCE_MS);
    if (exchange->handler->on_state)
        exchange->handler->on_state(exchange->context, reply);
    if (exchange->plan.follows && !request_waits(exchange->plan.request)) {
        exchange->answer.about_job = true;
        finish_as(exchange, OUTCOME_STARTED, "");
        return;
    }
    /* What it waits for may be the very run that called us. */
    if (exchange->plan.nested && reply->state == PROGRESS_WAITING &&
        request_waits(exchange->plan.request)) {
        exchange->answer.about_job = true;
        finish_as(exchange, OUTCOME_STARTED,
                  "queued; a run does not wait for a job that has to wait");
    }
}

static void take_output(struct exchange *exchange, const struct reply *reply)
{
    const struct buffer *bytes = &reply->bytes;
    struct spool *spools = exchange->answer.output;
    exchange->from = reply->next.value;
    exchange->phase_ends_at_ms = now_ms() + SILENCE_MS;
    exchange->output_cut =
        exchange->output_cut ||
        spools[OUTPUT_STDOUT].length + spools[OUTPUT_STDERR].length + bytes->length >
            OUTPUT_KEPT_MAX ||
        !spool_add(&spools[reply->stream], bytes->data, bytes->length);
    exchange->answer.result.truncated |= exchange->output_cut;
    if (exchange->handler->on_output && bytes->length)
        exchange->handler->on_output(exchange->context, reply->stream, bytes->data, bytes->length);
}

static void take_events(struct exchange *exchange, const struct reply *reply)
{
    exchange->from = reply->next.value;
    exchange->phase_ends_at_ms = now_ms() + SILENCE_MS;
    exchange->answer.result.events_cut |= reply->has_strays;
    answer_add_events(&exchange->answer, &reply->bytes);
}

static void take_pace(struct exchange *exchange, const struct reply *reply)
{
    if (!exchange->plan.ask_pace || exchange->accepted) {
        finish_as(exchange, OUTCOME_UNKNOWN, "the node sent a pace that was not asked for");
        return;
    }
    const struct exchange_handler *handler = exchange->handler;
    void *context = exchange->context;
    bool resent = exchange->sent > 1;
    destroy(exchange);
    handler->on_pace(context, reply, resent);
}

static void finish_rebooted(struct exchange *exchange)
{
    exchange->answer.result.duration_ms.known = false;
    exchange->answer.about_job = true;
    finish_as(exchange, OUTCOME_OK, "back after a reboot");
}

static void await_reboot(struct exchange *exchange, const char *boot_id)
{
    if (exchange->answer.result.outcome != OUTCOME_STARTED && has_rebooted(exchange, boot_id)) {
        finish_rebooted(exchange);
        return;
    }
    note_boot(exchange, boot_id);
    exchange->rebooting = true;
    exchange->answer.result.duration_ms.known = false;
    if (!exchange->plan.timeout_ms)
        exchange->give_up_at_ms = now_ms() + REBOOT_TIMEOUT_MS;
    lose_contact(exchange, "it has not gone down");
}

static bool names_job(const struct exchange *exchange, const struct reply *reply)
{
    return exchange->plan.job && reply->job.text[0];
}

static void take_result_of_reboot(struct exchange *exchange, struct reply *reply)
{
    enum outcome outcome = reply->result.outcome;
    bool rebooted = has_rebooted(exchange, reply->result.boot_id);
    /* A reboot can kill the command that asked for it, so a failure counts only without one. */
    if (names_job(exchange, reply) && outcome_kind(outcome) == OUTCOME_KIND_FAILED && !rebooted) {
        answer_take_result(&exchange->answer, &reply->result);
        finish(exchange);
    } else if (rebooted) {
        finish_rebooted(exchange);
    } else {
        lose_contact(exchange, "it has not gone down");
    }
}

/*
 * A node opens with `accepted` for any job that it has. Without that, these two outcomes say that
 * the job never arrived, and of one that it once accepted they only show that it has lost it.
 */
static bool disowns_job(const struct exchange *exchange)
{
    enum outcome outcome = exchange->answer.result.outcome;
    return exchange->plan.kind != EXCHANGE_ASK &&
           (exchange->accepted || exchange->plan.was_accepted) && exchange->phase == PHASE_ASKED &&
           (outcome == OUTCOME_SKIPPED || outcome == OUTCOME_CANCELLED);
}

static bool must_await_reboot(const struct exchange *exchange)
{
    const struct result *result = &exchange->answer.result;
    if (result->outcome == OUTCOME_STARTED)
        return exchange->plan.wait_back || exchange->plan.waits_if_reboots;
    return exchange->plan.wait_back && !exchange->found_ended && !result->retried_as.text[0] &&
           (result->outcome == OUTCOME_OK || result->outcome == OUTCOME_CHANGED);
}

static void take_result(struct exchange *exchange, struct reply *reply)
{
    struct answer *answer = &exchange->answer;
    bool starting = exchange->plan.kind == EXCHANGE_START;
    answer_take_result(answer, &reply->result);
    revision_explain(answer, exchange->plan.request);
    bool disowned = disowns_job(exchange);
    bool missing = disowned || answer->result.missing;
    /* The answer to the only copy of a request is also the fate of its job. */
    answer->about_job = !missing && (names_job(exchange, reply) ||
                                     (starting && exchange->sent == 1 && !exchange->accepted));

    if (missing && exchange->plan.was_volatile && !answer->result.pruned) {
        answer->about_job = true;
        finish_as(exchange, OUTCOME_INTERRUPTED,
                  "the node lost its record, which was only in memory");
    } else if (disowned) {
        finish_as(exchange, OUTCOME_UNKNOWN, "the node accepted the job, and has lost its record");
    } else if (starting && !answer->about_job && answer->result.outcome == OUTCOME_BUSY) {
        lose_contact(exchange,
                     answer->result.message ? answer->result.message : "the node is busy");
    } else if (starting && !answer->about_job && answer->result.outcome != OUTCOME_UNKNOWN) {
        result_set(&answer->result, OUTCOME_UNKNOWN,
                   "it may have run; asked again, the node said %s: %s",
                   outcome_name(answer->result.outcome),
                   answer->result.message ? answer->result.message : "no more");
        finish(exchange);
    } else if (must_await_reboot(exchange)) {
        await_reboot(exchange, answer->result.boot_id);
    } else {
        finish(exchange);
    }
}

/* One line at a time, as a copy of the whole file for each host would not fit in memory. */
static void upload_line(void *context)
{
    struct exchange *exchange = context;
    if (!exchange->uploading || exchange->uploaded == exchange->plan.upload->length)
        return;
    const char *line = exchange->plan.upload->data + exchange->uploaded;
    size_t length = strcspn(line, "\n") + 1;
    exchange->uploaded += length;
    exchange->phase_ends_at_ms = now_ms() + ANSWER_MS;
    connection_send(exchange->connection, line, length);
}

/* Without an entry, it only says that the node is still reading. */
static void take_log(struct exchange *exchange, const struct log_entry *entry)
{
    if (exchange->plan.request->op != OP_LOG)
        return;
    exchange->phase_ends_at_ms = now_ms() + ANSWER_MS;
    if (entry && exchange->handler->on_log)
        exchange->handler->on_log(exchange->context, entry);
}

static void take_reply(struct exchange *exchange, struct reply *reply)
{
    switch (reply->type) {
    case REPLY_ACCEPTED:
    case REPLY_STATE:
        take_state(exchange, reply);
        break;
    case REPLY_OUTPUT:
        take_output(exchange, reply);
        break;
    case REPLY_EVENTS:
        take_events(exchange, reply);
        break;
    case REPLY_PACE:
        take_pace(exchange, reply);
        break;
    case REPLY_LOG:
        take_log(exchange, &reply->entry);
        break;
    case REPLY_CONTINUE:
        take_log(exchange, NULL);
        if (exchange->plan.upload && !exchange->uploading) {
            exchange->uploading = true;
            upload_line(exchange);
        }
        break;
    case REPLY_RESULT:
        (exchange->rebooting ? take_result_of_reboot : take_result)(exchange, reply);
        break;
    case REPLY_OTHER:
        break;
    }
}

bool exchange_parse_reply(struct reply *reply, const char *line, size_t length,
                          const struct jobid *job, struct error *error)
{
    if (!reply_parse(reply, line, length, error))
        return false;
    bool must_name_job = reply->type == REPLY_ACCEPTED || reply->type == REPLY_STATE ||
                         reply->type == REPLY_OUTPUT || reply->type == REPLY_EVENTS;
    bool fits = job && reply->job.text[0] ? jobid_equal(job, &reply->job) : !must_name_job;
    return fits || reply->type == REPLY_OTHER || error_set(error, "a reply about another job");
}

static void on_line(void *context, const char *line, size_t length)
{
    struct exchange *exchange = context;
    struct reply reply;
    struct error error;
    exchange->received += length + LINE_COST;
    if (exchange_parse_reply(&reply, line, length, exchange->plan.job, &error) &&
        (exchange->received <= RECEIVED_MAX ||
         error_set(&error, "more than %zu MiB", RECEIVED_MAX >> 20))) {
        take_reply(exchange, &reply);
    } else {
        result_set(&exchange->answer.result, OUTCOME_UNKNOWN, "the node sent %s", error.text);
        finish(exchange);
    }
    reply_free(&reply);
}

static void dial(struct exchange *exchange)
{
    static const struct connection_handler handler = {on_connected, on_line, on_closed,
                                                      .on_drained = upload_line};
    exchange->stalled_ms = stall_total_ms();
    exchange->connection =
        connection_open(exchange->net, exchange->host, "", 0, &handler, exchange);
    /* Another copy of the request would start the job again on a clone. */
    if (next_request(exchange).op == OP_START)
        connection_keep_to(exchange->connection,
                           exchange->sent ? exchange->instance : exchange->host->instance);
    if (exchange->plan.urgent)
        connection_make_urgent(exchange->connection);
    enter(exchange, PHASE_CONNECTING, 0);
}

static void time_out(struct exchange *exchange)
{
    struct answer *answer = &exchange->answer;
    struct span_text allowed = units_span(exchange->give_up_at_ms - exchange->began_at_ms);
    if (exchange->rebooting) {
        answer->provisional = true;
        result_set(&answer->result, OUTCOME_TIMEOUT, "not back from its reboot after %s",
                   allowed.text);
    } else if (!exchange->sent) {
        result_set(&answer->result, OUTCOME_UNREACHABLE, "no connection within %s", allowed.text);
    } else if (exchange->phase == PHASE_LISTENING) {
        answer->about_job = true;
        result_set(&answer->result, OUTCOME_RUNNING, "still under way after %s", allowed.text);
    } else if (exchange->last_failure) {
        give_up(exchange);
        return;
    } else {
        result_set(&answer->result, OUTCOME_UNKNOWN, "no answer within %s", allowed.text);
    }
    finish(exchange);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct exchange *exchange = context;
    if (now_ms() >= exchange->give_up_at_ms)
        time_out(exchange);
    else if (exchange->phase == PHASE_CONNECTING || now_ms() < exchange->phase_ends_at_ms)
        arm(exchange);
    else if (exchange->phase == PHASE_PAUSED)
        dial(exchange);
    else if (exchange->plan.kind == EXCHANGE_ASK && !exchange->accepted)
        finish_as(exchange, OUTCOME_UNKNOWN, "the node took the request and did not answer");
    else
        lose_contact(exchange, "the node does not answer");
}

struct exchange *exchange_open(const struct fleet *fleet, size_t host,
                               const struct exchange_plan *plan,
                               const struct exchange_handler *handler, void *context)
{
    int64_t otherwise_ms = plan->kind == EXCHANGE_ASK ? ASK_TIMEOUT_MS : JOB_TIMEOUT_MS;
    struct exchange *exchange = xcalloc(1, sizeof *exchange);
    *exchange = (struct exchange){
        .net = fleet->net,
        .host = &fleet->hosts.items[host],
        .plan = *plan,
        .handler = handler,
        .context = context,
        .timer = evtimer_new(fleet->base, on_timer, exchange),
        .began_at_ms = now_ms(),
        .sent = plan->follows,
        .accepted = plan->follows,
        .answer.op = plan->request->op,
    };
    exchange->give_up_at_ms =
        exchange->began_at_ms + (plan->timeout_ms ? plan->timeout_ms : otherwise_ms);
    dial(exchange);
    return exchange;
}

bool exchange_has_sent(const struct exchange *exchange)
{
    return exchange->sent > 0;
}

void exchange_abandon(struct exchange *exchange)
{
    if (!exchange->sent) {
        finish_as(exchange, OUTCOME_SKIPPED, "");
    } else if (exchange->phase == PHASE_LISTENING || exchange->rebooting) {
        exchange->answer.about_job = true;
        finish_as(exchange, OUTCOME_RUNNING, "still under way when rouse stopped waiting");
    } else {
        finish_as(exchange, OUTCOME_UNKNOWN, "no answer yet when rouse stopped waiting");
    }
}
