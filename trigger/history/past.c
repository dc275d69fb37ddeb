#include "trigger/history/past.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "trigger/history/history.h"

#define RECORD_SIZE_MAX ((size_t)1 << 30)

static bool take_host(struct past *past, const json_t *line)
{
    struct host host = {
        .name = (char *)wire_text(line, "name"),
        .address = (char *)wire_text(line, "address"),
        .certname = (char *)wire_text(line, "certname"),
        .proxy = (char *)wire_text(line, "proxy"),
        .problem = (char *)wire_text(line, "problem"),
    };
    int64_t port = wire_number(line, "port", 0);
    /* The name is printed as it is, and names files under --outdir. */
    if (!host.name || !text_made_of(host.name, TEXT_ALNUM ".-_:[]%") || *host.name == '.' ||
        port < 1 || port > UINT16_MAX)
        return false;
    const char *via = wire_text(line, "via");
    if (via && !via_parse(via, &host.via, &(struct error){0}))
        return false;
    host.port = (int)port;
    hosts_add(&past->hosts, &host);
    return true;
}

static void forget_result(struct past_host *marks)
{
    if (!marks->last)
        return;
    result_free(&marks->last->result);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        buffer_free(&marks->last->output[stream]);
    buffer_free(&marks->last->events);
    free(marks->last);
}

static void take_result(struct past_host *marks, const json_t *line)
{
    forget_result(marks);
    struct past_result *last = marks->last = xcalloc(1, sizeof *last);
    last->result = result_read(line);
    last->provisional = wire_flag(line, "provisional");
    last->output_on_node = wire_flag(line, "output_on_node");
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        wire_get_bytes(json_object_get(line, output_stream_names[stream]), &last->output[stream]);
    last->events_on_node = wire_flag(line, "events_on_node");
    events_pack_json(&last->events, json_object_get(line, "events"));
    /* Leaves out what was just read, which would otherwise stay in memory twice. */
    answer_drop_reserved(&last->result);
    enum outcome outcome = last->result.outcome;
    marks->accepted |= outcome == OUTCOME_STARTED || outcome == OUTCOME_RUNNING;
    marks->is_volatile |= last->result.is_volatile;
    marks->timed_out |= outcome == OUTCOME_TIMEOUT && last->provisional;
}

static void take_mark(struct past *past, const json_t *line)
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
    struct past_host *marks = &past->marks[host];
    if (strcmp(type, "sent") == 0 || strcmp(type, "unsent") == 0) {
        const char *instance = wire_text(line, "instance");
        marks->sent = *type == 's';
        marks->instance = instance ? strtoull(instance, NULL, 16) : 0;
    } else if (strcmp(type, "accepted") == 0 || strcmp(type, "volatile") == 0) {
        marks->accepted = true;
        marks->is_volatile |= *type == 'v';
    } else if (strcmp(type, "cancel") == 0) {
        past->cancelled = true;
    } else if (strcmp(type, "result") == 0) {
        take_result(marks, line);
    }
}

bool past_parse(struct past *past, const char *bytes, size_t length, struct error *error)
{
    const char *end = bytes + length;
    json_t *first = history_next_line(&bytes, end);
    bool has_request = header_read(&past->header, first);
    json_decref(first);
    int64_t version = past->header.version;
    if (version > RECORD_VERSION_GUARDED)
        return error_set(error, "a newer rouse wrote it");
    int64_t count = past->header.host_count;
    bool whole = version >= RECORD_VERSION && count > 0 &&
                 jobid_parse(past->header.job.text, &past->job) && has_request;
    while (whole && past->hosts.count < (uint64_t)count) {
        json_t *line = history_next_line(&bytes, end);
        whole = take_host(past, line);
        json_decref(line);
    }
    if (!whole)
        return error_set(error, "it is damaged");
    past->marks = xcalloc(past->hosts.count, sizeof *past->marks);
    while (bytes < end) {
        json_t *line = history_next_line(&bytes, end);
        take_mark(past, line);
        json_decref(line);
    }
    return true;
}

bool past_load(struct past *past, const char *state_dir, const struct jobid *job,
               struct error *error)
{
    int fd = history_open(state_dir, job->text, O_RDONLY);
    if (fd < 0)
        return error_errno(error, "the record of job %s", job->text);
    /* The lock first: only if it is free before the read is nothing missing from what is read. */
    past->alive = history_is_locked(fd);
    struct buffer text = {0};
    bool ok = file_read_fd(fd, "reading it", RECORD_SIZE_MAX, &text, error) &&
              past_parse(past, buffer_text(&text), text.length, error) &&
              (jobid_equal(&past->job, job) || error_set(error, "it is that of another job"));
    buffer_free(&text);
    close(fd);
    /* Marks are not synced, so a crash of this machine can take the last ones with it. */
    if (!past->ended && !past->alive && !clock_is_this_boot(past->header.boot_id))
        past->doubtful = true;
    errno = EINVAL;
    return ok || error_set(error, "cannot use the record of job %s: %s", job->text, error->text);
}

bool past_answer(const struct past *past, size_t host, struct answer *answer)
{
    const struct past_host *marks = &past->marks[host];
    if (!marks->last) {
        if (past->alive)
            result_set(&answer->result, OUTCOME_RUNNING, "%s",
                       marks->sent ? "" : "its turn has not come");
        else if (marks->sent || past->doubtful)
            result_set(&answer->result, OUTCOME_UNKNOWN, "rouse ended before the node answered");
        else
            result_set(&answer->result, OUTCOME_SKIPPED, "rouse ended before its turn came");
        return answer->result.outcome == OUTCOME_SKIPPED;
    }
    struct result result = result_copy(&marks->last->result);
    answer_add_events(answer, &marks->last->events);
    answer_take_result(answer, &result);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        const struct buffer *bytes = &marks->last->output[stream];
        if (bytes->length)
            spool_add(&answer->output[stream], bytes->data, bytes->length);
    }
    answer->result.truncated |= !past_has_output(past, host);
    return outcome_kind(answer->result.outcome) != OUTCOME_KIND_OPEN &&
           answer->result.outcome != OUTCOME_STARTED && !marks->last->provisional;
}

bool past_has_output(const struct past *past, size_t host)
{
    return !past->marks[host].last || !past->marks[host].last->output_on_node;
}

bool past_has_events(const struct past *past, size_t host)
{
    return !past->marks[host].last || !past->marks[host].last->events_on_node;
}

void past_free(struct past *past)
{
    for (size_t i = 0; past->marks && i < past->hosts.count; i++)
        forget_result(&past->marks[i]);
    free(past->marks);
    hosts_free(&past->hosts);
    header_free(&past->header);
    *past = (struct past){0};
}
