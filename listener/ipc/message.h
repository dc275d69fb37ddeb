/*
 * What the warden and a confined process say to each other. Both are of one build, so numbers are
 * in host order. Decoding does no I/O and trusts nothing: whatever it accepts is bounded and well
 * formed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/protocol/request.h"
#include "listener/ipc/caller.h"

#define MESSAGE_DATA_MAX ((size_t)64 << 10)

/* The comments name the members of struct message that each carries. */
enum message_type {
    /* From a front or a checker, about itself. */
    MESSAGE_READY,   /* caller: the node. numbers: when its CRLs expire. bytes: struct crl_info[] */
    MESSAGE_FAILED,  /* bytes: why it cannot start. numbers: 1 if the TLS files are at fault */
    MESSAGE_WARNING, /* bytes */
    MESSAGE_ERROR,   /* bytes */
    /* From the front that serves. An id names a connection. */
    MESSAGE_DROPPED,   /* caller: its address. bytes: why a connection was dropped */
    MESSAGE_UNTRUSTED, /* caller, bytes: why its certificate was refused */
    MESSAGE_ACTIVITY,  /* numbers: 1 if any connection is open */
    MESSAGE_CALLER,    /* id, caller. numbers: until when it is trusted; 1 if it proceeds unasked */
    MESSAGE_REQUEST,   /* id, bytes: from message_pack_request(). numbers: when it came */
    MESSAGE_INVALID,   /* id, bytes: why the request did not parse */
    MESSAGE_DATA,      /* id, bytes. This or the next answers each MESSAGE_WANT_DATA */
    MESSAGE_BAD_DATA,  /* id */
    MESSAGE_CREDIT,    /* id, numbers: how many bytes of MESSAGE_REPLY have left */
    MESSAGE_HUNG_UP,   /* id: before any reply. It may have left, or only have no more to say */
    MESSAGE_GONE,      /* id */
    MESSAGE_STANDING,  /* numbers: an enum standing, and until when. One for each query, in order */
    /* From a checker. */
    MESSAGE_CRL_PART,    /* bytes: of the CRL to keep */
    MESSAGE_CRL_VERDICT, /* numbers: an enum offer_verdict. bytes: a message */
    /* From the warden. */
    MESSAGE_SERVE,
    MESSAGE_RETIRE,
    MESSAGE_PROCEED,        /* id: this caller's requests may be parsed, until the next type */
    MESSAGE_ASK_AGAIN,      /* the ACL or the node's groups may have changed */
    MESSAGE_REPLY,          /* id, bytes */
    MESSAGE_WANT_DATA,      /* id */
    MESSAGE_END,            /* id */
    MESSAGE_STANDING_QUERY, /* bytes: a caller's serial, a space, and its issuer_id */
    /* From an uplink. An id is a server's place among the URLs. */
    MESSAGE_CONNECTED,    /* id */
    MESSAGE_DISCONNECTED, /* bytes: why */
    MESSAGE_LOOK_UP,      /* id: that server's name, or the proxy's if there is one */
    MESSAGE_REMEMBER,     /* bytes: to be kept for the next uplink */
    /* From a lookup. This or MESSAGE_FAILED answers MESSAGE_NAME. */
    MESSAGE_FOUND, /* bytes: struct in6_addr[] */
    /* From the warden to those two. */
    MESSAGE_REMEMBERED, /* bytes: from an earlier MESSAGE_REMEMBER */
    MESSAGE_CONNECT,    /* bytes: a struct uplink_order. numbers: an enum uplink_start */
    MESSAGE_LOOKED_UP,  /* id. numbers: 1 if it was found. bytes: the lookup's answer */
    MESSAGE_NAME,       /* bytes */
};
#define MESSAGE_TYPE_COUNT (MESSAGE_NAME + 1)

enum offer_verdict {
    OFFER_REFUSED,
    OFFER_KNOWN,
    OFFER_NEWER,
};

enum message_sender {
    FROM_FRONT, /* or from any other confined process */
    FROM_WARDEN,
};

struct message {
    enum message_type type;
    uint32_t id;
    int64_t numbers[2];   /* from 0 to WIRE_NUMBER_MAX: encoding brings them into that range */
    struct caller caller; /* never local */
    const char *bytes;    /* borrowed. Once decoded, an uncounted NUL follows them */
    size_t length;
};

enum decode_status {
    DECODE_BROKEN,
    DECODE_PARTIAL,
    DECODE_WHOLE,
};

void message_encode(struct buffer *out, const struct message *message);
/* Reads the first message of `bytes`. After DECODE_WHOLE, `size` is how many bytes it took. */
enum decode_status message_decode(const char *bytes, size_t length, enum message_sender sender,
                                  struct message *message, size_t *size);

void message_pack_request(struct buffer *out, const struct request *request);
/* Checks types, counts and UTF-8, and leaves the rest to request_check(). Free it either way. */
bool message_unpack_request(const struct message *message, struct request *request);
