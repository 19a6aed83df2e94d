/* A model describes a forward pass and its loss. The host does the rest. */
#ifndef TRAINHOST_MODEL_H
#define TRAINHOST_MODEL_H

#include "frozen.h"
#include "ops.h"
#include "plugin.h"
#include "preparation.h"
#include "session.h"
#include "weights.h"

/* ---- Losses and metrics ---- */

/* Sums and counts are each totalled over the micro-batches and ranks of a step before they are
 * divided, so that accumulation gives the gradient of one large batch. */
typedef struct ThFigure {
    size_t size;
    const char *name; /* logged under this name; a loss term may have none */
    ThTensor sum;     /* one element */
    double count;     /* or TH_PLAIN_SUM */
    double weight;    /* in the loss */
    bool is_loss;
} ThFigure;

#define TH_PLAIN_SUM (-1.0)

/* Adds weight * sum / count to the loss. Terms of one name are totalled together, and those
 * without a name by their order, so name any that may be absent. */
static inline void th_loss_term(ThScope s, const char *name, ThTensor sum, double count,
                                double weight) {
    ThFigure term = {sizeof term, name, sum, count, weight, true};
    s.graph->api->figure(s, &term);
}

/* Adds the mean of all the values to the loss. */
static inline void th_mean_loss(ThScope s, ThTensor values) {
    th_loss_term(s, NULL, th_sum_all(values), (double)th_count(values), 1);
}

static inline void th_metric(ThScope s, const char *name, ThTensor sum, double count) {
    ThFigure metric = {sizeof metric, name, sum, count, 0, false};
    s.graph->api->figure(s, &metric);
}

static inline void th_mean_metric(ThScope s, const char *name, ThTensor values) {
    th_metric(s, name, th_sum_all(values), (double)th_count(values));
}

/* ---- Figures that need the host, such as the error rate after a search ---- */

typedef struct ThScorecard ThScorecard;
struct ThScorecard {
    size_t size;
    /* `figure` is a place in the table's `score_names`. Sums and counts are each totalled over all
     * batches and ranks, and then divided. */
    void (*add)(ThScorecard *card, int64_t figure, double sum, double count);
    /* Appends to the table's `report_name`. NULL if no report is wanted. */
    ThStatus (*report)(ThScorecard *card, const char *text, ThError *error);
};

/* ---- Another model inside this one ---- */

typedef struct ThNamedTensor {
    const char *name;
    ThTensor tensor;
} ThNamedTensor;

typedef struct ThSubmodel {
    size_t size;
    const char *plugin;
    const char *options; /* a JSON object, or NULL */
    const char *weights; /* a tensor file with exactly that model's tensors */
    const ThNamedTensor *inputs;
    int64_t input_count;
} ThSubmodel;

/* Records the forward pass of another model plugin under `s`: frozen, not training, without its
 * losses, and outside this model's weights. Read what it gave to th_output with th_input on the
 * scope that is returned. */
static inline ThScope th_submodel(ThScope s, ThSubmodel submodel) {
    submodel.size = sizeof submodel;
    return s.graph->api->submodel(s, &submodel);
}

/* ---- Declared inputs ---- */

typedef struct ThInput {
    size_t size;
    const char *name;
    ThDtype dtype;
    ThShape example;  /* a batch must match its rank. Stands in for a batch where there is none */
    const char *help; /* for the message when it is missing */
    bool optional;
    int64_t optional_axes; /* a batch may have up to this many more, as for several views */
} ThInput;

typedef struct ThInputList ThInputList;
struct ThInputList {
    size_t size;
    void (*add)(ThInputList *list, const ThInput *input);
};

static inline void th_declare_input(ThInputList *list, ThInput input) {
    input.size = sizeof input;
    list->add(list, &input);
}

/* ---- The plugin ---- */

typedef struct ThModel {
    TH_TABLE_HEAD;

    /* Records one micro-batch. It must depend on nothing but `self` and what the graph tells it. */
    void (*forward)(const void *self, ThScope s);

    /* The rest is optional. Calls th_declare_input for each field that `forward` reads. */
    void (*inputs)(const void *self, ThInputList *list);
    /* The model's own use. `options` is the struct of `predict_options`, filled from the config's
     * "predict" section. */
    ThStatus (*predict)(const void *self, const void *options, ThSession *session, ThError *error);
    ThOptionTable predict_options;
    /* Fits a file to the model before it is loaded: another program's layout, a pre-trained part,
     * a table of another length. It sees every file but the checkpoint that a run resumes, so it
     * must leave one that fits already as it is. */
    ThStatus (*import_weights)(const void *self, ThWeights *weights, ThError *error);
    /* Turns the model's own layout, which is "upstream", into one of `export_formats`. */
    ThStatus (*export_weights)(const void *self, const char *format, ThWeights *weights,
                               ThError *error);
    const char *export_formats; /* such as "hf|diffusers" */
    /* If the original program's PyTorch file is more than a state dict: the key of the weights, and
     * any key of an object that has the model's options as attributes. */
    const char *upstream_key, *upstream_options_key;
    /* In validation and `eval`, follows `forward` for each batch. The session has that batch and
     * what `forward` gave to th_output. It writes no files, and its graphs see no parameters, which
     * may lie on other ranks: hand on with th_output those that a search needs. `options` is as for
     * `predict`. */
    ThStatus (*score)(const void *self, const void *options, ThSession *session, ThScorecard *card,
                      ThError *error);
    ThStrings score_names;
    const char *report_name, *report_heading; /* a file in the output of `eval`, and its start */
    /* Shows how training is going, with th_log_picture and th_log_text. The session's inputs are
     * the same few samples each time, held out if the run has any; `options` is as for `predict`.
     * It is called on every rank, and must record the same graphs on all. */
    ThStatus (*preview)(const void *self, const void *options, ThSession *session, ThError *error);
    /* For `trainhost prepare`. The model has been started, but has no weights. */
    ThStatus (*prepare)(const void *self, ThPreparation *job, ThError *error);
    /* Where model.pretrained has no config.json itself: the folders in it to try, as "a|b". The one
     * that is taken becomes the fact "pretrained". */
    const char *pretrained_parts;
} ThModel;

#define TH_MODEL_PLUGIN(name, Type, options, ...)                                                  \
    TH_PLUGIN(TH_KIND_MODEL, ThModel, name, Type, options, __VA_ARGS__)

#endif
