#include "media.h"

#include <trainhost/heap.h>

#include "row.h"

static const char *path_of(const ThAttachment *attachment, const json_t *row) {
    return is_picture(attachment) ? member_text(json_object_get(row, attachment->name), "path")
                                  : NULL;
}

static const char *upload_url(const json_t *places, const char *path) {
    const json_t *files = json_object_get(places, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name = member_text(json_array_get(files, i), "name");
        if (name && !strcmp(name, path))
            return member_text(json_array_get(files, i), "uploadUrl");
    }
    return NULL;
}

static ThStatus put(Media *media, const json_t *places, const ThAttachment *picture,
                    const char *path, ThError *error) {
    Http *http = media->stream->http;
    const char *given = upload_url(places, path);
    if (!given)
        return th_fail(error, "%s named no place for it", http->account.address);
    char *url = th_text_format("%s%s", given[0] == '/' ? http->account.address : "", given);
    if (!url)
        return th_out_of_memory(error);
    ThStatus status =
        http_put(http, media->is_store_down ? TO_TRY_AN_UPLOAD : TO_UPLOAD, url,
                 json_object_get(places, "uploadHeaders"), picture->data, picture->bytes, error);
    free(url);
    media->is_store_down = status != TH_OK;
    return status;
}

/* Tries the pictures in `missing`, an object with their paths as keys, and strikes out each one
 * that arrives. A failure is the server's; `trouble` gets the file store's. */
static ThStatus upload_round(Media *media, const ThRecord *record, const json_t *row,
                             json_t *missing, ThError *trouble, ThError *error) {
    Stream *stream = media->stream;
    json_t *names = json_array(), *places;
    for (void *at = json_object_iter(missing); at; at = json_object_iter_next(missing, at))
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    ThStatus status = api_place_files(stream->http, stream->remote, names, &places, error);
    json_decref(names);
    for (int64_t i = 0; status == TH_OK && i < record->attachment_count; i++) {
        const char *path = path_of(record->attachments[i], row);
        if (path && json_object_get(missing, path) &&
            put(media, places, record->attachments[i], path, trouble) == TH_OK) {
            json_array_append_new(stream->uploaded, json_string(path));
            json_object_del(missing, path);
        }
    }
    json_decref(places);
    return status;
}

static void leave_out(Media *media, const ThRecord *record, json_t *row, const json_t *missing,
                      const ThError *trouble) {
    for (int64_t i = 0; i < record->attachment_count; i++) {
        const char *path = path_of(record->attachments[i], row);
        if (path && json_object_get(missing, path))
            json_object_del(row, record->attachments[i]->name);
    }
    if (!media->has_warned)
        th_message(media->stream->http->host, TH_WARNING,
                   "wandb: cannot upload a picture of step %lld: %s. Rows go on without the "
                   "pictures that fail",
                   (long long)record->step, trouble->message);
    media->has_warned = true;
}

ThStatus media_upload(Media *media, const ThRecord *record, json_t *row, ThError *error) {
    const ThRunInfo *run = media->stream->http->run;
    json_t *missing = json_object();
    for (int64_t i = 0; i < record->attachment_count; i++)
        if (path_of(record->attachments[i], row))
            json_object_set_new(missing, path_of(record->attachments[i], row), json_true());
    ThError trouble = {""};
    ThStatus status = TH_OK;
    /* Asking for new places waits for the server, so the second round comes after an outage. */
    for (int round = 0; round < 2 && status == TH_OK && json_object_size(missing); round++) {
        status = upload_round(media, record, row, missing, &trouble, error);
        if (status == TH_OK && json_object_size(missing) && !run->pause(run, 0))
            status = th_fail(error, "%s", trouble.message);
    }
    if (status == TH_OK && json_object_size(missing))
        leave_out(media, record, row, missing, &trouble);
    json_decref(missing);
    return status;
}
