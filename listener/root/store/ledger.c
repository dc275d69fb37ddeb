#include "listener/root/store/ledger.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/policy/action.h"

#define LEDGER_FILE "ledger"
#define LEDGER_FORMAT 1

static const struct field last_run_fields[] = {
    {"outcome", FIELD(struct last_run, outcome), FIELD_CHOICE, .names = outcome_names},
    {"job", FIELD(struct last_run, job), .type = FIELD_CHARS},
    {"ended_at", FIELD(struct last_run, ended_at), .type = FIELD_NUMBER},
    {0},
};

static const struct field time_fields[] = {
    {"last_success_at", FIELD(struct ledger, last_success_at), .type = FIELD_NUMBER},
    {"rehearsed_at", FIELD(struct ledger, rehearsed_at), .type = FIELD_NUMBER},
    {0},
};

static struct action_counts *find(const struct ledger *ledger, const char *action)
{
    for (size_t i = 0; i < ledger->action_count; i++)
        if (strcmp(ledger->actions[i].action, action) == 0)
            return &ledger->actions[i];
    return NULL;
}

const struct action_counts *ledger_action(const struct ledger *ledger, const char *action)
{
    static const struct action_counts none;
    const struct action_counts *counts = find(ledger, action);
    return counts ? counts : &none;
}

static struct action_counts *counts_to_change(struct ledger *ledger, const char *action)
{
    struct action_counts *counts = find(ledger, action);
    if (!counts) {
        counts = ARRAY_PUSH(ledger->actions, ledger->action_count);
        counts->action = xstrdup(action);
    }
    ledger->changed = true;
    return counts;
}

static void read_counts(int64_t counts[OUTCOME_COUNT], const json_t *object)
{
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        counts[outcome] = wire_number(object, outcome_name(outcome), 0);
}

static json_t *counts_to_json(const int64_t counts[OUTCOME_COUNT])
{
    json_t *object = json_object();
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        if (counts[outcome])
            wire_set_number(object, outcome_name(outcome), counts[outcome]);
    return object;
}

void ledger_load(struct ledger *ledger, const struct places *places)
{
    json_t *line = place_read_line(places, PLACE_VOLATILE, LEDGER_FILE);
    if (!line)
        line = place_read_line(places, PLACE_DURABLE, LEDGER_FILE);
    const char *action;
    json_t *value;
    json_object_foreach (json_object_get(line, "runs"), action, value)
        read_counts(counts_to_change(ledger, action)->runs, value);
    json_object_foreach (json_object_get(line, "started_at"), action, value)
        counts_to_change(ledger, action)->started_at = json_integer_value(value);
    read_counts(ledger->refusals, json_object_get(line, "refusals"));
    schema_read(last_run_fields, VARIANT_ALL, json_object_get(line, "last_run"), &ledger->last_run);
    schema_read(time_fields, VARIANT_ALL, line, ledger);
    ledger->changed = false;
    json_decref(line);
}

static void format(struct buffer *out, const struct ledger *ledger)
{
    json_t *runs = json_object();
    json_t *starts = json_object();
    json_t *last = json_object();
    for (size_t i = 0; i < ledger->action_count; i++) {
        const struct action_counts *counts = &ledger->actions[i];
        json_object_set_new(runs, counts->action, counts_to_json(counts->runs));
        wire_set_number(starts, counts->action, counts->started_at);
    }
    if (ledger->last_run.ended_at)
        schema_write(last_run_fields, VARIANT_ALL, &ledger->last_run, last);
    json_t *line =
        json_pack("{si so so so so}", "format", LEDGER_FORMAT, "runs", runs, "started_at", starts,
                  "refusals", counts_to_json(ledger->refusals), "last_run", last);
    schema_write(time_fields, VARIANT_ALL, ledger, line);
    wire_format(out, line);
    json_decref(line);
}

struct saving {
    struct task task;
    const struct places *places;
    struct buffer text;
    bool written;
};

/* In place, which needs no free block. Only the first line counts. */
static bool write_in(const struct saving *saving, enum place place)
{
    int fd = place_open(saving->places, place, FOLDER_TOP, LEDGER_FILE, O_WRONLY | O_CREAT);
    if (fd < 0)
        return false;
    bool ok = file_write_all(fd, saving->text.data, saving->text.length) &&
              ftruncate(fd, (off_t)saving->text.length) == 0;
    close(fd);
    return ok;
}

static void run_saving(struct task *task)
{
    struct saving *saving = (struct saving *)task;
    saving->written = write_in(saving, PLACE_DURABLE);
    if (saving->written)
        place_remove(saving->places, PLACE_VOLATILE, FOLDER_TOP, LEDGER_FILE);
}

static void finish_saving(struct task *task, enum task_end end)
{
    const struct saving *saving = (struct saving *)task;
    if (end == TASK_DONE && saving->written)
        return;
    if (end == TASK_DONE || saving->places->has_memory)
        write_in(saving, PLACE_VOLATILE);
}

static void free_saving(struct task *task)
{
    buffer_free(&((struct saving *)task)->text);
    free(task);
}

void ledger_save(struct ledger *ledger, const struct places *places, struct worker *worker)
{
    if (!ledger->changed)
        return;
    ledger->changed = false;
    struct saving *saving = xcalloc(1, sizeof *saving);
    *saving =
        (struct saving){{run_saving, finish_saving, .release = free_saving}, .places = places};
    format(&saving->text, ledger);
    worker_add(worker, &saving->task);
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->action_count; i++)
        free(ledger->actions[i].action);
    free(ledger->actions);
}

void ledger_count_refusal(struct ledger *ledger, enum outcome outcome)
{
    ledger->refusals[outcome]++;
    ledger->changed = true;
}

void ledger_note_start(struct ledger *ledger, const char *action)
{
    counts_to_change(ledger, action)->started_at = clock_wall_ms();
}

void ledger_count_run(struct ledger *ledger, const struct job *job, const struct result *result)
{
    enum outcome outcome = result->outcome;
    counts_to_change(ledger, job->action)->runs[outcome]++;
    if (strcmp(job->action, ACTION_RUN) != 0 || outcome_kind(outcome) == OUTCOME_KIND_NOT_RUN)
        return;
    if (result->noop || job_is_preview(job)) {
        ledger->rehearsed_at = clock_wall_ms();
        return;
    }
    ledger->last_run = (struct last_run){outcome, job->id, clock_wall_ms()};
    if (outcome_kind(outcome) == OUTCOME_KIND_GOOD)
        ledger->last_success_at = clock_wall_ms();
}

struct last_run ledger_last_run(const struct ledger *ledger, struct last_run puppets)
{
    bool is_newer =
        puppets.ended_at > ledger->last_run.ended_at && puppets.ended_at > ledger->rehearsed_at;
    return is_newer ? puppets : ledger->last_run;
}

void ledger_note_puppets_run(struct ledger *ledger, struct last_run puppets)
{
    struct last_run last = ledger_last_run(ledger, puppets);
    ledger->changed |= last.ended_at != ledger->last_run.ended_at;
    ledger->last_run = last;
}
