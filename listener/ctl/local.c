#include "listener/ctl/local.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/units.h"
#include "listener/ctl/ask.h"
#include "listener/root/config/config.h"
#include "listener/root/engine/agent.h"
#include "listener/root/policy/params.h"
#include "listener/root/store/places.h"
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

static int ask(const struct config *config, const struct request *request)
{
    struct error error;
    struct reply reply;
    bool asked = ask_listener(&config->fronts, request, &reply, &error);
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

int local_request(const char *config_path, const struct local_order *order)
{
    /* Never waits: the run that asks may be the one that the new job has to wait for. */
    struct request request = {.op = OP_START,
                              .action = xstrdup(order->words[0]),
                              .reason = xstrdup_or_null(order->reason),
                              .wait = MAYBE_FALSE};
    struct error error;
    struct config *config = NULL;
    if ((!order->delay || units_duration(order->delay, &request.delay_ms, &error)) &&
        params_from_words(order->words + 1, order->word_count - 1, &request.params, &error))
        config = load(config_path);
    else
        log_info("%s", error.text);
    int status = config ? ask(config, &request) : EXIT_BROKEN;
    request_free(&request);
    config_free(config);
    return status;
}

int local_recover(const char *config_path)
{
    struct config *config = load(config_path);
    if (!config)
        return EXIT_BROKEN;
    struct error ignored;
    struct places places = {.directories = {config->fronts.state_dir, config->fronts.runtime_dir}};
    struct strlist open = {0};
    const struct puppet *puppet = config_engine(config);
    bool needed = !places_list(&places, FOLDER_OPEN, &open, &ignored) || open.count ||
                  (puppet && agent_state(puppet, config->fronts.state_dir, &ignored) == AGENT_HELD);
    int status = needed ? ask(config, &(struct request){.op = OP_PING}) : EXIT_SUCCESS;
    strlist_free(&open);
    config_free(config);
    return status;
}
