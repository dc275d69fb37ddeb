#include "trigger/job/talk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/protocol/wire.h"
#include "trigger/job/request.h"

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

struct talk {
    struct net *net;
    const struct host *host;
    struct talk_plan plan;
    const struct talk_handler *handler;
    void *context;
    struct event *timer;
    struct call *call;

    enum phase phase;
    int failures;        /* connections lost or refused in this outage */
    int64_t began_at_ms; /* these are on the clock of now_ms() */
    int64_t give_up_at_ms;
    int64_t phase_ends_at_ms;
    int64_t connected_at_ms;
    int64_t outage_from_ms;
    int64_t stalled_ms; /* console_stalled_ms() when this connection was opened */
    char *last_failure;

    int sent; /* copies of the request that may have arrived */
    bool accepted;
    bool uploading;
    bool rebooting; /* the job has done its part, and the node is to come back */
    bool output_cut;
    int64_t first_sent_ms;
    size_t uploaded;
    char boot_id[BOOT_ID_SIZE];
    int64_t from;
    size_t received;
    struct result result;
};

/* Stands still while a slow reader of our own output keeps us from listening. */
static int64_t now_ms(void)
{
    return clock_steady_ms() - console_stalled_ms();
}

static void arm(struct talk *talk)
{
    int64_t at_ms = talk->give_up_at_ms;
    if (talk->phase != PHASE_CONNECTING && talk->phase_ends_at_ms < at_ms)
        at_ms = talk->phase_ends_at_ms;
    struct timeval span = clock_timeval(at_ms - now_ms());
    evtimer_add(talk->timer, &span);
}

static void enter(struct talk *talk, enum phase phase, int64_t for_ms)
{
    talk->phase = phase;
    talk->phase_ends_at_ms = now_ms() + for_ms;
    arm(talk);
}

static void hang_up(struct talk *talk)
{
    if (talk->call)
        call_close(talk->call);
    talk->call = NULL;
}

static void destroy(struct talk *talk)
{
    hang_up(talk);
    event_free(talk->timer);
    result_free(&talk->result);
    free(talk->last_failure);
    free(talk);
}

static void finish(struct talk *talk)
{
    struct result result = talk->result;
    if (result.duration_ms < 0)
        result.duration_ms = now_ms() - talk->began_at_ms;
    result.is_volatile |= talk->plan.was_volatile;
    const struct talk_handler *handler = talk->handler;
    void *context = talk->context;
    talk->result = (struct result){0};
    destroy(talk);
    handler->on_result(context, &result);
    result_free(&result);
}

static void finish_as(struct talk *talk, enum outcome outcome, const char *message)
{
    result_set(&talk->result, outcome, "%s", message);
    finish(talk);
}

static void pause_before_redial(struct talk *talk)
{
    int64_t pause_ms = PAUSE_FIRST_MS;
    for (int i = 1; i < talk->failures && pause_ms < PAUSE_LONGEST_MS; i++)
        pause_ms *= 2;
    /* Spread out, as a fleet is often cut off all at once. */
    enter(talk, PHASE_PAUSED, pause_ms / 2 + (int64_t)(jobid_random() % (uint64_t)pause_ms));
}

static void give_up(struct talk *talk)
{
    result_set(&talk->result, OUTCOME_UNKNOWN, "contact was lost after the %s: %s",
               talk->accepted ? "node accepted the job" : "request left", talk->last_failure);
    finish(talk);
}

static bool is_patient(const struct talk *talk)
{
    if (talk->plan.kind != TALK_START && !talk->accepted)
        return talk->failures < ASK_ATTEMPTS;
    /* With a limit of its own, the wait ends there. */
    return talk->rebooting || talk->plan.timeout_ms || now_ms() - talk->outage_from_ms < OUTAGE_MS;
}

/* The request may have arrived, and this connection has ended without a result. */
static void lose_contact(struct talk *talk, const char *cause)
{
    char *copy = xstrdup(cause);
    free(talk->last_failure);
    talk->last_failure = copy;
    hang_up(talk);
    if (talk->phase == PHASE_LISTENING && now_ms() - talk->connected_at_ms >= STEADY_MS)
        talk->failures = 0;
    if (!talk->failures++)
        talk->outage_from_ms = now_ms();

    if (talk->plan.kind == TALK_START && talk->accepted && !request_waits(talk->plan.request)) {
        talk->result.about_job = true;
        finish_as(talk, OUTCOME_STARTED, "");
    } else if (is_patient(talk)) {
        pause_before_redial(talk);
    } else {
        give_up(talk);
    }
}

