#include "trigger/job/past.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "trigger/job/records.h"

#define RECORD_SIZE_MAX ((size_t)1 << 30)

static bool take_host(struct past *past, const json_t *line)
{
    struct host host = {
        .name = (char *)wire_text(line, "name"),
        .address = (char *)wire_text(line, "address"),
        .certname = (char *)wire_text(line, "certname"),
        .proxy = (char *)wire_text(line, "proxy"),
    };
    int64_t port = wire_number(line, "port", 0);
    /* The name is printed as it is, and names files under --outdir. */
    if (!host.name || !text_made_of(host.name, TEXT_ALNUM ".-_:[]%") || *host.name == '.' ||
        port < 1 || port > UINT16_MAX)
        return false;
    host.port = (int)port;
    hosts_add(&past->hosts, &host);
    return true;
}

static void take_mark(struct past *past, json_t *line)
{
    const char *type = wire_text(line, "type");
    int64_t host = wire_number(line, "n", -1);
    if (type && strcmp(type, "end") == 0) {
        past->ended = true;
        return;
    }
    if (!type || host < 0 || (uint64_t)host >= past->hosts.count) {
        past->doubtful = true;
        return;
    }
    struct past_host *fate = &past->fates[host];
    if (strcmp(type, "sent") == 0 || strcmp(type, "unsent") == 0) {
        fate->sent = *type == 's';
    } else if (strcmp(type, "accepted") == 0 || strcmp(type, "volatile") == 0) {
        fate->accepted = true;
        fate->is_volatile |= *type == 'v';
    } else if (strcmp(type, "result") == 0) {
        json_decref(fate->result);
        fate->result = json_incref(line);
        enum outcome outcome = OUTCOME_UNKNOWN;
        outcome_parse(wire_text(line, "outcome"), &outcome);
        fate->accepted |= outcome == OUTCOME_STARTED || outcome == OUTCOME_RUNNING;
        fate->is_volatile |= wire_flag(line, "volatile");
        fate->timed_out |= outcome == OUTCOME_TIMEOUT && wire_flag(line, "provisional");
    }
}

bool past_parse(struct past *past, const char *bytes, size_t length, struct error *error)
{
    const char *end = bytes + length;
    past->header = records_next_line(&bytes, end);
    int64_t version = wire_number(past->header, "v", 0);
    if (version > RECORD_VERSION)
        return error_set(error, "a newer rouse wrote it");
    int64_t count = wire_number(past->header, "hosts", 0);
    bool whole = version == RECORD_VERSION && count > 0 &&
                 jobid_parse(wire_text(past->header, "job"), &past->job) &&
                 wire_text(json_object_get(past->header, "request"), "op");
    while (whole && past->hosts.count < (uint64_t)count) {
        json_t *line = records_next_line(&bytes, end);
        whole = take_host(past, line);
        json_decref(line);
    }
    if (!whole)
        return error_set(error, "it is damaged");
    past->fates = xcalloc(past->hosts.count, sizeof *past->fates);
    while (bytes < end) {
        json_t *line = records_next_line(&bytes, end);
        take_mark(past, line);
        json_decref(line);
    }
    return true;
}

bool past_load(struct past *past, const char *state_dir, const struct jobid *job,
               struct error *error)
{
    int fd = records_open(state_dir, job->text, O_RDONLY);
    if (fd < 0)
        return error_errno(error, "the record of job %s", job->text);
    /* The lock first: only if it is free before the read is nothing missing from what is read. */
    past->alive = records_is_locked(fd);
    struct buffer text = {0};
    bool ok = file_read_fd(fd, "reading it", RECORD_SIZE_MAX, &text, error) &&
              past_parse(past, buffer_text(&text), text.length, error) &&
              (jobid_equal(&past->job, job) || error_set(error, "it is that of another job"));
    buffer_free(&text);
    close(fd);
    /* Marks are not synced, so a crash of this machine can take the last ones with it. */
    char *boot_id = records_boot_id();
    const char *written_in = wire_text(past->header, "boot_id");
    if (!past->ended && !past->alive && !(written_in && strcmp(written_in, boot_id) == 0))
        past->doubtful = true;
    free(boot_id);
    errno = EINVAL;
    return ok || error_set(error, "cannot use the record of job %s: %s", job->text, error->text);
}

bool past_result(const struct past *past, size_t host, struct result *result)
{
    const struct past_host *fate = &past->fates[host];
    if (!fate->result) {
        if (past->alive)
            result_set(result, OUTCOME_RUNNING, "%s", fate->sent ? "" : "its turn has not come");
        else if (fate->sent || past->doubtful)
            result_set(result, OUTCOME_UNKNOWN, "rouse ended before the node answered");
        else
            result_set(result, OUTCOME_SKIPPED, "rouse ended before its turn came");
        return result->outcome == OUTCOME_SKIPPED;
    }
    result_from_json(result, fate->result);
    for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
        struct buffer bytes = {0};
        if (wire_get_bytes(json_object_get(fate->result, channel_names[channel]), &bytes))
            tape_add(&result->output[channel], bytes.data, bytes.length);
        buffer_free(&bytes);
    }
    result->truncated |= !past_has_output(past, host);
    return outcome_kind(result->outcome) != OUTCOME_KIND_OPEN &&
           result->outcome != OUTCOME_STARTED && !wire_flag(fate->result, "provisional");
}

bool past_has_output(const struct past *past, size_t host)
{
    return !wire_flag(past->fates[host].result, "output_on_node");
}

void past_free(struct past *past)
{
    for (size_t i = 0; past->fates && i < past->hosts.count; i++)
        json_decref(past->fates[i].result);
    free(past->fates);
    hosts_free(&past->hosts);
    json_decref(past->header);
    *past = (struct past){0};
}
