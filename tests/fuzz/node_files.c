/* What the listener reads back from disk: its records, and Puppet's summary of a run. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "listener/root/engine/agent.h"
#include "listener/root/store/job_file.h"
#include "listener/root/store/run_file.h"

/* What this version writes about a job that it has read must read back as the same job. */
static void check_rewriting(struct job *job)
{
    struct buffer text = {0};
    char *events = job_file_format_events(job);
    job_file_format_request(&text, job);
    buffer_add_text(&text, events);
    struct job *again = job_file_parse(text.data, text.length);
    REQUIRE(again && again->kind == job->kind && again->state == job->state);
    REQUIRE(strcmp(again->run_id.text, job->run_id.text) == 0);
    job_free(again);
    free(events);
    buffer_free(&text);
}

static void read_job(const char *bytes, size_t length)
{
    struct job *job = job_file_parse(bytes, length);
    if (!job)
        return;
    /* Both become file names. */
    REQUIRE(text_made_of(job->id.text, TEXT_ALNUM "-"));
    REQUIRE(!job->run_id.text[0] || text_made_of(job->run_id.text, TEXT_ALNUM "-."));
    REQUIRE(job->action || job->kind == JOB_TOMBSTONE);
    check_rewriting(job);
    job_free(job);
}

static void read_run(const char *bytes, size_t length)
{
    struct run_summary summary = {0};
    for (const char *end; (end = memchr(bytes, '\n', length)); bytes = end + 1) {
        run_summary_add(&summary, bytes, (size_t)(end - bytes));
        length -= (size_t)(end + 1 - bytes);
    }
    REQUIRE(strlen(summary.header.action) <= NAME_LENGTH_MAX);
    result_free(&summary.result);
}

void fuzz(const char *bytes, size_t length)
{
    read_job(bytes, length);
    read_run(bytes, length);
    char *copy = memcpy(xcalloc(length + 1, 1), bytes, length);
    struct agent_summary summary = {0};
    agent_parse_summary(copy, &summary);
    free(copy);
}
