#include "train/budget.h"

#include "support/machine.h"
#include "support/message.h"

const char *const part_names[PARTS] = {"weights",  "gradients",   "optimizer",
                                       "averages", "activations", "checkpoint_copy",
                                       "data",     "plans",       "program"};

/* What the program grows by once it runs: library code that is paged in, and for each thread its
 * stack and its share of a product's scratch space. */
enum { RUNNING_BYTES = 4 << 20, THREAD_BYTES = 2 << 20 };
/* The codecs that are loaded to write a model's pictures, and the plans that make those. */
enum { PREVIEW_BYTES = 40 << 20 };

static int64_t batch_bytes(const Batch *batch) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < batch->fields.count; i++)
        bytes += th_array_bytes(&batch->fields.items[i].array);
    return bytes;
}

static int64_t cache_bytes(const Instance *dataset) {
    return dataset->plugin && dataset->plugin->dataset.most_bytes
               ? dataset->plugin->dataset.most_bytes(dataset->self)
               : 0;
}

/* Batches that are read ahead, being stacked, or in use, and the plan's own copy of one. */
static int64_t data_bytes(const Trainer *trainer, int64_t bytes_per_batch) {
    const TrainSettings *settings = &trainer->settings;
    int64_t batches =
        settings_loader(settings, 0, 0).depth + settings->loader_threads + settings->accumulate + 1;
    return batches * bytes_per_batch + cache_bytes(&trainer->source.dataset) +
           cache_bytes(&trainer->validation.source.dataset);
}

/* Tensors pass through the host one at a time when they are loaded or saved. */
static int64_t largest_tensor_bytes(const Store *store) {
    int64_t largest = 0;
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        int64_t size =
            th_max_int(th_dtype_size(variable->dtype), th_dtype_size(variable->declared_dtype));
        largest = th_max_int(largest, variable_count(variable) * size);
    }
    return largest;
}

static ThStatus add_fixed_parts(Budget *budget, Trainer *trainer, ThError *error) {
    const Model *model = &trainer->model;
    int64_t *bytes = budget->bytes;
    Bundle bundle;
    ThStatus status = state_bundle(trainer, &bundle, error);
    budget->checkpoint_bytes = bundle_bytes(&bundle);
    if (status == TH_OK)
        status = bundle_keep_own(&bundle, trainer->team->rank, model->sharding.shard_count, error);
    /* Never nothing, since all ranks must save in the same way. */
    if (trainer->settings.checkpoint.background && saving_is_periodic(trainer))
        bytes[PART_STAGING] = th_max_int(bundle_bytes(&bundle), 1);
    bundle_free(&bundle);
    bytes[PART_WEIGHTS] = store_bytes(&model->store);
    bytes[PART_GRADIENTS] = store_bytes(&model->gradients);
    bytes[PART_OPTIMIZER] = store_bytes(&trainer->optimizer.state);
    int64_t largest = largest_tensor_bytes(&model->store);
    for (int64_t i = 0; i < trainer->averages.averagers.count; i++) {
        bytes[PART_AVERAGES] += store_bytes(&trainer->averages.stores[i]);
        largest = th_max_int(largest, largest_tensor_bytes(&trainer->averages.stores[i]));
    }
    executor_free(&trainer->model.executor); /* the plans so far would be counted twice */
    memory_return_unused();
    bytes[PART_PROGRAM] = th_max_int(resident_bytes(), 0) + RUNNING_BYTES +
                          trainer->host->services.threads * THREAD_BYTES + largest;
    bytes[PART_PROGRAM] += has_previews(trainer) ? PREVIEW_BYTES : 0;
    return status;
}

/* As if every micro-batch had shapes of its own. */
static int64_t plans_bytes(const Trainer *trainer, PassCost cost) {
    int64_t accumulate = trainer->settings.accumulate;
    int64_t cached =
        th_min_int(th_min_int(trainer->progress.total_steps, MOST_PLANS) * accumulate, MOST_PLANS);
    int64_t bound = th_max_int(MOST_PLAN_BYTES, FEWEST_PLANS / 2 * cost.plan_bytes);
    /* Once plans come and go, one is made beside the full cache, and they leave holes. */
    int64_t turnover = cached * cost.plan_bytes > bound ? 2 * cost.plan_bytes + bound / 2 : 0;
    return accumulate * cost.graph_bytes + th_min_int(cached * cost.plan_bytes, bound) + turnover;
}

