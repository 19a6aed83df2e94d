/* `trainhost predict`: features of clips, and their reconstructions or their classes. */
#include "videomae.h"

enum { FORMAT_AUTO, FORMAT_GIF, FORMAT_MP4, FORMAT_PNG };
enum { LISTED_CLASSES = 5 };

const ThOption predict_options[PREDICT_OPTIONS] = {
    TH_INT(PredictOptions, batch_size, 8, "Samples that are run together", .range = "[1, 65536]"),
    TH_INT(PredictOptions, pictures, 16, "Most samples of each input whose reconstruction is drawn",
           .range = TH_NON_NEGATIVE),
    TH_CHOICE(PredictOptions, format, "auto",
              "Of those: png has a row for each frame; auto is png for one frame, else gif",
              .range = "auto|gif|mp4|png"),
    TH_INT(PredictOptions, zoom, 1, "Repeats each pixel this many times each way",
           .range = "[1, 64]"),
    TH_FLOAT(PredictOptions, fps, 8, "Frames a second of a gif or mp4", .range = TH_POSITIVE),
    TH_FLAG(PredictOptions, tokens, false, "Features are every token's, not their mean"),
};

typedef struct Job {
    const VideoMae *model;
    const PredictOptions *options;
    ThSession *session;
    ThArray features, scores; /* a row for each sample so far */
    FILE *table;              /* samples.csv, in memory */
    char *table_text;
    size_t table_length;
} Job;

/* ---- Graphs ---- */

/* The true, the masked and the reconstructed clip side by side, as bytes. */
static ThTensor side_by_side(const Job *job, ThTensor truth, ThTensor is_hidden, ThTensor filled) {
    const VideoMae *m = job->model;
    int64_t zoom = job->options->zoom;
    ThTensor masked = th_select(is_hidden, th_like(truth, 0.5), truth);
    ThTensor row = th_concat(
        3, TH_TENSORS(join_cubes(m, truth), join_cubes(m, masked), join_cubes(m, filled)));
    row = th_cast(th_offset(th_scale(row, 255), 0.5), TH_U8); /* rounds and clamps */
    return th_repeat(th_repeat(row, 3, zoom), 2, zoom);
}

static void record_reconstruction(const Job *job, ThScope s, ThTensor cubes) {
    const VideoMae *m = job->model;
    /* Draws go by name, so that each batch of files needs a scope of its own for new masks. */
    long long row = job->features.shape.dims[0];
    ThScope draws = row ? th_scope(s, th_name("row%lld", row).text) : s;
    Masks masks = choose_masks(m, draws, th_dim(cubes, 0));
    ThTensor prediction = predict_hidden(m, s, cubes, masks), truth = colours(cubes);
    /* Each token's place in the order tells whether it is hidden, and its row of the prediction. */
    ThTensor places = th_argsort(th_cast(masks.order, TH_F32));
    ThTensor rows = th_offset(places, (double)(masks.hidden - m->tokens));
    ThTensor guess = pick_cubes(predicted_colours(m, prediction, cubes, masks),
                                th_maximum(rows, th_like(rows, 0)));
    ThTensor visible = th_present(masks.lengths) ? th_unsqueeze(masks.lengths, -1)
                                                 : th_like(places, (double)masks.visible);
    ThTensor mask = th_less_equal(visible, places);
    ThTensor is_hidden = th_reshape(mask, TH_SHAPE(-1, m->tokens, 1, 1));
    ThTensor filled = th_select(is_hidden, guess, truth);
    th_output(s, "prediction", prediction);
    th_output(s, "mask", mask);
    th_output(s, "reconstruction", join_cubes(m, filled));
    th_output(s, "picture", side_by_side(job, truth, is_hidden, filled));
}

