/* Finding a model's weights among all that a file holds. */
#include "formats/tensor_file.h"

/* A place is how the names within it start: "model/", or "" for the whole file. */

static const char *const usual_keys[] = {"model", "state_dict", "module", "model_state_dict",
                                         "model_state"};
/* A key that contains one of these holds the state of training. */
static const char *const training_words[] = {"optim", "sched", "scaler", "sampler", "rng"};

/* What follows `start` in the name; NULL if it does not start so. */
static const char *after(const char *name, const char *start) {
    return strncmp(name, start, strlen(start)) ? NULL : name + strlen(start);
}

static bool holds_tensors(const TensorFile *file, const char *place) {
    for (int64_t i = 0; i < file->entries.count; i++)
        if (after(file->entries.items[i].name, place))
            return true;
    return false;
}

/* ---- Candidates ---- */

enum { MOST_SHOWN = 8 };

typedef struct Candidates {
    Path places[MOST_SHOWN];
    int64_t count;
    bool has_more;
} Candidates;

static void offer(Candidates *candidates, const char *name, size_t length) {
    for (int64_t i = 0; i < candidates->count; i++)
        if (!strncmp(candidates->places[i].text, name, length) &&
            !candidates->places[i].text[length])
            return;
    if (candidates->count == MOST_SHOWN)
        candidates->has_more = true;
    else
        candidates->places[candidates->count++] = path_format("%.*s", (int)length, name);
}

/* As keys, for a message. */
static Path list_keys(const Candidates *candidates) {
    Path list = {""};
    for (int64_t i = 0; i < candidates->count; i++) {
        const char *place = candidates->places[i].text;
        list = path_format("%s%s%.*s%s", list.text, i ? ", " : "",
                           place[0] ? (int)strlen(place) - 1 : 0, place,
                           place[0] ? "" : "/ (the whole file)");
    }
    return path_format("%s%s", list.text, candidates->has_more ? ", ..." : "");
}

static void offer_usual_keys(Candidates *candidates, const TensorFile *file, const char *place) {
    for (int64_t i = 0; i < TH_COUNT(usual_keys); i++) {
        Path inner = path_format("%s%s/", place, usual_keys[i]);
        if (holds_tensors(file, inner.text))
            offer(candidates, inner.text, strlen(inner.text));
    }
}

static bool is_training_state(const char *key, size_t length) {
    for (int64_t i = 0; i < TH_COUNT(training_words); i++)
        if (memmem(key, length, training_words[i], strlen(training_words[i])))
            return true;
    return false;
}

static void offer_top_keys(Candidates *candidates, const TensorFile *file, bool with_training) {
    for (int64_t i = 0; i < file->entries.count; i++) {
        const char *name = file->entries.items[i].name, *slash = strchr(name, '/');
        size_t length = slash ? (size_t)(slash + 1 - name) : 0;
        if (with_training || !is_training_state(name, length))
            offer(candidates, name, length);
    }
}

/* ---- The place ---- */

static bool is_usual_key(const char *name) {
    for (int64_t i = 0; i < TH_COUNT(usual_keys); i++)
        if (!strcmp(name, usual_keys[i]))
            return true;
    return false;
}

/* For an object that stands at `key`, or for NULL where weights usually do. */
static ThStatus refuse_object(const TensorFile *file, const char *key, ThError *error) {
    for (int64_t i = 0; i < file->unreadable.count; i++) {
        const Unreadable *item = &file->unreadable.items[i];
        if (!item->name[0] || (key ? !strcmp(item->name, key) : is_usual_key(item->name)))
            return th_refuse(error, "%s is %s, which cannot be read%s",
                             item->name[0] ? item->name : "its content", item->what,
                             item->is_tensor ? "" : "; save a state_dict() instead");
    }
    return TH_OK;
}

static ThStatus place_of_key(const TensorFile *file, const char *key, Path *place, ThError *error) {
    *place = path_format("%s/", key);
    if (!strcmp(key, "/"))
        *place = path_format("%s", "");
    else if (!holds_tensors(file, place->text))
        *place = path_format("%s.", key);
    if (holds_tensors(file, place->text))
        return TH_OK;
    TH_TRY(refuse_object(file, key, error));
    if (tensor_file_find(file, key))
        return th_refuse(error, "%s is one tensor, not a dict of weights", key);
    Candidates candidates = {0};
    offer_top_keys(&candidates, file, true);
    return th_refuse(error, "it has no tensors under \"%s\"%s%s", key,
                     candidates.count ? ", only under: " : "", list_keys(&candidates).text);
}

static ThStatus find_place(const TensorFile *file, Path *place, ThError *error) {
    Candidates candidates = {0};
    offer_usual_keys(&candidates, file, "");
    if (!candidates.count) {
        TH_TRY(refuse_object(file, NULL, error));
        if (file->values) /* outside a pickle a slash may be just part of a name */
            offer_top_keys(&candidates, file, false);
        if (file->values && !candidates.count && file->entries.count)
            return th_refuse(error, "it holds the state of training, but no weights");
    }
    *place = path_format("%s", "");
    while (candidates.count == 1 && candidates.places[0].text[0]) {
        *place = candidates.places[0];
        candidates.count = 0;
        offer_usual_keys(&candidates, file, place->text);
    }
    if (candidates.count > 1)
        return th_refuse(error, "its weights could be under any of: %s; choose one as the key",
                         list_keys(&candidates).text);
    return TH_OK;
}

/* ---- Narrowing ---- */

static void strip_wrappers(char *name) {
    /* torch.compile may wrap any module within, DistributedDataParallel only the whole. */
    for (char *part = name; *part;) {
        const char *rest = after(part, "_orig_mod.");
        if (!rest && part == name)
            rest = after(part, "module.");
        if (rest) {
            memmove(part, rest, strlen(rest) + 1);
        } else {
            part += strcspn(part, ".");
            part += *part == '.';
        }
    }
}

static ThStatus keep(TensorFile *file, TensorEntry entry, const char *place, ThError *error) {
    char *name = pool_copy_text(&file->pool, entry.name + strlen(place));
    if (!name)
        return th_out_of_memory(error);
    for (char *slash = name; (file->values || place[0]) && (slash = strchr(slash, '/'));)
        *slash = '.';
    strip_wrappers(name);
    entry.name = name;
    return tensor_file_add(file, entry, error);
}

static ThStatus narrow(TensorFile *file, const char *place, ThError *error) {
    for (int64_t i = 0; i < file->unreadable.count; i++) {
        const Unreadable *item = &file->unreadable.items[i];
        if (item->is_tensor && after(item->name, place))
            return th_refuse(error, "%s is %s, which cannot be read", item->name, item->what);
    }
    int64_t count = file->entries.count;
    file->entries.count = file->unreadable.count = 0;
    name_map_free(&file->by_name);
    for (int64_t i = 0; i < count; i++) /* in place: what is added never overtakes what is read */
        if (after(file->entries.items[i].name, place))
            TH_TRY(keep(file, file->entries.items[i], place, error));
    return file->values && !file->entries.count ? th_refuse(error, "it holds no tensors") : TH_OK;
}

ThStatus tensor_file_select_weights(TensorFile *file, const char *key, ThError *error) {
    Path place;
    ThStatus status =
        key ? place_of_key(file, key, &place, error) : find_place(file, &place, error);
    if (status == TH_OK)
        status = narrow(file, place.text, error);
    return th_within(file->input.path, status, error);
}
