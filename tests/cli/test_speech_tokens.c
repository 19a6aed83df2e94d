/* Transcripts, and their tokens. */
#include "test_speech_fixture.h"

#define MARK "\u2581"

/* A manifest of utterances that last long enough, one for each part of "a b|c". */
static void write_transcripts(const char *path, const char *texts) {
    write_tone("a.wav", 4);
    const char *lines = "";
    for (char *rest = pool_copy_text(scratch_pool(), texts); rest;)
        lines = pool_format(scratch_pool(), "%s{\"audio\": \"a.wav\", \"text\": \"%s\"}\n", lines,
                            strsep(&rest, "|"));
    write_text(path, lines);
}

static void assert_tokens(const char *table, const char *options, const char *expected) {
    write_text("tokens.txt", table);
    open_speech(path_format("'path': 'm.jsonl', 'vocabulary': 'tokens.txt' %s", options).text);
    assert_string_equal(spoken(0).tokens, expected);
}

static void characters_and_words_are_built_from_the_data(void **state) {
    write_transcripts("m.jsonl", "ba  e\u0301|\u00e9 ab ba");
    open_speech("'path': 'm.jsonl'");
    assert_string_equal(fact("tokens"), "<blk>\n<unk>\n" MARK "\na\nb\n\u00e9");
    assert_string_equal(fact("vocab_size"), "6");
    assert_string_equal(spoken(0).tokens, "4 3 2 5");
    open_speech("'path': 'm.jsonl', 'tokens': 'words'");
    assert_string_equal(fact("tokens"), "<blk>\n<unk>\n" MARK "ab\n" MARK "ba\n" MARK "\u00e9");
    assert_string_equal(spoken(1).tokens, "4 2 3");
    assert_tokens(pool_copy_text(scratch_pool(), fact("tokens")), "", "3 4");
    assert_string_equal(fact("token_kind"), "words");
}

static void validation_takes_the_tokens_and_features_of_training(void **state) {
    write_transcripts("train.jsonl", "one two three");
    write_transcripts("held.jsonl", "two four");
    open_speech("'path': 'train.jsonl', 'tokens': 'words'");
    open_speech_for(TH_FOR_VALIDATION, "'path': 'held.jsonl'");
    assert_string_equal(spoken(0).tokens, "4 1");
    assert_string_equal(spoken(0).text, "two four");
    open_next_dataset("speech", "'path': 'held.jsonl'");
    assert_string_equal(fact("sample_rate"), "8000");
    assert_int_equal(try_next_dataset("speech", "'path': 'a.wav', 'num_mel_bins': 80"),
                     TH_BAD_INPUT);
    assert_contains(last_error.message, "num_mel_bins is 80, but was 20 in training");
    write_text("other.txt", "<blk> 0\n<unk> 1\ntwo 2\nthree 3\none 4\n");
    assert_int_equal(try_next_dataset("speech", "'path': 'held.jsonl', 'vocabulary': 'other.txt'"),
                     TH_BAD_INPUT);
    assert_contains(last_error.message, "differs from the tokens of training, from id 2 on");
}

static void case_and_punctuation_can_be_dropped(void **state) {
    write_transcripts("m.jsonl", "\u00c9h, 'Don\u2019t'\u00a0re-do!");
    assert_spoken("'path': 'm.jsonl', 'letter_case': 'lower', 'drop_punctuation': true",
                  "a.wav:400:\u00e9h don't re do");
    assert_spoken("'path': 'm.jsonl', 'letter_case': 'upper'",
                  "a.wav:400:\u00c9H, 'DON\u2019T' RE-DO!");
}

