#include "electrodes.h"

#include <trainhost/random.h>

#include "words.h"

#define SEPARATORS " ._-:"

typedef struct Name {
    char text[128];
} Name;

/* In lower case, without the kind of signal before it or a common reference after it. */
static Name bare_name(const char *label) {
    static const char *const renamed[][2] = {
        {"t3", "t7"}, {"t4", "t8"}, {"t5", "p7"}, {"t6", "p8"}};
    size_t first = strcspn(label, SEPARATORS);
    if (is_listed(label, first, "eeg raw") && label[first + strspn(label + first, SEPARATORS)])
        label += first + strspn(label + first, SEPARATORS);
    Name name = {""};
    size_t length = 0;
    for (; label[length] && length + 1 < sizeof name.text; length++)
        name.text[length] = to_lower(label[length]);
    while (length > 0 && strchr(". ", name.text[length - 1]))
        name.text[--length] = '\0';
    char *dash = strrchr(name.text, '-');
    if (dash && is_listed(dash + 1, strlen(dash + 1), "ref le ar av avg car"))
        *dash = '\0';
    for (int64_t i = 0; i < TH_COUNT(renamed); i++)
        if (!strcmp(name.text, renamed[i][0]))
            memcpy(name.text, renamed[i][1], 2);
    return name;
}

uint64_t electrode_named(const char *label) {
    return th_random_named(0, bare_name(label).text);
}

bool names_site(const char *label) {
    Name name = bare_name(label);
    size_t letters = strspn(name.text, "afcimnopt");
    return letters >= 1 && letters <= 3 &&
           (is_digit(name.text[letters]) ||
            (name.text[letters] == 'z' && !is_letter(name.text[letters + 1])));
}

bool names_electrode(const char *label) {
    return starts_with(label, "eeg") || names_site(label);
}

bool names_other_signal(const char *label) {
    static const char words[] =
        /* the body */
        "veo heo loc roc erg chin leg resp "
        "respiration airflow flow thor thorax chest abdo abdomen snore spo sao pleth ppg pulse hr "
        "heart temp temperature gsr eda ibi bursts suppr plet light position vns "
        /* the experiment */
        "status trigger triggers trig trg stim sti stimulus event events marker markers mark "
        "annotation annotations photic label labels class target condition trial epoch subject "
        "session id "
        /* the device */
        "time times timestamp timestamps date datetime seconds sec ms sample samples index idx "
        "counter unnamed packet acc accel accelerometer gyro gyrox gyroy gyroz mot aux analog "
        "digital dc other misc battery cq eq pm pow hsi quality interpolated impedance delta theta "
        "alpha beta gamma";
    static const char *const anywhere[] = {"ecg", "ekg", "eog", "emg"}; /* "LEOG", "EMGchin" */
    for (int64_t i = 0; i < TH_COUNT(anywhere); i++)
        if (strcasestr(label, anywhere[i]))
            return true;
    if (starts_with(label, "EEG(sec") || starts_with(label, "EEG sec")) /* sleep studies' second */
        return false;
    for (size_t length; *label; label += length + !length) {
        /* A word also ends where a capital follows small letters, as in "SampleIndex". */
        size_t part = 0;
        for (length = 0; is_letter(label[length]); length++)
            if (!part && length > 2 && label[length] < 'a' && label[length - 1] >= 'a')
                part = length;
        if (is_listed(label, length, words) || is_listed(label, part, words))
            return true;
    }
    return false;
}

double unit_microvolts(const char *spelling) {
    char unit[32] = "";
    for (size_t length = 0; *spelling && length + 1 < sizeof unit; spelling++)
        if (!strchr(" .()[]", *spelling))
            unit[length++] = *spelling;
    static const struct {
        const char *prefixes;
        double microvolts;
    } scales[] = {
        /* The micro sign and mu in UTF-8, Latin-1, DOS and Shift JIS, and what is left of them. */
        {"u mu mc micro ? \xef\xbf\xbd \xc2\xb5 \xce\xbc \xb5 \xe6 \x83\xca", 1},
        {"m milli", 1e3},
        {"n nano", 1e-3}};
    for (size_t length = 0; unit[length]; length++) {
        if (!is_listed(unit + length, strlen(unit + length), "v volt volts"))
            continue;
        for (int64_t i = 0; i < TH_COUNT(scales); i++)
            if (is_listed(unit, length, scales[i].prefixes))
                return scales[i].microvolts;
        return length == 0 ? 1e6 : 0;
    }
    return 0;
}
