/* crl: collects the file from the caller. A confined process reads it; the warden never does. */
#include <stdlib.h>

#include "common/protocol/wire.h"
#include "listener/root/serve/call.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/warden.h"

#define UPLOADS_MAX 4
#define UPLOAD_TIMEOUT_MS (2 * MINUTE_MS)

struct upload {
    struct call *call; /* NULL once the caller has gone */
    struct buffer bytes;
    size_t size;
    struct event *timer;
    bool offered;
};

static int upload_count;

/* Takes over the result. */
static void finish(struct upload *upload, json_t *result)
{
    if (upload->call)
        call_answer(upload->call, result);
    else
        json_decref(result);
    upload_count--;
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
    json_t *result = result_new(outcomes[verdict]);
    wire_set_text(result, "message", message && *message ? message : NULL);
    finish(context, result);
}

static void on_data(void *context, const char *bytes, size_t length)
{
    struct upload *upload = context;
    if (upload->offered)
        return;
    if (bytes)
        buffer_add(&upload->bytes, bytes, length);
    if (!bytes || upload->bytes.length > upload->size) {
        finish(upload, result_line(OUTCOME_INVALID,
                                   "expected lines of \"data\" or \"base64\", "
                                   "%zu bytes in all",
                                   upload->size));
    } else if (upload->bytes.length == upload->size) {
        upload->offered = true;
        evtimer_del(upload->timer);
        fronts_push_crl(warden_fronts(), upload->bytes.data, upload->size, on_verdict, upload);
    }
}

static void on_bad_data(void *context)
{
    on_data(context, NULL, 0);
}

static void on_gone(void *context)
{
    struct upload *upload = context;
    call_hand_over(upload->call);
    upload->call = NULL;
    if (!upload->offered)
        finish(upload, NULL);
}

static void on_timeout(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    finish(context, result_line(OUTCOME_INVALID, "the CRL did not arrive in time"));
}

static void begin(struct call *call)
{
    static const struct client_handler handler = {
        .on_data = on_data, .on_bad_data = on_bad_data, .on_gone = on_gone};
    struct upload *upload = xcalloc(1, sizeof *upload);
    upload->call = call;
    upload->size = (size_t)wire_number(call->request, "size", 0);
    upload->timer = evtimer_new(warden_loop(), on_timeout, upload);
    warden_arm(upload->timer, UPLOAD_TIMEOUT_MS);
    upload_count++;
    call_audit(call);
    client_attach(call->client, &handler, upload);
    reply_send(call->client, json_pack("{ss}", "type", "continue"));
}

void serve_crl(struct call *call)
{
    if (!call_permit_named(call, "crl") || !call_matches(call))
        return;
    if (wire_flag(call->request, "dry_run"))
        call_answer(call, result_line(OUTCOME_OK, "would be considered"));
    else if (upload_count == UPLOADS_MAX)
        call_answer(call, result_line(OUTCOME_BUSY, "other CRLs are arriving"));
    else
        begin(call);
}
