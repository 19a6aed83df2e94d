/* From numbers, names and folders to labels that mean the same in training and validation. */
#include <limits.h>

#include "../text.h"
#include "listing.h"

#define MOST_NUMBER 999999999

bool natural_parse(const char *text, int64_t *number) {
    char *end;
    double value = strtod(text, &end);
    bool is_decimal = text[0] >= '0' && text[0] <= '9' && !strpbrk(text, "xX");
    if (!is_decimal || *end || value > MOST_NUMBER || value != floor(value))
        return false;
    *number = (int64_t)value;
    return true;
}

ThStatus label_parse(const char *text, Label *label, ThError *error) {
    *label = (Label){NO_LABEL};
    if (natural_parse(text, &label->number))
        return TH_OK;
    char *end;
    bool is_number = isfinite(strtod(text, &end)) && !*end;
    if (is_number || !text[strspn(text, "0123456789+-., ")])
        return th_refuse(error,
                         "the label \"%s\" is neither a whole number from 0 nor a name; to go "
                         "without labels, set labels to \"none\"",
                         text);
    label->name = text;
    return TH_OK;
}

bool label_is_given(Label label) {
    return label.number != NO_LABEL || label.name;
}

static void drop_labels(Listing *listing) {
    for (int64_t i = 0; i < listing->count; i++)
        listing->entries[i].label = (Label){NO_LABEL};
    listing->class_count = 0;
    listing->class_names = (ThStrings){0};
}

/* In a searched folder it is the topmost, as in torchvision; elsewhere the one around the file. */
static ThStatus name_after_folder(Listing *listing, Entry *entry, ThError *error) {
    const char *start = entry->name, *end = strchr(start, '/');
    if (!end)
        return th_refuse(error, "%s is in no folder of a class", entry->name);
    for (const char *next;
         (!listing->is_folder || entry->location.member) && (next = strchr(end + 1, '/'));
         end = next)
        start = end + 1;
    char name[PATH_MAX];
    *(char *)mempcpy(name, start, (size_t)th_min_int(end - start, sizeof name - 1)) = '\0';
    entry->label = (Label){NO_LABEL, name};
    return listing_keep_label(listing, &entry->label) ? TH_OK : th_out_of_memory(error);
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Of the names that entries have. */
static ThStatus sort_own_names(Listing *listing, const ThMap *used, ThError *error) {
    size_t total = (size_t)used->count;
    const char **names = (const char **)listing_keep(listing, calloc(total + 1, sizeof *names));
    if (!names)
        return th_out_of_memory(error);
    for (size_t i = 0; i < total; i++)
        names[i] = used->items[i].key;
    qsort((void *)names, total, sizeof *names, by_text);
    listing->class_names = (ThStrings){used->count, names};
    return TH_OK;
}

static ThStatus split_names(Listing *listing, const char *fact, ThError *error) {
    char *lines = listing_keep(listing, strdup(fact));
    const char **names =
        (const char **)listing_keep(listing, malloc((strlen(fact) + 1) * sizeof *names));
    if (!lines || !names)
        return th_out_of_memory(error);
    int64_t count = 0;
    while ((names[count] = th_next_line(&lines)))
        count++;
    listing->class_names = (ThStrings){count, names};
    return TH_OK;
}

/* The facts are there already when the training data, or stored weights, have set them. */
static ThStatus choose_names(Listing *listing, const ThMap *used, ThError *error) {
    const char *fact = listing->host->fact(listing->host, "class_names");
    if (listing->class_names.count > 0)
        return TH_OK;
    if (fact)
        return split_names(listing, fact, error);
    TH_TRY(sort_own_names(listing, used, error));
    int64_t count = listing->class_names.count;
    int64_t known = (int64_t)th_fact_number(listing->host, "classes", (double)count);
    if (known != count)
        return th_refuse(error,
                         "it has %lld classes, but training had %lld without names; list them in "
                         "class_names",
                         (long long)count, (long long)known);
    return TH_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Label *)a)->name, ((const Label *)b)->name);
}

