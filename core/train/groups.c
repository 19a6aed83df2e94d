#include "train/groups.h"

typedef struct Rule {
    ThStrings match;
    double lr_scale, weight_decay;
    bool freeze;
} Rule;

static const ThOption options[] = {
    TH_STRINGS(Rule, match, NULL, "Names of parameters or modules, with * and ? as in a shell",
               .required = true),
    TH_FLOAT(Rule, lr_scale, 1, "Factor on their rate", .range = TH_NON_NEGATIVE),
    TH_FLOAT(Rule, weight_decay, TH_UNSET, "A fixed decay in place of the optimizer's",
             .range = TH_NON_NEGATIVE),
    TH_FLAG(Rule, freeze, false, "Leaves them as they are, with no gradient or optimizer state"),
};
const ThOptionTable group_options = TH_OPTION_TABLE(Rule, options);

static bool is_own_parameter(const Variable *variable) {
    return variable->role == TH_PARAMETER && !variable->is_borrowed;
}

static ThStatus check_pattern(const char *pattern, const Store *model, ThError *error) {
    Suggestion suggestion = {.wrong = pattern};
    for (int64_t i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (is_own_parameter(variable) && name_matches(pattern, variable->name))
            return TH_OK;
        suggestion_offer(&suggestion, variable->name);
    }
    return th_refuse(error, "\"%s\" matches no parameter%s", pattern, suggestion_hint(&suggestion));
}

static ThStatus read_rules(Host *host, const Store *model, Rule **rules, int64_t *count,
                           ThError *error) {
    json_t *optimizer;
    TH_TRY(config_section(&host->config, "optimizer", &optimizer, error));
    json_t *list = json_object_get(optimizer, "groups");
    *count = (int64_t)json_array_size(list);
    if (list && !json_is_array(list) && !json_is_null(list))
        return th_refuse(error, "optimizer.groups: expected a list, but found %s",
                         json_brief(list).text);
    if (!(*rules = POOL_NEW(&host->pool, Rule, *count)))
        return th_out_of_memory(error);
    for (int64_t i = 0; i < *count; i++) {
        Path name = path_format("optimizer.groups.%lld", (long long)i);
        Section section = {&host->config, json_array_get(list, (size_t)i), name.text, NULL};
        Rule *rule = &(*rules)[i];
        if (!json_is_object(section.json))
            return th_refuse(error, "%s: expected an object such as {\"match\": ...}", name.text);
        TH_TRY(options_read(section, &group_options, rule, &host->pool, error));
        TH_TRY(options_write(section.json, &group_options, rule, error));
        for (int64_t j = 0; j < rule->match.count; j++)
            TH_TRY(th_within(name.text, check_pattern(rule->match.items[j], model, error), error));
    }
    return TH_OK;
}

/* The first rule that matches decides. */
static Rule rule_for(const Rule *rules, int64_t count, const char *name) {
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j < rules[i].match.count; j++)
            if (name_matches(rules[i].match.items[j], name))
                return rules[i];
    return (Rule){.lr_scale = 1, .weight_decay = NAN};
}

/* ---- Layer-wise decay ---- */

typedef struct Layers {
    double layer_decay;
} Layers;

static const ThOption of_layers[] = {
    TH_FLOAT(Layers, layer_decay, 1, "Each block trains at this share of the next one's rate",
             .range = "(0, 1]"),
};
const ThOptionTable layer_options = TH_OPTION_TABLE(Layers, of_layers);

/* The section's other keys are the optimizer's. */
static ThStatus read_layers(Host *host, Layers *layers, ThError *error) {
    const char *key = of_layers[0].name;
    json_t *given = json_object_get(json_object_get(host->config.root, "optimizer"), key);
    Section section = {&host->config, json_pack("{s:O?}", key, given), "optimizer"};
    ThStatus status = section.json
                          ? options_read(section, &layer_options, layers, &host->pool, error)
                          : th_out_of_memory(error);
    json_decref(section.json);
    return status;
}

/* How many layers lie above each parameter, in the order of declaration. Each block is a layer, and
 * so are all that comes before the first and all that comes after the last. */
static void count_layers_above(const Store *model, int64_t *above) {
    const char *block = NULL; /* the nearest one above */
    int64_t count = 0, first_in_block = 0;
    for (int64_t i = model->variables.count - 1; i >= 0; i--) {
        const Variable *variable = model->variables.items[i];
        if (is_own_parameter(variable) && variable->block[0]) {
            count += !block || strcmp(block, variable->block) != 0;
            block = variable->block;
            first_in_block = i;
        }
        above[i] = count;
    }
    for (int64_t i = 0; i < first_in_block; i++)
        above[i]++;
}

/* ---- Groups ---- */

static bool add_member(Groups *groups, Variable *parameter, Rule rule) {
    bool is_exempt = parameter->shape.rank <= 1 || parameter->flags & TH_NO_DECAY;
    GroupMember member = {parameter, isnan(rule.weight_decay) && is_exempt ? 0 : rule.weight_decay};
    int64_t at = 0;
    while (at < groups->count && groups->items[at].lr_scale != rule.lr_scale)
        at++;
    return (at < groups->count || LIST_PUSH(*groups, (Group){.lr_scale = rule.lr_scale})) &&
           LIST_PUSH(groups->items[at].members, member);
}

ThStatus groups_make(Groups *groups, Host *host, const Store *model, ThError *error) {
    Rule *rules;
    int64_t rule_count;
    *groups = (Groups){0};
    TH_TRY(read_rules(host, model, &rules, &rule_count, error));
    Layers layers;
    TH_TRY(read_layers(host, &layers, error));
    int64_t *above = POOL_NEW(&host->pool, int64_t, model->variables.count);
    if (!above)
        return th_out_of_memory(error);
    count_layers_above(model, above);
    if (layers.layer_decay < 1 && !(model->variables.count && above[0]))
        return th_refuse(error, "optimizer.layer_decay needs a model of blocks; for this one, give "
                                "lr_scale in optimizer.groups");
    for (int64_t i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        if (!is_own_parameter(variable) || variable->lora.is_base)
            continue;
        Rule rule = rule_for(rules, rule_count, variable->name);
        rule.lr_scale *= pow(layers.layer_decay, (double)above[i]);
        variable->is_frozen = rule.freeze;
        if (!rule.freeze && !add_member(groups, variable, rule))
            return th_out_of_memory(error);
    }
    return TH_OK;
}

void groups_free(Groups *groups) {
    for (int64_t i = 0; i < groups->count; i++)
        LIST_FREE(groups->items[i].members);
    LIST_FREE(*groups);
}