/* The request for this connection, by "Job ids" in docs/protocol.md. */
static json_t *next_request(const struct talk *talk)
{
    const struct talk_plan *plan = &talk->plan;
    json_t *request;
    if (plan->kind == TALK_START && (talk->accepted || talk->rebooting)) {
        request = json_pack("{s:i,s:s,s:s,s:b}", "v", WIRE_VERSION, "op", "show", "job",
                            plan->job->text, "wait", !talk->rebooting);
    } else {
        request = json_copy(plan->request);
        if (plan->ask_pace)
            json_object_set_new(request, "ask_pace", json_true());
        if (plan->settle)
            json_object_set_new(request, "settle", json_true());
        if (plan->kind == TALK_START && talk->sent)
            wire_set_number(request, "resent_after_ms", clock_steady_ms() - talk->first_sent_ms);
    }
    if (talk->from)
        wire_set_number(request, "from", talk->from);
    return request;
}

/* Made at the last moment: a node that takes `resent_after_ms` for less could miss its reboot. */
static void send_request(struct talk *talk)
{
    json_t *request = next_request(talk);
    struct buffer line = {0};
    wire_format(&line, request);
    call_send(talk->call, line.data, line.length);
    buffer_free(&line);
    json_decref(request);
}

static void on_connected(void *context)
{
    struct talk *talk = context;
    if (!talk->sent && talk->handler->may_send && !talk->handler->may_send(talk->context)) {
        finish_as(talk, OUTCOME_SKIPPED, "");
        return;
    }
    send_request(talk);
    if (!talk->sent++)
        talk->first_sent_ms = clock_steady_ms();
    talk->connected_at_ms = now_ms();
    talk->uploading = false;
    talk->uploaded = 0;
    enter(talk, PHASE_ASKED, ANSWER_MS);
}

static void on_closed(void *context, const struct call_closed *closed)
{
    struct talk *talk = context;
    talk->call = NULL;
    if (talk->phase == PHASE_ASKED && !closed->request_left)
        talk->sent--;
    bool refused = closed->kind == CALL_UNTRUSTED;
    bool our_fault = !refused && console_stalled_ms() != talk->stalled_ms;
    if (!talk->sent && our_fault) {
        enter(talk, PHASE_PAUSED, 0);
    } else if (!talk->sent) {
        finish_as(talk, refused ? OUTCOME_UNTRUSTED : OUTCOME_UNREACHABLE, closed->message);
    } else if (!talk->rebooting && (refused || closed->kind == CALL_MISBEHAVED)) {
        free(talk->last_failure);
        talk->last_failure = xstrdup(closed->message);
        give_up(talk);
    } else {
        lose_contact(talk, closed->kind == CALL_CLEAN ? "the node hung up without a result"
                                                      : closed->message);
    }
}

static void note_boot(struct talk *talk, const json_t *line)
{
    const char *boot_id = wire_text(line, "boot_id");
    if (boot_id)
        snprintf(talk->boot_id, sizeof talk->boot_id, "%s", boot_id);
}

static bool has_rebooted(const struct talk *talk, const json_t *line)
{
    const char *boot_id = wire_text(line, "boot_id");
    return boot_id && *talk->boot_id && strncmp(boot_id, talk->boot_id, BOOT_ID_SIZE - 1) != 0;
}

static void take_state(struct talk *talk, const struct reply *reply)
{
    if (talk->rebooting)
        return;
    if (!*talk->boot_id)
        note_boot(talk, reply->line);
    talk->accepted = true;
    talk->plan.was_volatile |= wire_flag(reply->line, "volatile");
    enter(talk, PHASE_LISTENING, SILENCE_MS);
    if (talk->handler->on_state)
        talk->handler->on_state(talk->context, reply);
    /* What it waits for may be the very run that called us. */
    if (talk->plan.nested && reply->waiting && request_waits(talk->plan.request)) {
        talk->result.about_job = true;
        finish_as(talk, OUTCOME_STARTED, "queued; a run does not wait for a job that has to wait");
    }
}

static void take_output(struct talk *talk, const struct reply *reply)
{
    const struct buffer *bytes = &reply->output.bytes;
    struct tape *tapes = talk->result.output;
    talk->from = reply->output.next;
    talk->phase_ends_at_ms = now_ms() + SILENCE_MS;
    talk->output_cut =
        talk->output_cut ||
        tapes[CHANNEL_OUT].length + tapes[CHANNEL_ERR].length + bytes->length > OUTPUT_KEPT_MAX ||
        !tape_add(&tapes[reply->output.stream], bytes->data, bytes->length);
    talk->result.truncated |= talk->output_cut;
    if (talk->handler->on_output && bytes->length)
        talk->handler->on_output(talk->context, reply->output.stream, bytes->data, bytes->length);
}

