#include "trigger/rollout/terms.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "trigger/rollout/schedule.h"

#define HOSTS_MAX INT32_MAX
#define PREVIEW "preview"
#define SPAN_MAX_MS (3650 * DAY_MS)

enum term_kind {
    KIND_FACT,   /* no setting stands for it */
    KIND_WIDTH,  /* hosts at once, never 0; fewer is stricter */
    KIND_LIMIT,  /* hosts; fewer is stricter */
    KIND_NEED,   /* hosts; more is stricter */
    KIND_WAIT,   /* a time; longer is stricter */
    KIND_SWITCH, /* 1 if it is on */
    KIND_GATE,   /* 1 if there is one */
};

static const struct row {
    const char *name;
    enum term_kind kind;
    int64_t most;
    enum pacing_key key;
} rows[TERM_COUNT] = {
    [TERM_HOSTS] = {"hosts", KIND_FACT, .most = HOSTS_MAX},
    [TERM_PARALLEL] = {"parallel", KIND_WIDTH, HOSTS_MAX, PACING_PARALLEL},
    [TERM_BATCH] = {"batch", KIND_WIDTH, HOSTS_MAX, PACING_BATCH},
    [TERM_BATCH_WAIT_MS] = {"batch_wait_ms", KIND_WAIT, SPAN_MAX_MS, PACING_BATCH_WAIT},
    [TERM_CANARY] = {"canary", KIND_NEED, HOSTS_MAX, PACING_CANARY},
    [TERM_MAX_FAIL] = {"max_fail", KIND_LIMIT, HOSTS_MAX, PACING_MAX_FAIL},
    [TERM_QUORUM] = {"quorum", KIND_NEED, HOSTS_MAX, PACING_QUORUM},
    [TERM_WAIT_BACK] = {"wait_back", KIND_SWITCH, 1, PACING_WAIT_BACK},
    [TERM_DELAY_MS] = {"delay_ms", KIND_FACT, .most = SPAN_MAX_MS},
    [TERM_SPLAY_MS] = {"splay_ms", KIND_FACT, .most = REQUEST_SPAN_MAX_MS},
    [TERM_BEFORE] = {"before", KIND_GATE, 1, PACING_BEFORE},
    [TERM_AFTER] = {PACE_AFTER, KIND_GATE, 1, PACING_AFTER},
    [TERM_CHECK] = {PACE_CHECK, KIND_GATE, 1, PACING_CHECK},
    [TERM_CONFIRM] = {"confirm", KIND_GATE, 1, PACING_CONFIRM},
};

/* What the row's setting comes to for `total` hosts. */
static struct maybe_number value_of(const struct row *row, const struct pacing *pacing,
                                    size_t total)
{
    const struct pacing_setting *setting = &pacing->settings[row->key];
    if (row->kind == KIND_FACT || !pacing_has(pacing, row->key))
        return (struct maybe_number){0};
    switch (row->kind) {
    case KIND_WIDTH:
        return KNOWN_NUMBER((int64_t)share_width(setting->share, total));
    case KIND_LIMIT:
        return KNOWN_NUMBER((int64_t)share_at_most(setting->share, total));
    case KIND_NEED:
        return KNOWN_NUMBER((int64_t)share_at_least(setting->share, total));
    case KIND_WAIT:
        return KNOWN_NUMBER(setting->span_ms);
    default:
        return KNOWN_NUMBER(1);
    }
}

static bool is_stricter(const struct row *row, int64_t value, struct maybe_number than)
{
    bool fewer = row->kind == KIND_WIDTH || row->kind == KIND_LIMIT;
    if (!than.known)
        return fewer || value > 0;
    return fewer ? value < than.value : value > than.value;
}

struct strmap terms_describe(const struct pacing *pacing, const struct request *request,
                             const struct jobid *preview, size_t window, size_t total)
{
    struct maybe_number values[TERM_COUNT];
    for (int term = 0; term < TERM_COUNT; term++)
        values[term] = value_of(&rows[term], pacing, total);
    /* A job that is resumed has only the rest of its delay, so this counts from the id's time. */
    int64_t age_ms = clock_wall_ms() - jobid_created_ms(&request->job);
    /* A share is of the hosts that the conditions match, and their number is not known yet. */
    if (request->where.count && pacing->settings[PACING_QUORUM].share.percent)
        values[TERM_QUORUM].known = false;
    values[TERM_HOSTS] = KNOWN_NUMBER((int64_t)total);
    values[TERM_PARALLEL] = KNOWN_NUMBER((int64_t)window);
    values[TERM_DELAY_MS] =
        (struct maybe_number){request->delay_ms > 0, request->delay_ms + (age_ms > 0 ? age_ms : 0)};
    values[TERM_SPLAY_MS] = (struct maybe_number){request->splay_ms > 0, request->splay_ms};
    struct strmap pace = {0};
    for (int term = 0; term < TERM_COUNT; term++) {
        if (!values[term].known)
            continue;
        int64_t most = rows[term].most;
        char *text = xasprintf("%" PRId64, values[term].value < most ? values[term].value : most);
        strmap_add(&pace, rows[term].name, text);
        free(text);
    }
    if (preview->text[0])
        strmap_add(&pace, PREVIEW, preview->text);
    return pace;
}

