/* crl: collects the file from the caller. A confined process reads it; the warden never does. */
#include <stdlib.h>

#include "listener/root/policy/names.h"
#include "listener/root/serve/handlers.h"

#define UPLOADS_MAX 4
#define UPLOAD_TIMEOUT_MS (2 * MINUTE_MS)

struct upload {
    struct call *call;
    struct buffer bytes;
    struct event *timer;
    bool is_whole;
};

/* Takes over the result. */
static void finish(struct upload *upload, struct result result)
{
    upload->call->server->upload_count--;
    /* At once, since the front that carries the answer is about to be replaced. */
    call_answer_at_once(upload->call, result);
    event_free(upload->timer);
    buffer_free(&upload->bytes);
    free(upload);
}

static void on_verdict(void *context, enum crl_verdict verdict, const char *message)
{
    static const enum outcome outcomes[] = {[CRL_REFUSED] = OUTCOME_INVALID,
                                            [CRL_NOT_STORED] = OUTCOME_BUSY,
                                            [CRL_KNOWN] = OUTCOME_OK,
                                            [CRL_TAKEN] = OUTCOME_CHANGED};
    finish(context, result_saying(outcomes[verdict], "%s", message ? message : ""));
}

static void on_bad_data(void *context)
{
    struct upload *upload = context;
    if (!upload->is_whole)
        finish(upload, result_saying(OUTCOME_INVALID,
                                     "expected lines of \"data\" or \"base64\", %zu bytes in all",
                                     (size_t)upload->call->request.size));
}

static void on_data(void *context, const char *bytes, size_t length)
{
    struct upload *upload = context;
    size_t size = (size_t)upload->call->request.size;
    if (upload->is_whole || upload->bytes.length + length > size) {
        on_bad_data(upload);
        return;
    }
    buffer_add(&upload->bytes, bytes, length);
    upload->is_whole = upload->bytes.length == size;
    if (upload->is_whole) {
        evtimer_del(upload->timer);
        fronts_push_crl(upload->call->server->fronts, upload->bytes.data, size, on_verdict, upload);
    }
}

static void on_gone(void *context)
{
    struct upload *upload = context;
    upload->call->client = NULL;
    if (!upload->is_whole)
        finish(upload, result_saying(OUTCOME_INVALID, "its caller left before the CRL was whole"));
}

static void on_timeout(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    finish(context, result_saying(OUTCOME_INVALID, "the CRL did not arrive in time"));
}

static void begin(struct call *call)
{
    static const struct client_handler handler = {
        .on_data = on_data, .on_bad_data = on_bad_data, .on_gone = on_gone};
    struct upload *upload = xcalloc(1, sizeof *upload);
    upload->call = call;
    upload->timer = evtimer_new(call->server->loop, on_timeout, upload);
    struct timeval timeout = clock_timeval(UPLOAD_TIMEOUT_MS);
    evtimer_add(upload->timer, &timeout);
    call->server->upload_count++;
    if (!call->client) {
        on_gone(upload);
        return;
    }
    client_attach(call->client, &handler, upload);
    reply_send(call->client, (struct reply){.type = REPLY_CONTINUE}, OP_CRL);
}

void serve_crl(struct call *call)
{
    if (!call_permit_named(call, PERMISSION_CRL) || !call_matches(call))
        return;
    if (call->request.dry_run)
        call_answer(call, result_saying(OUTCOME_OK, "would be considered"));
    else if (call->server->upload_count == UPLOADS_MAX)
        call_answer(call, result_saying(OUTCOME_BUSY, "other CRLs are arriving"));
    else if (call_is_audited(call, QUOTA_LOOKS, NULL))
        begin(call);
}