static bool has_own_memory(const Trainer *trainer) {
    return trainer->model.device.backend->free_bytes != NULL;
}

/* This rank's share of the machine's; -1 if that is not known. */
static int64_t host_limit(const Trainer *trainer) {
    int64_t usable = usable_memory_bytes();
    return usable < 0 ? -1 : usable / trainer->team->local_size;
}

/* The most that any of the batches so far takes. */
typedef struct Demand {
    PassCost cost;
    int64_t batch_bytes;
} Demand;

static ThStatus plan_batch(Trainer *trainer, const Batch *batch, Demand *most, ThError *error) {
    PassCost cost;
    TH_TRY(model_plan_pass(&trainer->model, batch, (ThPass){.training = true, .declaring = true},
                           &cost, error));
    most->cost.arena_bytes = th_max_int(most->cost.arena_bytes, cost.arena_bytes);
    most->cost.graph_bytes = th_max_int(most->cost.graph_bytes, cost.graph_bytes);
    most->cost.plan_bytes = th_max_int(most->cost.plan_bytes, cost.plan_bytes);
    most->batch_bytes = th_max_int(most->batch_bytes, batch_bytes(batch));
    return TH_OK;
}

/* The first batch and each bucket's largest, which are read anew so that few are held. */
static ThStatus plan_batches(Trainer *trainer, Demand *most, ThError *error) {
    Source *source = &trainer->source;
    ThStatus status = plan_batch(trainer, trainer->batches, most, error);
    int64_t buckets = source_has_many_sizes(source) ? source->order.buckets.count : 0;
    for (int64_t i = 0; status == TH_OK && i < buckets; i++) {
        Batch largest = batch_new();
        status = source_read_largest(source, i, &largest, error);
        if (status == TH_OK && largest.fields.count > 0)
            status = plan_batch(trainer, &largest, most, error);
        batch_clear(&largest);
    }
    return status;
}

static ThStatus plan_with(Budget *budget, Trainer *trainer, int64_t recomputed_blocks,
                          ThError *error) {
    Demand most = {0};
    trainer->model.recomputed_blocks = recomputed_blocks;
    TH_TRY(plan_batches(trainer, &most, error));
    budget->bytes[PART_DATA] = data_bytes(trainer, most.batch_bytes);
    budget->bytes[PART_ACTIVATIONS] = th_max_int(most.cost.arena_bytes, trainer->other_arena_bytes);
    budget->peak = budget->host_peak = 0;
    budget->bytes[PART_PLANS] = plans_bytes(trainer, most.cost);
    for (int64_t part = 0; part < PARTS; part++)
        *(has_own_memory(trainer) && part >= PART_STAGING ? &budget->host_peak : &budget->peak) +=
            budget->bytes[part];
    return TH_OK;
}

static bool fits(const Budget *budget) {
    return budget->limit < 0 || budget->peak <= budget->limit;
}

/* Given that recomputing none does not fit and all does. */
static ThStatus recompute_fewest(Budget *budget, Trainer *trainer, ThError *error) {
    int64_t too_few = 0, enough = trainer->model.block_count;
    while (enough - too_few > 1) {
        int64_t middle = (too_few + enough) / 2;
        TH_TRY(plan_with(budget, trainer, middle, error));
        *(fits(budget) ? &enough : &too_few) = middle;
    }
    return plan_with(budget, trainer, enough, error);
}

static bool may_recompute_blocks(const Trainer *trainer) {
    int64_t asked = trainer->settings.recompute;
    return asked == RECOMPUTE_ALL || asked == RECOMPUTE_AUTO;
}

