/* The layouts that name utterances. A tone's length tells which audio a sample came from. */
#include "test_speech_fixture.h"

static void write_tones(void) {
    write_tone("wav/a.wav", 1);
    write_tone("wav/b c.wav", 2);
    write_tone("wav/cafe\u0301.wav", 3);
}

static void manifests_of_other_toolkits_are_read(void **state) {
    write_tones();
    write_json(
        "m.jsonl",
        "\xef\xbb\xbf{'audio': 'wav/a.wav', 'text': ' one\\ttwo ', 'duration': 1000}\r\n\r\n"
        "# a note\r\n"
        "{'audio_filepath': 'wav\\\\b c.wav', 'Text': '', 'id': 'b'}\r\n"
        "{'audio': {'path': 'wav/caf\u00e9.wav'}, 'sentence': 'x', 'key': 'c', 'offset': 1}\n"
        "{'wav': 'wav/a.wav', 'txt': 'y', 'key': 'd', 'offset': '0,5', 'duration': 0.7}\n");
    assert_spoken("'path': 'm.jsonl'", "wav/a.wav:100:one two | b:200: | c:200:x | d:50:y");
    assert_spoken("'path': 'm.jsonl', 'exclude': 'a.wav'", "b:200: | c:200:x");
    assert_spoken("'path': 'm.jsonl', 'min_seconds': 0.6, 'max_seconds': 1.5",
                  "wav/a.wav:100:one two");
    write_json("lists/m.jsonl", "{'audio': 'a.wav', 'text': 'z'}");
    assert_spoken("'path': 'lists/m.jsonl', 'root': 'wav'", "a.wav:100:z");
}

static void a_manifest_s_faults_name_their_line(void **state) {
    write_tones();
    const char *cases[][2] = {
        {"{'audio': 'x.wav', 'text': 'x'}", "x.wav does not exist"},
        {"{'audio': 'scheme://a.wav', 'text': 'x'}", "scheme://a.wav is not a local file"},
        {"{'audio': 'wav/a.wav', 'text': 7}", "\"text\" must be a string"},
        {"{'audio': 'wav/a.wav', 'offset': -1}", "\"offset\" must be a number of seconds"},
        {"{'audio': 'wav/a.wav', 'start': 2, 'end': 1}", "the utterance must end after it starts"},
        {"{'text': 'x'}", "expected an object whose \"audio\""},
        {"wav/a.wav,x", "expected one JSON object a line"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        write_json("m.jsonl",
                   path_format("{'audio': 'wav/a.wav', 'text': 'x'}\n\n%s", cases[i][0]).text);
        speech_refuses("'path': 'm.jsonl'", path_format("m.jsonl: line 3: %s", cases[i][1]).text);
    }
    write_json("m.jsonl", "{'audio': 'x.wav', 'text': 'x'}\n{'audio': 'wav/a.wav', 'text': 'x'}");
    speech_warns("'path': 'm.jsonl', 'skip_missing': true", "line 1: x.wav does not exist; it is");
}

static void trusted_durations_are_checked_when_the_audio_is_read(void **state) {
    write_tones();
    write_json("m.jsonl", "{'audio': 'wav/a.wav', 'text': 'x', 'duration': 0.95}\n"
                          "{'audio': 'wav/b c.wav', 'text': 'x', 'duration': 1}");
    open_speech("'path': 'm.jsonl', 'trust_durations': true");
    assert_int_equal(spoken(0).frames, 95);
    sample_is_bad(1, "has 2.00 s of audio, but 1.00 s were expected");
}

static void a_kaldi_directory_is_read(void **state) {
    write_tones();
    write_text("data/train/wav.scp", "r1 wav/a.wav\r\nr2\twav/b c.wav \r\n");
    write_text("data/train/text", "r2 two  words\nr1\n");
    assert_spoken("'path': 'data/train'", "r1:100: | r2:200:two words");
    write_text("data/train/segments",
               "u1 r2 0.25 1\nu2 r2 1,5 -1\nu3 r1 0.5 1.2\nu4 r1 0 1\nu5 r1 0.5 3\n");
    write_text("data/train/text", "u1 a\nu2 b\nu3 c\nu5 e\nu6 f\n");
    assert_spoken("'path': 'data/train/wav.scp', 'exclude': 'u5'", "u1:75:a | u2:50:b | u3:50:c");
    speech_warns("'path': 'data/train', 'exclude': 'u5'", "such as u4: the transcript is missing");
    speech_warns("'path': 'data/train', 'exclude': 'u5'",
                 "segments are left out: 1, such as \"u6\"");
    open_speech("'path': 'data/train'");
    sample_is_bad(3, "the utterance u5 passes the end of the recording, at 1.00 s");

    const char *cases[][2] = {{"u1 r9 0 1", "line 1: wav.scp has no recording \"r9\""},
                              {"u1 r1 0 1\nu1 r1 0 1", "line 2: \"u1\" is listed twice"},
                              {"u1 r1 1 0.5", "line 1: a segment starts at 0 or later"},
                              {"u1 r1 0", "line 1: expected an utterance, a recording"}};
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        write_text("data/train/segments", cases[i][0]);
        speech_refuses("'path': 'data/train'", cases[i][1]);
    }
}

static void commands_run_only_if_allowed(void **state) {
    write_tones();
    write_text("k/wav.scp", "r1 touch ran && cat wav/a.wav |\nr2 exit 3 |\n");
    write_text("k/text", "r1 one\nr2 two\n");
    speech_refuses("'path': 'k'", "set dataset.run_commands");
    trainhost_refuses("set dataset.run_commands", "inspect k");
    assert_false(path_exists("ran"));
    open_speech("'path': 'k', 'run_commands': true");
    assert_int_equal(spoken(0).frames, 100);
    assert_true(path_exists("ran"));
    sample_is_bad(1, "exit 3: it failed with status 3");
}

