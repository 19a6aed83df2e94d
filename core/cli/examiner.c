#include "cli/examiner.h"

#include "model/weights.h"
#include "support/message.h"

ThStatus examiner_open(Examiner *examiner, Host *host, Team *team, ThError *error) {
    Model *model = &examiner->model;
    TH_TRY(settings_read(host, &examiner->settings, error));
    TH_TRY(validation_open_source(host, &examiner->settings, &examiner->source, error));
    Batch first = batch_new();
    ThStatus status = source_read(&examiner->source, 0, &first, error);
    if (status == TH_OK)
        status = model_open(model, host, settings_model_setup(&examiner->settings, team), &first,
                            "the validation data", error);
    batch_clear(&first);
    TH_TRY(status);
    TH_TRY(sharding_lay_out(&model->sharding, &model->store, error));
    TH_TRY(sharding_connect(&model->sharding, error));
    return model_allocate(model, false, error);
}

void examiner_close(Examiner *examiner) {
    model_close(&examiner->model);
    source_close(&examiner->source);
}

ThStatus examiner_run(Examiner *examiner, const TensorFile *weights, bool wants_report,
                      Evaluation *result, ThError *error) {
    *result = (Evaluation){0};
    TH_TRY(weights_import(&examiner->model, weights, FIT_WHOLE, error));
    if (!has_validation(&examiner->settings))
        message(TH_INFO, "the config names no validation data: evaluating on \"dataset\"");
    Examination examination = {&examiner->source,
                               validation_reading(&examiner->settings, &examiner->source),
                               .wants_report = wants_report};
    return evaluate(result, &examiner->model, examination, error);
}
