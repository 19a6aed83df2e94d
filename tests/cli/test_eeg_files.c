/* The formats of EEG recordings, and the traits of real files. */
#include <jansson.h>
#include <unistd.h>

#include "test_eeg_fixture.h"

/* ---- Through `inspect` ---- */

static json_t *report;
static const char *messages;

static const Batch *inspect(const char *path) {
    require_plugin("eeg");
    Outcome outcome = trainhost_ok("inspect '%s' --plugin eeg --out seen.safetensors", path);
    json_decref(report);
    assert_non_null(report = json_loads(outcome.out, 0, NULL));
    messages = outcome.err;
    return read_tensors("seen.safetensors");
}

/* `expected` has single quotes for double ones. */
static void assert_reported(const char *key, const char *expected) {
    char *text = json_dumps(json_object_get(report, key), JSON_COMPACT | JSON_REAL_PRECISION(9));
    char *kept = pool_copy_text(scratch_pool(), text);
    free(text);
    for (char *quote; (quote = strchr(kept, '"'));)
        *quote = '\'';
    assert_string_equal(kept, expected);
}

static void assert_channel(const Batch *seen, const char *label, int64_t count,
                           const double *expected) {
    const char *name = pool_format(scratch_pool(), "channel.%s", label);
    assert_int_equal(th_shape_count(&tensor_named(seen, name)->shape), count);
    for (int64_t i = 0; i < count; i++)
        assert_near(tensor_value(seen, name, i), expected[i], 1e-6 * fabs(expected[i]));
}

#define ASSERT_CHANNEL(seen, label, ...)                                                           \
    assert_channel(seen, label, TH_COUNT(((double[]){__VA_ARGS__})), (double[]){__VA_ARGS__})

static void expect_unreadable(const char *path, const char *cause) {
    require_plugin("eeg");
    trainhost_refuses(cause, "inspect %s --plugin eeg", path);
}

/* ---- EDF and BDF ---- */

static void edf_channels_are_told_apart_and_brought_to_microvolts(void **state) {
    for (int is_bdf = 0; is_bdf < 2; is_bdf++) {
        write_edf("a.edf", (EdfFile){{{"T8-P8", 2, "mV"},
                                      {"EEG EKG1-REF", 1},
                                      {"T8-P8", 1, "\xce\xbcV"},
                                      {"R\xe9"
                                       "f",
                                       1, "nV"},
                                      {"Body", 1, "degC"},
                                      {"Cz", 1, "a.u."},
                                      {"EOG left", 1},
                                      {"Empty", 0}},
                                     2,
                                     is_bdf});
        const Batch *seen = inspect("a.edf");
        ASSERT_CHANNEL(seen, "T8-P8", -500e3, -499e3, -498e3, -497e3);
        ASSERT_CHANNEL(seen, "T8-P8#2", 1500, 1501);
        ASSERT_CHANNEL(seen, "Réf", 2.5, 2.501);
        ASSERT_CHANNEL(seen, "Cz", 4500, 4501);
        assert_reported("not_eeg", "['EEG EKG1-REF','Body','EOG left','Empty']");
        assert_contains(messages, "\"Cz\" has no unit");
    }
}

static void edf_annotations_and_pauses_count_from_the_first_sample(void **state) {
    const char *notes[] = {"+0.25\24\24start\24|+1\0252\24a\24b\24", "+1.2501\24\24",
                           "+7.25\24\24"};
    write_edf("a.edf", (EdfFile){{{"Cz", 4}}, 3, .notes = notes});
    inspect("a.edf");
    assert_reported("annotations", "[[0.0,0.0,'start'],[0.75,2.0,'a'],[0.75,2.0,'b']]");
    assert_reported("segments", "[{'start_s':0.0,'samples':8},{'start_s':7.0,'samples':4}]");
    notes[1] = "";
    write_edf("a.edf", (EdfFile){{{"Cz", 4}}, 3, .notes = notes});
    expect_unreadable("a.edf", "record 2 does not say when it starts");
}

