#include "stream.h"

#include "python_json.h"
#include "row.h"

enum {
    LONGEST_LINE = (10 << 20) - (100 << 10), /* that the service takes */
    BATCH_BYTES = 4 << 20, /* stays within its 10 MiB for a request even if all must be escaped */
    HEARTBEAT_INTERVALS = 2,
};

ThStatus stream_open(Stream *stream, Http *http, RemoteRun *remote, ThError *error) {
    *stream = (Stream){.http = http,
                       .remote = remote,
                       .lines = json_array(),
                       .uploaded = json_array(),
                       .sent_at = seconds_now()};
    if (!json_is_object(remote->summary)) {
        json_decref(remote->summary);
        remote->summary = json_object();
    }
    return stream->lines && stream->uploaded && remote->summary ? TH_OK : th_out_of_memory(error);
}

void stream_free(Stream *stream) {
    json_decref(stream->lines);
    json_decref(stream->uploaded);
}

/* Takes the body. */
static ThStatus post(Stream *stream, json_t *body, ThError *error) {
    json_t *reply;
    ThStatus status =
        http_post(stream->http, TO_STREAM, stream->remote->stream_path, body, &reply, error);
    if (json_is_true(json_object_get(reply, "stopped")) && !stream->has_seen_stop) {
        stream->has_seen_stop = true;
        th_message(stream->http->host, TH_WARNING,
                   "wandb: Stop was pressed on the run's page, but only a signal stops training");
    }
    json_decref(reply);
    json_decref(body);
    stream->sent_at = seconds_now();
    return status;
}

static json_t *line_of(Stream *stream, json_t *row) {
    json_t *line = python_dump(row);
    if (json_string_length(line) <= LONGEST_LINE)
        return line;
    if (!stream->has_shortened)
        th_message(stream->http->host, TH_WARNING,
                   "wandb: histograms are left out where they make a row longer than 10 MiB");
    stream->has_shortened = true;
    json_decref(line);
    row_drop_histograms(row);
    return python_dump(row);
}

static json_t *summary_line(Stream *stream) {
    json_t *summary = stream->remote->summary;
    double seconds = json_number_value(json_object_get(summary, "_runtime"));
    json_object_set_new(summary, "_wandb", json_pack("{sI}", "runtime", (json_int_t)seconds));
    return line_of(stream, summary);
}

/* `summary` is a line, or NULL to leave it for a request of its own. */
static ThStatus send_rows(Stream *stream, json_t *summary, ThError *error) {
    json_t *part = summary ? json_pack("{si s[O]}", "offset", 0, "content", summary) : NULL;
    json_t *uploaded = json_array_size(stream->uploaded) ? stream->uploaded : NULL;
    TH_TRY(post(stream,
                json_pack("{s{s{sI sO} so*} sO*}", "files", "wandb-history.jsonl", "offset",
                          (json_int_t)stream->remote->row_count, "content", stream->lines,
                          "wandb-summary.json", part, "uploaded", uploaded),
                error));
    stream->remote->row_count += (int64_t)json_array_size(stream->lines);
    json_array_clear(stream->lines);
    json_array_clear(stream->uploaded);
    stream->bytes = 0;
    stream->has_sent_rows = true;
    return TH_OK;
}

ThStatus stream_send(Stream *stream, ThError *error) {
    if (!json_array_size(stream->lines))
        return post(stream, json_object(), error);
    json_t *summary = summary_line(stream);
    bool fit_together = stream->bytes + json_string_length(summary) <= BATCH_BYTES;
    ThStatus status = send_rows(stream, fit_together ? summary : NULL, error);
    if (status == TH_OK && !fit_together)
        status = post(stream,
                      json_pack("{s{s{si s[O]}}}", "files", "wandb-summary.json", "offset", 0,
                                "content", summary),
                      error);
    json_decref(summary);
    return status;
}

ThStatus stream_add(Stream *stream, json_t *row, ThError *error) {
    json_t *line = line_of(stream, row);
    size_t bytes = json_string_length(line);
    ThStatus status = TH_OK;
    if (stream->bytes > 0 && stream->bytes + bytes > BATCH_BYTES)
        status = stream_send(stream, error);
    stream->bytes += bytes;
    if (json_array_append_new(stream->lines, line) != 0 ||
        json_object_update(stream->remote->summary, row) != 0)
        return th_out_of_memory(error);
    return status;
}

/* The first rows leave at once, so that the run's page is not empty. */
ThStatus stream_send_if_due(Stream *stream, ThError *error) {
    double intervals = json_array_size(stream->lines) ? stream->has_sent_rows : HEARTBEAT_INTERVALS;
    if (seconds_now() - stream->sent_at < intervals * stream->http->settings->send_seconds)
        return TH_OK;
    return stream_send(stream, error);
}

ThStatus stream_finish(Stream *stream, int exit_code, ThError *error) {
    if (json_array_size(stream->lines))
        TH_TRY(stream_send(stream, error));
    return post(stream, json_pack("{sb si}", "complete", true, "exitcode", exit_code), error);
}
