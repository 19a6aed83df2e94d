/* A training run, from the config to the final weights. */
#ifndef CORE_TRAIN_TRAINER_H
#define CORE_TRAIN_TRAINER_H

#include "checkpoint/writer.h"
#include "train/optimizer.h"
#include "train/running.h"
#include "train/validation.h"

typedef struct Best {
    int64_t step; /* -1 until there is one */
    double value;
} Best;

/* What a checkpoint holds beside the tensors and the step. */
typedef struct Position {
    int64_t micro_batch; /* the next one: the whole of the data's position */
    int64_t skipped_in_a_row;
    double elapsed;
    double loss_scale;      /* used under fp16 only */
    int64_t steps_at_scale; /* without an overflow */
    Best best;
} Position;

/* What the ranks decide together between two steps. */
typedef struct Consensus {
    int signal; /* that any of them has received, or 0 */
    bool is_time_up, is_save_overdue;
} Consensus;

typedef struct Trainer {
    Host *host;
    Team *team;
    TrainSettings settings;
    Source source;
    Model model;
    void *predict_options;
    Optimizer optimizer;
    Averages averages;
    Journal journal;
    Running running;
    Validation validation;
    int64_t other_arena_bytes; /* the most that any graph but a training pass needs */

    ThProgress progress;
    Position position;
    double launched_at;
    Consensus consensus;
    bool is_torn; /* a failure left a state that should not become a checkpoint */
    bool has_preview_failed, has_picture_failed; /* each is said once */
    Loader loader;
    Batch *batches; /* of one step; before training, the first holds one to plan with */

    Writer writer;
    int64_t saved_step; /* of the last checkpoint begun, or -1 */
    double saved_at;
    Best saved_best; /* as of the last checkpoint that succeeded */
} Trainer;

/* ---- setup.c ---- */

/* Checks the config, the data and the model. Takes no device memory and writes no file. Without
 * data it can only be planned with. A trainer must not move. Call trainer_close whatever the
 * result. */
ThStatus trainer_open(Trainer *trainer, Host *host, Team *team, bool has_data, ThError *error);
/* Its two halves. A model without a loss passes only the first. */
ThStatus trainer_open_model(Trainer *trainer, Host *host, Team *team, bool has_data,
                            ThError *error);
ThStatus trainer_open_rest(Trainer *trainer, bool has_data, ThError *error);
/* Takes the rest of the memory once the model has its weights. */
ThStatus trainer_allocate(Trainer *trainer, int64_t arena_bytes, int64_t staging_bytes,
                          ThError *error);
void trainer_close(Trainer *trainer);

/* ---- step.c ---- */

/* All ranks. Sets `consensus`, as each step does at its end. */
ThStatus trainer_confer(Trainer *trainer, ThError *error);
ThStatus trainer_step(Trainer *trainer, ThError *error);

/* ---- watch.c and preview.c. All ranks. They attach to the journal's row, if it is time ---- */

/* Histograms, once the step's gradients are complete. */
ThStatus watch_step(Trainer *trainer, double loss_scale, ThError *error);
/* Whether the run is long enough for one, and its model has any. */
bool has_previews(const Trainer *trainer);
/* The model's pictures and texts, once the step is counted. Fails only if the team does. */
ThStatus preview_step(Trainer *trainer, ThError *error);

/* ---- state.c ---- */

/* All of the run's state, as it is between two steps, before bundle_keep_own. Call bundle_free
 * whatever the result. */
ThStatus state_bundle(Trainer *trainer, Bundle *bundle, ThError *error);
/* The weights alone, into a model that has its memory; then, after trainer_allocate, all else. */
ThStatus state_load_weights(Trainer *trainer, const Manifest *manifest, ThError *error);
ThStatus state_load_rest(Trainer *trainer, const Manifest *manifest, ThError *error);

/* ---- takeover.c ---- */

/* After trainer_allocate: the step, the optimizer's state and more from a PyTorch checkpoint. */
ThStatus state_take_over(Trainer *trainer, const char *path, ThError *error);

/* ---- saving.c. All ranks save together ---- */

ThStatus saving_check_settings(const Trainer *trainer, ThError *error);
/* Whether a checkpoint may fall due before the run ends. */
bool saving_is_periodic(const Trainer *trainer);
/* Between setting the journal's row and sending it: notes a new best, and says whether to save. */
bool saving_is_due(Trainer *trainer);
/* Reports its own failure; training goes on. */
void save_in_passing(Trainer *trainer);
/* Returns once this step's checkpoint is on the disk. */
ThStatus save_now(Trainer *trainer, ThError *error);
/* The state before the step under way, and that step's batches, as "failure-<step>". */
ThStatus save_failure(Trainer *trainer, Path *folder, ThError *error);
/* After save_now, which says by `is_saved` whether it worked. */
ThStatus save_final_weights(const Trainer *trainer, bool is_saved, ThError *error);

/* ---- run.c ---- */

typedef enum Sequel { SEQUEL_GO_ON, SEQUEL_SAVE_AND_STOP, SEQUEL_STOP } Sequel;

typedef struct RunRequest {
    const char *resume; /* a step, a path, "never", or NULL for the newest checkpoint */
    bool overwrite;
    bool profiles;
    /* For a trial on one rank, which this ends; it leaves no final weights and prints nothing. */
    ThStatus (*after_step)(void *context, const Trainer *trainer, Sequel *sequel, ThError *error);
    void *context;
} RunRequest;

/* After a signal, the status is 128 plus its number. */
ThStatus train(Host *host, RunRequest request, ThError *error);

#endif
