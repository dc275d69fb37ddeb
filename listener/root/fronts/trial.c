/* For `roused --check`: has a confined checker try the credentials as a front would. */
#include <stdlib.h>

#include "listener/root/fronts/child.h"

static struct {
    struct child *checker;
    struct identity *identity;
    struct strlist *warnings;
    struct error *error;
    bool ready;
} trial;

static void conclude(void)
{
    child_dismiss(trial.checker, 0);
    trial.checker = NULL;
}

static bool on_frame(const struct frame *frame)
{
    if (frame->type == FRAME_WARNING) {
        strlist_add(trial.warnings, frame->bytes);
        return true;
    }
    trial.ready = frame->type == FRAME_READY;
    if (trial.ready)
        *trial.identity = child_identity(frame);
    else if (frame->type == FRAME_FAILED || frame->type == FRAME_ERROR)
        error_set(trial.error, "%s", frame->bytes);
    else
        return false;
    conclude();
    return true;
}

static void on_lost(const char *cause)
{
    error_set(trial.error, "the process that checks the certificates %s", cause);
    conclude();
}

bool gateway_check(const struct gateway_settings *settings, struct identity *identity,
                   struct strlist *warnings, struct error *error)
{
    static const struct child_handler handler = {on_frame, on_lost};
    struct event_base *base = event_base_new();
    if (!base)
        return error_errno(error, "cannot make an event loop");
    struct sockets wanted;
    struct plan plan = {0};
    trial.identity = identity;
    trial.warnings = warnings;
    trial.error = error;
    trial.ready = false;
    if (sockets_parse(&settings->listen, &wanted, error) && plan_read(&plan, settings, error))
        trial.checker = child_start(base, &(struct child_order){.plan = &plan}, &handler, error);
    while (trial.checker)
        child_wait(trial.checker);
    children_finish();
    plan_free(&plan);
    free(wanted.items);
    event_base_free(base);
    return trial.ready;
}
