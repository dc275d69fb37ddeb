#include "trigger/commands/start.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/words.h"
#include "common/protocol/wire.h"
#include "trigger/output/wording.h"
#include "trigger/rollout/hook.h"

/* On more hosts than this, `do` asks first. */
#define UNASKED_MAX 10
#define SHOWN_TARGETS_MAX 2000
/* Room for the members that are added to a request as it is sent and resent. */
#define LATER_MEMBERS_MAX 768

/* Whether a word is "name=value". No target looks like that. */
static bool is_parameter(const char *word)
{
    size_t name = strspn(word, TEXT_ALNUM "_-.");
    return name && word[name] == '=';
}

static bool add_parameter(struct strmap *params, const char *word, struct error *error)
{
    char *name = xstrndup(word, strcspn(word, "="));
    const char *value = word + strlen(name) + 1;
    size_t length = strlen(value);
    bool ok =
        (!strmap_has(params, name) || error_set(error, "the parameter %s is given twice", name)) &&
        (length <= WIRE_VALUE_MAX ||
         error_set(error, "the parameter %s is longer than %d bytes", name, WIRE_VALUE_MAX)) &&
        (text_is_utf8(value, length) ||
         error_set(error, "the parameter %s is not UTF-8 text", name));
    if (ok)
        strmap_add(params, name, value);
    free(name);
    return ok;
}

bool start_take_action(struct strlist *words, struct request *request, struct error *error)
{
    struct strlist targets = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < words->count; i++) {
        const char *word = words->items[i];
        if (is_parameter(word))
            ok = add_parameter(&request->params, word, error);
        else if (request->action)
            strlist_add(&targets, word);
        else if (text_made_of(word, TEXT_ALNUM "._-"))
            request->action = xstrdup(word);
        else
            ok = error_set(error, "\"%s\" is not the name of an action, which comes first", word);
    }
    strlist_free(words);
    *words = targets;
    return ok &&
           (request->action || error_set(error, "no action; \"rouse actions HOST\" lists them"));
}

bool start_check_request(const struct request *request, struct error *error)
{
    if (request->where.count > REQUEST_CONDITIONS_MAX)
        return error_set(error, "--where: more than %d conditions", REQUEST_CONDITIONS_MAX);
    struct buffer line = {0};
    request_format(&line, request);
    bool fits = line.length + LATER_MEMBERS_MAX <= WIRE_REQUEST_MAX;
    buffer_free(&line);
    return fits || error_set(error, "the request is longer than %zu KiB", WIRE_REQUEST_MAX >> 10);
}

/* The name of a flag that was given and means not to wait for the results, or NULL. */
static const char *flag_against_waiting(const struct options *options)
{
    static const enum flag flags[] = {FLAG_NO_WAIT, FLAG_IN, FLAG_SPLAY};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (option_given(options, flags[i]))
            return flag_table[flags[i]].name;
    return NULL;
}

bool start_check_pacing(const struct tool *tool, const struct pacing *pacing, struct error *error)
{
    /* The first means nothing without one of the other two. */
    static const enum pacing_key companions[][3] = {
        {PACING_BATCH_WAIT, PACING_BATCH, PACING_CANARY},
        {PACING_CONFIRM, PACING_BATCH, PACING_CANARY},
        {PACING_HOOK_TIMEOUT, PACING_BEFORE, PACING_AFTER},
        {PACING_CHECK_FOR, PACING_CHECK, PACING_CHECK},
    };
    const char *no_wait = flag_against_waiting(&tool->options);
    for (int key = 0; no_wait && key < PACING_COUNT; key++)
        if (pacing_needs_results(key) && pacing_given(pacing, key))
            return error_set(error, "--%s needs the results, and --%s does not wait for them",
                             pacing_name(key), no_wait);
    const struct pacing_setting *settings = pacing->settings;
    for (size_t i = 0; i < COUNT_OF(companions); i++) {
        const enum pacing_key *keys = companions[i];
        if (settings[keys[0]].origin != ORIGIN_COMMAND_LINE || settings[keys[1]].origin ||
            settings[keys[2]].origin)
            continue;
        return error_set(error, "--%s needs --%s%s%s", pacing_name(keys[0]), pacing_name(keys[1]),
                         keys[1] == keys[2] ? "" : " or --",
                         keys[1] == keys[2] ? "" : pacing_name(keys[2]));
    }
    bool detach = option_given(&tool->options, FLAG_DETACH);
    bool dry_run = option_given(&tool->options, FLAG_DRY_RUN);
    if (detach && dry_run)
        return error_set(error, "--dry-run makes no job, so there is none to --detach");
    return !pacing_has(pacing, PACING_CONFIRM) || dry_run || (!detach && console_can_ask()) ||
           error_set(error, "--confirm needs a terminal to ask on%s",
                     detach ? ", which --detach leaves" : "");
}

