/* What the listener reads back from disk: its records, and Puppet's summary of a run. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "listener/root/engine/agent.h"
#include "listener/root/store/job.h"
#include "listener/root/store/lines.h"

static void read_job(FILE *file)
{
    struct job *job = job_read(file);
    if (!job)
        return;
    /* Both become file names. */
    REQUIRE(text_made_of(job->id.text, TEXT_ALNUM "-"));
    REQUIRE(!job->has_run || text_made_of(job->run_id.text, TEXT_ALNUM "-."));
    REQUIRE(job_is_from(job, &job->caller));
    job_same_work(job, job);
    job_free(job);
}

static void read_lines(FILE *file, const char *bytes, size_t length)
{
    off_t offset = 0;
    for (json_t *line; (line = lines_next(file, &offset)); json_decref(line))
        REQUIRE(offset > 0 && (size_t)offset <= length && bytes[offset - 1] == '\n');
}

void fuzz(const char *bytes, size_t length)
{
    char *copy = memcpy(xcalloc(length + 1, 1), bytes, length);
    FILE *file = length ? fmemopen(copy, length, "r") : NULL;
    if (file) {
        read_job(file);
        rewind(file);
        read_lines(file, bytes, length);
        fclose(file);
    }
    struct agent_summary summary = {0};
    agent_parse_summary(copy, &summary);
    free(copy);
}
