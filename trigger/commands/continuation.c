#include "trigger/commands/continuation.h"

#include <inttypes.h>
#include <stdlib.h>

#include "trigger/commands/start.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"

#define SHOWN_TARGETS_MAX 200

/* The host that showed the change would now pass as a canary, and let it through to the rest. */
static bool check_reviewed(const struct revisit *revisit, struct error *error)
{
    const struct past *past = &revisit->past;
    bool unreviewed = revisit->has_unreviewed;
    for (size_t i = 0; i < past->hosts.count; i++)
        unreviewed |= past->marks[i].last && past->marks[i].last->result.cause == CAUSE_UNREVIEWED;
    return !unreviewed ||
           error_set(error, "job %s changed what its preview did not list; make a new preview",
                     revisit->job.text);
}

bool continuation_begin(struct revisit *revisit, struct error *error)
{
    if (!revisit_begin(revisit, error))
        return false;
    if (revisit_is_hold(revisit))
        return error_set(error, "job %s is a hold; take a new one", revisit->job.text);
    if (revisit->past.alive)
        return error_set(error, "job %s is still being rolled out", revisit->job.text);
    bool knew_preview = revisit->terms.preview.text[0];
    revisit_gather(revisit, NULL);
    /* The nodes have only now said that the job applied a preview, by which it must be judged. */
    if (!knew_preview && revisit->terms.preview.text[0] && !signals_first())
        revisit_gather(revisit, NULL);
    return signals_first() || check_reviewed(revisit, error);
}

struct hosts continuation_hosts(const struct revisit *revisit, const bool *chosen)
{
    const struct hosts *all = &revisit->tool->fleet.hosts;
    struct hosts hosts = {0};
    for (size_t host = 0; host < all->count; host++)
        if (chosen[host])
            hosts_add(&hosts, &all->items[host]);
    return hosts;
}

/* The chosen hosts, counted. */
struct choice {
    size_t count;
    size_t without_job; /* their nodes did not describe it */
    size_t cancelled;
};

static struct choice count_chosen(const struct revisit *revisit, const bool *chosen)
{
    struct choice choice = {0};
    for (size_t host = 0; host < revisit->tool->fleet.hosts.count; host++) {
        choice.count += chosen[host];
        choice.without_job += chosen[host] && revisit->presences[host] < FOUND_JOB;
        choice.cancelled += chosen[host] && revisit->outcomes[host] == OUTCOME_CANCELLED;
    }
    return choice;
}

/* The first job stays at the head, since nodes note its retries in its record. */
static void add_retried(struct strlist *retry_of, const struct strlist *earlier, const char *job)
{
    size_t room = REQUEST_RETRIES_MAX - (job != NULL);
    struct jobid id;
    for (size_t i = 0; i < earlier->count; i++)
        if ((!i || earlier->count - i < room) && jobid_parse(earlier->items[i], &id))
            strlist_add(retry_of, id.text);
    if (job)
        strlist_add(retry_of, job);
}

static bool repeat_request(const struct revisit *revisit, struct request *request,
                           struct error *error)
{
    const struct request *first =
        revisit_has_record(revisit) ? &revisit->past.header.request : &revisit->request;
    if (!first->action)
        return error_set(error, "nothing says what job %s asked for", revisit->job.text);
    if (!revisit_has_record(revisit) && revisit->disputed)
        return error_set(error, "the nodes disagree on what job %s asked for", revisit->job.text);
    request->action = xstrdup(first->action);
    request->params = strmap_copy(&first->params);
    request->until_stable = first->until_stable;
    request->diff = first->diff;
    request->enforce |= first->enforce;
    if (!request->reason)
        request->reason = xstrdup_or_null(first->reason);
    add_retried(&request->retry_of, &first->retry_of,
                revisit->purpose == PURPOSE_RETRY ? revisit->job.text : NULL);
    /* A new --where narrows the job further, and never widens it. */
    const struct strlist *where = &revisit->terms.where;
    for (size_t i = 0; i < where->count; i++)
        if (!strlist_has(&request->where, where->items[i]))
            strlist_add(&request->where, where->items[i]);
    return true;
}