bool start_check_quorum(const struct fleet *fleet, const struct pacing *pacing, struct error *error)
{
    size_t total = fleet->hosts.count;
    return !pacing_given(pacing, PACING_QUORUM) ||
           share_at_least(pacing->settings[PACING_QUORUM].share, total) <= total ||
           error_set(error, "--quorum asks for more hosts than the %zu selected", total);
}

bool start_inherited_hold(struct jobid *hold, struct error *error)
{
    const char *text = getenv("ROUSE_HOLD");
    return !text || !*text || jobid_parse(text, hold) ||
           error_set(error, "ROUSE_HOLD is \"%s\", which is not the id of a hold", text);
}

struct rollout start_describe(const struct tool *tool)
{
    const struct options *options = &tool->options;
    const char *outer_job = getenv("ROUSE_JOB");
    struct rollout rollout = {
        .fleet = &tool->fleet,
        .request = tool_request(tool, OP_START),
        .pacing = tool_pacing(tool),
        .timeout_ms = option_span_ms(options, FLAG_TIMEOUT, 0),
        .insist = option_given(options, FLAG_YES),
        .nested = outer_job && *outer_job && !hook_is_caller(),
        .detach = option_given(options, FLAG_DETACH),
        .descriptors = &tool->descriptors,
        .recording = tool_recording(tool),
    };
    rollout.request.wait = flag_against_waiting(options) ? MAYBE_FALSE : MAYBE_UNSAID;
    rollout.request.diff = option_given(options, FLAG_DIFF);
    rollout.request.enforce = option_given(options, FLAG_NO_NOOP);
    rollout.request.delay_ms = option_span_ms(options, FLAG_IN, 0);
    rollout.request.splay_ms = option_span_ms(options, FLAG_SPLAY, 0);
    return rollout;
}

bool start_confirm(const struct rollout *rollout, struct error *error)
{
    const struct hosts *hosts = &rollout->fleet->hosts;
    struct buffer question = {0};
    char *targets = wording_hosts(hosts, SHOWN_TARGETS_MAX);
    wording_add_request(&question, &rollout->request);
    buffer_printf(&question, "\non %zu host%s: %s\nGo ahead?", hosts->count,
                  wording_plural(hosts->count), targets);
    bool agreed = console_confirm(question.data);
    buffer_free(&question);
    free(targets);
    return agreed || error_set(error, "nothing was sent");
}

/* Keeps a slip of the hand from reaching a whole fleet at once. */
static bool check_breadth(const struct tool *tool, const struct rollout *rollout, bool confirmed,
                          struct error *error)
{
    const struct request *request = &rollout->request;
    size_t total = rollout->fleet->hosts.count;
    if (rollout->insist || request->dry_run)
        return true;
    if (strcmp(request->action, "run") != 0)
        return total <= UNASKED_MAX || confirmed || !console_can_ask() ||
               start_confirm(rollout, error);
    const char *no_wait = flag_against_waiting(&tool->options);
    if (no_wait && !request->splay_ms && total > rollout_window(rollout))
        return error_set(error,
                         "--%s would start %zu runs at once, more than the window of %zu; spread "
                         "them with --splay, or insist with --yes",
                         no_wait, total, rollout_window(rollout));
    return true;
}

