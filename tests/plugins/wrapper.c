/* A model that only runs another inside it, and keeps one of its outputs. */
#include <trainhost/model.h>

typedef struct Wrapper {
    const char *inner, *settings, *weights, *input, *output;
} Wrapper;

static const ThOption options[] = {
    TH_STRING(Wrapper, inner, NULL, "The plugin", .required = true),
    TH_STRING(Wrapper, settings, NULL, "Its options, as JSON"),
    TH_PATH(Wrapper, weights, NULL, "Its weights", .required = true),
    TH_STRING(Wrapper, input, NULL, "The field that it is given", .required = true),
    TH_STRING(Wrapper, output, NULL, "What is kept of it", .required = true),
};

static void forward(const void *self, ThScope s) {
    const Wrapper *wrapper = self;
    ThNamedTensor input = {wrapper->input, th_input(s, wrapper->input)};
    ThSubmodel inner = {.plugin = wrapper->inner,
                        .options = wrapper->settings,
                        .weights = wrapper->weights,
                        .inputs = &input,
                        .input_count = 1};
    th_param(s, "unused", TH_SHAPE(1), TH_ZEROS); /* so that it has a file of weights */
    th_output(s, wrapper->output,
              th_input(th_submodel(th_scope(s, "inner"), inner), wrapper->output));
}

static ThStatus predict(const void *self, const void *settings, ThSession *session,
                        ThError *error) {
    (void)settings;
    forward(self, th_begin(session));
    TH_TRY(th_run(session, error));
    return th_keep(session, ((const Wrapper *)self)->output, error);
}

TH_MODEL_PLUGIN("wrapper", Wrapper, options, .forward = forward, .predict = predict)
