#include "support/layouts.h"

#include <glob.h>
#include <math.h>

#include "formats/convert.h"

Path on_ranks(int ranks, const char *strategy) {
    if (ranks == 1)
        return path_format("--threads 1 --set train.accumulate=%d", MICRO_BATCHES);
    require_plugin("mpi");
    return path_format(
        "--ranks %d --threads 1 --set train.accumulate=%d --set parallel.strategy=%s "
        "--set parallel.group_size=%d --set parallel.bucket_mb=0 --set parallel.timeout=120",
        ranks, MICRO_BATCHES / ranks, strategy, ranks % 2 ? ranks : 2);
}

static bool is_timing(const char *column) {
    return !strcmp(column, "elapsed") || !strcmp(column, "samples_per_second") ||
           !strcmp(column, "data_wait");
}

static void assert_like_column(const char *table, const char *expected, const char *column,
                               double tolerance) {
    int64_t rows = line_count(read_text(expected)) - 1;
    for (int64_t row = 1; row <= rows; row++) {
        double ours = csv_value(table, column, row), theirs = csv_value(expected, column, row);
        if (!(isnan(ours) && isnan(theirs)) && ours != theirs &&
            !(fabs(ours - theirs) <= tolerance * fmax(fabs(theirs), 0.1)))
            fail_because("%s: %s of step %lld is %.9g, not %.9g", table, column, (long long)row,
                         ours, theirs);
    }
}

static void assert_like_weights(const Batch *ours, const Batch *expected, const Batch *start,
                                double tolerance) {
    double gap = 0, change = 0;
    assert_int_equal(ours->fields.count, expected->fields.count);
    for (int64_t i = 0; i < expected->fields.count; i++) {
        const char *name = expected->fields.items[i].name;
        const ThArray *theirs = tensor_named(expected, name), *own = tensor_named(ours, name),
                      *first = tensor_named(start, name);
        assert_true(own->dtype == theirs->dtype && th_shape_equal(&own->shape, &theirs->shape));
        for (int64_t j = 0; j < th_shape_count(&theirs->shape); j++) {
            double value = element_load(theirs->data, theirs->dtype, j);
            gap += pow(element_load(own->data, own->dtype, j) - value, 2);
            change += pow(value - element_load(first->data, first->dtype, j), 2);
        }
    }
    assert_near(sqrt(gap / change), 0, tolerance);
}

void assert_like_run(const char *run, const char *expected, const char *start, double tolerance) {
    Path table = path_format("%s/metrics.csv", run),
         expected_table = path_format("%s/metrics.csv", expected);
    assert_int_equal(line_count(read_text(table.text)), line_count(read_text(expected_table.text)));
    for (const char *at = read_text(expected_table.text), *end = strchr(at, '\n'); at < end;
         at += strcspn(at, ",\n") + 1) {
        Path column = path_format("%.*s", (int)strcspn(at, ",\n"), at);
        if (!is_timing(column.text))
            assert_like_column(table.text, expected_table.text, column.text, tolerance);
    }
    glob_t files;
    assert_int_equal(glob(path_format("%s/model*.safetensors", expected).text, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        assert_like_weights(
            read_tensors(path_format("%s/%s", run, path_file_name(files.gl_pathv[i])).text),
            read_tensors(files.gl_pathv[i]),
            read_tensors(path_format("%s/model.safetensors", start).text), tolerance);
    globfree(&files);
}