static bool read_check(struct rollout *rollout, struct error *error)
{
    const char *text = pacing_text(&rollout->pacing, PACING_CHECK);
    struct request *check = &rollout->check;
    struct strlist words = {0};
    request_free(check);
    if (!text)
        return true;
    *check = (struct request){OP_START, .reason = xstrdup_or_null(rollout->request.reason),
                              .hold = rollout->request.hold};
    bool ok = words_split(text, &words, error) && start_take_action(&words, check, error) &&
              (!words.count || error_set(error,
                                         "\"%s\" is not name=value; a check is an action on "
                                         "the node and its parameters",
                                         words.items[0]));
    strlist_free(&words);
    return ok || error_set(error, "--check: %s", error->text);
}

bool start_prepare(struct tool *tool, struct rollout *rollout, bool confirmed, struct error *error)
{
    struct request *request = &rollout->request;
    return start_inherited_hold(&request->hold, error) && start_check_request(request, error) &&
           read_check(rollout, error) && tool_connect(tool, error) &&
           (rollout->resumption || start_check_quorum(rollout->fleet, &rollout->pacing, error)) &&
           check_breadth(tool, rollout, confirmed, error);
}

int start_rollout(struct tool *tool, struct rollout *rollout, bool confirmed)
{
    struct request *request = &rollout->request;
    struct error error;
    if (!start_prepare(tool, rollout, confirmed, &error))
        return tool_refuse(&error);
    struct report_plan plan = {0};
    if (!request->dry_run) {
        request->job = request->job.text[0] ? request->job : jobid_new();
        plan = (struct report_plan){&request->job, .recorded = true, .repeatable = true,
                                    .detached = rollout->detach};
    }
    plan.allowed_down = rollout_allowed_down(&rollout->pacing, rollout->fleet->hosts.count);
    struct report_style style = tool_style(tool);
    if (!(rollout->report = report_new(rollout->fleet, &style, &plan, &error)))
        return tool_refuse(&error);

    struct rollout_results results = rollout_run(rollout, &error);
    free(results.outcomes);
    if (results.end == ROLLOUT_FINISHED)
        return report_finish(rollout->report);
    if (results.end == ROLLOUT_WITHDRAWN) {
        report_withdraw(rollout->report);
        return STATUS_NOTHING_SENT;
    }
    report_discard(rollout->report);
    return tool_refuse(&error);
}

/* `file` is NULL for a request that leaves no record. */
static int ask_all(struct tool *tool, struct request *request, struct report_plan plan,
                   const struct buffer *upload, const char *file)
{
    struct error error;
    struct report_style style = tool_style(tool);
    struct pacing pacing = tool_pacing(tool);
    struct fanout fanout = tool_fanout(tool, request);
    struct request recorded = *request;
    struct recording recording = tool_recording(tool);
    bool ok = start_check_request(request, &error) && tool_connect(tool, &error);
    recorded.job = jobid_new();
    recording.file = file;
    /* Without its record it is still sent, as a revocation must not wait for a disk. */
    if (ok && file && !request->dry_run)
        fanout.record =
            recording_begin(&recording, &tool->fleet.hosts, &recorded, &pacing, false, &error);
    if (fanout.record)
        plan = (struct report_plan){&recorded.job, .recorded = true, .repeatable = true,
                                    .idempotent = true};
    else if (ok && tool->options.command->flags[FLAG_YES])
        tool_count_as_last(tool, NULL);
    plan.allowed_down = rollout_allowed_down(&pacing, tool->fleet.hosts.count);
    fanout.plan.upload = upload;
    fanout.plan.job = request->job.text[0] ? &request->job : NULL;
    fanout.keep_trying_ms = pacing_span_ms(&pacing, PACING_KEEP_TRYING, 0);
    fanout.report = ok ? report_new(&tool->fleet, &style, &plan, &error) : NULL;
    if (fanout.report)
        fanout_run(&fanout);
    record_close(fanout.record);
    pacing_free(&pacing);
    request_free(request);
    return fanout.report ? report_finish(fanout.report) : tool_refuse(&error);
}

int start_asking(struct tool *tool, struct request *request, const struct view *view)
{
    return ask_all(tool, request, (struct report_plan){.view = view}, NULL, NULL);
}

int start_upload(struct tool *tool, struct request *request, const char *file,
                 const struct buffer *upload)
{
    return ask_all(tool, request, (struct report_plan){0}, upload, file);
}
