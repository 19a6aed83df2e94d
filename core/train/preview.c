/* log.samples_every: the pictures and texts of a model's `preview`. Its graphs are not training
 * ones and draws go by name, so they change nothing that training reads. */
#include "history/media.h"
#include "model/session.h"
#include "plugins/clips.h"
#include "support/message.h"
#include "train/trainer.h"

static ThStatus write_picture(Trainer *trainer, ThAttachment *picture, const ThArray *frames,
                              double frames_per_second, Path *file, ThError *error) {
    const char *output = trainer->host->services.output;
    const int64_t *dims = frames->shape.dims;
    picture->kind = dims[0] == 1 ? TH_IMAGE : TH_CLIP;
    picture->height = dims[1];
    picture->width = dims[2];
    picture->file = file->text;
    TH_TRY(media_new_file(output, trainer->progress.steps_done, picture, file, error));
    return clip_write(trainer->host, path_format("%s/%s", output, file->text).text, frames,
                      frames_per_second, error);
}

/* It gives the model no failure: that would be rank 0's alone, and part it from the others. */
static void take_item(void *context, const char *name, const char *text, const ThArray *frames,
                      double frames_per_second) {
    Trainer *trainer = context;
    ThAttachment attachment = {.kind = TH_TEXT, name, text};
    Path file;
    ThError error;
    if (trainer->team->rank > 0)
        return;
    if (!frames ||
        write_picture(trainer, &attachment, frames, frames_per_second, &file, &error) == TH_OK) {
        journal_attach(&trainer->journal, &attachment);
    } else if (!trainer->has_picture_failed) {
        message(TH_WARNING, "a picture is not logged: %s", error.message);
        trainer->has_picture_failed = true;
    }
}

static ThStatus read_samples(Trainer *trainer, Batch *batch, ThError *error) {
    Source *source =
        has_validation(&trainer->settings) ? &trainer->validation.source : &trainer->source;
    TH_TRY(source_read(source, 0, batch, error));
    int64_t count = batch_sample_count(batch);
    if (batch->fields.count == 0)
        return th_refuse(error, "the first samples of the validation data are bad");
    for (int64_t i = 0; i < batch->fields.count; i++) {
        ThShape *shape = &batch->fields.items[i].array.shape;
        if (shape->rank > 0 && shape->dims[0] == count)
            shape->dims[0] = th_min_int(count, trainer->settings.log.samples);
    }
    return TH_OK;
}

bool has_previews(const Trainer *trainer) {
    int64_t every = trainer->settings.log.samples_every;
    return trainer->model.instance.plugin->model.preview && every &&
           every <= trainer->progress.total_steps;
}

static bool is_due(const Trainer *trainer) {
    int64_t step = trainer->progress.steps_done;
    return has_previews(trainer) && !trainer->has_preview_failed &&
           (step % trainer->settings.log.samples_every == 0 ||
            step == trainer->progress.total_steps);
}

ThStatus preview_step(Trainer *trainer, ThError *error) {
    if (!is_due(trainer))
        return TH_OK;
    Team *team = trainer->team;
    Batch batch = batch_new();
    team_note(team, trainer->progress.steps_done, "making samples");
    ThStatus status = team_agree(team, read_samples(trainer, &batch, error), error);
    if (status == TH_OK) {
        SessionSetup setup = {&batch, .log = take_item, trainer};
        status = session_predict(&trainer->model, trainer->predict_options, setup, error);
        status = team_agree(team, status, error);
    }
    batch_clear(&batch);
    if (status == TH_OK || team_is_broken(team))
        return status;
    trainer->has_preview_failed = true;
    message(TH_WARNING, "training goes on without samples (log.samples_every): %s", error->message);
    return TH_OK;
}