static bool compose(Listing *listing, const char **name) {
    const char *letter = *name;
    while (*letter && !(*letter & 0x80))
        letter++;
    if (!*letter)
        return true;
    char *composed = text_normalise(*name, TEXT_COMPOSED);
    Label label = {NO_LABEL, composed};
    bool is_kept = composed && listing_keep_label(listing, &label);
    *name = label.name;
    free(composed);
    return is_kept;
}

/* So that a folder made on macOS and a list typed elsewhere name the same class. */
static ThStatus compose_names(Listing *listing, ThMap *used, ThError *error) {
    ThStrings given = listing->class_names;
    const char **names =
        (const char **)listing_keep(listing, calloc((size_t)given.count + 1, sizeof *names));
    bool has_memory = names;
    for (int64_t i = 0; has_memory && i < given.count; i++) {
        names[i] = given.items[i];
        has_memory = compose(listing, &names[i]);
    }
    const char *last = NULL, *composed = NULL;
    for (int64_t i = 0; has_memory && i < listing->count; i++) {
        const char **name = &listing->entries[i].label.name;
        if (*name != last) {
            last = composed = *name;
            has_memory = compose(listing, &composed) &&
                         (th_map_find(used, composed) || th_map_add(used, composed, NO_LABEL));
        }
        *name = composed;
    }
    listing->class_names.items = names;
    return has_memory ? TH_OK : th_out_of_memory(error);
}

static ThStatus warn_of_twins(Listing *listing, ThError *error) {
    ThStrings names = listing->class_names;
    Label *folded = listing_keep(listing, calloc((size_t)names.count + 1, sizeof *folded));
    if (!folded)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < names.count; i++) {
        folded[i] = (Label){i, listing_keep(listing, text_normalise(names.items[i], TEXT_FOLDED))};
        if (!folded[i].name)
            return th_out_of_memory(error);
    }
    qsort(folded, (size_t)names.count, sizeof *folded, by_name);
    for (int64_t i = 1; i < names.count; i++)
        if (by_name(&folded[i - 1], &folded[i]) == 0) {
            th_message(listing->host, TH_WARNING,
                       "\"%s\" and \"%s\" are taken as two classes; if they are one, spell them "
                       "alike, or else list them in class_names",
                       names.items[folded[i - 1].number], names.items[folded[i].number]);
            break;
        }
    return TH_OK;
}

/* `used` starts empty, and comes to hold the number of each name that an entry has. */
static ThStatus number_used_names(Listing *listing, ThMap *used, ThError *error) {
    TH_TRY(compose_names(listing, used, error));
    TH_TRY(choose_names(listing, used, error));
    if (listing->options->class_names.count == 0)
        TH_TRY(warn_of_twins(listing, error));
    size_t count = (size_t)listing->class_names.count;
    Label *classes = listing_keep(listing, calloc(count + 1, sizeof *classes));
    if (!classes)
        return th_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        classes[i] = (Label){(int64_t)i, listing->class_names.items[i]};
    qsort(classes, count, sizeof *classes, by_name);
    for (size_t i = 1; i < count; i++)
        if (by_name(&classes[i - 1], &classes[i]) == 0)
            return th_refuse(error, "class_names has \"%s\" twice", classes[i].name);
    for (size_t i = 0; i < count; i++) {
        ThMapItem *item = th_map_find(used, classes[i].name);
        if (item)
            item->value = classes[i].number;
    }
    for (Entry *entry = listing->entries; entry < listing->entries + listing->count; entry++) {
        entry->label.number = th_map_find(used, entry->label.name)->value;
        if (entry->label.number == NO_LABEL)
            return th_refuse(error, "the class \"%s\" of %s is not among the %zu of %s",
                             entry->label.name, entry->name, count,
                             listing->options->class_names.count ? "class_names" : "training");
    }
    listing->class_count = (int64_t)count;
    return TH_OK;
}

static ThStatus number_names(Listing *listing, ThError *error) {
    ThMap used = {0};
    ThStatus status = number_used_names(listing, &used, error);
    th_map_free(&used);
    return status;
}

