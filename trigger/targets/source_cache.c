#include "trigger/targets/source_cache.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/base/textfile.h"

#define HEADER_SIZE_MAX 64
/* Each new temporary credential leaves an answer behind. */
#define KEEP_FOR_MS (90 * DAY_MS)

/*
 * These point a source at a site or an account, and one's answer must not stand in for another's.
 * The whole environment would not do: it differs with each login, and an outage needs the answer.
 */
static const char *const site_variables[] = {
    "PUPPETDB_",     "LDAP",    "YAML_NODES=", "ANSIBLE_INVENTORY=",
    "AWS_",          "EC2_",    "AZURE_",      "ARM_",
    "CLOUDSDK_",     "GCE_",    "GCP_",        "GOOGLE_",
    "OS_",           "VMWARE_", "PROXMOX_",    "HCLOUD_",
    "KUBECONFIG=",   "CONSUL_", "FOREMAN_",    "NETBOX_",
    "TF_WORKSPACE=",
};

static char *cache_path(const char *state_dir, const char *program)
{
    char *absolute = path_absolute(program);
    uint64_t hash = hash_text(absolute);
    free(absolute);
    /* A sum, so that their order does not matter. */
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < COUNT_OF(site_variables); i++)
            if (text_starts(*variable, site_variables[i]))
                hash += hash_text(*variable);
    return xasprintf("%s/inventory/%016" PRIx64, state_dir, hash);
}

/* The length shows a file that a crash cut short, which would otherwise pass for fewer hosts. */
static void add_header(struct buffer *out, size_t length)
{
    buffer_printf(out, "# rouse inventory answer, format 1, %zu bytes\n", length);
}

static bool remove_header(struct buffer *text)
{
    size_t length = strcspn(buffer_text(text), "\n") + 1;
    if (length > text->length)
        return false;
    struct buffer expected = {0};
    add_header(&expected, text->length - length);
    bool matches = text_starts(text->data, expected.data);
    buffer_free(&expected);
    buffer_drop(text, length);
    return matches;
}

bool source_cache_load(const char *state_dir, const char *program, struct cached_output *output)
{
    *output = (struct cached_output){0};
    if (!state_dir)
        return false;
    char *path = cache_path(state_dir, program);
    struct stat status;
    struct error unused;
    bool found =
        lstat(path, &status) == 0 && status.st_uid == geteuid() &&
        file_read_regular(path, TEXTFILE_SIZE_MAX + HEADER_SIZE_MAX, &output->text, &unused) &&
        remove_header(&output->text);
    free(path);
    if (found)
        output->saved_at = status.st_mtim.tv_sec * SECOND_MS + status.st_mtim.tv_nsec / 1000000;
    else
        buffer_free(&output->text);
    return found;
}

static void remove_old_answers(const char *directory)
{
    struct strlist names = {0};
    struct error unused;
    directory_list(directory, &names, &unused);
    for (size_t i = 0; i < names.count; i++) {
        char *path = xasprintf("%s/%s", directory, names.items[i]);
        struct stat status;
        if (lstat(path, &status) == 0 &&
            status.st_mtime * SECOND_MS < clock_wall_ms() - KEEP_FOR_MS)
            unlink(path);
        free(path);
    }
    strlist_free(&names);
}

void source_cache_save(const char *state_dir, const char *program, const struct buffer *text)
{
    if (!state_dir)
        return;
    char *path = cache_path(state_dir, program);
    char *directory = path_directory(path);
    struct buffer contents = {0};
    struct error unused;
    add_header(&contents, text->length);
    buffer_add(&contents, text->data, text->length);
    if (directory_make(state_dir, 0700, &unused) && directory_make(directory, 0700, &unused))
        file_replace(path, contents.data, contents.length, 0600, FILE_CACHED, &unused);
    remove_old_answers(directory);
    buffer_free(&contents);
    free(directory);
    free(path);
}