/* Takes up the flags in the job's own record, but for those given anew. */
static void recall_flags(const struct revisit *revisit, struct rollout *rollout, bool no_gates)
{
    const struct header *first = &revisit->past.header;
    struct pacing *pacing = &rollout->pacing;
    if (!no_gates && !pacing_has(pacing, PACING_BEFORE) && !pacing_has(pacing, PACING_AFTER))
        rollout->recording.directory = first->directory;
    for (int key = 0; key < PACING_COUNT; key++) {
        const char *text = strmap_get(&first->flags, pacing_name(key));
        if (text && !pacing_given(pacing, key) && !(no_gates && pacing_is_gate(key)))
            pacing_set(pacing, key, text, ORIGIN_EARLIER_JOB);
    }
}

static bool check_gates(const struct revisit *revisit, struct pacing *pacing, struct error *error)
{
    struct buffer lacking = {0};
    /* That a person is to be asked is all that there is to this gate. */
    if (terms_have_gate(&revisit->terms, PACING_CONFIRM) && !pacing_has(pacing, PACING_CONFIRM))
        pacing_set(pacing, PACING_CONFIRM, "", ORIGIN_EARLIER_JOB);
    for (int key = 0; key < PACING_COUNT; key++)
        if (terms_have_gate(&revisit->terms, key) && !pacing_has(pacing, key))
            buffer_printf(&lacking, "%s--%s", lacking.length ? ", " : "", pacing_name(key));
    bool ok = !lacking.length ||
              error_set(error,
                        "job %s had gates, which are never taken from a node; give %s again, or "
                        "go without with --no-gates",
                        revisit->job.text, lacking.data);
    buffer_free(&lacking);
    return ok;
}

static bool is_typed(const struct pacing *pacing, enum pacing_key key)
{
    return pacing->settings[key].origin == ORIGIN_COMMAND_LINE;
}

static bool check_pace_known(const struct revisit *revisit, const struct pacing *pacing,
                             struct choice choice, struct error *error)
{
    const struct terms *terms = &revisit->terms;
    bool known = (revisit_has_record(revisit) || terms->reported) && !terms->unreadable;
    /* One host that has met the conditions before can be neither too fast nor too wide. */
    bool harmless = choice.count <= 1 && !choice.without_job;
    return known || harmless || is_typed(pacing, PACING_PARALLEL) ||
           is_typed(pacing, PACING_BATCH) ||
           error_set(error,
                     "the pace and the conditions of job %s are not known, as %s; type the pace "
                     "with --parallel, and any --max-fail and --where that it had",
                     revisit->job.text,
                     terms->unreadable ? "a node reports some that this rouse cannot read"
                                       : "an older rouse or listener handled it");
}

/* Without a wait the window holds nobody back. */
static bool check_unwaited(const struct revisit *revisit, struct rollout *rollout, size_t count,
                           struct error *error)
{
    struct pacing *pacing = &rollout->pacing;
    if (request_waits(&rollout->request))
        return true;
    for (int key = 0; key < PACING_COUNT; key++)
        if (pacing_needs_results(key) && !pacing_is_gate(key) && !is_typed(pacing, key))
            pacing_unset(pacing, key);
    size_t window = rollout_window(rollout);
    struct share batch;
    if (pacing_share(pacing, PACING_BATCH, &batch) && share_width(batch, count) < window)
        window = share_width(batch, count);
    return revisit->purpose == PURPOSE_RESUME || count <= window || rollout->insist ||
           rollout->request.splay_ms || is_typed(pacing, PACING_PARALLEL) ||
           error_set(error,
                     "job %s went %zu host%s at a time, but without a wait all %zu would go at "
                     "once; insist with --parallel or --yes",
                     revisit->job.text, window, wording_plural(window), count);
}

