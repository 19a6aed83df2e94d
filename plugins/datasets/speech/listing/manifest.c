/* One object a line: {"audio": PATH, "text": TRANSCRIPT, "offset": SECONDS, "duration": SECONDS},
 * under these names or those of other toolkits; or a lhotse cut. */
#include "corpus.h"

static const char *const path_keys[] = {"audio", "audio_filepath", "audio_path", "wav",      "path",
                                        "file",  "file_path",      "file_name",  "filename", NULL};
static const char *const text_keys[] = {"text",     "transcript", "transcription",
                                        "sentence", "txt",        NULL};

/* The value of the first of the keys that the object has, in any letter case; NULL for null. */
static const ThJson *find_value(const ThJson *object, const char *const *keys) {
    for (; *keys; keys++)
        for (const ThJson *value = th_json_first(object, TH_JSON_OBJECT); value;
             value = value->next)
            if ((*value->key | 0x20) == **keys && !strcasecmp(value->key, *keys) &&
                value->kind != TH_JSON_NULL)
                return value;
    return NULL;
}

ThStatus manifest_find_text(const ThJson *object, const char **text, ThError *error) {
    const ThJson *value = find_value(object, text_keys);
    *text = th_json_text(value);
    return value && !*text ? th_refuse(error, "\"text\" must be a string") : TH_OK;
}

/* Leaves `seconds` as it is if the key is missing. */
static ThStatus find_seconds(const ThJson *object, const char *key, double *seconds,
                             ThError *error) {
    const ThJson *value = find_value(object, (const char *[]){key, NULL});
    if (!value)
        return TH_OK;
    *seconds = value->number;
    bool is_number =
        value->text ? seconds_parse(value->text, seconds) : value->kind == TH_JSON_NUMBER;
    return is_number && *seconds >= 0 && *seconds <= MOST_SECONDS
               ? TH_OK
               : th_refuse(error, "\"%s\" must be a number of seconds", key);
}

/* A duration alone only describes the file, and is often rounded. */
static ThStatus read_times(Corpus *corpus, const ThJson *object, Utterance *utterance,
                           ThError *error) {
    double start = NAN, end = NAN, duration = NAN;
    TH_TRY(find_seconds(object, "start", &start, error));
    TH_TRY(find_seconds(object, "offset", &start, error));
    TH_TRY(find_seconds(object, "end", &end, error));
    bool is_whole = isnan(start) && isnan(end);
    if (!is_whole || corpus->options->trust_durations)
        TH_TRY(find_seconds(object, "duration", &duration, error));
    start = isnan(start) ? 0 : start;
    duration = isnan(end) ? duration : end - start;
    if (duration <= 0)
        return th_refuse(error, "the utterance must end after it starts");
    if (!is_whole)
        utterance->stretch = (Stretch){start, isnan(duration) ? TO_THE_END : duration};
    if (corpus->options->trust_durations && !isnan(duration) &&
        utterance->recording != NO_RECORDING) {
        Recording *recording = &corpus->recordings[utterance->recording];
        recording->seconds = fmax(recording->seconds, start + duration);
    }
    return TH_OK;
}

static ThStatus add_object(const Line *line, const ThJson *object, ThError *error) {
    const ThJson *audio = find_value(object, path_keys);
    const char *path =
        th_json_text(th_json_is(audio, TH_JSON_OBJECT) ? th_json_member(audio, "path") : audio);
    if (!path)
        return th_refuse(error, "expected an object whose \"audio\" is the path of a file");
    const char *name = th_json_text(find_value(object, (const char *[]){"id", "key", NULL}));
    Utterance utterance = UTTERANCE(name ? name : path);
    TH_TRY(manifest_find_text(object, &utterance.text, error));
    TH_TRY(line_find_recording(line, path, false, &utterance.recording, error));
    TH_TRY(read_times(line->corpus, object, &utterance, error));
    return corpus_add(line->corpus, utterance, error);
}

static ThStatus add_record(void *line, const ThJson *object, ThError *error) {
    return (is_lhotse_item(object) ? lhotse_add_cut : add_object)(line, object, error);
}

static ThStatus add_line(const Line *place, char *text, ThError *error) {
    const ThHost *host = place->corpus->host;
    Line line = *place;
    return host->visit_records(host, text, &line.number, add_record, &line, error);
}

ThStatus manifest_read(Corpus *corpus, const char *path, ThError *error) {
    if (th_ends_in(path, ".gz"))
        return lines_visit((Line){corpus, path}, add_line, error);
    char *text;
    TH_TRY(corpus->host->read_text(corpus->host, path, MOST_LIST_BYTES, &text, error));
    Line line = {corpus, path, 1};
    ThStatus status =
        corpus->host->visit_records(corpus->host, text, &line.number, add_record, &line, error);
    corpus->host->free_text(corpus->host, text);
    if (status != TH_OK)
        th_set_error(error, "%s: line %lld: %s", path, (long long)line.number, error->message);
    return status;
}
