/* A file with a few bytes changed is read or refused, whatever its format; nothing else happens. */
#include "test_speech_fixture.h"

enum { TRIALS = 60 };

static void write_mutant(const char *path, const char *bytes, int64_t size, uint64_t key) {
    static const char likely[] = "\n \t-9e,.\"{}[]\xff\xe2";
    char *mutant = pool_copy(scratch_pool(), bytes, size, 1);
    for (uint64_t i = 0; i <= key % 3; i++) /* most often near the start, where headers are */
        mutant[(int64_t)(pow(th_random_uniform(key, 2 * i), size > 500 ? 4 : 1) * (double)size)] =
            likely[th_random_below(key, 2 * i + 1, sizeof likely)];
    write_bytes(path, mutant, key % 7 ? size : th_random_below(key, 9, size));
}

static bool is_read_whole(const char *options) {
    ThStatus status = try_next_dataset("speech", speech_options(options));
    for (int64_t i = 0; status == TH_OK && i < sample_count(); i++) {
        Batch batch = batch_new();
        status = read_into(&batch, i, 0, true, &last_error);
        batch_clear(&batch);
    }
    if (status == TH_FAILED)
        fail_because("%s", last_error.message);
    return status == TH_OK;
}

static void mutate(const char *path, const char *options) {
    char *bytes;
    int64_t size, refused = 0;
    assert_true(is_read_whole(options));
    EXPECT_OK(file_read_text(path, 1 << 20, &bytes, &size, &error));
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        write_mutant(path, bytes, size, th_random_named(trial, path));
        refused += !is_read_whole(options);
    }
    assert_true(refused > 0);
    write_bytes(path, bytes, size);
    memory_free(bytes);
}

static void lists_and_token_files(void **state) {
    write_tone("a.wav", 1);
    write_json("m.jsonl",
               "{'audio': 'a.wav', 'text': '\u00e9 ab', 'offset': 0.1, 'duration': 0.8}");
    mutate("m.jsonl", "'path': 'm.jsonl'");
    write_text("tokens.txt", "<blk> 0\n<unk> 1\n\u2581 2\n\u2581a 3\nb 4\n\u00e9 5\n#0 6\n");
    mutate("tokens.txt", "'path': 'm.jsonl', 'vocabulary': 'tokens.txt'");
    write_text("m.vocab", "<unk>\t0\n\u2581\t-1.5\n\u2581a\t-2\nb\t-3\n\u00e9\t-4\n");
    mutate("m.vocab", "'path': 'm.jsonl', 'vocabulary': 'm.vocab'");
    write_json(
        "cuts.jsonl",
        "{'start': 0.1, 'duration': 0.5, 'channel': 0, 'supervisions': [{'start': 0, 'text': "
        "'a'}], 'recording': {'sources': [{'type': 'file', 'source': 'a.wav', 'channels': "
        "[0]}], 'transforms': [{'name': 'Speed', 'kwargs': {'factor': 1.1}}]}}");
    mutate("cuts.jsonl", "'path': 'cuts.jsonl'");
    write_text("wav.scp", "r a.wav\n");
    write_text("text", "u \u00e9 a\nv b\n");
    write_text("segments", "u r 0.00 0.50\nv r 0.50 -1\n");
    mutate("wav.scp", "'path': '.'");
    mutate("text", "'path': '.'");
    mutate("segments", "'path': '.'");
}

static void audio_and_tars(void **state) {
    write_tone("a.wav", 0.3);
    write_text("a.txt", "a");
    ffmpeg("-i a.wav -bitexact a.flac -bitexact a.mp3 -bitexact a.opus");
    run_program("tar cbf 1 a.tar --mtime=@0 a.txt a.flac");
    const char *files[] = {"a.wav", "a.flac", "a.mp3", "a.opus", "a.tar"};
    for (int64_t i = 0; i < TH_COUNT(files); i++)
        mutate(files[i], path_format("'path': '%s'", files[i]).text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(lists_and_token_files),
        DATASET_TEST(audio_and_tars),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
