/*
 * roused-front, which only roused starts. It enters its sandbox, parses the credentials, reports,
 * and then serves or judges a CRL. It trusts the warden and nobody else.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/protocol/info.h"
#include "common/protocol/wire.h"
#include "common/tls/credentials.h"
#include "common/tls/issuer.h"
#include "common/tls/mbed.h"
#include "listener/confined/confined.h"
#include "listener/confined/memory.h"
#include "listener/front/accept.h"
#include "listener/front/connection.h"
#include "listener/front/handover.h"
#include "listener/front/limits.h"

static struct {
    struct tls_credentials *credentials;
    bool active;
    bool retired;
} self;

static void on_activity(bool active)
{
    self.active = active;
    if (!active && self.retired)
        _exit(EXIT_SUCCESS);
    memory_note_activity(active);
    if (confined.setup->report_activity) {
        ipc_send(&confined.warden,
                 &(struct message){.type = MESSAGE_ACTIVITY, .numbers = {active}});
        ipc_flush(&confined.warden);
    }
}

/* A CRL or a CA that is out of date can be mended, so it gives UNKNOWN. */
static void answer_standing(const char *query)
{
    size_t length = strcspn(query, " ");
    char *serial = xstrndup(query, length);
    int64_t until;
    enum fault fault =
        issuer_recheck(self.credentials, serial, query + length + !!query[length], &until);
    free(serial);
    enum standing standing = fault == FAULT_NONE ? STANDING_GOOD : STANDING_UNKNOWN;
    if (fault == FAULT_REVOKED || fault == FAULT_UNKNOWN_CA)
        standing = STANDING_REVOKED;
    ipc_send(&confined.warden,
             &(struct message){.type = MESSAGE_STANDING, .numbers = {standing, until}});
}

static bool on_message(UNUSED void *context, const struct message *message)
{
    if (message->type == MESSAGE_SERVE) {
        accept_start(confined.base, confined.setup);
        handover_start(confined.base, confined.setup);
    } else if (message->type == MESSAGE_RETIRE) {
        if (!self.active)
            _exit(EXIT_SUCCESS);
        self.retired = true;
        accept_stop();
        handover_stop();
        connections_retire();
    } else if (message->type == MESSAGE_STANDING_QUERY) {
        answer_standing(message->bytes);
    } else {
        connections_obey(message);
    }
    return true;
}

static struct tls_credentials *load_credentials(void)
{
    struct error error;
    struct tls_credentials *credentials = confined_credentials();
    if (!tls_credentials_check_crl(credentials, &error))
        confined_say((struct message){.type = MESSAGE_ERROR}, error.text);
    else if (!tls_credentials_check_own(credentials, TLS_SERVER, &error))
        confined_say((struct message){.type = MESSAGE_WARNING}, error.text);
    return credentials;
}

static void say_ready(void)
{
    struct crl_info crls[INFO_CRLS_MAX];
    memset(crls, 0, sizeof crls);
    struct message ready = {
        .type = MESSAGE_READY,
        .numbers = {tls_credentials_crl_expires_at(self.credentials)},
        .bytes = (const char *)crls,
        .length = tls_credentials_list_crls(self.credentials, crls, INFO_CRLS_MAX) * sizeof *crls,
        .caller = caller_of(tls_credentials_identity(self.credentials)),
    };
    ipc_send(&confined.warden, &ready);
}

static void judge_offered_crl(void)
{
    static const enum offer_verdict verdicts[] = {[TLS_OFFER_REFUSED] = OFFER_REFUSED,
                                                  [TLS_OFFER_KNOWN] = OFFER_KNOWN,
                                                  [TLS_OFFER_NEWER] = OFFER_NEWER};
    struct tls_file offered = confined_read_file(FRONT_OFFERED_CRL);
    struct buffer merged = {0};
    struct error message;
    /* What had to be kept in runtime_dir gets another chance of the disk. */
    bool keep_known = *confined.setup->files[FRONT_VOLATILE_CRL].name;
    enum offer_verdict verdict = verdicts[tls_credentials_judge_crl(
        self.credentials, offered.bytes.data, offered.bytes.length, keep_known, &merged, &message)];
    ipc_send_bytes(&confined.warden, MESSAGE_CRL_PART, 0, merged.data, merged.length);
    confined_say((struct message){.type = MESSAGE_CRL_VERDICT, .numbers = {verdict}}, message.text);
    buffer_free(&merged);
    tls_file_free(&offered);
}

int main(int argc, char **argv)
{
    if (!confined_check_build(FRONT_NAME, argc, argv))
        return EXIT_FAILURE;
    const char *name = argv[0];
    if (strcmp(name, VERSION_NAME) == 0) {
        printf("roused " ROUSE_VERSION " (%s)\n", mbed_version());
        return EXIT_SUCCESS;
    }
    confined_begin(name, on_message);
    confined_enter_sandbox((struct confinement){
        .name = "the front",
        .descriptors_max = FRONT_DESCRIPTORS_MAX,
        .memory_max = FRONT_MEMORY_MAX,
        .calls = confined.setup->has_handover ? CALLS_TAKING_SOCKETS : CALLS_SERVING,
    });

    self.credentials = load_credentials();
    if (strcmp(name, CHECKER_NAME) == 0) {
        if (*confined.setup->files[FRONT_OFFERED_CRL].name)
            judge_offered_crl();
        else
            say_ready();
        confined_leave(EXIT_SUCCESS);
    }
    struct tls_endpoint *endpoint =
        tls_endpoint_new(self.credentials, TLS_SERVER, confined.setup->session_lifetime_ms);
    tls_endpoint_set_alpn(endpoint, WIRE_REVISION_ALPN);
    connections_start(confined.base, endpoint, &confined.warden, on_activity);
    memory_trim();
    say_ready();
    event_base_dispatch(confined.base);
    _exit(EXIT_FAILURE);
}
