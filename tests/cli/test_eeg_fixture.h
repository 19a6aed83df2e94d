/* Small recordings, and the eeg dataset run within the test. */
#ifndef TESTS_CLI_TEST_EEG_FIXTURE_H
#define TESTS_CLI_TEST_EEG_FIXTURE_H

#include <trainhost/dataset.h>

#include "plugins/instance.h"
#include "support/command.h"
#include "support/files.h"

/* ---- Files ---- */

typedef struct Signal {
    const char *label;
    int per_record;
    const char *unit; /* uV by default */
} Signal;

/* The stored numbers are the physical ones. Sample i of signal s is 1000 s + i - 500. */
typedef struct EdfFile {
    Signal signals[12];
    int records;
    bool is_bdf;
    const char *const *notes; /* each record's annotations, with "|" for a zero; makes it EDF+D */
} EdfFile;

static inline double ramp(int signal, int64_t sample) {
    return 1000.0 * signal + (double)sample - 500;
}

enum { NOTE_SAMPLES = 40 };

static inline void write_edf_header(FILE *file, const EdfFile *edf, int count) {
    static const int widths[] = {16, 80, 8, 8, 8, 8, 8, 80, 8, 32};
    fprintf(file, "%-168s01.01.8500.00.00%-8d%-44s%-8d%-8d%-4d", edf->is_bdf ? "\377BIOSEMI" : "0",
            256 * (count + 1), edf->notes ? "EDF+D" : "", edf->records, 1, count);
    for (int field = 0; field < TH_COUNT(widths); field++) {
        for (const Signal *signal = edf->signals; signal < edf->signals + count; signal++) {
            char samples[16];
            snprintf(samples, sizeof samples, "%d", signal->per_record);
            const char *unit = signal->unit ? signal->unit : "uV";
            const char *texts[] = {signal->label, "",      unit, "-32768", "32767",
                                   "-32768",      "32767", "",   samples,  ""};
            fprintf(file, "%-*s", widths[field], texts[field]);
        }
    }
}

static inline void write_edf(const char *path, EdfFile edf) {
    int count = 0, width = edf.is_bdf ? 3 : 2;
    while (edf.signals[count].label)
        count++;
    edf.signals[count] = (Signal){"EDF Annotations", NOTE_SAMPLES, ""};
    write_text(path, "");
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    write_edf_header(file, &edf, count + (edf.notes != NULL));
    for (int record = 0; record < edf.records; record++) {
        for (int s = 0; s < count; s++)
            for (int i = 0, each = edf.signals[s].per_record; i < each; i++)
                fwrite(&(int32_t){(int32_t)ramp(s, record * each + i)}, 1, (size_t)width, file);
        for (int i = 0; edf.notes && i < NOTE_SAMPLES * width; i++)
            fputc(i < (int)strlen(edf.notes[record]) && edf.notes[record][i] != '|'
                      ? edf.notes[record][i]
                      : 0,
                  file);
    }
    assert_int_equal(fclose(file), 0);
}

static inline float *new_floats(int64_t count) {
    return pool_allocate(scratch_pool(), count, sizeof(float));
}

/* `shape` is as in "2, 100". */
static inline void write_npy(const char *path, const char *shape, const float *values,
                             int64_t count) {
    size_t size = 128 + (size_t)count * sizeof *values;
    char *bytes = pool_allocate(scratch_pool(), (int64_t)size, 1);
    const char *header = pool_format(
        scratch_pool(), "{'descr': '<f4', 'fortran_order': False, 'shape': (%s,)}", shape);
    snprintf(bytes, 129, "\x93NUMPY\1.v.%-117s\n", header);
    bytes[7] = bytes[9] = 0;
    memcpy(bytes + 128, values, size - 128);
    write_bytes(path, bytes, (int64_t)size);
}

static inline void write_ramps(const char *path, int channels, int samples) {
    int64_t count = (int64_t)channels * samples;
    float *values = new_floats(count);
    for (int i = 0; i < count; i++)
        values[i] = (float)ramp(i / samples, i % samples);
    write_npy(path, pool_format(scratch_pool(), "%d, %d", channels, samples), values, count);
}

/* ---- The dataset ---- */

static struct {
    Host host;
    Instance instance;
    char warnings[8192];
    Batch sample;
} eeg;

static inline void keep_warning(const ThHost *host, ThLevel level, const char *text) {
    size_t length = strlen(eeg.warnings);
    snprintf(eeg.warnings + length, sizeof eeg.warnings - length, "%s\n", text);
}

static inline void close_eeg(void) {
    batch_clear(&eeg.sample);
    instance_stop(&eeg.instance);
    host_close(&eeg.host);
    memset(&eeg, 0, sizeof eeg);
}

static inline int leave_eeg(void **state) {
    close_eeg();
    return scratch_leave(state);
}

#define EEG_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, leave_eeg)

/* The options are JSON without the braces, and with single quotes for double ones. The facts of a
 * dataset started before stay, as they do for validation. */
static inline ThStatus restart_eeg(const char *options, ThError *error) {
    const char *json = with_double_quotes(pool_format(scratch_pool(), "{%s}", options));
    instance_stop(&eeg.instance);
    return instance_start_named(&eeg.instance, &eeg.host, TH_KIND_DATASET, "eeg", json, error);
}

static inline ThStatus start_eeg(const char *options, ThError *error) {
    require_plugin("eeg");
    close_eeg();
    TH_TRY(host_open(&eeg.host, NULL, error));
    eeg.host.services.message = keep_warning;
    return restart_eeg(options, error);
}

static inline const ThDataset *eeg_table(void) {
    return &eeg.instance.plugin->dataset;
}

/* Gives the number of samples. */
static inline int64_t open_eeg(const char *options) {
    EXPECT_OK(start_eeg(options, &error));
    return eeg_table()->count(eeg.instance.self);
}

static inline void expect_refusal(const char *options, const char *cause) {
    ThError error = {""};
    assert_int_equal(start_eeg(options, &error), TH_BAD_INPUT);
    assert_contains(error.message, cause);
}

/* A key of 0 asks for the sample as validation sees it. It lasts until the next. */
static inline ThStatus try_window(int64_t index, uint64_t key, ThError *error) {
    batch_clear(&eeg.sample);
    eeg.sample = batch_new();
    ThSampleRequest request = {sizeof request, index, key, key != 0};
    return eeg_table()->read(eeg.instance.self, &request, &eeg.sample.handle, error);
}

static inline const float *window(int64_t index, uint64_t key) {
    EXPECT_OK(try_window(index, key, &error));
    return tensor_named(&eeg.sample, "eeg")->data;
}

static inline void expect_bad_window(int64_t index, const char *cause) {
    ThError error = {""};
    assert_int_equal(try_window(index, 0, &error), TH_BAD_INPUT);
    assert_contains(error.message, cause);
}

static inline double field(const char *name) {
    return tensor_value(&eeg.sample, name, 0);
}

static inline const char *fact(const char *name) {
    const char *text = eeg.host.services.fact(&eeg.host.services, name);
    return text ? text : "(none)";
}

#endif
