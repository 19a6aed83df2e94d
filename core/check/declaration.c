/* What can be checked without starting a plugin: its version, its name and its options. */
#include "check/check.h"

static ThStatus test_version(void *subject, ThError *finding) {
    const Plugin *plugin = subject;
    return rule_holds(finding, "it was built for the ABI %u.%u, and this host has %d.%d",
                      TH_ABI_MAJOR, plugin->abi_minor, TH_ABI_MAJOR, TH_ABI_MINOR);
}

static ThStatus test_name(void *subject, ThError *finding) {
    const Plugin *plugin = subject;
    const char *file = path_file_name(plugin->path);
    if (!plugin->name[0] || strchr(plugin->name, '/'))
        return th_fail(finding, "a config cannot name \"%s\"; give the TH_*_PLUGIN macro a word",
                       plugin->name);
    if (strcmp(file, path_format("%s.so", plugin->name).text) != 0)
        return rule_holds(finding, "only --plugin will find it, until %s is called %s.so", file,
                          plugin->name);
    return rule_holds(finding, "the file is named after it");
}

static bool is_host_key(const Plugin *plugin, const char *name) {
    const char *const *key = host_keys_of(plugin->kind);
    while (*key && strcmp(*key, name) != 0)
        key++;
    return *key != NULL;
}

static ThStatus test_place(const ThOptionTable *table, int64_t index, ThError *finding) {
    ThOption option = option_at(table, index);
    const char *types = "use int64_t for TH_INT and TH_CHOICE, double for TH_FLOAT, bool for "
                        "TH_FLAG, and ThInts, ThFloats or ThStrings for a list";
    if (option.type != TH_OPTION_BOOL && option.offset % sizeof(int64_t) != 0)
        return th_fail(finding, "its field has the wrong type; %s", types);
    for (int64_t i = 0; i < table->count; i++) {
        ThOption other = option_at(table, i);
        if (i == index || !other.name)
            continue;
        if (!strcmp(other.name, option.name))
            return th_fail(finding, "it is declared twice; remove one");
        if (other.offset > option.offset && other.offset < option.offset + option_size(&option))
            return th_fail(finding, "its field is too small, and would spill into \"%s\"; %s",
                           other.name, types);
    }
    return TH_OK;
}

static bool is_interval(const char *range) {
    char *comma, *end;
    if (range[0] != '[' && range[0] != '(')
        return false;
    double low = strtod(range + 1, &comma);
    if (comma == range + 1 || *comma != ',')
        return false;
    double high = strtod(comma + 1, &end);
    return end > comma + 1 && (!strcmp(end, "]") || !strcmp(end, ")")) && low <= high;
}

/* A run's config.json holds the defaults, and is read again like any other. */
static ThStatus test_default(const ThOptionTable *table, ThOption option, ThError *finding) {
    ThOptionTable alone = {&option, 1, sizeof option, table->struct_size};
    Pool pool = {0};
    void *fields = pool_allocate(&pool, 1, table->struct_size);
    Section section = {&(Config){.folder = {"."}}, json_object(), "", .waives_required = true};
    ThStatus status = fields && section.json ? options_read(section, &alone, fields, &pool, finding)
                                             : th_out_of_memory(finding);
    if (status == TH_OK)
        status = options_write(section.json, &alone, fields, finding);
    if (status == TH_OK)
        status = options_read(section, &alone, fields, &pool, finding);
    json_decref(section.json);
    pool_free(&pool);
    return status == TH_OK ? TH_OK
                           : th_fail(finding,
                                     "its own default is refused (%s); change the default or the "
                                     "range, or use TH_UNSET",
                                     finding->message);
}

static ThStatus test_option(const Plugin *plugin, const ThOptionTable *table, int64_t index,
                            ThError *finding) {
    ThOption option = option_at(table, index);
    if (table == &plugin->options && is_host_key(plugin, option.name))
        return th_fail(finding, "the host reads a key of that name itself; rename the field");
    TH_TRY(test_place(table, index, finding));
    if (!option.help || !option.help[0])
        return th_fail(finding, "it has no help; write a line for `trainhost plugins` to show");
    if (option.range && option.type != TH_OPTION_CHOICE && !is_interval(option.range))
        return th_fail(finding, "its range \"%s\" is not an interval; write one as \"(0, 1]\"",
                       option.range);
    return option.required ? TH_OK : test_default(table, option, finding);
}

static ThStatus test_table(const Plugin *plugin, const ThOptionTable *table, int64_t *count,
                           ThError *finding) {
    for (int64_t i = 0; i < table->count; i++) {
        const char *name = option_at(table, i).name;
        *count += name != NULL;
        if (name)
            TH_TRY(th_within(path_format("\"%s\"", name).text,
                             test_option(plugin, table, i, finding), finding));
    }
    return TH_OK;
}

static ThStatus test_options(void *subject, ThError *finding) {
    const Plugin *plugin = subject;
    int64_t count = 0;
    TH_TRY(test_table(plugin, &plugin->options, &count, finding));
    if (plugin->kind == TH_KIND_MODEL)
        TH_TRY(test_table(plugin, &plugin->model.predict_options, &count, finding));
    return count ? rule_holds(finding, "%lld, with help, room in the struct and valid defaults",
                              (long long)count)
                 : rule_holds(finding, "it has none");
}

void check_declaration(Check *check) {
    static const Rule rules[] = {
        {"version", test_version}, {"name", test_name}, {"options", test_options}};
    check_rules(check, rules, TH_COUNT(rules), (void *)check->plugin);
}