#define CUT(id, times, supervisions, source, more)                                                 \
    "{'id': '" id "', " times ", 'channel': 0, 'supervisions': [" supervisions "], 'recording': "  \
    "{'id': 'r', 'sources': [{" source ", 'channels': [0]}]" more "}, 'type': 'MonoCut'}\n"
#define FROM_B "'type': 'file', 'source': 'wav/b c.wav'"
#define SAYS(start, text) "{'start': " #start ", 'duration': 0.4, 'text': '" text "'}"
#define ONE_SECOND "'start': 0.5, 'duration': 1"

static void lhotse_cuts_are_read(void **state) {
    write_tones();
    write_json("data/cuts.jsonl",
               CUT("plain", ONE_SECOND, SAYS(0.5, "b") "," SAYS(0, "a"), FROM_B, "")
                   CUT("slow", "'start': 0, 'duration': 4", SAYS(0, "c"), FROM_B,
                       ", 'transforms': [{'name': 'Speed', 'kwargs': {'factor': 0.5}}]")
                       CUT("loud", ONE_SECOND, SAYS(0, "d"), FROM_B,
                           ", 'transforms': [{'name': 'Volume', 'kwargs': {'factor': 2}}]"));
    run_program("gzip data/cuts.jsonl");
    assert_spoken("'path': 'data/cuts.jsonl.gz'", "plain:100:a b | slow:400:c | loud:100:d");
    assert_true(loudest_bin(spoken(1), 50) < loudest_bin(spoken(0), 50));
    assert_near(loudest_level(spoken(2), 50), loudest_level(spoken(0), 50) + log(4), 1e-4);
    assert_int_equal(truncate("data/cuts.jsonl.gz", 100), 0);
    speech_refuses("'path': 'data/cuts.jsonl.gz'", "is truncated or damaged");

    const char *cases[][2] = {
        {CUT("a", ONE_SECOND, SAYS(0.8, "a"), FROM_B, ""), "a supervision reaches outside its cut"},
        {CUT("a", ONE_SECOND, "", "'type': 'url', 'source': 'x'", ""), "is not a local file"},
        {CUT("a", ONE_SECOND, "", "'type': 'command', 'source': 'true'", ""), "run_commands"},
        {CUT("a", ONE_SECOND, "", FROM_B, ", 'transforms': [{'name': 'Tempo'}]"), "\"Tempo\""},
        {"{'type': 'MixedCut', 'tracks': []}", "a MixedCut is not supported"},
        {"{'id': 'r', 'sources': []}", "give the cuts"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        write_json("cuts.jsonl", cases[i][0]);
        speech_refuses("'path': 'cuts.jsonl'", cases[i][1]);
    }
}

static void folders_have_librispeech_s_layout_or_a_text_for_each_file(void **state) {
    write_tone("d/19/198/19-198-0.wav", 1);
    write_tone("d/19/198/19-198-1.wav", 2);
    write_text("d/19/198/19-198.trans.txt", "19-198-1 TWO\n19-198-0 ONE\n19-198-2 LOST\n");
    write_tone("d/x.wav", 0.5);
    write_text("d/x.txt", "caf\xe9\r\nnoir\r\n");
    write_text("d/._x.wav", "a sidecar");
    assert_spoken("'path': 'd'", "19/198/19-198-0.wav:100:ONE | 19/198/19-198-1.wav:200:TWO | "
                                 "x.wav:50:caf\u00e9 noir");
    speech_warns("'path': 'd'", "transcripts whose audio is missing are left out: 1");
    assert_spoken("'path': 'd/x.wav'", "x.wav:50:caf\u00e9 noir");
}

static void a_folder_of_tars_is_read(void **state) {
    write_tone("a.wav", 1);
    write_tone("b.wav", 2);
    write_tone("c.left.wav", 0.5);
    write_text("a.txt", "one\n");
    write_json("a.json", "{'text': 'not this'}");
    write_json("b.json", "{'speaker': 3, 'text': 'two'}");
    write_text("c.txt", "three");
    assert_int_equal(mkdir("shards", 0777), 0);
    run_program("tar cf shards/0.tar b.json a.txt a.wav a.json b.wav");
    run_program("tar cf shards/1.tar c.left.wav c.txt");
    assert_spoken("'path': 'shards'", "a:100:one | b:200:two | c.left:50:three");
    assert_spoken("'path': 'shards', 'include': '1.tar'", "c.left:50:three");
}

static void prediction_leaves_nothing_out(void **state) {
    write_tone("d/a.wav", 0.03);
    write_tone("d/b.wav", 2);
    speech_refuses("'path': 'd'", "the transcript is missing; give a manifest");
    open_speech_for(TH_FOR_PREDICTION, "'path': 'd', 'max_seconds': 1, 'speeds': [0.9, 1.1]");
    assert_string_equal(all_spoken(), "a.wav:9: | b.wav:200:");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(manifests_of_other_toolkits_are_read),
        DATASET_TEST(a_manifest_s_faults_name_their_line),
        DATASET_TEST(trusted_durations_are_checked_when_the_audio_is_read),
        DATASET_TEST(a_kaldi_directory_is_read),
        DATASET_TEST(commands_run_only_if_allowed),
        DATASET_TEST(lhotse_cuts_are_read),
        DATASET_TEST(folders_have_librispeech_s_layout_or_a_text_for_each_file),
        DATASET_TEST(a_folder_of_tars_is_read),
        DATASET_TEST(prediction_leaves_nothing_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