static ThStatus count_numbers(Listing *listing, ThError *error) {
    int64_t named = listing->class_count = listing->class_names.count;
    for (int64_t i = 0; i < listing->count; i++) {
        const Entry *entry = &listing->entries[i];
        if (named > 0 && entry->label.number >= named)
            return th_refuse(error, "%s has the label %lld, but class_names has only %lld names",
                             entry->name, (long long)entry->label.number, (long long)named);
        listing->class_count = th_max_int(listing->class_count, entry->label.number + 1);
    }
    double known = th_fact_number(listing->host, "classes", INFINITY);
    if ((double)listing->class_count > known)
        th_message(listing->host, TH_WARNING,
                   "the labels reach %lld, but training had only %.0f classes, counted from 0",
                   (long long)listing->class_count - 1, known);
    return TH_OK;
}

static ThStatus label_by_folders(Listing *listing, ThError *error) {
    for (int64_t i = 0; i < listing->count; i++)
        TH_TRY(name_after_folder(listing, &listing->entries[i], error));
    return number_names(listing, error);
}

/* Folders may be mere order, so those that make no classes are no fault. */
static ThStatus try_folders(Listing *listing, ThError *error) {
    int64_t in_folders = 0;
    for (int64_t i = 0; i < listing->count; i++)
        in_folders += !listing->entries[i].location.member && strchr(listing->entries[i].name, '/');
    if (in_folders == 0)
        return TH_OK;
    ThStatus status = label_by_folders(listing, error);
    if (status == TH_BAD_INPUT)
        th_message(listing->host, TH_WARNING,
                   "folder names are not taken as labels: %s; set labels to \"none\" if none are "
                   "needed",
                   error->message);
    if (status != TH_OK || listing->class_count < 2)
        drop_labels(listing);
    return status == TH_BAD_INPUT ? TH_OK : status;
}

static ThStatus check_alike(const Listing *listing, ThError *error) {
    const Entry *first = listing->entries;
    for (const Entry *entry = first; entry < first + listing->count; entry++)
        if (label_is_given(entry->label) != label_is_given(first->label) ||
            !entry->label.name != !first->label.name)
            return th_refuse(error,
                             "%s and %s are not labelled alike: all need a number, or all a name",
                             first->name, entry->name);
    return TH_OK;
}

ThStatus classes_settle(Listing *listing, ThError *error) {
    const ListingOptions *options = listing->options;
    if (options->labels == LABELS_NONE)
        return TH_OK;
    listing->class_names = options->class_names;
    if (options->labels == LABELS_FOLDERS)
        return label_by_folders(listing, error);
    TH_TRY(check_alike(listing, error));
    if (listing->entries[0].label.name)
        return number_names(listing, error);
    if (listing->entries[0].label.number != NO_LABEL)
        return count_numbers(listing, error);
    if (!listing->is_folder)
        return TH_OK;
    return options->class_names.count > 0 ? label_by_folders(listing, error)
                                          : try_folders(listing, error);
}

ThStatus classes_set_facts(const Listing *listing, ThError *error) {
    const ThHost *host = listing->host;
    ThStrings names = listing->class_names;
    if (listing->class_count == 0)
        return TH_OK;
    TH_TRY(th_set_fact_number(host, "classes", (double)listing->class_count, error));
    size_t length = 0;
    for (int64_t i = 0; i < names.count; i++) {
        if (!names.items[i][0] || strchr(names.items[i], '\n') || !text_is_utf8(names.items[i]))
            return th_refuse(error, "the class \"%s\" needs a name of one line in UTF-8",
                             names.items[i]);
        length += strlen(names.items[i]) + 1;
    }
    if (length == 0)
        return TH_OK;
    char *lines = malloc(length), *end = lines;
    if (!lines)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < names.count; i++) {
        end = stpcpy(end, names.items[i]);
        *end++ = i + 1 < names.count ? '\n' : '\0';
    }
    ThStatus status = host->set_fact(host, "class_names", lines, error);
    free(lines);
    return status;
}