static void take_pace(struct talk *talk, const struct reply *reply)
{
    if (!talk->plan.ask_pace || talk->accepted) {
        finish_as(talk, OUTCOME_UNKNOWN, "the node sent a pace that was not asked for");
        return;
    }
    const struct talk_handler *handler = talk->handler;
    void *context = talk->context;
    bool resent = talk->sent > 1;
    destroy(talk);
    handler->on_pace(context, reply, resent);
}

static void finish_rebooted(struct talk *talk)
{
    talk->result.duration_ms = -1;
    talk->result.about_job = true;
    finish_as(talk, OUTCOME_OK, "back after a reboot");
}

static void await_reboot(struct talk *talk, const json_t *line)
{
    if (talk->result.outcome != OUTCOME_STARTED && has_rebooted(talk, line)) {
        finish_rebooted(talk);
        return;
    }
    note_boot(talk, line);
    talk->rebooting = true;
    talk->result.duration_ms = -1;
    if (!talk->plan.timeout_ms)
        talk->give_up_at_ms = now_ms() + REBOOT_TIMEOUT_MS;
    lose_contact(talk, "it has not gone down");
}

static void take_result_of_reboot(struct talk *talk, const struct reply *reply)
{
    enum outcome outcome = OUTCOME_UNKNOWN;
    outcome_parse(wire_text(reply->line, "outcome"), &outcome);
    bool rebooted = has_rebooted(talk, reply->line);
    /* Going down can kill the very command that asked for it. */
    if (reply->about_job && outcome_kind(outcome) == OUTCOME_KIND_FAILED && !rebooted) {
        result_from_json(&talk->result, reply->line);
        finish(talk);
    } else if (rebooted) {
        finish_rebooted(talk);
    } else {
        lose_contact(talk, "it has not gone down");
    }
}

/*
 * A node opens with `accepted` for any job that it has. Without that, these two outcomes say that
 * the job never arrived, and of one that it once accepted they only show that it has lost it.
 */
static bool disowns_job(const struct talk *talk)
{
    enum outcome outcome = talk->result.outcome;
    return talk->plan.kind != TALK_ASK && (talk->accepted || talk->plan.was_accepted) &&
           talk->phase == PHASE_ASKED &&
           (outcome == OUTCOME_SKIPPED || outcome == OUTCOME_CANCELLED);
}

static void take_result(struct talk *talk, const struct reply *reply)
{
    struct result *result = &talk->result;
    bool starting = talk->plan.kind == TALK_START;
    result_from_json(result, reply->line);
    bool disowned = disowns_job(talk);
    bool missing = disowned || wire_flag(reply->line, "missing");
    /* The answer to the only copy of a request is also the fate of its job. */
    result->about_job =
        !missing && (reply->about_job || (starting && talk->sent == 1 && !talk->accepted));

    if (missing && talk->plan.was_volatile && !wire_flag(reply->line, "pruned")) {
        result->about_job = true;
        finish_as(talk, OUTCOME_INTERRUPTED, "the node lost its record, which was only in memory");
    } else if (disowned) {
        finish_as(talk, OUTCOME_UNKNOWN, "the node accepted the job, and has lost its record");
    } else if (starting && !result->about_job && result->outcome == OUTCOME_BUSY) {
        lose_contact(talk, result->message ? result->message : "the node is busy");
    } else if (starting && !result->about_job && result->outcome != OUTCOME_UNKNOWN) {
        result_set(result, OUTCOME_UNKNOWN, "it may have run; asked again, the node said %s: %s",
                   outcome_name(result->outcome), result->message ? result->message : "no more");
        finish(talk);
    } else if (talk->plan.wait_back && outcome_kind(result->outcome) == OUTCOME_KIND_GOOD &&
               result->outcome != OUTCOME_UNMATCHED) {
        await_reboot(talk, reply->line);
    } else {
        finish(talk);
    }
}

/* One line at a time, as a copy of the whole file for each host would not fit in memory. */
static void upload_line(void *context)
{
    struct talk *talk = context;
    if (!talk->uploading || talk->uploaded == talk->plan.upload->length)
        return;
    const char *line = talk->plan.upload->data + talk->uploaded;
    size_t length = strcspn(line, "\n") + 1;
    talk->uploaded += length;
    talk->phase_ends_at_ms = now_ms() + ANSWER_MS;
    call_send(talk->call, line, length);
}

