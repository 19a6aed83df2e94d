/* `trainhost predict`: embeddings of each window, and reconstructions of what is hidden. */
#include "eeg_mae.h"
#include "plot.h"

enum { PLOTTED_SAMPLES = 512 };

const ThOption prediction_options[PREDICTION_OPTIONS] = {
    TH_FLAG(Prediction, global_pool, true, "One embedding for a window, not one for each token"),
    TH_INT(Prediction, batch_size, 64, "Windows that are embedded together", .range = "[1, 65536]"),
    TH_INT(Prediction, plot_start, 0, "The first window in the plot", .range = TH_NON_NEGATIVE),
    TH_INT(Prediction, plot_windows, TH_UNSET,
           "Windows in the plot, or 0 for no plot. By default enough for 512 samples",
           .range = "[0, 32]"),
    TH_INT(Prediction, plot_channels, 20, "The most channels in the plot, evenly spread",
           .range = "[1, 256]"),
};

/* One INPUT, while its samples are open. */
typedef struct Job {
    const Mae *mae;
    const Prediction *settings;
    ThSession *session;
    ThName stem; /* of the files that it gives */
    int64_t windows;
} Job;

typedef struct Reconstruction {
    ThTensor signal;    /* [B, C, T] */
    ThTensor is_hidden; /* bool [B, T] */
} Reconstruction;

static Reconstruction reconstruct(const Mae *mae, ThScope s, ThTensor signal) {
    int64_t windows = th_dim(signal, 0);
    Masking masking = draw_masking(mae, s, windows);
    if (!masking.order)
        return (Reconstruction){signal, signal};
    ThTensor latent = encode_visible(mae, s, signal, masking.encoder_rows);
    ThTensor patches = predict_patches(mae, s, latent, masking.decoder_rows);
    ThTensor is_hidden = th_broadcast(th_unsqueeze(masking.is_hidden, -1),
                                      TH_SHAPE(windows, mae->tokens, mae->patch_size));
    return (Reconstruction){from_patches(mae, patches), th_flatten(is_hidden, 1)};
}

/* ---- Embeddings ---- */

/* Fills the rows from `first` on of both arrays. */
static ThStatus embed_batch(const Job *job, int64_t first, const ThArray *embeddings,
                            const ThArray *places, ThError *error) {
    int64_t count = th_min_int(job->settings->batch_size, job->windows - first);
    TH_TRY(th_read_samples(job->session, first, count, error));
    ThScope s = th_begin(job->session);
    ThTensor signal = read_signal(job->mae, s), onsets = th_optional_input(s, "onset");
    th_output(s, "embeddings", encode_whole(job->mae, s, signal, job->settings->global_pool));
    double(*place)[2] = places->data;
    for (int64_t i = 0; i < count; i++) {
        place[first + i][0] = (double)th_sample_origin(job->session, first + i);
        place[first + i][1] = th_present(onsets) ? th_value(onsets, i) : NAN;
    }
    TH_TRY(th_run(job->session, error));
    ThArray rows;
    TH_TRY(th_fetch(job->session, "embeddings", &rows, error));
    memcpy((char *)embeddings->data + first * (th_array_bytes(&rows) / count), rows.data,
           (size_t)th_array_bytes(&rows));
    return TH_OK;
}

static ThStatus embed_and_write(const Job *job, const ThArray *embeddings, const ThArray *places,
                                ThError *error) {
    for (int64_t first = 0; first < job->windows; first += job->settings->batch_size) {
        if (first > 0)
            th_message(job->mae->host, TH_PROGRESS, "%s: %lld of %lld windows", job->stem.text,
                       (long long)first, (long long)job->windows);
        TH_TRY(embed_batch(job, first, embeddings, places, error));
    }
    TH_TRY(th_write_array(job->session, th_name("%s.embeddings.npy", job->stem.text).text,
                          embeddings, error));
    return th_write_array(job->session, th_name("%s.windows.npy", job->stem.text).text, places,
                          error);
}

static ThStatus write_embeddings(const Job *job, ThError *error) {
    const Mae *mae = job->mae;
    ThArray embeddings = {NULL, TH_F32,
                          job->settings->global_pool
                              ? TH_SHAPE(job->windows, mae->embed_dim)
                              : TH_SHAPE(job->windows, mae->tokens, mae->embed_dim)};
    ThArray places = {NULL, TH_F64, TH_SHAPE(job->windows, 2)};
    embeddings.data = malloc((size_t)th_array_bytes(&embeddings));
    places.data = malloc((size_t)th_array_bytes(&places));
    ThStatus status = embeddings.data && places.data
                          ? embed_and_write(job, &embeddings, &places, error)
                          : th_out_of_memory(error);
    free(embeddings.data);
    free(places.data);
    return status;
}

/* ---- The plot ---- */

/* From `names`, one to a line; else the channel's number. */
static PlotRow plot_row(const char *names, int64_t channel) {
    PlotRow row = {channel};
    for (int64_t i = 0; names && i < channel; i++)
        names = strchr(names, '\n') ? strchr(names, '\n') + 1 : NULL;
    if (names && *names)
        snprintf(row.label, sizeof row.label, "%.*s", (int)strcspn(names, "\n"), names);
    else
        snprintf(row.label, sizeof row.label, "%d", (int)channel);
    return row;
}