static void write_altered_edf(long offset, const char *text) {
    write_edf("a.edf", (EdfFile){{{"Cz", 2}}, 2});
    FILE *file = fopen("a.edf", "r+b");
    assert_non_null(file);
    fseek(file, offset, SEEK_SET);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void edf_units_and_labels_may_be_spelled_loosely(void **state) {
    write_edf("a.edf", (EdfFile){{{"1", 1, "[mV]"},
                                  {"2", 1, "m V"},
                                  {"3", 1, "?V"},
                                  {"EEG(sec)", 1},
                                  {"LEOG", 1},
                                  {"EMGchin", 1}},
                                 1});
    const Batch *seen = inspect("a.edf");
    ASSERT_CHANNEL(seen, "1", -500e3);
    ASSERT_CHANNEL(seen, "2", 500e3);
    ASSERT_CHANNEL(seen, "3", 1500);
    assert_reported("not_eeg", "['LEOG','EMGchin']");
    assert_string_equal(messages, "");
}

static void edf_pauses_are_found_whatever_the_header_says(void **state) {
    const char *notes[] = {"+0\24\24", "+1.0004\24\24", "+7\24\24"};
    write_edf("a.edf", (EdfFile){{{"Cz", 2000}}, 3, .notes = notes});
    FILE *file = fopen("a.edf", "r+b");
    assert_non_null(file);
    fseek(file, 192, SEEK_SET);
    fputs("EDF+C", file);
    assert_int_equal(fclose(file), 0);
    inspect("a.edf");
    assert_reported("segments", "[{'start_s':0.0,'samples':4000},{'start_s':7.0,'samples':2000}]");
    assert_contains(messages, "marked continuous, but its records' times show pauses of 5 s");
}

static void edf_headers_are_checked(void **state) {
    write_altered_edf(236, " ");
    ASSERT_CHANNEL(inspect("a.edf"), "Cz", -500, -499, -498, -497);
    write_altered_edf(236, "0");
    ASSERT_CHANNEL(inspect("a.edf"), "Cz", -500, -499, -498, -497);
    assert_contains(messages, "counts 0 records, but there are 2");
    static const struct {
        long offset;
        const char *text, *cause;
    } faults[] = {
        {0, "PK", "does not begin as an EDF"}, {184, "768", "header size is \"768\""},
        {236, "many", "number of records"},    {244, "0", "record duration is \"0\""},
        {252, "-1", "number of signals"},      {360, "low   ", "Cz: the header is damaged"},
        {472, "1.5", "samples in a record"}};
    for (int64_t i = 0; i < TH_COUNT(faults); i++) {
        write_altered_edf(faults[i].offset, faults[i].text);
        expect_unreadable("a.edf", faults[i].cause);
    }
    write_text("a.edf", "version https://git-lfs.github.com/spec/v1\n");
    expect_unreadable("a.edf", "git lfs pull");
}

/* ---- BrainVision ---- */

static void write_header(const char *layout) {
    write_text("a.vhdr",
               pool_format(scratch_pool(),
                           "Brain Vision Data Exchange Header File Version 1.0\r\n"
                           "[Common Infos]\r\n; a=comment\r\n%s\r\nDataFile=a.eeg\r\n"
                           "NumberOfChannels=2\r\nSamplingInterval=3333.333\r\n"
                           "[Coordinates]\r\nCh1=1,-90,-72\r\n"
                           "[Channel Infos]\r\nCh1=Fp1,,0.5,\xb5V\r\nCh2=A\\1B,Cz,,mV\r\n",
                           layout));
}

static void brainvision_is_read_in_each_layout(void **state) {
    const struct {
        const char *layout;
        const void *data;
        int64_t size;
    } files[] = {
        {"DataFormat=BINARY", (int16_t[]){2, 1, -4, 2, 6, 3}, 12},
        {"DataFormat=BINARY\nDataOrientation=VECTORIZED\n[Binary "
         "Infos]\nBinaryFormat=IEEE_FLOAT_32",
         (float[]){2, -4, 6, 1, 2, 3}, 24},
        {"dataformat = binary\nBinaryFormat=INT_32\nDataPoints=3\nDataOffset=4",
         (int32_t[]){9, 2, 1, -4, 2, 6, 3, 9, 9}, 36},
        {"DataFormat=BINARY\nUseBigEndianOrder=YES", "\0\2\0\1\377\374\0\2\0\6\0\3", 12},
        {"DataFormat=ASCII\n[ASCII Infos]\nSkipLines=1\nSkipColumns=1",
         "t a b\n0 2,0  1\n1 -4 2\n2 6 3\n", 28},
    };
    for (int64_t i = 0; i < TH_COUNT(files); i++) {
        write_header(files[i].layout);
        write_bytes("a.eeg", files[i].data, files[i].size);
        const Batch *seen = inspect("a.vhdr");
        ASSERT_CHANNEL(seen, "Fp1", 1, -2, 3);
        ASSERT_CHANNEL(seen, "A,B", 1e3, 2e3, 3e3);
        assert_reported("channels", "[{'label':'Fp1','rate_hz':300.0,'samples':3},"
                                    "{'label':'A,B','rate_hz':300.0,'samples':3}]");
        assert_string_equal(messages, "");
    }
}

static void brainvision_survives_renaming_pauses_and_a_cut(void **state) {
    write_header("DataFormat=BINARY\nMarkerFile=a.vmrk");
    assert_int_equal(rename("a.vhdr", "b.vhdr"), 0);
    expect_unreadable("b.vhdr", "DataFile is \"a.eeg\", but must be a file beside the header");
    write_bytes("b.eeg", (int16_t[]){2, 0, 4, 0, 6, 0, 8, 0, 10, 0, 12}, 22);
    write_text("b.vmrk", "[Marker Infos]\nMk1=New Segment,,1,1,0,20240131235959000000\n"
                         "Mk2=New Segment,,4,1,0,20240201000001500000\nMk3=Stimulus,S  1,4,3,0\n");
    ASSERT_CHANNEL(inspect("b.vhdr"), "Fp1", 1, 2, 3, 4, 5);
    assert_contains(messages, "b.eeg is read instead");
    assert_contains(messages, "b.eeg is truncated");
    assert_reported("segments", "[{'start_s':0.0,'samples':3},{'start_s':2.5,'samples':2}]");
    assert_reported("annotations", "[[2.5,0.009999999,'Stimulus/S  1']]");
    expect_unreadable("b.eeg", "name the .vhdr");
    write_header("DataFormat=BINARY\nDataOrientation=VECTORIZED");
    write_bytes("a.eeg", "123456", 6);
    expect_unreadable("a.vhdr", "its last channel is incomplete");
    write_header("DataFormat=BINARY\nDataType=FREQUENCYDOMAIN");
    expect_unreadable("a.vhdr", "must be TIMEDOMAIN");
}

/* ---- CSV ---- */

static void csv_is_read_however_it_was_saved(void **state) {
    static const char *const texts[] = {
        "Fp1,Cz\n1.5,-2\n0.25,1000\n",
        "\xef\xbb\xbf"
        "Fp1;Cz;\r\n1,5;-2;\r\n;;\r\n,25;1E+03;",
        "Fp1\tCz\r1,5\t\xe2\x88\x92"
        "2\r\r0,25\t+1000\r\x1a",
        "  Fp1   Cz\n  1,5   -2\n 0,25 1000  \n",
        "EEG of Monday\nFp1,Cz\n-,-\n1.5,-2\n0.25,1000\n",
        "sep=|\nFp1|Cz\n1.5|-2\n# paused\n.25|1000.\n",
        "My recording,\n,\n\"Fp1\",\"Cz\"\n\"1,5\",\"-2\"\n\"0,25\",\"1000\"\n",
        "# Fp1,Cz\n1.500e+00,-2.000e+00\n2.500e-01,1.000e+03\n",
        ",Time (s),Fp1 (mV),Cz [V],note\n0,0.0,0.0015,-2e-6,\n1,0.1,0.00025,0.001,\"a, "
        "\"\"b\"\"\"\n",
        "TimeStamp,Fp1,Cz,AccelX\n,mV,uV,g\n2024-01-01 10:00:00,0.0015,-2,1\n"
        "2024-01-01 10:00:01,0.00025,1000,1\n",
    };
    for (int64_t i = 0; i <= TH_COUNT(texts); i++) {
        if (i < TH_COUNT(texts))
            write_text("a.csv", texts[i]);
        else
            write_bytes("a.csv", u"\ufeffFp1\tCz\r\n1.5\t-2\r\n0.25\t1000", 26 * sizeof u'F');
        const Batch *seen = inspect("a.csv");
        assert_int_equal(seen->fields.count, 2);
        ASSERT_CHANNEL(seen, "Fp1", 1.5, 0.25);
        ASSERT_CHANNEL(seen, "Cz", -2, 1000);
        assert_string_equal(messages, "");
    }
}

static void csv_needs_no_names(void **state) {
    static const char *const texts[] = {"1.5,-2\n0.25,7\n", "0,1\n1.5,-2\n0.25,7\n",
                                        ",0,1\n0,1.5,-2\n1,0.25,7\n",
                                        "time,1,2\n0,1.5,-2\n1,0.25,7\n"};
    for (int64_t i = 0; i < TH_COUNT(texts); i++) {
        write_text("a.csv", texts[i]);
        const Batch *seen = inspect("a.csv");
        assert_int_equal(seen->fields.count, 2);
        ASSERT_CHANNEL(seen, "0", 1.5, 0.25);
        ASSERT_CHANNEL(seen, "1", -2, 7);
    }
}

static void csv_may_start_with_holes_or_small_numbers(void **state) {
    write_text("a.csv", "Fp1,Cz\nNaN,\n3,4\n5,6\n");
    const Batch *seen = inspect("a.csv");
    assert_true(isnan(tensor_value(seen, "channel.Cz", 0)));
    assert_near(tensor_value(seen, "channel.Cz", 1), 4, 0);
    write_text("a.csv", "Fp1,Cz\n0,1\n3,4\n");
    ASSERT_CHANNEL(inspect("a.csv"), "Cz", 1, 4);
}

static void doubtful_csv_is_refused_with_its_line(void **state) {
    static const char *const faults[][2] = {
        {"Fp1,Cz\n1,2\n\n3,x\n5,6\n", "line 4: \"x\" in column 2 is not a plain number"},
        {"Fp1,Cz\n1,x\n3,4\n5,6\n", "line 2"},
        {"Fp1,Cz\n1,2\n3\n5,6\n", "line 3: it has 1 cells, not 2"},
        {"Fp1,Cz\n1,5,2,5\n3,5,4,5\n", "line 1 has 2 cells, but line 2 has 4"},
        {"Fp1;Cz\n1.5;2\n1,234;4\n", "line 3: \"1,234\" has another decimal mark"},
        {"Fp1;Cz\n1;2\n1.234,5;4\n5;6\n", "line 3"},
        {"Fp1;Cz\n999;1,002\n1,010;998\n", "may mark thousands or decimals"},
        {"Fp1,Cz,Oz\n#DIV/0!,1,2\n3,4,5\n6,7,8\n", "line 2: \"#DIV/0!\" in column 1"},
        {"Fp1,Cz\n", "no rows of numbers"},
    };
    for (int64_t i = 0; i < TH_COUNT(faults); i++) {
        write_text("a.csv", faults[i][0]);
        expect_unreadable("a.csv", faults[i][1]);
    }
}

static void csv_windows_are_found_anywhere_in_the_file(void **state) {
    FILE *file = fopen("a.csv", "w");
    assert_non_null(file);
    fputs("% Sampling rate: 250 Hz\n", file);
    for (int i = 0; i < 3000; i++)
        fprintf(file, "%g,%g,%s\r\n%s", i / 250.0, ramp(0, i), i == 150 ? "NaN" : "3",
                i % 7 ? "" : "\n");
    fputs("12,4", file);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(open_eeg("'path': 'a.csv', 'length': 100, 'scaling': 'microvolts'"), 30);
    assert_contains(eeg.warnings, "incomplete row");
    assert_contains(eeg.warnings, "left out as a clock");
    assert_string_equal(fact("sample_rate"), "250");
    for (int64_t index = 29; index > 1; index--) {
        const float *values = window(index, 0);
        for (int i = 0; i < 200; i++)
            assert_near(values[i], i < 100 ? ramp(0, 100 * index + i) : 3, 0);
    }
    expect_bad_window(1, "at second 0.6");
}

/* ---- The dictionary ---- */

/* A pickle in PyTorch's older form, written as text, with three records on one storage. */
static void write_dictionary(const char *path, int last_image) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    static const char head[] = "\x80\2\x8a\nl\xfc\x9c"
                               "F\xf9 j\xa8P\x19.\x80\2M\xe9\3.\x80\2}\x8c\15little_endian\x88s."
                               "\x80\2}(\x8c\6images](\x8c\3cat\x8c\3doge\x8c\7dataset](";
    fwrite(head, 1, sizeof head - 1, file);
    for (int i = 0; i < 3; i++)
        fprintf(
            file,
            "}(\x8c\3eegctorch._utils\n_rebuild_tensor_v2\n((\x8c\7storagectorch\nFloatStorage\n"
            "\x8c\1"
            "0\x8c\3cpuK\14NtQK%c(K\2K\2t(K\1K\2t\x89}tR"
            "\x8c\5labelK%c\x8c\5imageK%c\x8c\7subjectK%cu",
            4 * i, 5 - i, i == 2 ? last_image : 1 - i, 1 + i % 2);
    fputs("eu.\x80\2](\x8c\1"
          "0e.",
          file);
    fwrite(&(int64_t){12}, sizeof(int64_t), 1, file);
    fwrite((float[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, sizeof(float), 12, file);
    assert_int_equal(fclose(file), 0);
}

static void the_dictionary_gives_records_labels_and_images(void **state) {
    write_dictionary("a.pth", 1);
    write_npy("f/dog.npy", "1, 1, 1", (float[]){42}, 1);
#define DICTIONARY "'path': 'a.pth', 'length': 2, 'scaling': 'microvolts', 'image_features': 'f'"
    assert_int_equal(open_eeg(DICTIONARY), 3);
    assert_string_equal(fact("classes"), "6");
    assert_memory_equal(window(1, 0), ((float[]){4, 6, 5, 7}), 4 * sizeof(float));
    assert_true(field("label") == 4 && field("image_valid") == 0);
    assert_int_equal(open_eeg(DICTIONARY ", 'subjects': [1]"), 2);
    assert_near(window(1, 0)[0], 8, 0);
    assert_true(field("label") == 3 && field("image_features") == 42);
    expect_refusal(DICTIONARY ", 'subjects': [3]", "none of the `subjects`");
    inspect("a.pth");
    assert_string_equal(json_string_value(json_object_get(
                            json_array_get(json_object_get(report, "entries"), 1), "image")),
                        "cat");
    write_dictionary("a.pth", 2);
    expect_unreadable("a.pth", "dataset/2 has image 2, but `images` lists only 2");
}

/* ---- Damage ---- */

static int64_t read_if_accepted(const char *path) {
    ThError error;
    const char *options = pool_format(scratch_pool(), "'path': '%s', 'length': 4", path);
    ThStatus status = start_eeg(options, &error);
    int64_t count = status == TH_OK ? eeg_table()->count(eeg.instance.self) : 0;
    for (int64_t i = 0; status != TH_FAILED && i < th_min_int(count, 3); i++)
        status = try_window(count - 1 - i, 1, &error);
    if (status == TH_FAILED)
        fail_because("%s: %s", path, error.message);
    return count > 0;
}

static void damaged_files_are_read_or_refused(void **state) {
    static const char *const paths[] = {"a.edf", "a.vhdr", "a.csv", "a.npy"};
    static const char *const notes[] = {"+0\24\24", "+5\24\24"};
    static const char bytes[] = "0019-+.,;e \n\"\24\377";
    write_edf("a.edf", (EdfFile){{{"Cz", 8}, {"Pz", 4}}, 2, .notes = notes});
    write_header("DataFormat=BINARY");
    write_text("a.eeg", "0123456789abcdefghijklmnopqrstuv");
    write_text("a.csv", "%Sample Rate = 8\nt,Fp1 (mV),Cz\n0,1.5,2\n1,3,4\n2,5,6\n3,7,8\n4,9,0\n");
    write_ramps("a.npy", 2, 8);
    for (int64_t file = 0; file < TH_COUNT(paths); file++) {
        char sound[2048], damaged[sizeof sound];
        FILE *stream = fopen(paths[file], "rb");
        assert_non_null(stream);
        int64_t size = (int64_t)fread(sound, 1, sizeof sound, stream), accepted = 0;
        fclose(stream);
        for (uint64_t key = 0; key < 300; key++) {
            memcpy(damaged, sound, sizeof sound);
            for (uint64_t i = 0; i < 1 + key % 6; i++)
                damaged[th_random_below(key, 2 * i, size)] =
                    bytes[th_random_below(key, 2 * i + 1, sizeof bytes)];
            write_bytes(paths[file], damaged, key % 8 ? size : th_random_below(key, 99, size));
            accepted += read_if_accepted(paths[file]);
        }
        assert_in_range(accepted, 1, 299);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EEG_TEST(edf_units_and_labels_may_be_spelled_loosely),
        EEG_TEST(edf_pauses_are_found_whatever_the_header_says),
        EEG_TEST(edf_channels_are_told_apart_and_brought_to_microvolts),
        EEG_TEST(edf_annotations_and_pauses_count_from_the_first_sample),
        EEG_TEST(edf_headers_are_checked),
        EEG_TEST(brainvision_is_read_in_each_layout),
        EEG_TEST(brainvision_survives_renaming_pauses_and_a_cut),
        EEG_TEST(csv_is_read_however_it_was_saved),
        EEG_TEST(csv_needs_no_names),
        EEG_TEST(csv_may_start_with_holes_or_small_numbers),
        EEG_TEST(doubtful_csv_is_refused_with_its_line),
        EEG_TEST(csv_windows_are_found_anywhere_in_the_file),
        EEG_TEST(the_dictionary_gives_records_labels_and_images),
        EEG_TEST(damaged_files_are_read_or_refused),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(report);
    return failures;
}
