#include "cli/best_average.h"

#include "cli/examiner.h"
#include "model/weights.h"
#include "support/message.h"
#include "weights/locate.h"

typedef struct Trial {
    int64_t first; /* among the snapshots */
    double figure, loss;
} Trial;

typedef struct Search {
    const Snapshots *snapshots;
    Averaging averaging; /* into a file that each trial replaces */
    Contest contest;
    Host *host;
    Examiner examiner;
    bool is_open;
    Trial best; /* `first` is -1 while there is none */
} Search;

static ThStatus find_figure(const Evaluation *result, const char *wanted, double *value,
                            ThError *error) {
    Path known = path_format("loss");
    for (int64_t i = 0; i < evaluation_figure_count(result->model); i++) {
        if (!evaluation_figure(result, i, value))
            continue;
        const char *name = evaluation_figure_name(result->model, i);
        if (!strcmp(name, wanted))
            return TH_OK;
        known = path_format("%s, %s", known.text, name);
    }
    *value = result->loss;
    if (strcmp(wanted, "loss") != 0)
        return th_refuse(error, "--best: there is no figure \"%s\"; choose from %s", wanted,
                         known.text);
    return TH_OK;
}

/* The model is made for the first file, whose facts it needs. */
static ThStatus open_examiner(Search *search, const TensorFile *weights, ThError *error) {
    TrainSettings settings;
    search->is_open = true;
    TH_TRY(settings_read(search->host, &settings, error));
    if (!has_validation(&settings))
        return th_refuse(error, "--best needs validation data; set validation.dataset or "
                                "validation.fraction");
    TH_TRY(weights_read_setup(weights, search->host, error));
    return examiner_open(&search->examiner, search->host, NULL, error);
}

static ThStatus examine(Search *search, Trial *trial, ThError *error) {
    TensorFile weights = {0};
    Evaluation result = {0};
    ThStatus status = weights_open(&weights, search->averaging.to.path, NULL, NULL, error);
    if (status == TH_OK && !search->is_open)
        status = open_examiner(search, &weights, error);
    if (status == TH_OK)
        status = examiner_run(&search->examiner, &weights, false, &result, error);
    if (status == TH_OK)
        status = find_figure(&result, search->contest.figure, &trial->figure, error);
    trial->loss = result.loss;
    evaluation_free(&result);
    tensor_file_close(&weights);
    return status;
}

static bool is_better(const Search *search, Trial trial) {
    Trial best = search->best;
    if (isnan(trial.figure) || isnan(trial.loss))
        return false;
    if (best.first < 0 || trial.figure == best.figure)
        return best.first < 0 || trial.loss < best.loss;
    return search->contest.wants_highest == (trial.figure > best.figure);
}

static Path describe(const Search *search, Trial trial) {
    const Snapshots *all = search->snapshots;
    Path figure = path_format(", %s %.6g", search->contest.figure, trial.figure);
    return path_format("steps %lld to %lld: loss %.6g%s",
                       (long long)all->list.items[trial.first].step,
                       (long long)all->list.items[all->list.count - 1].step, trial.loss,
                       strcmp(search->contest.figure, "loss") != 0 ? figure.text : "");
}

static ThStatus try_from(Search *search, int64_t first, ThError *error) {
    Snapshots tail = {0};
    tail.list.items = search->snapshots->list.items + first;
    tail.list.count = search->snapshots->list.count - first;
    Averaging averaging = search->averaging;
    averaging.snapshots = &tail;
    TH_TRY(search->contest.is_interval ? average_interval(&averaging, search->contest.period, error)
                                       : average_snapshots(&averaging, NULL, error));
    Trial trial = {first};
    TH_TRY(examine(search, &trial, error));
    message(TH_INFO, "%s", describe(search, trial).text);
    if (is_better(search, trial))
        search->best = trial;
    return TH_OK;
}

static ThStatus try_all(Search *search, ThError *error) {
    const Snapshot *snapshots = search->snapshots->list.items;
    int64_t count = search->snapshots->list.count, *period = &search->contest.period;
    if (search->contest.is_interval)
        TH_TRY(average_find_period(&search->averaging, period, error));
    for (int64_t first = 0; first < count; first++) {
        /* Checkpoints between the same two updates have the same running mean. The oldest is tried
         * in any case, so that an empty interval is refused. */
        bool is_repeat = search->contest.is_interval && first > 0 &&
                         (snapshots[first].step / *period == snapshots[first - 1].step / *period ||
                          snapshots[first].step / *period == snapshots[count - 1].step / *period);
        if (!is_repeat)
            TH_TRY(try_from(search, first, error));
    }
    if (search->best.first < 0)
        return th_fail(error, "--best: every average has a figure or a loss that is not a number");
    message(TH_INFO, "the best is %s", describe(search, search->best).text);
    return TH_OK;
}

ThStatus keep_best_average(Snapshots *snapshots, Averaging averaging, Contest contest, Host *host,
                           ThError *error) {
    Path trial_file = path_format("%s.trial.safetensors", averaging.to.path);
    Search search = {snapshots, averaging, contest, host, .best.first = -1};
    search.averaging.snapshots = snapshots;
    search.averaging.to = (Destination){trial_file.text, averaging.to.float_dtype};
    search.averaging.is_quiet = true;
    ThStatus status = try_all(&search, error);
    examiner_close(&search.examiner);
    ThError second;
    file_remove(trial_file.text, &second);
    TH_TRY(status);
    snapshots->list.count -= search.best.first;
    memmove(snapshots->list.items, snapshots->list.items + search.best.first,
            (size_t)LIST_BYTES(snapshots->list));
    return TH_OK;
}