/* Of the session's samples. */
static ThStatus compute_curves(const Job *job, ThArray *curves, ThError *error) {
    ThScope s = th_begin(job->session);
    ThTensor signal = read_signal(job->mae, s);
    Reconstruction result = reconstruct(job->mae, s, signal);
    ThTensor shown = th_select(th_unsqueeze(result.is_hidden, 1), result.signal, th_scalar(s, NAN));
    th_output(s, "curves",
              th_concat(0, TH_TENSORS(th_unsqueeze(signal, 0), th_unsqueeze(shown, 0))));
    TH_TRY(th_run(job->session, error));
    return th_fetch(job->session, "curves", curves, error);
}

/* Free the picture's data. */
static ThStatus draw_plot(const Job *job, int64_t first_window, ThArray *picture, ThError *error) {
    int64_t channels = job->mae->in_chans;
    const char *rate = th_sample_fact(job->session, "sample_rate");
    Plot plot = {.first_window = first_window,
                 .rate = rate ? strtod(rate, NULL) : 0,
                 .row_count = th_min_int(job->settings->plot_channels, channels)};
    for (int64_t i = 0; i < plot.row_count; i++)
        plot.rows[i] =
            plot_row(th_sample_fact(job->session, "channel_names"), i * channels / plot.row_count);
    TH_TRY(compute_curves(job, &plot.curves, error));
    *picture = plot_draw(&plot);
    return picture->data ? TH_OK : th_out_of_memory(error);
}

static ThStatus write_plot(const Job *job, ThError *error) {
    const Prediction *settings = job->settings;
    int64_t windows = settings->plot_windows == TH_UNSET_INT
                          ? th_min_int(th_ceil_div(PLOTTED_SAMPLES, job->mae->time_len), 32)
                          : settings->plot_windows;
    ThArray picture;
    TH_TRY(th_read_samples(job->session, settings->plot_start,
                           th_min_int(windows, job->windows - settings->plot_start), error));
    TH_TRY(draw_plot(job, settings->plot_start, &picture, error));
    ThStatus status =
        th_write_clip(job->session, th_name("%s.png", job->stem.text).text, &picture, 1, error);
    free(picture.data);
    return status;
}

ThStatus preview(const void *self, const void *options, ThSession *session, ThError *error) {
    Job job = {self, options, session};
    ThArray picture;
    TH_TRY(draw_plot(&job, 0, &picture, error));
    th_log_picture(session, "reconstruction", "", &picture, 1);
    free(picture.data);
    return TH_OK;
}

/* ---- The inputs ---- */

/* "Subject12" for "val/Subject12.edf", and "val" for "val/". */
static ThName stem_of(const char *path) {
    const char *end = path + strlen(path);
    while (end > path && end[-1] == '/')
        end--;
    const char *start = end, *dot = NULL;
    for (; start > path && start[-1] != '/'; start--)
        dot = !dot && start[-1] == '.' ? start - 1 : dot;
    end = dot ? dot : end;
    return end > start && *start != '.' ? th_name("%.*s", (int)(end - start), start)
                                        : th_name("input");
}

/* If two inputs would share a stem, all are numbered. */
static bool stems_differ(const ThSession *session) {
    for (int64_t i = 0; i < session->argument_count; i++) {
        ThName stem = stem_of(session->arguments[i]);
        for (int64_t j = 0; j < i; j++)
            if (!strcmp(stem.text, stem_of(session->arguments[j]).text))
                return false;
    }
    return true;
}

static ThStatus from_files(Job job, ThError *error) {
    bool numbers = !stems_differ(job.session), plots = job.settings->plot_windows != 0;
    for (int64_t i = 0; i < job.session->argument_count; i++) {
        const char *path = job.session->arguments[i];
        job.stem = numbers ? th_name("%03lld-%s", (long long)i, stem_of(path).text) : stem_of(path);
        TH_TRY(th_open_samples(job.session, path, &job.windows, error));
        if (plots && job.settings->plot_start >= job.windows)
            return th_refuse(error, "predict.plot_start is %lld, but the last window of %s is %lld",
                             (long long)job.settings->plot_start, path, (long long)job.windows - 1);
        TH_TRY(write_embeddings(&job, error));
        if (plots)
            TH_TRY(write_plot(&job, error));
    }
    return TH_OK;
}

static ThStatus from_batch(Job job, ThError *error) {
    ThScope s = th_begin(job.session);
    ThTensor signal = read_signal(job.mae, s);
    Reconstruction result = reconstruct(job.mae, s, signal);
    th_output(s, "embeddings", encode_whole(job.mae, s, signal, job.settings->global_pool));
    th_output(s, "reconstruction", result.signal);
    th_output(s, "hidden", result.is_hidden);
    TH_TRY(th_run(job.session, error));
    TH_TRY(th_keep(job.session, "embeddings", error));
    TH_TRY(th_keep(job.session, "reconstruction", error));
    return th_keep(job.session, "hidden", error);
}

ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error) {
    Job job = {self, options, session};
    if (session->has_batch == (session->argument_count > 0))
        return th_refuse(error, "give either recordings, after the options, or --batch");
    return session->has_batch ? from_batch(job, error) : from_files(job, error);
}
