#include "trigger/output/wording.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/words.h"
#include "trigger/output/event_text.h"
#include "trigger/output/lines.h"
#include "trigger/targets/fold.h"

/* How much of the end of the output is searched for a cause, and how much of it is quoted. */
#define SEARCHED_MAX ((size_t)8 << 10)
#define QUOTED_MAX 200

#define EVENTS_CUT "list of events cut"

static enum colour colour_of(enum outcome outcome)
{
    if (outcome == OUTCOME_SKIPPED || outcome == OUTCOME_UNMATCHED)
        return COLOUR_FAINT;
    if (outcome == OUTCOME_CHANGED)
        return COLOUR_CHANGED;
    if (outcome_kind(outcome) == OUTCOME_KIND_GOOD)
        return COLOUR_GOOD;
    return outcome_kind(outcome) == OUTCOME_KIND_FAILED ? COLOUR_BAD : COLOUR_DOUBT;
}

static struct buffer *next_part(struct buffer *detail)
{
    buffer_add_text(detail, detail->length ? "; " : "");
    return detail;
}

static void add_resources(struct buffer *detail, const struct resource_counts *resources)
{
    static const char *const kinds[] = {"changed", "failed", "pending"};
    const int64_t counts[] = {resources->changed, resources->failed, resources->pending};
    bool first = true;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!counts[i])
            continue;
        if (first)
            buffer_printf(detail, "%" PRId64 " resource%s %s", counts[i],
                          wording_plural((size_t)counts[i]), kinds[i]);
        else
            buffer_printf(detail, ", %" PRId64 " %s", counts[i], kinds[i]);
        first = false;
    }
}

char *wording_detail(const struct answer *answer)
{
    struct buffer detail = {0};
    if (answer->result.message)
        text_escape(&detail, answer->result.message, strlen(answer->result.message), "");
    else if (answer->result.exit_code.known &&
             outcome_kind(answer->result.outcome) != OUTCOME_KIND_GOOD)
        buffer_printf(&detail, "exit %" PRId64, answer->result.exit_code.value);
    struct buffer resources = {0};
    if (answer->result.resources)
        add_resources(&resources, answer->result.resources);
    /* Where no resource can be named, the message is only that count. */
    if (resources.length && strcmp(resources.data, buffer_text(&detail)) != 0)
        buffer_add_text(next_part(&detail), resources.data);
    buffer_free(&resources);
    if (answer->result.passes > 1)
        buffer_printf(next_part(&detail), "%" PRId64 " passes", answer->result.passes);
    if (answer->result.truncated)
        buffer_add_text(next_part(&detail), "output cut");
    if (answer->result.events_cut)
        buffer_add_text(next_part(&detail), EVENTS_CUT);
    /* For a CRL, the node's own message says this. */
    if (answer->result.is_volatile && answer->op != OP_CRL)
        buffer_add_text(next_part(&detail), "the node's record lasts only until a reboot");
    return buffer_take(&detail);
}

/* The first line that opens with "Error", since later ones follow from it; or else the last. */
static char *telling_line(const struct spool *spool)
{
    struct spool_reader reader = {.spool = spool};
    reader.offset = spool->length > SEARCHED_MAX ? spool->length - SEARCHED_MAX : 0;
    if (!spool_read(&reader))
        return NULL;
    struct buffer text = {0};
    text_escape(&text, reader.piece, reader.length, "\n\r\t");
    char *chosen = NULL;
    char *rest = text.data;
    for (char *line; (line = strsep(&rest, "\n\r")) && !(chosen && text_starts(chosen, "Error"));)
        if (*text_trim(line))
            chosen = text_trim(line);
    for (char *tab = chosen; tab && (tab = strchr(tab, '\t'));)
        *tab = ' ';
    struct buffer quoted = {0};
    if (chosen)
        lines_clip(&quoted, chosen, QUOTED_MAX);
    buffer_free(&text);
    return quoted.data;
}

/* NULL if no event has failed. */
static char *failed_resources(const struct answer *answer, const struct host *host)
{
    struct buffer packed = answer_events(answer);
    struct buffer cause = {0};
    struct resource_event event;
    int64_t count = 0;
    for (size_t at = 0; event_unpack(&packed, &at, &event);)
        if (event.status == EVENT_FAILED && !count++)
            event_text_add_cause(&cause, &event, host);
    const struct event_counts *counts = answer->result.event_counts;
    if (count && counts && counts->failed > count)
        count = counts->failed;
    if (count > 1)
        buffer_printf(&cause, "; %" PRId64 " more failed", count - 1);
    if (count && answer->result.events_cut)
        buffer_add_text(&cause, "; " EVENTS_CUT);
    buffer_free(&packed);
    return cause.data;
}