static bool merge_preview(struct terms *terms, const char *text)
{
    struct jobid id;
    if (!jobid_parse(text, &id))
        return false;
    if (!terms->preview.text[0])
        terms->preview = id;
    return jobid_equal(&terms->preview, &id);
}

static bool merge_value(struct terms *terms, const struct strpair *pair)
{
    struct error unused;
    if (strcmp(pair->name, PREVIEW) == 0)
        return merge_preview(terms, pair->value);
    for (int term = 0; pair->value && term < TERM_COUNT; term++) {
        const struct row *row = &rows[term];
        int64_t value;
        if (strcmp(pair->name, row->name) != 0)
            continue;
        if (!units_number(pair->value, row->kind == KIND_WIDTH, row->most, &value, &unused))
            return false;
        if (is_stricter(row, value, terms->values[term]))
            terms->values[term] = KNOWN_NUMBER(value);
        return true;
    }
    return false;
}

static bool merge_condition(struct terms *terms, const char *condition)
{
    struct error unused;
    if (strlist_has(&terms->where, condition))
        return true;
    if (terms->where.count == REQUEST_CONDITIONS_MAX ||
        !request_check_condition(condition, &unused))
        return false;
    strlist_add(&terms->where, condition);
    return true;
}

/* 0 if it is missing or cannot be read. */
static int64_t span_in(const struct strmap *pace, enum term term)
{
    const char *text = strmap_get(pace, rows[term].name);
    int64_t span_ms;
    struct error unused;
    return text && units_number(text, 0, rows[term].most, &span_ms, &unused) ? span_ms : 0;
}

struct timing terms_timing_in(const struct strmap *pace)
{
    return (struct timing){span_in(pace, TERM_DELAY_MS), span_in(pace, TERM_SPLAY_MS)};
}

static void merge_timing(struct terms *terms, struct timing timing)
{
    if (!terms->reported || timing.delay_ms < terms->soonest.delay_ms)
        terms->soonest.delay_ms = timing.delay_ms;
    if (!terms->reported || timing.splay_ms < terms->soonest.splay_ms)
        terms->soonest.splay_ms = timing.splay_ms;
}

static bool is_unwaited(struct timing timing, int64_t age_ms)
{
    return timing.splay_ms || (timing.delay_ms && timing.delay_ms > age_ms);
}

bool terms_agree_on_timing(const struct terms *terms, int64_t age_ms, struct timing *timing)
{
    *timing =
        (struct timing){terms->values[TERM_DELAY_MS].value, terms->values[TERM_SPLAY_MS].value};
    return is_unwaited(*timing, age_ms) == is_unwaited(terms->soonest, age_ms);
}

void terms_merge(struct terms *terms, const struct strmap *pace, const struct strlist *where)
{
    if (strmap_has(pace, rows[TERM_PARALLEL].name)) {
        merge_timing(terms, terms_timing_in(pace));
        terms->reported = true;
    }
    for (size_t i = 0; i < pace->count; i++)
        terms->unreadable |= !merge_value(terms, &pace->items[i]);
    for (size_t i = 0; i < where->count; i++)
        terms->unreadable |= !merge_condition(terms, where->items[i]);
}

void terms_impose(const struct terms *terms, struct pacing *pacing, size_t window, size_t total)
{
    for (int term = 0; term < TERM_COUNT; term++) {
        const struct row *row = &rows[term];
        int64_t value = terms->values[term].value;
        if (!terms->values[term].known || row->kind == KIND_FACT || row->kind == KIND_GATE ||
            pacing->settings[row->key].origin == ORIGIN_COMMAND_LINE ||
            !is_stricter(row, value, value_of(row, pacing, total)))
            continue;
        if (term == TERM_PARALLEL && !pacing_has(pacing, row->key) && (size_t)value == window)
            continue;
        char *text = row->kind == KIND_SWITCH ? xstrdup("")
                     : row->kind != KIND_WAIT ? xasprintf("%" PRId64, value)
                     : value % SECOND_MS      ? xasprintf("%" PRId64 "ms", value)
                                              : xasprintf("%" PRId64 "s", value / SECOND_MS);
        pacing_set(pacing, row->key, text, ORIGIN_TERMS);
        free(text);
    }
}

bool terms_have_gate(const struct terms *terms, enum pacing_key gate)
{
    for (int term = 0; term < TERM_COUNT; term++)
        if (rows[term].kind == KIND_GATE && rows[term].key == gate)
            return terms->values[term].known;
    return false;
}

void terms_free(struct terms *terms)
{
    strlist_free(&terms->where);
    *terms = (struct terms){0};
}
