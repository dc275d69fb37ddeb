/* The way to a node, in order. Whatever fails says at which step. */
#pragma once

enum connection_step {
    STEP_LOOKUP,
    STEP_CONNECT,
    STEP_PROXY,
    /* Through a broker, the three above lead to it, and these follow. */
    STEP_BROKER_GREETING,
    STEP_BROKER_CERTIFICATE,
    STEP_BROKER_LOGIN,
    STEP_BROKER_STREAM,

    STEP_HANDSHAKE,
    STEP_NODE_CERTIFICATE,
    STEP_OWN_CERTIFICATE,
    STEP_REPLY,
};
