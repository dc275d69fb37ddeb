#include "listener/root/fronts/offers.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/tls/credentials.h"
#include "listener/root/config/ownership.h"
#include "listener/root/fronts/child.h"
#include "listener/root/fronts/fronts.h"

#define OFFERS_WAITING_MAX 8

struct offer {
    STAILQ_ENTRY(offer) link;
    struct sealed crl; /* {0} if it could not be kept, and `message` says why */
    enum crl_verdict verdict;
    struct error message;
    void (*done)(void *context, enum crl_verdict verdict, const char *message);
    void *context;
};

static struct {
    struct event_base *base;
    const struct gateway_settings *settings;
    void (*on_stored)(void);
    STAILQ_HEAD(, offer) queue; /* the first is the one in hand */
    size_t count;
    struct event *next;
    struct child *checker;
    struct buffer merged;
    bool stored; /* and waits for its front */
} offers;

static void answer(enum crl_verdict verdict)
{
    struct offer *offer = STAILQ_FIRST(&offers.queue);
    STAILQ_REMOVE_HEAD(&offers.queue, link);
    offers.count--;
    offers.stored = false;
    event_active(offers.next, EV_TIMEOUT, 0);
    offer->done(offer->context, verdict, offer->message.text);
    sealed_free(&offer->crl);
    free(offer);
}

static void dismiss_checker(void)
{
    child_dismiss(offers.checker, 0);
    offers.checker = NULL;
    buffer_free(&offers.merged);
}

static bool store(struct error *message)
{
    const struct buffer *crl = &offers.merged;
    char *lasting = xasprintf("%s/" PUSHED_CRL_NAME, offers.settings->state_dir);
    char *passing = xasprintf("%s/" PUSHED_CRL_NAME, offers.settings->runtime_dir);
    struct error error;
    bool ok = file_replace(lasting, crl->data, crl->length, 0644, FILE_SYNCED, &error);
    if (ok) {
        unlink(passing);
    } else {
        struct error second;
        ok = directory_make(offers.settings->runtime_dir, 0700, &second) &&
             file_replace(passing, crl->data, crl->length, 0644, FILE_CACHED, &second);
        if (ok)
            error_set(message, "%s; it lasts only until a reboot (%s)", message->text, error.text);
        else
            error_set(message, "%s; %s", error.text, second.text);
    }
    free(lasting);
    free(passing);
    return ok;
}

/* What had to be kept in runtime_dir gets another chance of the disk. */
static void take_up_passing(void)
{
    struct error ignored;
    char *passing = xasprintf("%s/" PUSHED_CRL_NAME, offers.settings->runtime_dir);
    if (!ownership_check(passing, &ignored) ||
        !file_read(passing, TLS_CRL_FILE_MAX, &offers.merged, &ignored))
        buffer_free(&offers.merged);
    free(passing);
}

static void take_verdict(const struct frame *frame)
{
    struct offer *offer = STAILQ_FIRST(&offers.queue);
    error_set(&offer->message, "%s", frame->bytes);
    if (frame->numbers[0] == TLS_OFFER_NEWER)
        offer->verdict = CRL_TAKEN;
    else
        offer->verdict = frame->numbers[0] == TLS_OFFER_KNOWN ? CRL_KNOWN : CRL_REFUSED;
    if (offer->verdict == CRL_KNOWN && !offers.merged.length)
        take_up_passing();
    bool to_keep = offer->verdict != CRL_REFUSED && offers.merged.length;
    offers.stored = to_keep && store(&offer->message);
    dismiss_checker();
    if (!offers.stored) {
        answer(to_keep ? CRL_NOT_STORED : offer->verdict);
        return;
    }
    offers.on_stored();
    if (fronts_are_settled())
        offers_resume();
}

static void on_lost(const char *cause)
{
    error_set(&STAILQ_FIRST(&offers.queue)->message, "the CRL was not judged: its checker %s",
              cause);
    dismiss_checker();
    answer(CRL_REFUSED);
}

static bool on_frame(const struct frame *frame)
{
    if (frame->type == FRAME_CRL_PART && offers.merged.length + frame->length <= TLS_CRL_FILE_MAX)
        buffer_add(&offers.merged, frame->bytes, frame->length);
    else if (frame->type == FRAME_VERDICT)
        take_verdict(frame);
    else if (frame->type == FRAME_FAILED)
        on_lost("could not start");
    else /* The front has made the same remarks. */
        return frame->type == FRAME_WARNING || frame->type == FRAME_ERROR;
    return true;
}

static void on_next(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    static const struct child_handler handler = {on_frame, on_lost};
    struct offer *offer = STAILQ_FIRST(&offers.queue);
    if (!offer || offers.checker || offers.stored || !fronts_are_settled())
        return;
    struct child_order order = {.plan = fronts_plan(), .offered_crl = &offer->crl};
    if (offer->crl.name)
        offers.checker = child_start(offers.base, &order, &handler, &offer->message);
    if (!offers.checker)
        answer(CRL_NOT_STORED);
}

void gateway_offer_crl(const char *bytes, size_t length,
                       void (*done)(void *context, enum crl_verdict verdict, const char *message),
                       void *context)
{
    struct offer *offer = xcalloc(1, sizeof *offer);
    offer->done = done;
    offer->context = context;
    if (offers.count < OFFERS_WAITING_MAX)
        sealed_from_bytes(&offer->crl, "the pushed CRL", bytes, length, &offer->message);
    else
        error_set(&offer->message, "%d other CRLs are waiting to be judged", OFFERS_WAITING_MAX);
    STAILQ_INSERT_TAIL(&offers.queue, offer, link);
    offers.count++;
    event_active(offers.next, EV_TIMEOUT, 0);
}

void offers_resume(void)
{
    if (offers.stored)
        answer(STAILQ_FIRST(&offers.queue)->verdict);
    else if (offers.count)
        event_active(offers.next, EV_TIMEOUT, 0);
}

void offers_start(struct event_base *base, const struct gateway_settings *settings,
                  void (*on_stored)(void))
{
    offers.base = base;
    offers.settings = settings;
    offers.on_stored = on_stored;
    offers.next = evtimer_new(base, on_next, NULL);
    STAILQ_INIT(&offers.queue);
}

void offers_stop(void)
{
    dismiss_checker();
    offers_resume();
    while (offers.count) {
        error_set(&STAILQ_FIRST(&offers.queue)->message, "the listener is stopping");
        answer(CRL_NOT_STORED);
    }
    event_free(offers.next);
}
