#include "listener/ctl/local.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "listener/ctl/ask.h"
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
    struct request typed = {0};
    struct reply reply;
    schema_read(request_fields, VARIANT_ALL, request, &typed);
    bool asked = ask_listener(&config->gateway, &typed, &reply, &error);
    json_decref(request);
    request_free(&typed);
    enum outcome outcome = reply.result.outcome;
    const char *message = reply.result.message;
    bool good = outcome_kind(outcome) == OUTCOME_KIND_GOOD;
    if (!asked)
        log_info("%s", error.text);
    else if (!good)
        log_info("%s: %s", outcome_name(outcome), message ? message : "no reason given");
    else if (*reply.result.job.text)
        printf("%s %s\n", outcome_name(outcome), reply.result.job.text);
    reply_free(&reply);
    if (!asked)
        return EXIT_BROKEN;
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
