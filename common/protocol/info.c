#include "common/protocol/info.h"

#define ALWAYS .required = VARIANT_ALL
#define MEMBER(type, name) #name, FIELD(struct type, name)
#define NESTED(type, name) #name, FIELD_NESTED(struct type, name)

const char *const node_state_names[] = {"", "idle", "running", "held", NULL};

static const struct field job_info_fields[] = {
    {MEMBER(job_info, job), FIELD_CHARS, ALWAYS},
    {MEMBER(job_info, action), FIELD_TEXT, ALWAYS},
    {MEMBER(job_info, caller), FIELD_TEXT, ALWAYS},
    {MEMBER(job_info, age_ms), .type = FIELD_MAYBE_NUMBER},
    {MEMBER(job_info, due_ms), .type = FIELD_NUMBER},
    {MEMBER(job_info, unknown), .type = FIELD_UNKNOWN},
    {0},
};

const struct field hold_info_fields[] = {
    {MEMBER(hold_info, job), FIELD_CHARS, ALWAYS},
    {MEMBER(hold_info, caller), FIELD_TEXT, ALWAYS},
    {MEMBER(hold_info, reason), FIELD_TEXT, ALWAYS},
    {MEMBER(hold_info, left_ms), FIELD_NUMBER, ALWAYS},
    {MEMBER(hold_info, unknown), .type = FIELD_UNKNOWN},
    {0},
};

static const struct field disable_info_fields[] = {
    {MEMBER(disable_info, job), FIELD_CHARS, ALWAYS},
    {MEMBER(disable_info, caller), FIELD_TEXT, ALWAYS},
    {MEMBER(disable_info, reason), FIELD_TEXT, ALWAYS},
    {MEMBER(disable_info, age_ms), FIELD_NUMBER, ALWAYS},
    {MEMBER(disable_info, left_ms), .type = FIELD_NUMBER},
    {MEMBER(disable_info, unknown), .type = FIELD_UNKNOWN},
    {0},
};

static const struct field last_run_info_fields[] = {
    {MEMBER(last_run_info, outcome), FIELD_CHOICE, ALWAYS, .names = outcome_names},
    {MEMBER(last_run_info, job), .type = FIELD_CHARS},
    {MEMBER(last_run_info, age_ms), FIELD_NUMBER, ALWAYS},
    {MEMBER(last_run_info, unknown), .type = FIELD_UNKNOWN},
    {0},
};

static const struct field crl_info_fields[] = {
    {MEMBER(crl_info, ca_key), FIELD_CHARS, ALWAYS},
    {MEMBER(crl_info, issued_at), FIELD_NUMBER, ALWAYS},
    {0},
};

const struct field broker_info_fields[] = {
    {MEMBER(broker_info, connected), FIELD_FLAG, ALWAYS},
    {MEMBER(broker_info, server), .type = FIELD_TEXT},
    {MEMBER(broker_info, problem), .type = FIELD_TEXT},
    {MEMBER(broker_info, since_at), FIELD_NUMBER, ALWAYS},
    {MEMBER(broker_info, unknown), .type = FIELD_UNKNOWN},
    {0},
};

static const struct field param_info_fields[] = {
    {MEMBER(param_info, name), FIELD_TEXT, ALWAYS},
    {MEMBER(param_info, pattern), FIELD_TEXT, ALWAYS},
    {MEMBER(param_info, required), FIELD_FLAG, ALWAYS},
    {"default", FIELD(struct param_info, fallback), .type = FIELD_TEXT},
    {MEMBER(param_info, allowed), .type = FIELD_MAYBE_LIST},
    {MEMBER(param_info, unknown), .type = FIELD_UNKNOWN},
    {0},
};

static const struct field action_info_fields[] = {
    {MEMBER(action_info, name), FIELD_TEXT, ALWAYS},
    {MEMBER(action_info, description), FIELD_TEXT, ALWAYS},
    {NESTED(action_info, params), FIELD_OBJECTS, ALWAYS, .fields = param_info_fields},
    {MEMBER(action_info, explicit), FIELD_FLAG, ALWAYS},
    {MEMBER(action_info, exclusive), FIELD_FLAG, ALWAYS},
    {MEMBER(action_info, needs_reason), FIELD_FLAG, ALWAYS},
    {MEMBER(action_info, timeout_ms), FIELD_NUMBER, ALWAYS},
    {MEMBER(action_info, parallel), .type = FIELD_TEXT},
    {MEMBER(action_info, max_fail), .type = FIELD_TEXT},
    {MEMBER(action_info, unknown), .type = FIELD_UNKNOWN},
    {0},
};

#define IN_STATUS .required = VARIANT(OP_STATUS)
#define IN_ACTIONS .required = VARIANT(OP_ACTIONS)

const struct field info_fields[] = {
    {MEMBER(info, version), .type = FIELD_TEXT},
    {MEMBER(info, caller), .type = FIELD_TEXT},
    {MEMBER(info, now_at), .type = FIELD_NUMBER},
    {MEMBER(info, state), FIELD_CHOICE, .names = node_state_names},
    {NESTED(info, running), FIELD_OBJECTS, IN_STATUS, .fields = job_info_fields},
    {MEMBER(info, waiting), FIELD_NUMBER, IN_STATUS},
    {NESTED(info, queue), FIELD_OBJECTS, IN_STATUS, .fields = job_info_fields},
    {MEMBER(info, disabled), .type = FIELD_TEXT},
    {NESTED(info, hold), FIELD_OBJECT, .fields = hold_info_fields},
    {NESTED(info, disable), FIELD_OBJECT, .fields = disable_info_fields},
    {MEMBER(info, groups), FIELD_LIST, IN_STATUS},
    {MEMBER(info, cert_expires_at), .type = FIELD_NUMBER},
    {MEMBER(info, crl_expires_at), .type = FIELD_NUMBER},
    {NESTED(info, crls), FIELD_OBJECTS, .fields = crl_info_fields},
    {NESTED(info, broker), FIELD_OBJECT, .fields = broker_info_fields},
    {MEMBER(info, trouble), .type = FIELD_LIST},
    {NESTED(info, last_run), FIELD_OBJECT, .fields = last_run_info_fields},
    {NESTED(info, actions), FIELD_OBJECTS, IN_ACTIONS, .fields = action_info_fields},
    {MEMBER(info, also), FIELD_LIST, IN_ACTIONS},
    {MEMBER(info, facts), FIELD_MAP, .required = VARIANT(OP_FACTS)},
    {MEMBER(info, unknown), .type = FIELD_UNKNOWN},
    {0},
};
