#include "api.h"

#include <trainhost/heap.h>
#include <unistd.h>

#include "python_json.h"

static const char VIEWER[] = "query Viewer { viewer { id entity } }";

static const char RESUME_STATUS[] =
    "query RunResumeStatus($project: String, $entity: String, $name: String!) {"
    " model(name: $project, entityName: $entity) { bucket(name: $name, missingOk: true) {"
    " id config summaryMetrics historyLineCount historyTail } } }";

static const char UPSERT[] =
    "mutation UpsertBucket($id: String, $name: String, $project: String, $entity: String,"
    " $groupName: String, $displayName: String, $notes: String, $config: JSONString,"
    " $host: String, $program: String, $jobType: String, $tags: [String!]) {"
    " upsertBucket(input: {id: $id, name: $name, modelName: $project, entityName: $entity,"
    " groupName: $groupName, displayName: $displayName, notes: $notes, config: $config,"
    " host: $host, jobProgram: $program, jobType: $jobType, tags: $tags}) {"
    " bucket { name historyLineCount project { name entity { name } } } } }";

static const char CREATE_FILES[] =
    "mutation CreateRunFiles($entity: String!, $project: String!, $run: String!,"
    " $files: [String!]!) { createRunFiles(input: {entityName: $entity, projectName: $project,"
    " runName: $run, files: $files}) { uploadHeaders files { name uploadUrl } } }";

/* Takes the variables. `*result` gets the operation's one field; NULL if that is null. */
static ThStatus ask(Http *http, Purpose purpose, const char *operation, json_t *variables,
                    json_t **result, ThError *error) {
    char name[32] = "";
    sscanf(operation, "%*s %31[A-Za-z]", name);
    *result = NULL;
    if (!variables)
        return th_refuse(error, "one of the WANDB_* variables is not UTF-8");
    json_t *body =
        json_pack("{ss ss so}", "operationName", name, "query", operation, "variables", variables);
    json_t *reply;
    ThStatus status = http_post(http, purpose, "/graphql", body, &reply, error);
    json_t *field = json_object_iter_value(json_object_iter(json_object_get(reply, "data")));
    if (status == TH_OK && json_is_object(field))
        *result = json_incref(field);
    json_decref(reply);
    json_decref(body);
    return status;
}

static ThStatus check_key(Http *http, ThError *error) {
    json_t *viewer;
    TH_TRY(ask(http, TO_QUERY, VIEWER, json_object(), &viewer, error));
    ThStatus status = viewer ? TH_OK : http_key_refused(http, error);
    json_decref(viewer);
    return status;
}

static const char *project_of(const Http *http) {
    return http->settings->project ? http->settings->project : "uncategorized";
}

static const char *id_of(const Http *http) {
    return http->settings->id ? http->settings->id : http->run->id;
}

static int64_t member_count(const json_t *object, const char *key) {
    double value = json_number_value(json_object_get(object, key));
    return (int64_t)fmin(fmax(value, 0), 0x1p62);
}

/* Notes how far the server has come. `*bucket` is the run, or NULL if there is none yet. */
static ThStatus look_up(Http *http, RemoteRun *remote, json_t **bucket, ThError *error) {
    json_t *project, *variables = json_pack("{ss ss? ss}", "project", project_of(http), "entity",
                                            http->settings->entity, "name", id_of(http));
    TH_TRY(ask(http, TO_QUERY, RESUME_STATUS, variables, &project, error));
    json_t *found = json_object_get(project, "bucket");
    json_decref(*bucket);
    *bucket = json_is_object(found) ? json_incref(found) : NULL;
    json_decref(project);

    json_decref(remote->summary);
    remote->summary = python_load(member_text(*bucket, "summaryMetrics"));
    json_t *tail = python_load(member_text(*bucket, "historyTail"));
    json_t *row = python_load(json_string_value(json_array_get(tail, json_array_size(tail) - 1)));
    remote->last_step =
        member_count(json_object_get(row, "_step") ? row : remote->summary, "_step");
    remote->row_count = member_count(*bucket, "historyLineCount");
    json_decref(row);
    json_decref(tail);
    return TH_OK;
}

/* Ours, laid over what the run had. Each top-level value is wrapped in {"value": ...}. */
static json_t *config_text(const Http *http, const json_t *bucket) {
    json_t *config = python_load(member_text(bucket, "config"));
    json_t *ours = python_load(http->run->config), *value;
    if (!json_is_object(config)) {
        json_decref(config);
        config = json_object();
    }
    const char *key;
    json_object_foreach(ours, key, value) {
        if (!json_is_object(value) || json_object_size(value)) /* an empty section says nothing */
            json_object_set_new(config, key, json_pack("{sO}", "value", value));
    }
    /* The official client resumes only a run that has "t", its usage data. We report none. */
    if (!json_object_get(config, "_wandb"))
        json_object_set_new(config, "_wandb", json_pack("{s{s{}}}", "value", "t"));
    json_t *text = python_dump(config);
    json_decref(config);
    json_decref(ours);
    return text;
}