static ThStatus run_batch(const Job *job, bool reconstructs, ThError *error) {
    const VideoMae *m = job->model;
    ThScope s = th_begin(job->session);
    ThTensor cubes = read_cubes(m, s), features;
    if (m->num_classes) {
        Classified out = classify(m, s, normalised(cubes));
        features = job->options->tokens ? out.tokens : out.features;
        th_output(s, "logits", out.logits);
        th_output(s, "scores", th_exp(out.log_probabilities));
    } else {
        features = encode_whole(m, s, cubes);
    }
    features =
        th_reshape(features, TH_SHAPE(th_dim(th_input(s, "video"), 0), -1, m->encoder.width));
    th_output(s, "features", job->options->tokens ? features : th_mean(features, 1));
    if (reconstructs)
        record_reconstruction(job, s, cubes);
    return th_run(job->session, error);
}

/* ---- Files ---- */

/* `given` is where the rows came from, and is valid until the next fetch. */
static ThStatus append_rows(const Job *job, const char *name, ThArray *all, ThArray *given,
                            ThError *error) {
    TH_TRY(th_fetch(job->session, name, given, error));
    int64_t rows = all->shape.dims[0], bytes = all->data ? th_array_bytes(all) : 0;
    char *data = realloc(all->data, (size_t)th_max_int(bytes + th_array_bytes(given), 1));
    if (!data)
        return th_out_of_memory(error);
    memcpy(data + bytes, given->data, (size_t)th_array_bytes(given));
    *all = (ThArray){data, given->dtype, given->shape};
    all->shape.dims[0] += rows;
    return TH_OK;
}

static void put_quoted(FILE *table, const char *text) {
    fputc('"', table);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', table);
        fputc(*text, table);
    }
    fputc('"', table);
}

static int64_t listed_classes(const VideoMae *m) {
    return th_min_int(m->num_classes, LISTED_CLASSES);
}

/* Spoils the scores, as it takes out each best one. */
static void put_best_classes(const Job *job, float *scores) {
    for (int64_t rank = 0; rank < listed_classes(job->model); rank++) {
        int64_t best = 0;
        for (int64_t i = 1; i < job->model->num_classes; i++)
            best = scores[i] > scores[best] ? i : best;
        fputc(',', job->table);
        put_quoted(job->table, class_name(job->model, best).text);
        fprintf(job->table, ",%.6g", scores[best]);
        scores[best] = -1;
    }
}

static ThStatus note_samples(Job *job, const char *input, int64_t first, ThError *error) {
    int64_t classes = job->model->num_classes, row = job->features.shape.dims[0];
    ThArray given;
    TH_TRY(append_rows(job, "features", &job->features, &given, error));
    if (classes)
        TH_TRY(append_rows(job, "scores", &job->scores, &given, error));
    for (int64_t i = 0; i < given.shape.dims[0]; i++) {
        fprintf(job->table, "%lld,", (long long)row + i);
        put_quoted(job->table, input);
        fprintf(job->table, ",%lld", (long long)first + i);
        put_best_classes(job, (float *)given.data + i * classes);
        fputc('\n', job->table);
    }
    return TH_OK;
}

/* Of the last `count` samples, the first `drawn`; each by its first view. */
static ThStatus write_pictures(const Job *job, const char *input, int64_t count, int64_t drawn,
                               ThError *error) {
    static const char *const endings[] = {NULL, "gif", "mp4", "png"};
    int64_t format = job->options->format;
    if (format == FORMAT_AUTO)
        format = job->model->num_frames == 1 ? FORMAT_PNG : FORMAT_GIF;
    ThArray all;
    TH_TRY(th_fetch(job->session, "picture", &all, error));
    const int64_t *dims = all.shape.dims;
    ThArray clip = {NULL, TH_U8,
                    format == FORMAT_PNG ? TH_SHAPE(1, dims[1] * dims[2], dims[3], 3)
                                         : TH_SHAPE(dims[1], dims[2], dims[3], 3)};
    for (int64_t i = 0; i < drawn; i++) {
        ThName name =
            th_sample_file_name(job->features.shape.dims[0] - count + i, input, endings[format]);
        clip.data = (uint8_t *)all.data + i * (th_array_bytes(&all) / count);
        TH_TRY(th_write_clip(job->session, name.text, &clip, job->options->fps, error));
    }
    return TH_OK;
}