static void token_files_of_each_kind_are_read(void **state) {
    write_transcripts("m.jsonl", "ab a");
    assert_tokens("<blk> 0\r\nb\t2\r\na 1\r\n  3\r\n#0 4\r\n#1 5\r\n", "", "1 2 3 1");
    assert_string_equal(fact("tokens"), "<blk>\na\nb\n" MARK);
    assert_tokens("<blank>\n<unk>\n<space>\na\nb\n<sos/eos>\n", "", "3 4 2 3");
    assert_tokens("<blk> 0\na 1\nb 2\n", "", "1 2 1");
    assert_tokens("<eps> 0\n<UNK> 1\na 2\nab 3\n", "", "3 2");
    assert_string_equal(fact("tokens"), "<blk>\n<unk>\n" MARK "a\n" MARK "ab");
    assert_tokens("<blk> 0\n" MARK " 1\na 2\nb 3\n" MARK "a 4\n", "", "4 3 4");
    assert_tokens("<blk> 0\n" MARK " 1\na 2\nb 3\nab 4\n", ", 'tokens': 'pieces'", "1 4 1 2");

    const char *cases[][2] = {
        {"a 0\nb 1\n", "line 1: id 0 must be the blank"},
        {"<blk> 0\na 1\nb 3\n", "line 3: expected the id 2"},
        {"<blk> 0\na 1\na 2\n", "line 3: the token \"a\" is listed twice"},
        {"<blk> 0\na\n", "line 2: it has no number"},
        {"<blk> 0\n<unk> 1\nA 2\nB 3\n", "cannot spell much of the transcripts"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        write_text("tokens.txt", cases[i][0]);
        speech_refuses("'path': 'm.jsonl', 'vocabulary': 'tokens.txt'", cases[i][1]);
    }
}

static const char *made_up_sentences(int count) {
    static const char *const syllables[] = {"ka", "to", "shi", "m\u00fc", "ren", "a", "ol", "stra"};
    const char *text = "";
    for (uint64_t i = 1; i <= 12 * (uint64_t)count; i++)
        text = pool_format(scratch_pool(), "%s%s%s", text,
                           syllables[th_random_below(1, i, TH_COUNT(syllables))],
                           i % 12 == 0                ? "\n"
                           : th_random_below(2, i, 3) ? ""
                                                      : " ");
    return text;
}

/* With icefall's settings, and with SentencePiece's own, which have no blank. */
static void pieces_are_those_of_sentencepiece(void **state) {
    if (access("/usr/bin/spm_train", X_OK) != 0)
        skip();
    write_text("train.txt", made_up_sentences(60));
    write_text("test.txt", "kato shia m\u00fcren straol kxxa tostra renrenka olam\u00fc shito a");
    write_transcripts("m.jsonl", read_text("test.txt"));
    for (int shift = 0; shift < 2; shift++) {
        run_program(path_format("spm_train --input=train.txt --model_prefix=m --vocab_size=40 "
                                "--num_threads=1 %s",
                                shift ? ""
                                      : "--user_defined_symbols=<blk>,<sos/eos> --unk_id=2 "
                                        "--bos_id=-1 --eos_id=-1")
                        .text);
        char *ids = (char *)process_wait(
                        program_start("spm_encode --model=m.model --output_format=id test.txt"))
                        .out;
        const char *expected = "";
        while (*ids && *ids != '\n')
            expected = pool_format(scratch_pool(), "%s%s%ld", expected, *expected ? " " : "",
                                   strtol(ids, &ids, 10) + shift);
        open_speech("'path': 'm.jsonl', 'vocabulary': 'm.vocab'");
        assert_string_equal(spoken(0).tokens, expected);
        const char *options = "'path': 'm.jsonl', 'vocabulary': 'm.model'";
        if (try_next_dataset("speech", options) != TH_OK &&
            strstr(last_error.message, "this build"))
            continue;
        open_speech(options);
        assert_string_equal(spoken(0).tokens, expected);
        assert_int_equal(line_count(fact("tokens")), 39 + shift);
    }
    write_text("m.model", "not one");
    speech_refuses("'path': 'm.jsonl', 'vocabulary': 'm.model'", "SentencePiece model");
}

/* 21 frames give four outputs. */
static void what_ctc_cannot_align_is_left_out(void **state) {
    write_transcripts("m.jsonl", "abcd|abcde|abb|abbc");
    write_tone("a.wav", 0.21);
    assert_spoken("'path': 'm.jsonl'", "a.wav:21:abcd | a.wav:21:abb");
    speech_warns("'path': 'm.jsonl'",
                 "2 of 4 utterances left out, such as a.wav: the audio is too short");
    assert_spoken("'path': 'm.jsonl', 'speeds': [0.9, 1.1]", "a.wav:23:abcd | a.wav:23:abb");
    open_speech("'path': 'm.jsonl', 'subsampling': 2");
    assert_int_equal(sample_count(), 4);
}

static void the_spoken_digits_lose_the_known_number(void **state) {
    open_speech(path_format("'path': '%s'", shared_path("data/speech/test.tar").text).text);
    assert_int_equal(sample_count(), 300 - 13);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(characters_and_words_are_built_from_the_data),
        DATASET_TEST(validation_takes_the_tokens_and_features_of_training),
        DATASET_TEST(case_and_punctuation_can_be_dropped),
        DATASET_TEST(token_files_of_each_kind_are_read),
        DATASET_TEST(pieces_are_those_of_sentencepiece),
        DATASET_TEST(what_ctc_cannot_align_is_left_out),
        DATASET_TEST(the_spoken_digits_lose_the_known_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