bool continuation_inherit(const struct revisit *revisit, struct rollout *rollout, size_t total,
                          const bool *chosen, struct error *error)
{
    const struct tool *tool = revisit->tool;
    struct pacing *pacing = &rollout->pacing;
    struct choice choice = count_chosen(revisit, chosen);
    bool no_gates = option_given(&tool->options, FLAG_NO_GATES);
    if (!repeat_request(revisit, &rollout->request, error) ||
        !check_pace_known(revisit, pacing, choice, error))
        return false;
    recall_flags(revisit, rollout, no_gates);
    terms_impose(&revisit->terms, pacing, rollout_window(rollout), total);
    /* As in a new job, a --before that it did not have goes one host at a time. */
    if (pacing_has(pacing, PACING_BEFORE) && !terms_have_gate(&revisit->terms, PACING_BEFORE) &&
        !is_typed(pacing, PACING_PARALLEL))
        pacing_set(pacing, PACING_PARALLEL, "1", ORIGIN_TERMS);
    return (no_gates || check_gates(revisit, pacing, error)) &&
           check_unwaited(revisit, rollout, choice.count, error) &&
           start_check_pacing(tool, pacing, error);
}

int continuation_run(const struct revisit *revisit, struct rollout *rollout)
{
    rollout->recording.preview = revisit->terms.preview;
    if (rollout->recording.preview.text[0])
        rollout->review = revisit_review(revisit->tool, &rollout->recording.preview);
    return start_rollout(revisit->tool, rollout, true);
}

static void announce(const struct revisit *revisit, const struct rollout *rollout,
                     const struct hosts *hosts)
{
    const struct request *request = &rollout->request;
    struct buffer words = {0};
    wording_add_request(&words, request);
    if (request->until_stable)
        buffer_printf(&words, " --until-stable %" PRId64, request->until_stable);
    wording_add_conditions(&words, &request->where);
    pacing_describe(&words, &rollout->pacing);
    if (request->delay_ms)
        buffer_printf(&words, " --in %s", units_span(request->delay_ms).text);
    if (request->splay_ms)
        buffer_printf(&words, " --splay %s", units_span(request->splay_ms).text);
    char *targets = wording_hosts(hosts, SHOWN_TARGETS_MAX);
    console_note("%s job %s on %zu host%s: %s",
                 revisit->purpose == PURPOSE_RETRY ? "retrying" : "resuming", revisit->job.text,
                 hosts->count, wording_plural(hosts->count), targets);
    console_note("as: %s", words.data);
    free(targets);
    buffer_free(&words);
}

static void warn_of_more_hosts(const struct revisit *revisit)
{
    struct maybe_number had = revisit->terms.values[TERM_HOSTS];
    size_t named = revisit->tool->fleet.hosts.count;
    if (had.known && named > (size_t)had.value)
        console_note("warning: the job had %" PRId64 " target%s, and you name %zu", had.value,
                     wording_plural((size_t)had.value), named);
}

static bool refuse_unconfirmed(const struct request *request, struct error *error)
{
    struct buffer words = {0};
    wording_add_request(&words, request);
    error_set(error,
              "some hosts never had the job, which others say was \"%s\"; confirm with --yes",
              words.data);
    buffer_free(&words);
    return false;
}

bool continuation_confirm(const struct revisit *revisit, struct rollout *rollout,
                          const bool *chosen, struct error *error)
{
    struct choice choice = count_chosen(revisit, chosen);
    /* Without a record the request comes from the nodes, and no node may choose what others run. */
    bool hearsay = !revisit_has_record(revisit) && choice.without_job && !rollout->insist;
    bool revives = (choice.cancelled || revisit->past.cancelled) && !rollout->insist &&
                   !rollout->request.dry_run && console_can_ask();
    warn_of_more_hosts(revisit);
    if (hearsay && !console_can_ask())
        return refuse_unconfirmed(&rollout->request, error);
    const struct fleet *whole = rollout->fleet;
    struct fleet fleet = revisit->tool->fleet;
    fleet.hosts = continuation_hosts(revisit, chosen);
    rollout->fleet = &fleet;
    announce(revisit, rollout, &fleet.hosts);
    if (revives)
        console_note("job %s was cancelled", revisit->job.text);
    bool ok = start_prepare(revisit->tool, rollout, hearsay || revives, error) &&
              (!(hearsay || revives) || start_confirm(rollout, error));
    rollout->fleet = whole;
    hosts_free(&fleet.hosts);
    return ok;
}
