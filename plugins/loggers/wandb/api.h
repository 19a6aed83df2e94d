/* The GraphQL side of the service, where runs and their files are registered. */
#ifndef WANDB_API_H
#define WANDB_API_H

#include "http.h"

/* A run as the server has it. */
typedef struct RemoteRun {
    char *entity, *project, *id; /* as the server spells them */
    char *stream_path, *page;
    int64_t row_count, last_step;
    json_t *summary;
} RemoteRun;

/* Checks the key, and creates the run or takes it up again. */
ThStatus api_join_run(Http *http, RemoteRun *remote, ThError *error);
void remote_run_free(RemoteRun *remote);

/* Asks where to upload the files of a list of names. `*places` gets
 * {"uploadHeaders": [...], "files": [{"name", "uploadUrl"}, ...]}. */
ThStatus api_place_files(Http *http, const RemoteRun *remote, json_t *names, json_t **places,
                         ThError *error);

static inline const char *member_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

#endif
