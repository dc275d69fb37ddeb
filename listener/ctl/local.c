#include "listener/ctl/local.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "listener/ctl/check.h"
#include "listener/root/engine/agent.h"
#include "listener/root/serve/request.h"
#include "listener/root/store/store.h"
#include "listener/root/system/log.h"

static struct config *load(const char *path)
{
    struct error error;
    struct strlist sources = {0};
    struct config *config = config_salvage(path, &sources, &error);
    strlist_free(&sources);
    if (!config)
        log_info("%s", error.text);
    return config;
}

/* Takes over the request. */
static int ask(const struct config *config, json_t *request)
{
    struct error error;
    json_t *reply = gateway_ask(&config->gateway, request, &error);
    json_decref(request);
    if (!reply) {
        log_info("%s", error.text);
        return EXIT_BROKEN;
    }
    enum outcome outcome = OUTCOME_UNKNOWN;
    outcome_parse(wire_text(reply, "outcome"), &outcome);
    const char *message = wire_text(reply, "message");
    bool good = outcome_kind(outcome) == OUTCOME_KIND_GOOD;
    if (!good)
        log_info("%s: %s", outcome_name(outcome), message ? message : "no reason given");
    else if (wire_text(reply, "job"))
        printf("%s %s\n", outcome_name(outcome), wire_text(reply, "job"));
    json_decref(reply);
    return good ? EXIT_SUCCESS : EXIT_FAILURE;
}

static json_t *compose(const struct local_order *order, struct error *error)
{
    int64_t delay_ms = 0;
    if (order->delay && !units_duration(order->delay, &delay_ms, error))
        return NULL;
    json_t *params = request_params_from(order->words + 1, order->word_count - 1, error);
    if (!params)
        return NULL;
    /* Never waits: the run that asks may be the one that the new job has to wait for. */
    json_t *request = json_pack("{si ss so sb sI}", "v", WIRE_VERSION, "op", "start", "params",
                                params, "wait", false, "delay_ms", (json_int_t)delay_ms);
    wire_set_text(request, "action", order->words[0]);
    wire_set_text(request, "reason", order->reason);
    return request;
}

int local_request(const char *config_path, const struct local_order *order)
{
    struct error error;
    json_t *request = compose(order, &error);
    if (!request) {
        log_info("%s", error.text);
        return EXIT_BROKEN;
    }
    struct config *config = load(config_path);
    int status = config ? ask(config, json_incref(request)) : EXIT_BROKEN;
    json_decref(request);
    config_free(config);
    return status;
}

int local_recover(const char *config_path)
{
    struct config *config = load(config_path);
    if (!config)
        return EXIT_BROKEN;
    store_locate(config->gateway.state_dir, config->gateway.runtime_dir);
    struct strlist open = {0};
    store_list(SHELF_OPEN, &open);
    const struct puppet *puppet = config_engine(config);
    bool needed = open.count || (puppet && agent_disabled_by_us(puppet));
    int status =
        needed ? ask(config, json_pack("{si ss}", "v", WIRE_VERSION, "op", "ping")) : EXIT_SUCCESS;
    strlist_free(&open);
    store_close();
    config_free(config);
    return status;
}
