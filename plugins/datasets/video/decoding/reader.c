#include "reader.h"

static ThStatus start_at(Reader *reader, int64_t key, ThError *error) {
    reader->key = key;
    reader->decoded = 0;
    if (reader->timeline->key_count == 0)
        return decoder_rewind(&reader->decoder, error);
    KeyFrame frame = reader->timeline->keys[key];
    return key == 0 ? decoder_start(&reader->decoder, frame, error)
                    : decoder_seek(&reader->decoder, frame, error);
}

static int64_t current_stamp(const Reader *reader) {
    return reader->timeline->key_count == 0 ? reader->decoded - 1 : reader->decoder.frame->pts;
}

/* A packet that shows nothing of its own, such as a second field, gives the frame after it. */
static ThStatus decode_up_to(Reader *reader, int64_t stamp, bool *has_ended, ThError *error) {
    *has_ended = false;
    while (reader->decoded == 0 || current_stamp(reader) < stamp) {
        TH_TRY(decoder_next(&reader->decoder, has_ended, error));
        if (*has_ended)
            break;
        reader->decoded++;
    }
    return TH_OK;
}

/* In a stream that refreshes its picture by degrees, nothing is shown for a while after a "key
 * frame". Those frames must be reached from the one before. */
static bool started_too_late(const Reader *reader, int64_t stamp) {
    return reader->key > 0 &&
           (reader->decoded == 0 || (reader->decoded == 1 && current_stamp(reader) > stamp));
}

ThStatus reader_decode(Reader *reader, int64_t number, ThError *error) {
    int64_t key = timeline_key_of(reader->timeline, number);
    int64_t stamp = reader->timeline->stamps[number];
    if (reader->decoded == 0 || key != reader->key || number < reader->number)
        TH_TRY(start_at(reader, key, error));
    reader->number = number;
    bool has_ended;
    TH_TRY(decode_up_to(reader, stamp, &has_ended, error));
    /* After a key frame that others reach across, a decoder may hold back the last frames. */
    for (bool retries = has_ended && key > 0; retries || started_too_late(reader, stamp);
         retries = false) {
        TH_TRY(start_at(reader, reader->key - 1, error));
        TH_TRY(decode_up_to(reader, stamp, &has_ended, error));
    }
    if (has_ended)
        return th_refuse(error, "it is damaged: frame %lld cannot be decoded", (long long)number);
    return TH_OK;
}