char *wording_cause(const struct answer *answer, const struct hosts *hosts, size_t host)
{
    if (answer->result.cause == CAUSE_UNREVIEWED)
        return lines_escaped(answer->result.message);
    char *named = answer->result.outcome == OUTCOME_FAILED
                      ? failed_resources(answer, hosts->count > 1 ? &hosts->items[host] : NULL)
                      : NULL;
    if (named)
        return named;
    char *detail = wording_detail(answer);
    if (answer->result.outcome != OUTCOME_FAILED)
        return detail;
    char *line = telling_line(&answer->output[OUTPUT_STDERR]);
    if (!line)
        line = telling_line(&answer->output[OUTPUT_STDOUT]);
    if (!line || strstr(detail, line)) {
        free(line);
        return detail;
    }
    char *cause = xasprintf("%s%s%s", detail, *detail ? ": " : "", line);
    free(detail);
    free(line);
    return cause;
}

void wording_add_line(struct buffer *out, enum output_stream stream, const char *hosts,
                      enum outcome outcome, const char *detail, size_t width)
{
    buffer_printf(out, "%s: ", hosts);
    console_paint(out, stream, colour_of(outcome), outcome_name(outcome));
    size_t used = lines_width(hosts) + strlen(outcome_name(outcome)) + 2 * strlen(": ");
    if (*detail && used < width) {
        buffer_add_text(out, ": ");
        lines_clip(out, detail, width - used);
    }
    buffer_add_char(out, '\n');
}

enum outcome wording_order(size_t place)
{
    /* `unknown` is 0 in the enumeration, and follows `running` in the manual. */
    if (place < OUTCOME_RUNNING)
        return (enum outcome)(place + 1);
    return place == OUTCOME_RUNNING ? OUTCOME_UNKNOWN : (enum outcome)place;
}

void wording_add_counts(struct buffer *out, enum output_stream stream,
                        const size_t counts[OUTCOME_COUNT])
{
    const char *separator = "";
    for (size_t place = 0; place < OUTCOME_COUNT; place++) {
        enum outcome outcome = wording_order(place);
        if (!counts[outcome])
            continue;
        buffer_printf(out, "%s%zu ", separator, counts[outcome]);
        console_paint(out, stream, colour_of(outcome), outcome_name(outcome));
        separator = ", ";
    }
}

void wording_add_request(struct buffer *out, const struct request *request)
{
    struct buffer words = {0};
    if (request->action)
        buffer_printf(&words, "%s%s", strcmp(request->action, "run") == 0 ? "" : "do ",
                      request->action);
    else
        buffer_add_text(&words, op_names[request->op]);
    for (size_t i = 0; i < request->params.count; i++) {
        const struct strpair *param = &request->params.items[i];
        buffer_printf(&words, " %s=", param->name);
        words_quote(&words, param->value ? param->value : "");
    }
    buffer_printf(&words, "%s%s", request->diff ? " --diff" : "",
                  request->enforce ? " --no-noop" : "");
    text_escape(out, buffer_text(&words), words.length, "");
    buffer_free(&words);
}

void wording_add_conditions(struct buffer *out, const struct strlist *where)
{
    struct buffer words = {0};
    for (size_t i = 0; i < where->count; i++) {
        buffer_add_text(&words, " --where ");
        words_quote(&words, where->items[i]);
    }
    text_escape(out, buffer_text(&words), words.length, "");
    buffer_free(&words);
}

char *wording_hosts(const struct hosts *hosts, size_t width)
{
    const char **names = xcalloc(hosts->count, sizeof *names);
    for (size_t i = 0; i < hosts->count; i++)
        names[i] = hosts->items[i].name;
    char *folded = fold_names(names, hosts->count);
    struct buffer clipped = {0};
    lines_clip(&clipped, folded, width);
    free(folded);
    free(names);
    return buffer_take(&clipped);
}

char *wording_stale_crl(const struct info *info, const struct net_identity *own)
{
    for (size_t i = 0; i < info->crl_count; i++) {
        const struct crl_info *its = &info->crls[i];
        for (const struct crl_info *ours = own->crls; ours < own->crls + own->crl_count; ours++)
            if (strcmp(its->ca_key, ours->ca_key) == 0 && its->issued_at < ours->issued_at)
                return xasprintf("its CRL of %s is older than yours of %s; see \"rouse push-crl\"",
                                 clock_date(its->issued_at).text, clock_date(ours->issued_at).text);
    }
    return NULL;
}

const char *wording_plural(size_t count)
{
    return count == 1 ? "" : "s";
}