static void take_reply(struct talk *talk, const struct reply *reply)
{
    switch (reply->type) {
    case REPLY_ACCEPTED:
    case REPLY_STATE:
        take_state(talk, reply);
        break;
    case REPLY_OUTPUT:
        take_output(talk, reply);
        break;
    case REPLY_PACE:
        take_pace(talk, reply);
        break;
    case REPLY_CONTINUE:
        if (talk->plan.upload && !talk->uploading) {
            talk->uploading = true;
            upload_line(talk);
        }
        break;
    case REPLY_RESULT:
        (talk->rebooting ? take_result_of_reboot : take_result)(talk, reply);
        break;
    case REPLY_OTHER:
        break;
    }
}

static void on_line(void *context, const char *line, size_t length)
{
    struct talk *talk = context;
    struct reply reply;
    struct error error;
    talk->received += length + LINE_COST;
    if (reply_parse(&reply, line, length, talk->plan.job, &error) &&
        (talk->received <= RECEIVED_MAX ||
         error_set(&error, "more than %zu MiB", RECEIVED_MAX >> 20))) {
        take_reply(talk, &reply);
    } else {
        result_set(&talk->result, OUTCOME_UNKNOWN, "the node sent %s", error.text);
        finish(talk);
    }
    reply_free(&reply);
}

static void dial(struct talk *talk)
{
    static const struct call_handler handler = {on_connected, on_line, on_closed,
                                                .on_drained = upload_line};
    talk->stalled_ms = console_stalled_ms();
    talk->call = call_open(talk->net, talk->host, "", 0, &handler, talk);
    enter(talk, PHASE_CONNECTING, 0);
}

static void time_out(struct talk *talk)
{
    struct result *result = &talk->result;
    struct span_text allowed = units_span(talk->give_up_at_ms - talk->began_at_ms);
    if (talk->rebooting) {
        result->provisional = true;
        result_set(result, OUTCOME_TIMEOUT, "not back from its reboot after %s", allowed.text);
    } else if (!talk->sent) {
        result_set(result, OUTCOME_UNREACHABLE, "no connection within %s", allowed.text);
    } else if (talk->phase == PHASE_LISTENING) {
        result->about_job = true;
        result_set(result, OUTCOME_RUNNING, "still under way after %s", allowed.text);
    } else if (talk->last_failure) {
        give_up(talk);
        return;
    } else {
        result_set(result, OUTCOME_UNKNOWN, "no answer within %s", allowed.text);
    }
    finish(talk);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct talk *talk = context;
    if (now_ms() >= talk->give_up_at_ms)
        time_out(talk);
    else if (talk->phase == PHASE_CONNECTING || now_ms() < talk->phase_ends_at_ms)
        arm(talk);
    else if (talk->phase == PHASE_PAUSED)
        dial(talk);
    else if (talk->plan.kind == TALK_ASK && !talk->accepted)
        finish_as(talk, OUTCOME_UNKNOWN, "the node took the request and did not answer");
    else
        lose_contact(talk, "the node does not answer");
}

struct talk *talk_open(struct event_base *base, struct net *net, const struct host *host,
                       const struct talk_plan *plan, const struct talk_handler *handler,
                       void *context)
{
    int64_t otherwise_ms = plan->kind == TALK_ASK ? ASK_TIMEOUT_MS : JOB_TIMEOUT_MS;
    struct talk *talk = xcalloc(1, sizeof *talk);
    *talk = (struct talk){
        .net = net,
        .host = host,
        .plan = *plan,
        .handler = handler,
        .context = context,
        .timer = evtimer_new(base, on_timer, talk),
        .began_at_ms = now_ms(),
        .result.duration_ms = -1,
    };
    talk->give_up_at_ms = talk->began_at_ms + (plan->timeout_ms ? plan->timeout_ms : otherwise_ms);
    dial(talk);
    return talk;
}

bool talk_has_sent(const struct talk *talk)
{
    return talk->sent > 0;
}

void talk_abandon(struct talk *talk)
{
    if (!talk->sent) {
        finish_as(talk, OUTCOME_SKIPPED, "");
    } else if (talk->phase == PHASE_LISTENING || talk->rebooting) {
        talk->result.about_job = true;
        finish_as(talk, OUTCOME_RUNNING, "still under way when rouse stopped waiting");
    } else {
        finish_as(talk, OUTCOME_UNKNOWN, "no answer yet when rouse stopped waiting");
    }
}