/* `least` is the budget with every block recomputed. Activations grow with the batch. */
static Path advice(const Budget *least, const Trainer *trainer) {
    const int64_t *bytes = least->bytes;
    bool is_by_duration = trainer->settings.max_duration > 0;
    int64_t size = th_max_int(is_by_duration ? (int64_t)trainer->settings.max_duration
                                             : batch_sample_count(trainer->batches),
                              1);
    const char *recomputing =
        may_recompute_blocks(trainer) ? "" : ", with train.recompute \"auto\"";
    int64_t staging = has_own_memory(trainer) ? 0 : bytes[PART_STAGING];
    int64_t excess = least->peak - least->limit;
    if (excess <= 0)
        return path_format("with train.recompute \"all\" it would take %s",
                           format_bytes(least->peak).text);
    if (excess <= staging)
        return path_format("it would fit with checkpoint.background false%s", recomputing);
    int64_t growing = bytes[PART_ACTIVATIONS] - trainer->other_arena_bytes;
    int64_t fitting = (growing + staging - excess) / (growing / size + 1);
    if (fitting >= 1)
        return path_format("a train.%s of %lld should fit%s%s; raise train.accumulate to match",
                           is_by_duration ? "max_duration" : "batch_size", (long long)fitting,
                           staging ? ", with checkpoint.background false" : "", recomputing);
    return path_format("no batch size would fit, as weights, gradients, optimizer and averages "
                       "take %s and the data %s: "
                       "use a smaller model or cache, freeze parameters, or spread the model over "
                       "more ranks with parallel.strategy zero3",
                       format_bytes(bytes[PART_WEIGHTS] + bytes[PART_GRADIENTS] +
                                    bytes[PART_OPTIMIZER] + bytes[PART_AVERAGES])
                           .text,
                       format_bytes(bytes[PART_DATA]).text);
}

static ThStatus fit_device(Budget *budget, Trainer *trainer, ThError *error) {
    const TrainSettings *settings = &trainer->settings;
    int64_t all = trainer->model.block_count,
            asked = settings->recompute == RECOMPUTE_ALL ? all : 0;
    bool *remakes = &trainer->model.remakes_cheap_results;
    /* Beside an accelerator's products they are not so cheap, so there they wait for the need. */
    if (settings->recompute == RECOMPUTE_AUTO && has_own_memory(trainer)) {
        TH_TRY(plan_with(budget, trainer, 0, error));
        if (fits(budget))
            return TH_OK;
    }
    *remakes = settings->recompute != RECOMPUTE_OFF;
    TH_TRY(plan_with(budget, trainer, asked, error));
    if (fits(budget))
        return TH_OK;
    Budget least = *budget;
    *remakes = true;
    TH_TRY(plan_with(&least, trainer, all, error));
    if (settings->recompute == RECOMPUTE_AUTO && fits(&least))
        return recompute_fewest(budget, trainer, error);
    trainer->model.recomputed_blocks = asked;
    *remakes = settings->recompute != RECOMPUTE_OFF;
    th_set_error(&budget->shortfall, "the run needs %s of memory, but %s %s; %s",
                 format_bytes(may_recompute_blocks(trainer) ? least.peak : budget->peak).text,
                 settings->memory_limit          ? "train.memory_limit is"
                 : has_own_memory(trainer)       ? "the device has"
                 : trainer->team->local_size > 1 ? "a rank's share of this machine is"
                                                 : "this machine has",
                 format_bytes(budget->limit).text, advice(&least, trainer).text);
    return TH_OK;
}

ThStatus budget_make(Budget *budget, Trainer *trainer, ThError *error) {
    const Device *device = &trainer->model.device;
    int64_t of_host = host_limit(trainer);
    *budget =
        (Budget){.limit = trainer->settings.memory_limit ? trainer->settings.memory_limit_bytes
                          : has_own_memory(trainer)      ? device->backend->free_bytes(device->self)
                                                         : of_host};
    TH_TRY(add_fixed_parts(budget, trainer, error));
    TH_TRY(fit_device(budget, trainer, error));
    if (!budget->shortfall.message[0] && of_host >= 0 && budget->host_peak > of_host)
        th_set_error(&budget->shortfall,
                     "beside the device's memory the run needs %s of the machine's, but has %s; "
                     "set checkpoint.background to false, or read less ahead",
                     format_bytes(budget->host_peak).text, format_bytes(of_host).text);
    return TH_OK;
}