static ThStatus run_input(Job *job, const char *input, ThError *error) {
    int64_t total, pictures = job->model->num_classes ? 0 : job->options->pictures;
    TH_TRY(th_open_samples(job->session, input, &total, error));
    for (int64_t first = 0; first < total; first += job->options->batch_size) {
        int64_t count = th_min_int(job->options->batch_size, total - first);
        int64_t drawn = th_min_int(count, pictures - first);
        th_message(job->model->host, TH_PROGRESS, "%s: sample %lld of %lld", input,
                   (long long)first + 1, (long long)total);
        TH_TRY(th_read_samples(job->session, first, count, error));
        TH_TRY(run_batch(job, drawn > 0, error));
        TH_TRY(note_samples(job, input, first, error));
        if (drawn > 0)
            TH_TRY(write_pictures(job, input, count, drawn, error));
    }
    return TH_OK;
}

static ThStatus from_files(Job *job, ThError *error) {
    ThSession *session = job->session;
    if (!(job->table = open_memstream(&job->table_text, &job->table_length)))
        return th_out_of_memory(error);
    fputs("row,input,sample", job->table);
    for (int rank = 1; rank <= listed_classes(job->model); rank++)
        fprintf(job->table, ",class_%d,score_%d", rank, rank);
    fputc('\n', job->table);
    for (int64_t i = 0; i < session->argument_count; i++)
        TH_TRY(run_input(job, session->arguments[i], error));
    if (fflush(job->table) != 0 || ferror(job->table))
        return th_out_of_memory(error);
    TH_TRY(th_write_array(session, "features.npy", &job->features, error));
    if (job->model->num_classes)
        TH_TRY(th_write_array(session, "scores.npy", &job->scores, error));
    return th_write_text(session, "samples.csv", job->table_text, error);
}

static ThStatus from_batch(const Job *job, ThError *error) {
    static const char *const of_classifier[] = {"features", "logits", "scores", NULL};
    static const char *const of_autoencoder[] = {"features", "prediction", "mask", "reconstruction",
                                                 NULL};
    bool reconstructs = !job->model->num_classes;
    TH_TRY(run_batch(job, reconstructs, error));
    for (const char *const *name = reconstructs ? of_autoencoder : of_classifier; *name; name++)
        TH_TRY(th_keep(job->session, *name, error));
    return TH_OK;
}

ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error) {
    Job job = {self, options, session};
    if (session->has_batch == (session->argument_count > 0))
        return th_refuse(error, "name clips, pictures, folders or lists after the options, or "
                                "else give tensors with --batch");
    ThStatus status = session->has_batch ? from_batch(&job, error) : from_files(&job, error);
    if (job.table)
        fclose(job.table);
    free(job.table_text);
    free(job.features.data);
    free(job.scores.data);
    return status;
}

/* Each sample by its first view. A classifier has its accuracy to show instead. */
ThStatus preview(const void *self, const void *options, ThSession *session, ThError *error) {
    Job job = {self, options, session};
    if (job.model->num_classes)
        return TH_OK;
    ThScope s = th_begin(session);
    int64_t count = th_dim(th_input(s, "video"), 0);
    record_reconstruction(&job, s, read_cubes(job.model, s));
    ThArray all;
    TH_TRY(th_run(session, error));
    TH_TRY(th_fetch(session, "picture", &all, error));
    for (int64_t i = 0; i < count; i++) {
        ThArray clip = th_array_row(&all, i * (all.shape.dims[0] / count));
        th_log_picture(session, th_name("reconstructions/%d", (int)i).text,
                       "original, masked, reconstructed", &clip, job.options->fps);
    }
    return TH_OK;
}
