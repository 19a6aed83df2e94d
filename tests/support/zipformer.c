#include "support/zipformer.h"

#include <trainhost/random.h>

#include "support/wav.h"

enum { RATE = 8000, WORD_SAMPLES = 1600, PAUSE_SAMPLES = 400 };

static void write_recording(const char *path, const int *pitches, int words, int extra_samples) {
    int count = words * WORD_SAMPLES + extra_samples;
    int16_t *samples = POOL_NEW(scratch_pool(), int16_t, count);
    uint64_t key = th_random_named(0, path);
    for (int i = 0; i < count; i++) {
        bool sounds = i / WORD_SAMPLES < words && i % WORD_SAMPLES >= PAUSE_SAMPLES;
        double hertz = sounds ? 400 + 600 * pitches[i / WORD_SAMPLES] : 0;
        double noise = 2000 * th_random_uniform(key, (uint64_t)i);
        samples[i] = (int16_t)(8000 * sin(2 * TH_PI * hertz * i / RATE) + noise);
    }
    write_wav(path, samples, count, RATE);
}

void write_tones(const char *name, int count, int most_words, int pitches) {
    require_plugin("speech");
    const char *manifest = "";
    int *spoken = POOL_NEW(scratch_pool(), int, most_words);
    for (int i = 0; i < count; i++) {
        Path path = path_format("%s/%d.wav", name, i), text = {""};
        int words = 1 + i % most_words;
        for (int j = 0; j < words; j++) {
            spoken[j] = (int)th_random_below(th_random_named(1, path.text), (uint64_t)j, pitches);
            text = path_format("%s%stone%d", text.text, j ? " " : "", spoken[j]);
        }
        write_recording(path.text, spoken, words, PAUSE_SAMPLES + WORD_SAMPLES * i / count);
        manifest = pool_format(scratch_pool(), "%s{\"audio\": \"%s\", \"text\": \"%s\"}\n",
                               manifest, path.text, text.text);
    }
    write_text(path_format("%s.jsonl", name).text, manifest);
}

Path tiny_zipformer(void) {
    write_tones("tones", 20, 2, 3);
    write_text(
        "zipformer.json",
        "{\"model\": {\"plugin\": \"zipformer\", \"use_ctc\": true, \"use_transducer\": false,"
        " \"layer1_channels\": 2, \"layer2_channels\": 4, \"layer3_channels\": 4,"
        " \"downsampling_factor\": [1, 2], \"num_encoder_layers\": 1,"
        " \"encoder_dim\": [12, 16], \"encoder_unmasked_dim\": 8, \"feedforward_dim\": 16,"
        " \"num_heads\": 2, \"query_head_dim\": 4, \"value_head_dim\": 3, \"pos_dim\": 6,"
        " \"cnn_module_kernel\": 3},"
        " \"dataset\": {\"plugin\": \"speech\", \"path\": \"tones.jsonl\", \"tokens\": \"words\","
        " \"sample_rate\": 8000, \"num_mel_bins\": 12, \"frequency_mask_width\": 2},"
        " \"train\": {\"batch_size\": 2}}");
    return path_format("--config zipformer.json");
}

Path tiny_zipformer_transducer(void) {
    return path_format("%s " WITH_TRANSDUCER, tiny_zipformer().text);
}
