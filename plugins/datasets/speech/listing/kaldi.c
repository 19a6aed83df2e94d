/* A Kaldi data directory: wav.scp, and optionally text, segments and reco2dur. */
#include <unistd.h>

#include "corpus.h"

typedef struct Kaldi {
    Corpus *corpus;
    const char *folder;
    json_t *recordings; /* their numbers, by their ids */
    json_t *texts;      /* by utterance id, until they are used */
    json_t *segments;   /* the ids so far */
} Kaldi;

/* Takes over the value. */
static ThStatus enter(json_t *table, const char *id, json_t *value, ThError *error) {
    if (json_object_get(table, id)) {
        json_decref(value);
        return th_refuse(error, "\"%s\" is listed twice", id);
    }
    return json_object_set_new_nocheck(table, id, value) ? th_out_of_memory(error) : TH_OK;
}

static ThStatus find_recording(const Kaldi *kaldi, const char *id, int64_t *number,
                               ThError *error) {
    const json_t *known = json_object_get(kaldi->recordings, id);
    *number = json_integer_value(known);
    return known ? TH_OK : th_refuse(error, "wav.scp has no recording \"%s\"", id);
}

static ThStatus add_text(const Line *line, char *text, ThError *error) {
    const char *id = line_take_word(&text);
    return enter(((Kaldi *)line->context)->texts, id, json_string_nocheck(text), error);
}

static ThStatus add_recording(const Line *line, char *text, ThError *error) {
    const char *id = line_take_word(&text);
    size_t length = strlen(text);
    if (length == 0)
        return th_refuse(error, "expected an id, a space and the path of a file");
    bool is_command = text[length - 1] == '|';
    bool is_quoted = length > 1 && strchr("\"'", text[0]) && text[length - 1] == text[0];
    if (is_command || is_quoted)
        text[length - 1] = '\0';
    if (!is_command && strstr(text, ".ark:"))
        return th_refuse(error, "audio within an .ark is not read; write it out with wav-copy");
    int64_t number;
    TH_TRY(line_find_recording(line, th_trim(text + is_quoted), is_command, &number, error));
    return enter(((Kaldi *)line->context)->recordings, id, json_integer(number), error);
}

static ThStatus add_duration(const Line *line, char *text, ThError *error) {
    int64_t number;
    double seconds;
    TH_TRY(find_recording(line->context, line_take_word(&text), &number, error));
    if (!seconds_parse(text, &seconds) || seconds < 0)
        return th_refuse(error, "expected a recording's id and its length in seconds");
    if (number != NO_RECORDING)
        line->corpus->recordings[number].seconds = seconds;
    return TH_OK;
}

static ThStatus add_utterance(Kaldi *kaldi, Utterance utterance, ThError *error) {
    utterance.text = json_string_value(json_object_get(kaldi->texts, utterance.name));
    TH_TRY(corpus_add(kaldi->corpus, utterance, error));
    json_object_del(kaldi->texts, utterance.name);
    return TH_OK;
}

static ThStatus add_segment(const Line *line, char *text, ThError *error) {
    Kaldi *kaldi = line->context;
    Utterance utterance = UTTERANCE(line_take_word(&text));
    const char *recording = line_take_word(&text);
    double start, end, channel = ALL_CHANNELS;
    if (!seconds_parse(line_take_word(&text), &start) ||
        !seconds_parse(line_take_word(&text), &end) ||
        (text[0] && (!seconds_parse(text, &channel) || channel < 0 || channel != floor(channel))))
        return th_refuse(error, "expected an utterance, a recording, and a start and an end in "
                                "seconds");
    if (start < 0 || (end <= start && end != -1))
        return th_refuse(error, "a segment starts at 0 or later, and ends after that or at -1");
    utterance.stretch = (Stretch){start, end == -1 ? TO_THE_END : end - start};
    utterance.channel = (int64_t)channel;
    TH_TRY(find_recording(kaldi, recording, &utterance.recording, error));
    TH_TRY(enter(kaldi->segments, utterance.name, json_null(), error));
    return add_utterance(kaldi, utterance, error);
}

/* If the directory has it; `is_there` may be NULL. */
static ThStatus read_table(Kaldi *kaldi, const char *name, LineVisitor visit, bool *is_there,
                           ThError *error) {
    const char *path = corpus_keep(kaldi->corpus, th_text_format("%s/%s", kaldi->folder, name));
    if (!path)
        return th_out_of_memory(error);
    if (access(path, F_OK) != 0)
        return TH_OK;
    if (is_there)
        *is_there = true;
    return lines_visit((Line){kaldi->corpus, path, .context = kaldi}, visit, error);
}

static ThStatus read_tables(Kaldi *kaldi, ThError *error) {
    bool has_segments = false;
    TH_TRY(read_table(kaldi, "wav.scp", add_recording, NULL, error));
    TH_TRY(read_table(kaldi, "text", add_text, NULL, error));
    if (kaldi->corpus->options->trust_durations)
        TH_TRY(read_table(kaldi, "reco2dur", add_duration, NULL, error));
    TH_TRY(read_table(kaldi, "segments", add_segment, &has_segments, error));
    const char *id;
    json_t *number;
    json_object_foreach(has_segments ? NULL : kaldi->recordings, id, number) {
        TH_TRY(add_utterance(kaldi, UTTERANCE(id, NULL, json_integer_value(number)), error));
    }
    if (json_object_size(kaldi->texts) > 0)
        th_message(kaldi->corpus->host, TH_WARNING,
                   "%s/text: transcripts that have no line in %s are left out: %zu, such as \"%s\"",
                   kaldi->folder, has_segments ? "segments" : "wav.scp",
                   json_object_size(kaldi->texts),
                   json_object_iter_key(json_object_iter(kaldi->texts)));
    return TH_OK;
}

ThStatus kaldi_read(Corpus *corpus, const char *folder, ThError *error) {
    Kaldi kaldi = {corpus, folder, json_object(), json_object(), json_object()};
    ThStatus status = kaldi.recordings && kaldi.texts && kaldi.segments ? read_tables(&kaldi, error)
                                                                        : th_out_of_memory(error);
    json_decref(kaldi.recordings);
    json_decref(kaldi.texts);
    json_decref(kaldi.segments);
    return status;
}
