/*
 * The group @online: the nodes that are connected to the broker. Their names are the broker's word,
 * so each can select a host, and changes nothing about the certificate that the host must show.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/strlist.h"

#define ONLINE_GROUP "online"

struct inventory;

/* Adds the names of the nodes' certificates. */
struct online_source {
    bool (*list)(void *context, struct strlist *names, struct error *error);
    void *context;
};

/* Asks the source, and declares the group. It is no part of @all. */
bool online_load(struct inventory *inventory, const struct online_source *source,
                 struct error *error);
