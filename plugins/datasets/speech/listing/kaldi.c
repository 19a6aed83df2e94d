/* A Kaldi data directory: wav.scp, and optionally text, segments and reco2dur. */
#include <unistd.h>

#include "corpus.h"

typedef struct Kaldi {
    Corpus *corpus;
    const char *folder;
    ThMap recordings; /* their numbers, by their ids */
    ThMap texts;      /* whether each is used, by utterance id; the text follows that in memory */
    ThMap segments;   /* the ids so far */
    ThPool pool;
} Kaldi;

static ThStatus enter(Kaldi *kaldi, ThMap *table, const char *id, const char *text, int64_t value,
                      ThError *error) {
    if (th_map_find(table, id))
        return th_refuse(error, "\"%s\" is listed twice", id);
    char *key = th_pool_take(&kaldi->pool, strlen(id) + strlen(text) + 2);
    if (key)
        stpcpy(stpcpy(key, id) + 1, text);
    return key && th_map_add(table, key, value) ? TH_OK : th_out_of_memory(error);
}

static ThStatus find_recording(const Kaldi *kaldi, const char *id, int64_t *number,
                               ThError *error) {
    const ThMapItem *known = th_map_find(&kaldi->recordings, id);
    *number = known ? known->value : NO_RECORDING;
    return known ? TH_OK : th_refuse(error, "wav.scp has no recording \"%s\"", id);
}

static ThStatus add_text(const Line *line, char *text, ThError *error) {
    Kaldi *kaldi = line->context;
    const char *id = line_take_word(&text);
    return enter(kaldi, &kaldi->texts, id, text, false, error);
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
    Kaldi *kaldi = line->context;
    return enter(kaldi, &kaldi->recordings, id, "", number, error);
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
    ThMapItem *transcript = th_map_find(&kaldi->texts, utterance.name);
    if (transcript) {
        utterance.text = strchr(transcript->key, '\0') + 1;
        transcript->value = true;
    }
    return corpus_add(kaldi->corpus, utterance, error);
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
    TH_TRY(enter(kaldi, &kaldi->segments, utterance.name, "", 0, error));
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

static void warn_of_unused(const Kaldi *kaldi, const char *table) {
    int64_t count = 0;
    const char *first = NULL;
    for (int64_t i = 0; i < kaldi->texts.count; i++)
        if (!kaldi->texts.items[i].value && count++ == 0)
            first = kaldi->texts.items[i].key;
    if (first)
        th_message(kaldi->corpus->host, TH_WARNING,
                   "%s/text: transcripts that have no line in %s are left out: %lld, such as "
                   "\"%s\"",
                   kaldi->folder, table, (long long)count, first);
}

static ThStatus read_tables(Kaldi *kaldi, ThError *error) {
    bool has_segments = false;
    TH_TRY(read_table(kaldi, "wav.scp", add_recording, NULL, error));
    th_map_free(&kaldi->corpus->recording_numbers);
    TH_TRY(read_table(kaldi, "text", add_text, NULL, error));
    if (kaldi->corpus->options->trust_durations)
        TH_TRY(read_table(kaldi, "reco2dur", add_duration, NULL, error));
    TH_TRY(read_table(kaldi, "segments", add_segment, &has_segments, error));
    for (int64_t i = 0; !has_segments && i < kaldi->recordings.count; i++) {
        ThMapItem item = kaldi->recordings.items[i];
        TH_TRY(add_utterance(kaldi, UTTERANCE(item.key, NULL, item.value), error));
    }
    warn_of_unused(kaldi, has_segments ? "segments" : "wav.scp");
    return TH_OK;
}

ThStatus kaldi_read(Corpus *corpus, const char *folder, ThError *error) {
    Kaldi kaldi = {corpus, folder};
    ThStatus status = read_tables(&kaldi, error);
    th_map_free(&kaldi.recordings);
    th_map_free(&kaldi.texts);
    th_map_free(&kaldi.segments);
    th_pool_free(&kaldi.pool);
    return status;
}