/* A null leaves a field as it is, and with it what a person has changed on the run's page. */
static json_t *upsert_variables(const Http *http, const json_t *bucket) {
    const Settings *settings = http->settings;
    const char *name = settings->name || bucket ? settings->name : http->run->name;
    char machine[HOST_NAME_MAX + 1] = "";
    bool is_here = !http->run->is_replay && gethostname(machine, HOST_NAME_MAX) == 0;
    json_t *tags = settings->tags.count ? json_array() : NULL;
    for (int64_t i = 0; i < settings->tags.count; i++)
        json_array_append_new(tags, json_string(settings->tags.items[i]));
    return json_pack("{ss? ss ss ss? ss? ss? ss? ss? ss? ss so? so}", "id",
                     member_text(bucket, "id"), "name", id_of(http), "project", project_of(http),
                     "entity", settings->entity, "groupName", settings->group, "displayName", name,
                     "notes", settings->notes, "jobType", settings->job_type, "host",
                     is_here ? machine : NULL, "program", "trainhost", "tags", tags, "config",
                     config_text(http, bucket));
}

static ThStatus take_names(Http *http, RemoteRun *remote, json_t *upserted, ThError *error) {
    const char *names[3];
    if (json_unpack(upserted, "{s{s{s{ss} ss} ss}}", "bucket", "project", "entity", "name",
                    &names[0], "name", &names[1], "name", &names[2]) != 0)
        return th_fail(error, "%s did not create the run; check the entity and the project",
                       http->account.address);
    remote->entity = strdup(names[0]);
    remote->project = strdup(names[1]);
    remote->id = strdup(names[2]);
    char *escaped[3];
    for (int i = 0; i < 3; i++)
        escaped[i] = curl_easy_escape(http->curl, names[i], 0);
    if (remote->entity && remote->project && remote->id && escaped[0] && escaped[1] && escaped[2]) {
        remote->stream_path =
            th_text_format("/files/%s/%s/%s/file_stream", escaped[0], escaped[1], escaped[2]);
        remote->page = th_text_format("%s/%s/%s/runs/%s", http->account.web_address, escaped[0],
                                      escaped[1], escaped[2]);
    }
    for (int i = 0; i < 3; i++)
        curl_free(escaped[i]);
    return remote->stream_path && remote->page ? TH_OK : th_out_of_memory(error);
}

static ThStatus join(Http *http, RemoteRun *remote, json_t **bucket, ThError *error) {
    TH_TRY(look_up(http, remote, bucket, error));
    if (http->settings->resume == (*bucket ? RESUME_NEVER : RESUME_MUST))
        return th_refuse(error, "WANDB_RESUME is \"%s\", but the project %s has %s run %s",
                         *bucket ? "never" : "must", project_of(http), *bucket ? "a" : "no",
                         id_of(http));
    json_t *upserted;
    TH_TRY(ask(http, TO_UPSERT, UPSERT, upsert_variables(http, *bucket), &upserted, error));
    int64_t row_count = member_count(json_object_get(upserted, "bucket"), "historyLineCount");
    ThStatus status = take_names(http, remote, upserted, error);
    json_decref(upserted);
    TH_TRY(status);
    if (row_count > remote->row_count) { /* the last rows of a killed run were still on their way */
        TH_TRY(look_up(http, remote, bucket, error));
        remote->row_count = th_max_int(remote->row_count, row_count);
    }
    return TH_OK;
}

ThStatus api_join_run(Http *http, RemoteRun *remote, ThError *error) {
    TH_TRY(check_key(http, error));
    json_t *bucket = NULL;
    ThStatus status = join(http, remote, &bucket, error);
    json_decref(bucket);
    return status;
}

void remote_run_free(RemoteRun *remote) {
    free(remote->entity);
    free(remote->project);
    free(remote->id);
    free(remote->stream_path);
    free(remote->page);
    json_decref(remote->summary);
}

/* As patient as the stream, so that no outage which the rows survive costs a picture. */
ThStatus api_place_files(Http *http, const RemoteRun *remote, json_t *names, json_t **places,
                         ThError *error) {
    json_t *variables = json_pack("{ss ss ss sO}", "entity", remote->entity, "project",
                                  remote->project, "run", remote->id, "files", names);
    return ask(http, TO_STREAM, CREATE_FILES, variables, places, error);
}
