#include "trigger/rollout/pacing.h"

#include <stdlib.h>

#include "common/base/words.h"

enum value_kind {
    VALUE_SWITCH,
    VALUE_TEXT,
    VALUE_TIME,
    VALUE_HOSTS,
    VALUE_SOME_HOSTS, /* not 0 */
};

static const struct {
    const char *name;
    enum value_kind kind;
    bool needs_results;
    bool is_gate;
} keys[PACING_COUNT] = {
    [PACING_CANARY] = {"canary", VALUE_HOSTS, .needs_results = true},
    [PACING_MAX_FAIL] = {"max-fail", VALUE_HOSTS, .needs_results = true},
    [PACING_WAIT_BACK] = {"wait-back", VALUE_SWITCH, .needs_results = true},
    [PACING_PARALLEL] = {"parallel", VALUE_SOME_HOSTS, .needs_results = false},
    [PACING_BATCH] = {"batch", VALUE_SOME_HOSTS, .needs_results = false},
    [PACING_BATCH_WAIT] = {"batch-wait", VALUE_TIME, .needs_results = false},
    [PACING_QUORUM] = {"quorum", VALUE_SOME_HOSTS, .needs_results = false},
    [PACING_ALLOW_DOWN] = {"allow-down", VALUE_HOSTS, .needs_results = false},
    [PACING_KEEP_TRYING] = {"keep-trying", VALUE_TIME, .needs_results = false},
    [PACING_BEFORE] = {"before", VALUE_TEXT, true, .is_gate = true},
    [PACING_AFTER] = {"after", VALUE_TEXT, true, .is_gate = true},
    [PACING_HOOK_TIMEOUT] = {"hook-timeout", VALUE_TIME, .needs_results = false},
    [PACING_CHECK] = {"check", VALUE_TEXT, true, .is_gate = true},
    [PACING_CHECK_FOR] = {"check-for", VALUE_TIME, .needs_results = false},
    [PACING_CONFIRM] = {"confirm", VALUE_SWITCH, true, .is_gate = true},
};

const char *pacing_name(enum pacing_key key)
{
    return keys[key].name;
}

bool pacing_needs_results(enum pacing_key key)
{
    return keys[key].needs_results;
}

bool pacing_is_gate(enum pacing_key key)
{
    return keys[key].is_gate;
}

static bool parse(enum value_kind kind, const char *text, struct pacing_setting *setting)
{
    struct error unused;
    if (kind == VALUE_SWITCH || kind == VALUE_TEXT)
        return true;
    if (kind == VALUE_TIME)
        return units_duration(text, &setting->span_ms, &unused);
    return units_share(text, &setting->share, &unused) &&
           (kind == VALUE_HOSTS || setting->share.amount > 0);
}

void pacing_set(struct pacing *pacing, enum pacing_key key, const char *text, enum origin origin)
{
    struct pacing_setting setting = {.origin = origin};
    if (!parse(keys[key].kind, text, &setting))
        return;
    setting.text = xstrdup(text);
    pacing_unset(pacing, key);
    pacing->settings[key] = setting;
}

void pacing_unset(struct pacing *pacing, enum pacing_key key)
{
    free(pacing->settings[key].text);
    pacing->settings[key] = (struct pacing_setting){0};
}

bool pacing_given(const struct pacing *pacing, enum pacing_key key)
{
    return pacing->settings[key].origin >= ORIGIN_EARLIER_JOB;
}

bool pacing_has(const struct pacing *pacing, enum pacing_key key)
{
    return pacing->settings[key].origin != ORIGIN_NONE;
}

const char *pacing_text(const struct pacing *pacing, enum pacing_key key)
{
    return pacing->settings[key].text;
}

int64_t pacing_span_ms(const struct pacing *pacing, enum pacing_key key, int64_t otherwise)
{
    return pacing_has(pacing, key) ? pacing->settings[key].span_ms : otherwise;
}

bool pacing_share(const struct pacing *pacing, enum pacing_key key, struct share *share)
{
    if (pacing->settings[key].origin)
        *share = pacing->settings[key].share;
    return pacing->settings[key].origin != ORIGIN_NONE;
}

struct strmap pacing_flags(const struct pacing *pacing)
{
    struct strmap flags = {0};
    for (int key = 0; key < PACING_COUNT; key++)
        if (pacing_given(pacing, key))
            strmap_add(&flags, keys[key].name, pacing->settings[key].text);
    return flags;
}

void pacing_describe(struct buffer *out, const struct pacing *pacing)
{
    for (int key = 0; key < PACING_COUNT; key++) {
        if (pacing->settings[key].origin < ORIGIN_TERMS)
            continue;
        buffer_printf(out, " --%s", keys[key].name);
        if (keys[key].kind == VALUE_TEXT) {
            buffer_add_char(out, ' ');
            words_quote(out, pacing->settings[key].text);
        } else if (keys[key].kind != VALUE_SWITCH) {
            buffer_printf(out, " %s", pacing->settings[key].text);
        }
    }
}

void pacing_free(struct pacing *pacing)
{
    for (int key = 0; key < PACING_COUNT; key++)
        pacing_unset(pacing, key);
}
